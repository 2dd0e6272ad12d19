"""/project."""

from gateway.base.markdown import code, escape, shorten
from gateway.base.tasks import describe
from gateway.base.wording import unknown_name
from gateway.builtin.projects.request import USAGE, Request, parse
from gateway.contract.extension import Command, CommandCall, Extension, Reply, UserError
from gateway.contract.messages import Button, Buttons, in_rows
from gateway.contract.sessions import SessionOrigin
from gateway.hosts.client import HostError
from gateway.machines.machine import Machine
from gateway.machines.machines import Machines
from gateway.projects import naming
from gateway.projects.naming import Project
from gateway.projects.worktrees import Opened
from gateway.sessions.manager import SessionManager
from gateway.sessions.rights import AGENT_IS_RESTRICTED

_LISTED = 12
_CONFIRM = "!"  # Only a button puts this before a project's key.
WHY_CONFIRM = (
    "An agent may run a repository's own hooks and MCP servers without asking, with your rights "
    "and on any branch. Confirm it only if you trust its code and whoever pushes to it."
)


class ProjectCommand(Extension):
    def __init__(self, machines: Machines, sessions: SessionManager) -> None:
        self._machines, self._sessions = machines, sessions
        description = "Change project; add “worktree” or @BRANCH for a checkout of its own"
        self.commands = [Command("project", description, self.project)]

    async def project(self, call: CommandCall) -> Reply | str:
        if call.session.agent not in self._machine(call).config.current.agents:
            raise UserError("This session's agent is no longer configured. Begin afresh with /new.")
        machine = self._machine(call)
        try:
            if machine.link:  # Until it has been reached, not even its home is known.
                await machine.link.host.connect()
            return await self._run(call, await machine.catalog.projects(call.session.agent))
        except (OSError, HostError) as error:
            raise UserError(f"The projects cannot be read: {describe(error)}") from None

    async def _run(self, call: CommandCall, projects: list[Project]) -> Reply | str:
        if not call.text:
            return self._overview(call, projects)
        names = {project.name for project in projects}
        if call.text.lower() == "worktrees" and call.text not in names:
            return "/worktrees lists them, and “/project worktree” makes one."
        request = parse(call.text, names)
        if not (project := self._chosen(call, request.name, projects)):
            return _matches(call, request, projects)
        if not await self._machine(call).catalog.is_confirmed(call.session.agent, project):
            if request.name != _CONFIRM + _key(project):
                return _question(call, request, project)
            if not call.admin:
                raise UserError("Only an admin may confirm a project.")
            by = f"{call.session.address.channel}:{call.sender.id}"
            await self._machine(call).catalog.confirm(call.session.agent, project, by)
        return await self._enter(call, request, project)

    def _chosen(self, call: CommandCall, name: str, projects: list[Project]) -> Project | None:
        if not name:
            here = self._here(call)
            if not (listed := next((p for p in projects if p.folder == here.folder), None)):
                raise UserError(f"{here.name} is no longer a project. /project lists them.")
            return listed
        by_name = {"default": projects[0]} | {p.name: p for p in projects}
        by_key = {_key(p): p for p in projects}
        # A phone begins a word with a capital unasked.
        alike = [p for other, p in by_name.items() if other.casefold() == name.casefold()]
        exact = by_name.get(name) or by_key.get(name.removeprefix(_CONFIRM))
        return exact or (alike[0] if len(alike) == 1 else None)

    def _machine(self, call: CommandCall) -> Machine:
        return self._machines.of(call.session.machine)

    def _here(self, call: CommandCall) -> Project:
        return naming.project_of(
            self._machine(call).config.current, call.session.agent, call.session.workspace
        )

    async def _enter(self, call: CommandCall, request: Request, project: Project) -> Reply:
        record = (await self._sessions.get(call.session.id)).record
        if request.worktree and not self._sessions.may_use_agent(call.sender.id, record):
            raise UserError(AGENT_IS_RESTRICTED)  # Before a worktree is made for nothing.
        opened = await self._open_worktree(call, request, project)
        origin = SessionOrigin(key=call.id, cause="/project", owner=call.sender.id)
        folder = opened.folder if opened else project.folder
        await self._sessions.start(call.session.address, origin, workspace=folder)
        start = f"🆕 New session in **{escape(project.name)}**"
        if not opened:
            return Reply(f"{start}, {code(str(folder))}. /sessions leads back.")
        return Reply(
            f"{start}, {_describe(opened, request)}\n"
            "/sessions leads back, and /worktrees lists and removes them."
        )

    async def _open_worktree(
        self, call: CommandCall, request: Request, project: Project
    ) -> Opened | None:
        agent, worktrees = call.session.agent, self._machine(call).worktrees
        match request.worktree:
            case "own":
                return await worktrees.of_chat(agent, project, call.session.address)
            case "fresh":
                return await worktrees.fresh(agent, project, call.id)
            case "branch":
                return await worktrees.on_branch(agent, project, request.branch, call.id)
        return None

    def _overview(self, call: CommandCall, projects: list[Project]) -> Reply:
        here, folder = self._here(call), call.session.workspace
        name = next((p.name for p in projects if p.folder == here.folder), here.name)
        place = code(str(folder)) if folder == here.folder else "in a worktree"
        names = ", ".join(code(project.name) for project in projects[:_LISTED])
        if (more := len(projects) - _LISTED) > 0:
            names += f" and {more} more, which part of a name finds"
        lines = [f"Working in **{escape(name)}**, {place}.", f"Projects: {names}.", "", USAGE]
        lines.append("/worktrees lists and removes those checkouts.")
        return Reply("\n".join(lines), _buttons(call, projects, ""))


