"""What has become of a message, as JSON or as a stream. It is all read from the store."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from typing import Annotated, Literal

from aiohttp import web
from pydantic import TypeAdapter, WithJsonSchema

from gateway.base.events import EventBus
from gateway.base.redaction import Redactor
from gateway.config.model import API_CHANNEL
from gateway.contract.extension import NotFound
from gateway.contract.views import Address
from gateway.sessions.events import Settled, Stepped
from gateway.sessions.manager import SessionManager
from gateway.sessions.session import Session
from gateway.sessions.views import AskView
from gateway.store import inbox, replies
from gateway.store.database import Database
from gateway.web.cursor import END, Cursor
from gateway.web.files import LinkedFile, linked
from gateway.web.responses import EVENT_STREAM, HEARTBEAT, EventStream, HttpError, json_reply
from gateway.web.routes import Call

_BETWEEN_DELTAS = 0.03

MessageState = Literal["queued", "working", "asking", "done", "interrupted", "failed"]
_FINAL_STATES: dict[str, MessageState] = {"done": "done", "interrupted": "interrupted"}
#: The schema of a response stands inline, where a reference to another would lead nowhere.
_OBJECTS = WithJsonSchema(
    {"type": "array", "items": {"type": "object", "additionalProperties": True}}
)


@dataclass(frozen=True, kw_only=True)
class Message:
    """What has become of a message. Its `text`, the answer, is null until its turn has ended."""

    id: str
    agent: str
    chat: str
    session: str | None = None
    state: MessageState = "queued"
    text: str | None = None
    approvals: Annotated[list[AskView], _OBJECTS] = field(default_factory=list)
    replies: list[str] = field(default_factory=list)
    files: Annotated[list[LinkedFile], _OBJECTS] = field(default_factory=list)
    follow_ups: list[str] = field(default_factory=list)
    background: bool = False  #: Work that it began goes on, so more follow-ups may come.


@dataclass(frozen=True, kw_only=True)
class Watch:
    """One caller's wait for a message."""

    message: Message  #: As far as it is known without the store.
    at: Address
    location: str
    seconds: float
    follow_ups: bool

    def is_over(self, message: Message) -> bool:
        return message.text is not None and not (self.follow_ups and message.background)


