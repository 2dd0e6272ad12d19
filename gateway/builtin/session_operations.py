"""Operations on sessions, their approvals and their background tasks."""

import time
import uuid
from contextvars import ContextVar
from dataclasses import asdict
from typing import Annotated, Any

from pydantic import Field

from gateway.app.core import Core
from gateway.app.operations import Nothing, RowId
from gateway.app.status import approvals, listed_session, live_session
from gateway.base.markdown import escape
from gateway.config.problems import unknown
from gateway.contract.extension import Extension, NotFound, Operation, Params, UserError
from gateway.contract.messages import Sender
from gateway.contract.views import Address
from gateway.sessions.machine import asks, background, lifecycle, prompts
from gateway.sessions.machine.step import Step
from gateway.sessions.session import Runner
from gateway.store import history, journal, sessions
from gateway.store.inbox import Injected
from gateway.store.outbox import Letter

Count = Annotated[int, Field(ge=1, le=1000)]
_OPERATOR = Sender("operator", "the operator")
#: Whom the history names for an operation's effects.
ASKER = ContextVar("asker", default=_OPERATOR)


class Listing(Params):
    archived: bool = False
    limit: Count = 100


class One(Params):
    session: str


class Page(One):
    limit: Count = 100
    before: RowId | None = Field(None, description="Only entries older than the one with this id.")


class Search(Params):
    query: str = Field(max_length=1000)
    limit: Count = 20


class OneTask(One):
    task: str


class Verdict(One):
    approval: str
    choice: str | None = Field(None, description="The `choice` of one of its `choices`.")
    text: str | None = Field(
        None, max_length=20_000, description="Instead, for a question or a plan: your own words."
    )


class Period(Params):
    hours: Annotated[int, Field(ge=1, le=24 * 366)] = 48


class Send(Params):
    to: str | None = Field(None, description="CHANNEL:CHAT, or a session's id.")
    text: str
    notice: bool = False
    key: str | None = Field(None, max_length=200)


class Outcome(Params):
    key: str
    wait: Annotated[float, Field(ge=0, le=3600)] = 0


