"""Messages to agents, answered as JSON or as a stream. The inbox is their only record."""

import asyncio
import json
import re
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from sqlite3 import Connection
from typing import Annotated, Literal

from aiohttp import web
from pydantic import Field, TypeAdapter, WithJsonSchema

from gateway.base.digests import digest
from gateway.base.events import EventBus
from gateway.base.redaction import Redactor
from gateway.base.wording import unknown_name
from gateway.config.model import API_CHANNEL, LiveConfig
from gateway.contract.extension import NotFound, Params
from gateway.contract.views import Address
from gateway.inbox.inbox import MAX_PROMPT, Inbox
from gateway.sessions.events import Settled, Stepped
from gateway.sessions.manager import SessionManager
from gateway.sessions.session import Session
from gateway.sessions.views import AskView
from gateway.store import inbox as inbox_rows
from gateway.store.database import Database
from gateway.store.inbox import InjectedPrompt
from gateway.web.auth import Caller
from gateway.web.drafts import END, Cursor, Drafts
from gateway.web.responses import EVENT_STREAM, HEARTBEAT, EventStream, HttpError, json_reply
from gateway.web.routes import API, Call, Route

_IDEMPOTENCY_KEY = re.compile(r"[ -~]{1,200}")
_BETWEEN_DELTAS = 0.03

MessageState = Literal["queued", "working", "asking", "done", "interrupted", "failed"]
_FINAL_STATES: dict[str, MessageState] = {"done": "done", "interrupted": "interrupted"}
Wait = Annotated[
    float,
    Field(ge=0, le=3600, description="Seconds to wait for the answer. A stream ignores this."),
]
#: The schema of a response stands inline, where a reference to AskView's would lead nowhere.
Approvals = Annotated[
    list[AskView],
    WithJsonSchema({"type": "array", "items": {"type": "object", "additionalProperties": True}}),
]


class Post(Params):
    agent: str
    text: str = Field(min_length=1, max_length=MAX_PROMPT)
    chat: str = Field(
        "default",
        pattern=r"^[A-Za-z0-9_.-]{1,64}$",
        coerce_numbers_to_str=True,
        description="Any name. Messages to one agent under one name are one conversation.",
    )
    wait: Wait = 3600


class Get(Params):
    agent: str
    id: str
    wait: Wait = 0


@dataclass(frozen=True, kw_only=True)
class Message:
    """What has become of a message. Its `text`, the answer, is null until it has ended."""

    id: str
    agent: str
    chat: str
    session: str | None = None
    state: MessageState = "queued"
    text: str | None = None
    approvals: Approvals = field(default_factory=list)