class Answers:
    def __init__(
        self, db: Database, sessions: SessionManager, bus: EventBus, redact: Redactor
    ) -> None:
        self._db, self._sessions, self._redact = db, sessions, redact
        self._watchers: dict[object, set[Call]] = {}  #: By chat, by session and by inbox key.
        bus.listen(Stepped, self._stepped)
        bus.listen(Settled, self._settled)

    async def give(self, call: Call, watch: Watch, cursor: Cursor | None) -> web.StreamResponse:
        """With no `cursor`, the caller has had the whole stream."""
        with self._watching(call, watch.at, watch.message.session, inbox_key(watch.message.id)):
            if EVENT_STREAM not in call.request.headers.get("Accept", "").lower():
                return await self._reply(call, watch)
            return await self._stream(call, watch, cursor) if cursor else web.Response(status=204)

    async def _reply(self, call: Call, watch: Watch) -> web.Response:
        message, deadline = watch.message, time.monotonic() + watch.seconds
        location = {"Location": watch.location}
        while not watch.is_over(message := await self._updated(message)):
            if message.approvals or (left := deadline - time.monotonic()) <= 0:
                return json_reply(asdict(message), self._redact, 202, location)
            try:
                await call.pause(left)
            except HttpError as problem:
                headers = {**(problem.headers or {}), **location}
                reason = f"{problem} The message is safe: ask for it by its id."
                raise HttpError(problem.status, reason, headers, id=message.id) from None
        if message.state == "failed":
            raise HttpError(502, message.text or "The message was dropped.", **asdict(message))
        return json_reply(asdict(message), self._redact, 200, location)

    async def _stream(self, call: Call, watch: Watch, cursor: Cursor) -> web.StreamResponse:
        stream, message, sent = EventStream(call.request, self._redact), watch.message, None

        async def send_text() -> None:
            done = message.state == "done"
            text = self._redact(message.text or "") if done else self._draft(message)
            for event, data in cursor.advance(text, final=done):
                await stream.send(event, data, cursor.position)

        with stream:
            while not watch.is_over(message := await self._updated(message)):
                if message != sent:
                    await stream.send("state", asdict(sent := message), cursor.position)
                await send_text()
                await stream.keep_alive()
                await asyncio.sleep(_BETWEEN_DELTAS if message.state == "working" else 0)
                await call.pause(HEARTBEAT)
            await send_text()
            await stream.send("answer", asdict(message), END)
        return stream.response

    async def _updated(self, message: Message) -> Message:
        """The message as it stands now. The replies are read last, so that none is missed."""
        message = await self._with_state(message)
        if not message.session:
            return message
        said = await self._db.read(replies.to, inbox_key(message.id))
        return replace(
            message,
            replies=[reply.text for reply in said if reply.call and reply.text.strip()],
            files=[linked(message.session, file) for reply in said for file in reply.files],
            follow_ups=[reply.text for reply in said if not reply.call],
        )

    def _open_asks(self, session: Session) -> list[AskView]:
        """The caller is the only one who can answer for the session's children too."""
        askers = (session, *self._sessions.working_for(session))
        return [ask for asker in askers for ask in asker.open_asks]

    async def _with_state(self, message: Message) -> Message:
        key, session = inbox_key(message.id), self._sessions.loaded(message.session or "")
        if not (session and _stage(session, key)):
            if not (result := await self._db.read(inbox.result, key)):
                raise NotFound("That message is no longer kept.")
            session = self._sessions.loaded(result.session or "")
            if result.outcome:
                goes_on = session is not None and await session.may_follow_up(key)
                return replace(
                    message,
                    session=result.session or message.session,
                    state=_FINAL_STATES.get(result.outcome, "failed"),
                    text=result.answer,
                    approvals=self._open_asks(session) if session and goes_on else [],
                    background=goes_on,
                )
            if not session:
                return message
        # The asks of the turn ahead of this message hold it up too.
        asks = self._open_asks(session)
        held = _stage(session, key) == "held"
        state: MessageState = "asking" if asks else "queued" if held else "working"
        return replace(message, session=session.id, state=state, approvals=asks)

    def _draft(self, message: Message) -> str:
        session = self._sessions.loaded(message.session or "")
        turn = session and session.turn_text
        if not (session and turn and _stage(session, inbox_key(message.id)) == "started"):
            return ""
        return "" if turn.cut else self._redact.unfinished(turn.draft or turn.last_text)

    @contextmanager
    def _watching(self, call: Call, *topics: object) -> Iterator[None]:
        for topic in topics:
            self._watchers.setdefault(topic, set()).add(call)
        try:
            yield
        finally:
            for topic in topics:
                self._watchers[topic].remove(call)
                if not self._watchers[topic]:
                    del self._watchers[topic]

    def _stepped(self, event: Stepped) -> None:
        if self._watchers and (session := self._sessions.loaded(event.session)):
            self._wake(session.id, session.record.address)

    def _settled(self, event: Settled) -> None:
        self._wake(*event.keys)

    def _wake(self, *topics: object) -> None:
        for topic in topics:
            for call in self._watchers.get(topic, ()):
                call.woken.set()


def inbox_key(message_id: str) -> str:
    return f"{API_CHANNEL}:{message_id}"


def responses() -> dict[str, object]:
    """For the OpenAPI document."""
    as_json = {"application/json": {"schema": TypeAdapter(Message).json_schema()}}
    as_events = {EVENT_STREAM: {"schema": {"type": "string"}}}
    return {
        "200": {
            "description": "The answer; or the events state, delta, reset and, last, answer.",
            "content": as_json | as_events,
        },
        "202": {"description": "An approval is open, or `wait` has run out.", "content": as_json},
        "204": {"description": "Last-Event-ID names the stream's last event."},
        "502": {"description": "The agent failed; `error` says why.", "content": as_json},
    }


def _stage(session: Session, key: str) -> str | None:
    return next((message.stage for message in session.details.messages if message.key == key), None)
