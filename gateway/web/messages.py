"""Messages to agents, answered as JSON or as a stream. The inbox is their only record."""

import asyncio
import hashlib
import json
import re
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from sqlite3 import Connection
from typing import Annotated, Any, Literal

from aiohttp import web
from pydantic import Field, TypeAdapter

from gateway.app.core import Core
from gateway.app.status import approvals
from gateway.base.bus import Stepped
from gateway.config.model import API_CHANNEL
from gateway.config.problems import unknown
from gateway.contract.extension import NotFound, Params
from gateway.contract.views import Address
from gateway.inbox.dispatcher import LONGEST_PROMPT
from gateway.sessions.machine.step import Settled
from gateway.store import inbox
from gateway.store.inbox import Injected
from gateway.web.auth import Caller
from gateway.web.drafts import END, Cursor, Drafts
from gateway.web.replies import EVENT_STREAM, HEARTBEAT, EventStream, Problem, json_reply
from gateway.web.routes import API, Call, Route

_IDEMPOTENCY_KEY = re.compile(r"[ -~]{1,200}")
_BETWEEN_DELTAS = 0.03

Wait = Annotated[
    float,
    Field(ge=0, le=3600, description="Seconds to wait for the answer. A stream ignores this."),
]


class Post(Params):
    agent: str
    text: str = Field(min_length=1, max_length=LONGEST_PROMPT)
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
    state: Literal["queued", "working", "asking", "done", "interrupted", "failed"] = "queued"
    text: str | None = None
    approvals: list[dict[str, Any]] = field(default_factory=list)


class Messages:
    def __init__(self, core: Core) -> None:
        self._core, self._db, self._redact = core, core.db, core.context.redact
        self._drafts = Drafts()
        self._watchers: dict[object, set[Call]] = {}  #: By chat, and by inbox key.
        core.context.bus.listen(Stepped, self._stepped)
        core.context.bus.listen(Settled, self._settled)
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
                raise Problem(400, "To resume, send the first request's Idempotency-Key too.")
            await self._check_room(at)
            author = f"the key {call.caller.key_name}" if call.caller.key_name else "the operator"
            prompt = Injected(text=params.text, author=author)
            await call.see_through(self._core.dispatcher.inject(key, at, prompt))
            stored = await self._db.read(_stored, key)
        if stored != (at.chat, params.text):
            raise Problem(422, "That Idempotency-Key was used for a different message.")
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
        agents = self._core.context.config.agents
        if not caller.admin and agent not in caller.agents:
            raise Problem(403, f"This key is limited to {', '.join(caller.agents)}.")
        if agent not in agents:
            raise NotFound(f"{agent[:48]}: {unknown('agent', agent[:48], agents)}")

    async def _check_room(self, at: Address) -> None:
        """Refusing before it is stored leaves the Idempotency-Key good for a later attempt."""
        runner, room = await self._core.registry.current(at), self._core.context.config.limits.queue
        if await self._db.read(inbox.depth, at) + len(runner.state.held if runner else ()) >= room:
            reason = f"The chat's queue is full, at {room}. Send this again later."
            raise Problem(429, reason, {"Retry-After": "5"})

    async def _answer(
        self, call: Call, message: Message, wait: float, cursor: Cursor | None
    ) -> web.StreamResponse:
        with self._watching(call, _address(message), _key(message.id)):
            if EVENT_STREAM not in call.request.headers.get("Accept", "").lower():
                return await self._reply(call, message, time.monotonic() + wait)
            return await self._stream(call, message, cursor) if cursor else web.Response(status=204)

    async def _reply(self, call: Call, message: Message, deadline: float) -> web.Response:
        location = {"Location": f"{API}/agents/{message.agent}/messages/{message.id}"}
        while (message := await self._look(message)).text is None:
            if message.approvals or (left := deadline - time.monotonic()) <= 0:
                return json_reply(asdict(message), self._redact, 202, location)
            try:
                await call.pause(left)
            except Problem as problem:
                headers = {**(problem.headers or {}), **location}
                reason = f"{problem} The message is safe: ask for it by its id."
                raise Problem(problem.status, reason, headers, id=message.id) from None
        if message.state == "failed":
            raise Problem(502, message.text or "The message was dropped.", **asdict(message))
        return json_reply(asdict(message), self._redact, 200, location)

    async def _stream(self, call: Call, message: Message, cursor: Cursor) -> web.StreamResponse:
        stream, told = EventStream(call.request, self._redact), None
        with stream:
            while (message := await self._look(message)).text is None:
                if message != told:
                    await stream.send("state", asdict(told := message), cursor.position)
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

    async def _look(self, message: Message) -> Message:
        key, loaded = _key(message.id), self._core.registry.loaded
        runner = loaded.get(message.session or "")
        if not (runner and any(held.key == key for held in runner.state.messages)):
            if not (result := await self._db.read(inbox.result, key)):
                raise NotFound("That message is no longer kept.")
            if result.outcome:
                state: Any = (
                    result.outcome if result.outcome in ("done", "interrupted") else "failed"
                )
                return replace(
                    message, session=result.session, state=state, text=result.answer, approvals=[]
                )
            if not (runner := loaded.get(result.session or "")):
                return message
        queued = any(held.key == key for held in runner.state.held)
        asked = approvals(runner)  # Those of the turn ahead of it hold this message up too.
        state = "asking" if asked else "queued" if queued else "working"
        return replace(message, session=runner.id, state=state, approvals=asked)

    def _draft(self, message: Message) -> str:
        runner, key = self._core.registry.loaded.get(message.session or ""), _key(message.id)
        if not (runner and runner.state.turn):
            return ""
        begun = any(m.key == key and m.stage == "started" for m in runner.state.messages)
        text = self._drafts.text(runner.id, runner.state.turn) if begun else ""
        return self._redact.unfinished(text)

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
        runner = self._core.registry.loaded.get(event.session)
        if runner and runner.session.channel == API_CHANNEL:
            self._drafts.note(runner.id, runner.state.turn, event.streamed)
            self._wake(runner.session.address)

    def _settled(self, event: Settled) -> None:
        for key in event.keys:
            self._wake(key)

    def _wake(self, topic: object) -> None:
        for call in self._watchers.get(topic, ()):
            call.woken.set()


def _key(message_id: str) -> str:
    return f"{API_CHANNEL}:{message_id}"


def _address(message: Message) -> Address:
    """An agent's name has no dot, so two agents never share a chat."""
    return Address(API_CHANNEL, f"{message.agent}.{message.chat}")


def _new_id(call: Call) -> str:
    if (key := call.request.headers.get("Idempotency-Key")) is None:
        return uuid.uuid4().hex
    if not _IDEMPOTENCY_KEY.fullmatch(key):
        raise Problem(400, "An Idempotency-Key is 1 to 200 printable ASCII characters.")
    return hashlib.sha256(json.dumps([call.caller.key_name, key]).encode()).hexdigest()[:32]


def _cursor(call: Call) -> Cursor | None:
    """None if the caller has had the whole stream."""
    last_event_id = call.request.headers.get("Last-Event-ID", "")
    return None if last_event_id == END else Cursor(last_event_id)


def _stored(db: Connection, key: str) -> tuple[str, str] | None:
    """The chat and the text of a message."""
    if not (found := inbox.chat_and_text(db, key)):
        return None
    chat, text = found
    if text is None:
        raise Problem(410, "That message was deleted with its session.")
    return chat, text


def _responses() -> dict[str, Any]:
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
