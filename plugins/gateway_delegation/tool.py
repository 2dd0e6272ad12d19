"""The tool `delegate`, which reaches only the children of the session that calls it."""

from typing import Literal

from pydantic import Field

from gateway.api import (
    Approval,
    ChildSpec,
    Gateway,
    Params,
    SessionOrigin,
    SessionSummary,
    Tool,
    ToolCall,
    UserError,
    code,
    code_block,
    escape,
    previews,
)
from gateway_delegation import prompts
from gateway_delegation.limits import Limits
from gateway_delegation.starting import Starter

#: How the origin of a child begins that this tool has started.
ORIGIN = "delegation:tool:"

_TASK_SHOWN = 2500
_DESCRIPTION = (
    "Hand work to another configured agent, which runs as your child in a session of its own. "
    "start returns at once, after the user's approval. When a child ends, well or badly, its "
    "answer is sent to you as a new message: so start all that you need, then END YOUR TURN, and "
    "never poll or sleep for it. send gives a child more work, with its context kept. list, "
    "result (its latest words) and stop do as they say."
)


class DelegateParams(Params):
    op: Literal["start", "list", "send", "result", "stop"]
    agent: str = Field("", max_length=200, description="For start.")
    task: str = Field(
        "",
        max_length=100_000,
        description="For start and send. The child sees nothing of this conversation.",
    )
    name: str = Field("", max_length=60, description="For start: a few words, for the user.")
    project: str = Field("", max_length=1000, description="For start. By default, your folder.")
    worktree: bool = Field(
        False,
        description="For start: a fresh git worktree on a branch of its own, from the last commit "
        "and without uncommitted changes. Use it whenever a child edits beside you or another.",
    )
    read_only: bool = Field(False, description="For start: it can change nothing.")
    child: str = Field("", max_length=100, description="For send, result and stop: its id or name.")

    @property
    def spec(self) -> ChildSpec:
        return ChildSpec(
            agent=self.agent,
            name=previews.one_line(self.name.strip() or self.task, 60),
            project=self.project or None,
            worktree=self.worktree,
            read_only=self.read_only,
        )


class DelegateTool:
    def __init__(self, gateway: Gateway, limits: Limits) -> None:
        self._gateway, self._children, self._limits = gateway, gateway.children, limits
        self._starter = Starter(gateway, limits)
        self.tool = Tool(
            "delegate", _DESCRIPTION, DelegateParams, self.run, self.approve, repeatable=True
        )

    async def approve(self, call: ToolCall, params: DelegateParams) -> Approval | None:
        """Nobody is asked about what would then be refused."""
        if params.op != "start":
            return None
        parent, spec = call.session, params.spec
        self._check_request(call, params.agent, params.task)
        await self._starter.check(parent.id, spec, params.task)
        child = await self._children.preview(parent.id, spec, parent.requester)
        place = f"a fresh worktree of {child.project}" if spec.worktree else child.project
        place += f" on {child.machine}" if child.machine else ""
        place += ", read-only" if spec.read_only else ""
        mode = "" if spec.read_only else f", with permissions {code(child.permissions)}"
        how = f"In {escape(place)}{mode}{', confined' if child.confined else ''}:"
        rest = len(params.task) - _TASK_SHOWN
        more = f"\n… and {rest:,} more characters." if rest > 0 else ""
        return Approval(
            f"Start {spec.agent}" + (f" on “{spec.name}”" if params.name.strip() else ""),
            f"{how}\n{code_block(params.task[:_TASK_SHOWN])}{more}",
            scope=f"starting {spec.agent} in {place}",
            sandboxed=spec.agent == parent.agent,  # Another has a home and a model of its own.
        )

    async def run(self, call: ToolCall, params: DelegateParams) -> str:
        match params.op:
            case "start":
                return await self._start(call, params)
            case "list":
                lines = [await self._line(call, child) for child in await self._own(call)]
                return "\n".join(lines) or f"You have no children. {self._choice(call)}"
            case "send":
                return await self._send(call, await self._named(call, params.child), params.task)
            case "result":
                child = await self._named(call, params.child)
                words = await prompts.latest_words(
                    await self._gateway.session_manager.get(child.id)
                )
                return f"{await self._line(call, child)}\n\n{words or 'It has said nothing yet.'}"
            case "stop":
                child = await self._named(call, params.child)
                had_work = await self._children.stop(child.id, "You stopped it.")
                return "It is stopping, and will report." if had_work else "It was not at work."

    async def _start(self, call: ToolCall, params: DelegateParams) -> str:
        parent, by = call.session, call.session.requester
        origin = SessionOrigin(key=f"{ORIGIN}{parent.id}:{call.id}", cause=f"child of {parent.id}")
        self._check_request(call, params.agent, params.task)
        child = await self._starter.start(parent.id, params.spec, params.task, by, origin)
        return (
            f"Started the child {child.id}, in {prompts.folder(child.view)}. Its answer comes as a "
            "message once your turn has ended."
        )

    async def _send(self, call: ToolCall, child: SessionSummary, task: str) -> str:
        parent = call.session
        self._check_request(call, child.agent, task)
        async with self._limits.locked(parent.id):
            await self._limits.require_room(parent.id, child.id)
            await self._children.send(child.id, task, parent.requester, key=call.id)
        return "Sent. Its answer comes as a message once your turn has ended."

    def _check_request(self, call: ToolCall, agent: str, task: str) -> None:
        if agent not in self._delegates(call):
            raise UserError(f"You may not delegate to {agent or 'no agent'}. {self._choice(call)}")
        if not task.strip():
            raise UserError("Say in `task` what the child is to do.")

    def _delegates(self, call: ToolCall) -> tuple[str, ...]:
        settings = self._gateway.agents.get(call.session.agent)
        return settings.delegates if settings else ()

    def _choice(self, call: ToolCall) -> str:
        if delegates := self._delegates(call):
            return f"You may start: {', '.join(delegates)}."
        return (
            f"You may start no agent until `delegates` in [agents.{call.session.agent}] lists one."
        )

    async def _own(self, call: ToolCall) -> list[SessionSummary]:
        children = await self._children.of(call.session.id)
        return [child for child in children if (child.origin or "").startswith(ORIGIN)]

    async def _named(self, call: ToolCall, name: str) -> SessionSummary:
        for child in reversed(await self._own(call)):
            if name in (child.id, child.title):
                return child
        raise UserError(f"You have no child {name!r}. The op list gives their ids.")

    async def _line(self, call: ToolCall, child: SessionSummary) -> str:
        view = (await self._gateway.session_manager.get(call.session.id)).view
        note = next((task.note for task in view.background if task.id == child.id), None)
        state = f"at work ({note}); end your turn to wait for it" if note else "ended"
        return f"{child.id}: {child.agent}, “{child.title}”, in {prompts.folder(child)}: {state}"