class SessionOperations(Extension):
    def __init__(self, core: Core) -> None:
        self._core, self._db, self._registry = core, core.db, core.registry
        one = "/sessions/{session}"
        self.operations = [
            Operation(
                "sessions.list", "List sessions", Listing, self.listing, ("GET", "/sessions")
            ),
            Operation("sessions.get", "One session", One, self.get, ("GET", one)),
            Operation(
                "sessions.history", "Its history", Page, self.page, ("GET", f"{one}/history")
            ),
            Operation("sessions.stop", "End its turn", One, self.stop, ("POST", f"{one}/stop")),
            Operation("sessions.delete", "Delete it", One, self.delete, ("DELETE", one)),
            Operation(
                "sessions.search", "Search history", Search, self.search, ("GET", "/history")
            ),
            Operation("sessions.journal", "The journal", Listing, self.journal),
            Operation("sessions.lend", "Free it for a terminal", One, self.lend),
            Operation("sessions.release", "Stop waiting for survivors", One, self.release),
            Operation("approvals.list", "Open requests", Nothing, self.asks, ("GET", "/approvals")),
            Operation(
                "approvals.answer",
                "Answer a request",
                Verdict,
                self.answer,
                ("POST", f"{one}/approvals/{{approval}}"),
            ),
            Operation("tasks.list", "Background tasks", Nothing, self.tasks, ("GET", "/tasks")),
            Operation(
                "tasks.stop",
                "Stop a background task",
                OneTask,
                self.stop_task,
                ("POST", f"{one}/tasks/{{task}}/stop"),
            ),
            Operation("usage", "Usage by hour and agent", Period, self.usage, ("GET", "/usage")),
            Operation("send", "Prompt a chat's agent, or post a notice", Send, self.send),
            Operation("outcome", "What became of a prompt", Outcome, self.outcome),
        ]

    async def listing(self, params: Listing) -> list[dict[str, Any]]:
        listed = await self._db.read(sessions.listing, archived=params.archived, limit=params.limit)
        return [listed_session(self._core, entry) for entry in listed]

    async def get(self, params: One) -> dict[str, Any]:
        runner = await self._runner(params)
        latest = await self._db.read(history.latest, runner.id, 1)
        turn = runner.state.turn
        return live_session(runner) | {
            "workspace": str(runner.view.workspace),
            "permissions": runner.view.permissions,
            "model": runner.peek().model,
            "parent": runner.session.parent,
            "draft": self._core.context.redact.unfinished(turn.draft or turn.said) if turn else "",
            "last_entry": latest[0]["id"] if latest else None,
            "usage": await self._db.read(history.usage_of, runner.id),
        }

    async def page(self, params: Page) -> list[dict[str, Any]]:
        runner = await self._runner(params)
        return await self._db.read(history.latest, runner.id, params.limit, params.before)

    async def stop(self, params: One) -> dict[str, bool]:
        return {"stopped": await (await self._runner(params)).step(prompts.stop)}

    async def delete(self, params: One) -> dict[str, str]:
        await self._core.catalog.delete(await self._runner(params), ASKER.get().name)
        return {"deleted": params.session}

    async def search(self, params: Search) -> list[dict[str, Any]]:
        return await self._db.read(history.search, params.query, None, params.limit)

    async def journal(self, params: Listing) -> list[dict[str, Any]]:
        return await self._db.read(journal.latest, params.limit)

    async def lend(self, params: One) -> dict[str, Any]:
        runner = await self._runner(params)
        if not runner.session.resume_id:
            raise UserError("That session has no conversation yet.")
        await self._core.catalog.release_process(runner)
        return asdict(runner.session)

    async def release(self, params: One) -> dict[str, str]:
        await (await self._runner(params)).step(lifecycle.abandon)
        return {"released": params.session}

    async def asks(self, _: Nothing) -> list[dict[str, Any]]:
        return [ask for runner in self._registry.active() for ask in approvals(runner)]

    async def answer(self, params: Verdict) -> dict[str, str]:
        runner = await self._runner(params)
        return {"verdict": await runner.step(_answer, params, ASKER.get())}

    async def tasks(self, _: Nothing) -> list[dict[str, Any]]:
        return [
            task | {"session": runner.id}
            for runner in self._registry.active()
            for task in live_session(runner)["background"]
        ]

    async def stop_task(self, params: OneTask) -> dict[str, str]:
        runner = await self._runner(params)
        if params.task not in runner.state.tasks:
            raise NotFound("That task has already ended.")
        return {"stopping": await runner.step(background.stop, params.task)}

    async def usage(self, params: Period) -> list[dict[str, Any]]:
        return await self._db.read(history.usage_by_hour, time.time() - params.hours * 3600)

    async def send(self, params: Send) -> dict[str, Any]:
        at, session = await self._resolve(params.to)
        key = f"operator:{at.channel}:{at.chat}:{params.key or uuid.uuid4().hex}"
        if not params.notice:
            prompt = Injected(text=params.text, author=_OPERATOR.name, session=session)
            await self._core.dispatcher.inject(key, at, prompt)
        elif params.text.strip():
            await self._core.courier.post(at, Letter(escape(params.text), key=key))
        else:
            raise UserError("The notice is empty.")
        return {"key": key, "channel": at.channel, "chat": at.chat}

    async def outcome(self, params: Outcome) -> dict[str, Any]:
        if not (result := await self._core.dispatcher.outcome(params.key, params.wait)):
            raise NotFound("No prompt has that key.")
        return {"session": result.session, "outcome": result.outcome, "text": result.answer}

    async def _runner(self, params: One) -> Runner:
        return await runner_of(self._core, params.session)

    async def _resolve(self, to: str | None) -> tuple[Address, str | None]:
        channels = self._core.context.config.channels
        if to is None:
            listed = await self._db.read(sessions.listing, only_current=True)
            chats = [e.session.address for e in listed if e.session.channel in channels]
            if len(chats) != 1:
                known = ", ".join(f"{at.channel}:{at.chat}" for at in chats[:10]) or "none yet"
                raise UserError(f"Say which chat, with --to CHANNEL:CHAT. Known chats: {known}.")
            return chats[0], None
        if ":" not in to:
            runner = await self._registry.get(to)
            return runner.session.address, runner.id
        channel, _, chat = to.partition(":")
        if channel not in channels:
            raise UserError(f"{channel}: {unknown('channel', channel, channels)}")
        if not chat.replace("-", "").replace("_", "").isalnum():
            raise UserError(f"{chat[:40]!r} is not a chat id.")
        return Address(channel, chat), None


async def runner_of(core: Core, session: str) -> Runner:
    if not sessions.is_id(session):
        raise NotFound(f"{session[:40]!r} is not a session id, which is 10 hex digits.")
    return await core.registry.get(session)


def _answer(step: Step, verdict: Verdict, by: Sender) -> str:
    ask = next((ask for ask in step.state.asks.values() if ask.token == verdict.approval), None)
    if not ask:
        raise NotFound("This request has expired.")
    if verdict.choice is not None and verdict.text is None:
        return asks.pressed(step, verdict.approval, verdict.choice, by, True)
    if verdict.choice is not None or not (verdict.text or "").strip():
        raise UserError("Give either a `choice` or a `text`.")
    if ask.asked.kind == "approval":
        raise UserError("Only a question or a plan can be answered in words. Give a `choice`.")
    wordy = (other for other in step.state.asks.values() if other.asked.kind != "approval")
    if next(wordy) is not ask:
        raise UserError("Answer this session's earlier question first.")
    asks.typed(step, [], verdict.text or "", Sender(ask.requester or by.id, by.name), True)
    return "Answered"
