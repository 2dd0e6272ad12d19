"""The names under which a chat reaches the agent's own commands."""

import re

from gateway.contract.agent_events import Skill
from gateway.sessions.machine.step import Step

_COMMAND = re.compile(r"[A-Za-z][\w:-]*")
#: What every platform's menu takes, and makes a link of in a message.
_MENU_NAME = re.compile(r"[a-z][a-z0-9_]{0,31}")


def by_menu_name(step: Step) -> dict[str, Skill]:
    """The user's skills, each under a name that suits a menu and that no other command has."""
    ours, skills = step.policy.gateway_commands, step.state.status.skills or ()
    taken, named = {*ours, *step.state.commands}, {}
    for skill in sorted(skills, key=lambda skill: skill.name):
        if _MENU_NAME.fullmatch(skill.name) and skill.name not in ours:
            named[skill.name] = skill
        elif _COMMAND.fullmatch(skill.name):
            plain = re.sub(r"[^a-z0-9]", "_", skill.name.lower())
            if free := [name for name in (plain[:32], f"my_{plain}"[:32]) if name not in taken]:
                taken.add(free[0])
                named[free[0]] = skill
    return named


def names_no_work(step: Step, text: str) -> bool:
    """Whether this is a command, other than a skill, that is bare or that the gateway has too."""
    if not (typed := re.fullmatch(rf"/({_COMMAND.pattern})( .*)?", text)):
        return False
    name, arguments = typed.groups()
    is_skill = any(skill.name == name for skill in step.state.status.skills or ())
    return not is_skill and (not arguments or name in step.policy.gateway_commands)


def as_the_agent_spells(step: Step, text: str) -> str:
    """`text`, with a leading //NAME or a menu's name replaced by the agent's command."""
    if not (typed := re.match(r"\s*(//?)(\S+)", text)):
        return text
    slashes, name = typed.groups()
    if slashes == "//":  # With any other name, this is more likely a comment in some code.
        known = (step.policy.gateway_commands, step.policy.known_commands, step.state.commands)
        found = name if any(name in commands for commands in known) else None
    else:
        skill = by_menu_name(step).get(name)
        found = skill.name if skill else None
    return f"/{found}{text[typed.end() :]}" if found else text