def _matches(call: CommandCall, request: Request, projects: list[Project]) -> Reply:
    """Part of a name is never taken for the whole: it could be the wrong repository."""
    found = [p for p in projects if request.name.casefold() in p.name.casefold()]
    if not found and len(projects) > _LISTED:
        raise UserError("Unknown project. /project lists some, and part of a name finds others.")
    if not found:
        names = [project.name for project in projects]
        raise UserError(f"U{unknown_name('project', request.name, names)[1:]}")
    lines = ["Which project?", ""]
    lines += [f"- **{escape(p.name)}**, {code(str(p.folder))}" for p in found[:_LISTED]]
    if (more := len(found) - _LISTED) > 0:
        lines += ["", f"{more} more have that in their names."]
    return Reply("\n".join(lines), _buttons(call, found, request.ending))


def _question(call: CommandCall, request: Request, project: Project) -> Reply:
    text = f"**{escape(project.name)}**, {code(str(project.folder))}, has not been confirmed."
    if call.private and not call.admin:
        return Reply(f"🔒 {text} An admin does that once, with {code(f'/project {project.name}')}.")
    words = _CONFIRM + _key(project)
    button = _button(call, "Confirm and open", words + request.ending)
    if not button.fits:
        button = _button(call, "Confirm and open its main folder", words)
    return Reply(f"🔒 {text} An admin does that once.\n\n{WHY_CONFIRM}", ((button,),))


def _describe(opened: Opened, request: Request) -> str:
    branch, start = code(opened.branch) if opened.branch else "no branch", code(opened.start)
    match opened.how:
        case "existing":
            return f"in the worktree that is already on {branch}, with its files as they are."
        case "local":
            return f"in a new worktree on {branch}."
        case "remote":
            return f"in a new worktree on {branch}, from {start} as it was last fetched."
        case "untracked":
            return (
                f"in a new worktree on {branch}, from {start} as it was last fetched. "
                "It does not track that branch: git's config is read-only for a confined agent."
            )
        case "beside":
            return f"in a new worktree. {start} is checked out elsewhere, so it is on {branch}."
        case "new":
            unknown = " No branch here or among those fetched had that name." * bool(request.branch)
            return f"in a new worktree on the new branch {branch}, from {start}.{unknown}"


def _buttons(call: CommandCall, projects: list[Project], ending: str) -> Buttons:
    shown = projects[:_LISTED]
    buttons = [_button(call, shorten(p.name, 40), _key(p) + ending) for p in shown]
    narrow = all(len(project.name) <= 12 for project in shown) or len(shown) > 10
    return in_rows([button for button in buttons if button.fits], 3 if narrow else 2)


def _button(call: CommandCall, label: str, words: str) -> Button:
    return Button(label, f"/project {words} @{call.session.id}")


def _key(project: Project) -> str:
    """Stands for a project on a button, where its name may not fit or may come to mean another."""
    return f"#{naming.digest(project.folder, 10)}"
