"""What people do to sessions: begin, fork, adopt, rename, pin, archive and delete them."""

import asyncio
import shutil
from typing import Any

from gateway.app.context import Context
from gateway.base.markdown import shorten
from gateway.base.tasks import call_unblocking
from gateway.contract.backend import Capability, Conversation, LaunchError
from gateway.contract.extension import UserError
from gateway.sessions import launch as launching
from gateway.sessions.machine import lifecycle, prompts
from gateway.sessions.machine.step import Journal, Step
from gateway.sessions.manager import Registry
from gateway.sessions.session import Runner
from gateway.store import journal, sessions
from gateway.store.database import Connection

_MOST_PINNED = 50
_EXIT_PATIENCE = 20.0


class Catalog:
    def __init__(self, context: Context, registry: Registry) -> None:
        self._context, self._db, self._registry = context, context.db, registry

    async def begin(self, old: Runner, cause: str, **fields: Any) -> Runner:
        """Put the chat of `old` on a new session, with the same agent and workspace by default."""
        session = old.session
        if "agent" not in fields and session.agent in self._context.config.agents:
            kept = ("agent", "agent_chosen", "workspace")
            if session.agent_chosen or session.agent == self._context.config.agent_of(
                session.channel
            ):
                fields = {name: getattr(session, name) for name in kept} | fields
        return await self._registry.create(session.address, "create", cause, **fields)

    async def reset(self, old: Runner, cause: str, request: str, owner: str | None) -> Runner:
        """Begin afresh: the old turn ends, and nothing but its background work reports any more."""

        def wind_down(step: Step) -> None:
            prompts.withdraw(step, lambda _: True)
            prompts.stop(step)
            step.settle(step.state.deferred, "interrupted", "Not run.")
            step.state.deferred = []
            step.amend(reset_at=step.now)

        if old.session.request == request:
            return old
        await old.step(wind_down)
        return await self.begin(old, cause, request=request, owner=owner)

    async def fork(self, parent: Runner, cause: str, request: str, owner: str | None) -> Runner:
        session = parent.session
        if session.request == request:
            return parent
        if Capability.FORK not in parent.policy.capabilities:
            raise UserError("This agent cannot fork a conversation.")
        if not (branch_point := session.resume_id or session.forked_from):
            raise UserError("There is nothing to fork yet.")
        if parent.state.turn or parent.state.messages:
            raise UserError("Wait for the turn to end, or /stop it, before you fork.")
        kept = ("agent", "agent_chosen", "workspace", "model", "permissions", "backend", "home")
        return await self._registry.create(
            session.address,
            "fork",
            cause,
            **{name: getattr(session, name) for name in kept},
            title=shorten(f"Fork of {session.title}", 60),
            parent=session.id,
            forked_from=branch_point,
            request=request,
            owner=owner,
        )

    async def outside(self, like: Runner) -> list[tuple[Conversation, str | None]]:
        """The agent's own conversations in this workspace, each with the session that holds it."""
        try:
            backend, launch = launching.session_launch(self._context.config, like.session)
        except LaunchError as error:
            raise UserError(str(error)) from None
        found = await call_unblocking(backend.conversations, launch)

        def holders(db: Connection) -> list[str | None]:
            home = backend.home(launch)
            held = (sessions.holding(db, backend.name, home, c.resume_id) for c in found)
            return [session.id if session else None for session in held]

        return list(zip(found, await self._db.read(holders), strict=True))

    async def adopt(
        self, like: Runner, conversation: Conversation, cause: str, request: str, owner: str
    ) -> Runner:
        backend, launch = launching.session_launch(self._context.config, like.session)
        return await self.begin(
            like,
            cause,
            agent=like.session.agent,
            agent_chosen=like.session.agent_chosen,
            workspace=like.session.workspace,
            backend=backend.name,
            home=backend.home(launch),
            resume_id=conversation.resume_id,
            title=shorten(conversation.title, 60),
            request=request,
            owner=owner,
        )

    async def rename(self, runner: Runner, title: str) -> None:
        title = " ".join(title.split())
        if not 0 < len(title) <= 100:
            raise UserError("A title is 1 to 100 characters.")
        await runner.step(Step.amend, title=title, title_by_user=True)

    async def pin(self, runner: Runner, pinned: bool) -> None:
        if not pinned:
            return await runner.step(Step.amend, pinned_at=None)
        if not runner.session.pinned_at and await self._db.read(sessions.pinned) >= _MOST_PINNED:
            raise UserError(f"{_MOST_PINNED} sessions are pinned already. Unpin one first.")
        return await runner.step(lambda step: step.amend(pinned_at=step.now, archived_at=None))

    async def archive(self, runner: Runner, cause: str) -> None:
        def shelve(step: Step) -> None:
            if step.session.archived_at:
                return
            _require_rest(step, "archive it")
            step.amend(archived_at=step.now, pinned_at=None)
            step.effects.append(Journal("archive", cause))
            lifecycle.end(step, "closed")

        await runner.transact(
            lambda transition: shelve(transition.step),
            also=lambda db: sessions.leave_chat(db, runner.id),
        )
        await self._registry.unseat(runner)

    async def release_process(self, runner: Runner) -> None:
        """End an idle agent, so that something else may write to its conversation."""

        def close(step: Step) -> None:
            _require_rest(step, "open it elsewhere")
            lifecycle.end(step, "closed")

        await runner.step(close)
        await _gone(runner)

    async def delete(self, runner: Runner, cause: str) -> None:
        """Delete the gateway's record. The agent's own transcript is left to the agent."""
        await self._db.write(journal.add, "delete", runner.id, cause, "started")
        await self._erase(runner)

    async def finish_interrupted(self) -> None:
        for session in await self._db.read(journal.unfinished, "delete"):
            await self._erase(await self._registry.get(session))

    async def _erase(self, runner: Runner) -> None:
        def close(step: Step) -> None:
            prompts.withdraw(step, lambda _: True)
            prompts.stop(step)
            step.amend(archived_at=step.now, reset_at=step.now)
            lifecycle.end(step, "closed")

        def erase(db: Connection) -> None:
            sessions.delete(db, runner.id)
            journal.finish(db, "delete", runner.id)

        await self._registry.unseat(runner)
        await runner.step(close)
        await _gone(runner)
        files = launching.attachments(self._context.config, runner.id)
        await asyncio.to_thread(shutil.rmtree, files, ignore_errors=True)
        await runner.transact(lambda _: None, also=erase)
        runner.deleted = True
        self._registry.unload(runner)


def _require_rest(step: Step, wish: str) -> None:
    state = step.state
    if state.turn or state.messages or state.asks or state.protected:
        raise UserError(f"That session is still at work. Let it finish or stop it, then {wish}.")


async def _gone(runner: Runner) -> None:
    if not await runner.until(lambda: not runner.state.process, _EXIT_PATIENCE):
        raise UserError("The session's agent has not ended yet. Try again in a moment.")
