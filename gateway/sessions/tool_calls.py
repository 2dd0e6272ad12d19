"""What a session does for its agent's calls to the gateway's own tools."""

import asyncio
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path

from gateway.contract.agent_events import Asked
from gateway.contract.extension import UserError
from gateway.outbox.outbox import Outbox
from gateway.sessions.files import SessionFiles
from gateway.sessions.launch import Launcher
from gateway.sessions.machine import asks, timers, turns
from gateway.sessions.stepper import Stepper


class ToolCalls:
    """`Session.tools`: the part of a session that the tool server works with."""

    def __init__(self, steps: Stepper, outbox: Outbox, launcher: Launcher) -> None:
        self._steps, self._outbox, self._launcher = steps, outbox, launcher

    @property
    def grants(self) -> tuple[str, ...]:
        """The rules that people have added with "Allow for session"."""
        return tuple(self._steps.state.grants)

    @property
    def allowed(self) -> tuple[str, ...]:
        """Those, and the agent's `allowed_tools` as far as they apply here."""
        return (*self._steps.durable.policy.allowed_tools, *self.grants)

    def offers(self, tool: str) -> bool:
        """No tool says whether it changes anything, so a read-only child gets none."""
        ceiling = self._steps.durable.record.ceiling
        return not ceiling.read_only and (ceiling.only_tools is None or tool in ceiling.only_tools)

    @property
    def token(self) -> str | None:
        """What the agent must show when it calls over HTTP."""
        process = self._steps.state.process
        return process.tools_token if process else None

    def has_asked(self, ask_id: str) -> bool:
        state = self._steps.state
        return ask_id in state.asks or ask_id in state.tool_decisions

    async def require(self, asked: Asked) -> None:
        """Have a person approve a call, unless one already has. A denial is a `UserError`."""
        steps = self._steps
        await steps.run(asks.opened, replace(asked, background=not steps.state.turn), True)
        await steps.durable.until(lambda: asked.id not in steps.state.asks)
        if not steps.state.tool_decisions.get(asked.id):
            raise UserError(steps.state.tool_refusals.get(asked.id, "The user did not allow this."))

    async def withdraw_all_but(self, http_calls: Collection[str]) -> None:
        """Take back each approval whose caller has hung up. Allowed, it would run unseen."""
        state = self._steps.state
        if state.asks and asks.unawaited(state, http_calls):
            await self._steps.run(asks.withdraw_unawaited, http_calls, "The agent stopped waiting.")

    async def reply(self, call_id: str, text: str, files: Sequence[Path]) -> None:
        """The agent speaks through a tool."""
        record = self._steps.durable.record
        if files and self._steps.peek().muted:
            raise UserError("You work for another agent. Give it the files' paths in your answer.")
        workspace = self._launcher.workspace(record)
        copies = await self._outbox.copy_files(record.address, workspace, files)
        own, kept = SessionFiles(self._launcher.attachments(record)), []
        for number, copy in enumerate(map(Path, copies)):
            data = await asyncio.to_thread(copy.read_bytes)
            kept.append(await own.add(f"{call_id}/{number}", copy.name, data))
        await self._steps.run(turns.replied, call_id, text, copies, kept)

    @asynccontextmanager
    async def serving_http_call(self) -> AsyncIterator[None]:
        """The agent waits for a tool, which does not count as silence."""
        self._steps.http_calls += 1
        try:
            yield
        finally:
            self._steps.http_calls -= 1
            if not self._steps.durable.deleted:
                await self._steps.run(timers.tool_call_ended)