class Messages:
    def __init__(
        self,
        config: LiveConfig,
        db: Database,
        inbox: Inbox,
        sessions: SessionManager,
        bus: EventBus,
        redact: Redactor,
    ) -> None:
        self._config, self._db, self._inbox = config, db, inbox
        self._sessions, self._redact = sessions, redact
        self._drafts = Drafts()
        self._watchers: dict[object, set[Call]] = {}  #: By chat, and by inbox key.
        bus.listen(Stepped, self._stepped)
        bus.listen(Settled, self._settled)
        path = f"{API}/agents/{{agent}}/messages"
        resuming = {"Last-Event-ID": "Resume a stream after the event with this id."}
        post = Route(
            name="messages.post",
            description="Send a message to an agent, and get its answer",
            method="POST",
            path=path,
            params=Post,
            handle=self._post,
            admin_only=False,
            headers={"Idempotency-Key": "Makes it safe to send the request again."} | resuming,
            responses=_responses(),
        )
        get = replace(
            post,
            name="messages.get",
            description="What has become of a message",
            method="GET",
            path=f"{path}/{{id}}",
            params=Get,
            handle=self._get,
            headers=resuming,
        )
        self.routes = [post, get]

    async def _post(self, call: Call, params: Post) -> web.StreamResponse:
        self._check_agent(call.caller, params.agent)
        message = Message(id=_new_id(call), agent=params.agent, chat=params.chat)
        key, at, cursor = _key(message.id), _address(message), _cursor(call)
        if not (stored := await self._db.read(_stored, key)):
            if call.request.headers.get("Last-Event-ID"):
                raise HttpError(400, "To resume, send the first request's Idempotency-Key too.")
            await self._check_room(at)
            author = f"the key {call.caller.key_name}" if call.caller.key_name else "the operator"
            prompt = InjectedPrompt(text=params.text, author=author, on_behalf=call.caller.sender)
            await call.shielded(self._inbox.inject(key, at, prompt))
            stored = await self._db.read(_stored, key)
        if stored != (at.chat, params.text):
            raise HttpError(422, "That Idempotency-Key was used for a different message.")
        return await self._answer(call, message, params.wait, cursor)

    async def _get(self, call: Call, params: Get) -> web.StreamResponse:
        self._check_agent(call.caller, params.agent)
        stored = await self._db.read(_stored, _key(params.id))
        agent, _, chat = stored[0].partition(".") if stored else ("", "", "")
        if agent != params.agent:
            raise NotFound(f"The agent {params.agent} has no message with that id.")
        message = Message(id=params.id, agent=agent, chat=chat)
        return await self._answer(call, message, params.wait, _cursor(call))

    def _check_agent(self, caller: Caller, agent: str) -> None:
        agents = self._config.current.agents
        if not caller.admin and agent not in caller.agents:
            raise HttpError(403, f"This key is limited to {', '.join(caller.agents)}.")
        if agent not in agents:
            raise NotFound(f"{agent[:48]}: {unknown_name('agent', agent[:48], agents)}")

    async def _check_room(self, at: Address) -> None:
        """Refusing before it is stored leaves the Idempotency-Key good for a later attempt."""
        session, room = await self._sessions.current(at), self._config.current.limits.queue
        held = len(session.details.held) if session else 0
        if await self._db.read(inbox_rows.depth, at) + held >= room:
            reason = f"The chat's queue is full, at {room}. Send this again later."
            raise HttpError(429, reason, {"Retry-After": "5"})

    async def _answer(
        self, call: Call, message: Message, wait: float, cursor: Cursor | None
    ) -> web.StreamResponse:
        with self._watching(call, _address(message), _key(message.id)):
            if EVENT_STREAM not in call.request.headers.get("Accept", "").lower():
                return await self._reply(call, message, time.monotonic() + wait)
            return await self._stream(call, message, cursor) if cursor else web.Response(status=204)

    async def _reply(self, call: Call, message: Message, deadline: float) -> web.Response:
        location = {"Location": f"{API}/agents/{message.agent}/messages/{message.id}"}
        while (message := await self._updated(message)).text is None:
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

    async def _stream(self, call: Call, message: Message, cursor: Cursor) -> web.StreamResponse:
        stream, sent = EventStream(call.request, self._redact), None
        with stream:
            while (message := await self._updated(message)).text is None:
                if message != sent:
                    await stream.send("state", asdict(sent := message), cursor.position)
                for event, data in cursor.advance(self._draft(message)):
                    await stream.send(event, data, cursor.position)
                await stream.keep_alive()
                await asyncio.sleep(_BETWEEN_DELTAS if message.state == "working" else 0)
                await call.pause(HEARTBEAT)
            if message.state == "done":
                for event, data in cursor.advance(self._redact(message.text), final=True):
                    await stream.send(event, data, cursor.position)
            await stream.send("answer", asdict(message), END)
        return stream.response

    async def _updated(self, message: Message) -> Message:
        """The message as it stands now."""
        key, session = _key(message.id), self._sessions.loaded(message.session or "")
        if not (session and _stage(session, key)):
            if not (result := await self._db.read(inbox_rows.result, key)):
                raise NotFound("That message is no longer kept.")
            if result.outcome:
                state = _FINAL_STATES.get(result.outcome, "failed")
                return replace(
                    message, session=result.session, state=state, text=result.answer, approvals=[]
                )
            if not (session := self._sessions.loaded(result.session or "")):
                return message
        # The asks of the turn ahead of this message hold it up too.
        asks = session.open_asks
        state = "asking" if asks else "queued" if _stage(session, key) == "held" else "working"
        return replace(message, session=session.id, state=state, approvals=asks)

    def _draft(self, message: Message) -> str:
        session = self._sessions.loaded(message.session or "")
        turn = session and session.turn_text
        if not (session and turn and _stage(session, _key(message.id)) == "started"):
            return ""
        return self._redact.unfinished(self._drafts.text(session.id, turn))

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
        session = self._sessions.loaded(event.session)
        if session and session.record.channel == API_CHANNEL:
            self._drafts.note(session.id, session.turn_text, event.streamed)
            self._wake(session.record.address)

    def _settled(self, event: Settled) -> None:
        for key in event.keys:
            self._wake(key)

    def _wake(self, topic: object) -> None:
        for call in self._watchers.get(topic, ()):
            call.woken.set()


def _stage(session: Session, key: str) -> str | None:
    return next((message.stage for message in session.details.messages if message.key == key), None)


def _key(message_id: str) -> str:
    return f"{API_CHANNEL}:{message_id}"


def _address(message: Message) -> Address:
    """An agent's name has no dot, so two agents never share a chat."""
    return Address(API_CHANNEL, f"{message.agent}.{message.chat}")


def _new_id(call: Call) -> str:
    if (key := call.request.headers.get("Idempotency-Key")) is None:
        return uuid.uuid4().hex
    if not _IDEMPOTENCY_KEY.fullmatch(key):
        raise HttpError(400, "An Idempotency-Key is 1 to 200 printable ASCII characters.")
    return digest(json.dumps([call.caller.key_name, key]), 32)


def _cursor(call: Call) -> Cursor | None:
    """None if the caller has had the whole stream."""
    last_event_id = call.request.headers.get("Last-Event-ID", "")
    return None if last_event_id == END else Cursor(last_event_id)


def _stored(db: Connection, key: str) -> tuple[str, str] | None:
    """The chat and the text of a message."""
    if not (found := inbox_rows.chat_and_text(db, key)):
        return None
    chat, text = found
    if text is None:
        raise HttpError(410, "That message was deleted with its session.")
    return chat, text


def _responses() -> dict[str, object]:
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
