"""Commands that explain: the welcome, and the list of commands."""

from collections.abc import Iterable, Mapping

from gateway.api import (
    Button,
    Capability,
    Command,
    CommandCall,
    Extension,
    Gateway,
    Reply,
    SessionDetails,
    code,
    escape,
    shorten,
)

#: The short /help describes these, and only names the others.
_EVERYDAY = ("stop", "new", "status", "diff", "undo", "project", "model")
_FEW_SKILLS = 8
_MISSING = {
    Capability.STEER: "take a message during a turn",
    Capability.RESUME: "resume after it has stopped",
    Capability.FORK: "fork",
    Capability.IMAGES: "see images",
    Capability.APPROVALS: "ask for approval here",
    Capability.USAGE: "report usage",
    Capability.COMPACT: "compact",
    Capability.STOP_TASK: "stop one background task",
}


class HelpCommands(Extension):
    def __init__(self, gateway: Gateway) -> None:
        self._gateway, self._sessions = gateway, gateway.session_manager
        self.commands = [
            Command("help", "List the commands and your skills", self.help),
            Command("start", "", self.start),
        ]

    async def start(self, call: CommandCall) -> Reply:
        slash = self._prefix(call)
        return Reply(
            f"👋 Write here as you would at the terminal, and your coding agent works on it in "
            f"{code(call.session.project)}. You can send files and pictures too.\n\n"
            f"{slash}stop ends a turn, {slash}new begins afresh, and {slash}help has the rest."
        )

    async def help(self, call: CommandCall) -> Reply:
        details = (await self._sessions.get(call.session.id)).details
        ours = {
            command.name: command.description
            for command in self._gateway.commands.values()
            if command.description and (call.admin or not command.admin)
        }
        skills = {name: shorten(skill.description, 60) for name, skill in details.skills.items()}
        in_full, slash = bool(call.text), self._prefix(call)
        sections = [] if slash == "/" else [f"Here, type {code(slash)} wherever a command has `/`."]
        sections.append(_listed(slash, ours, ours if in_full else _EVERYDAY))
        if skills:
            described = skills if in_full else list(skills)[:_FEW_SKILLS]
            sections.append(f"**Your skills and commands**\n{_listed(slash, skills, described)}")
        sections.append(_about_the_agent(details))
        more = () if in_full else ((Button("Explain them all", "/help all"),),)
        return Reply("\n\n".join(sections), more)

    def _prefix(self, call: CommandCall) -> str:
        return self._gateway.limits(call.session.address.channel).command_prefix


def _listed(slash: str, commands: Mapping[str, str], described: Iterable[str]) -> str:
    """A line for each of those `described`, and then the names of the rest."""
    lines = {
        name: escape(f"{slash}{name}: {commands[name]}".removesuffix(": "))
        for name in described
        if name in commands
    }
    rest = " ".join(f"{slash}{name}" for name in commands if name not in lines)
    return "\n".join(lines.values()) + (f"\n\nAlso {escape(rest)}" if rest else "")


def _about_the_agent(details: SessionDetails) -> str:
    text = "Any other `/command` goes to the agent. If both have a name, `//NAME` is the agent's."
    missing = [words for needed, words in _MISSING.items() if needed not in details.capabilities]
    return f"{text} This agent cannot {', '.join(missing)}." if missing else text
