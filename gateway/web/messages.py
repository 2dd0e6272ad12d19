"""Messages to an agent's API chat, or to any session. The inbox is their only record."""

from dataclasses import replace
from sqlite3 import Connection
from typing import Annotated

from aiohttp import web
from pydantic import Field

from gateway.config.model import API_CHANNEL, LiveConfig, api_chat
from gateway.contract.extension import NotFound, Params, UserError
from gateway.contract.views import Address
from gateway.inbox.inbox import MAX_PROMPT, Inbox
from gateway.sessions.manager import SessionManager
from gateway.sessions.session import Session
from gateway.store import inbox as inbox_rows
from gateway.store.database import Database
from gateway.store.inbox import InjectedPrompt
from gateway.web.answers import Answers, Message, Watch, inbox_key, responses
from gateway.web.auth import Caller
from gateway.web.cursor import END, Cursor
from gateway.web.files import FileId
from gateway.web.responses import HttpError, not_found
from gateway.web.routes import API, IDEMPOTENT, Call, Route

Seconds = Annotated[
    float,
    Field(ge=0, le=3600, description="Seconds to wait for the answer. A stream ignores this."),
]


class Waiting(Params):
    wait: Seconds = 0
    follow_ups: bool = Field(False, description="Wait for the turn's background work as well.")


class ToAgent(Waiting):
    agent: str
    text: str = Field(min_length=1, max_length=MAX_PROMPT)
    chat: str = Field(
        "default",
        pattern=r"^[A-Za-z0-9_.-]{1,64}$",
        coerce_numbers_to_str=True,
        description="Any name. Messages to one agent under one name are one conversation.",
    )
    wait: Seconds = 3600


class ToSession(Waiting):
    session: str
    text: str = Field("", max_length=MAX_PROMPT)
    files: tuple[FileId, ...] = Field((), max_length=10, description="The ids of uploads.")
    steer: bool = Field(False, description="Join a running turn, and do not wait for the next.")
    wait: Seconds = 3600


class OfAgent(Waiting):
    agent: str
    id: str


class OfSession(Waiting):
    session: str
    id: str


class Messages:
    def __init__(
        self,
        config: LiveConfig,
        db: Database,
        inbox: Inbox,
        sessions: SessionManager,
        answers: Answers,
    ) -> None:
        self._config, self._db, self._inbox = config, db, inbox
        self._sessions, self._answers = sessions, answers
        resuming = {"Last-Event-ID": "Resume a stream after the event with this id."}
        post = Route(
            name="messages.post",
            description="Send a message to an agent, and get its answer",
            method="POST",
            path=f"{API}/agents/{{agent}}/messages",
            params=ToAgent,
            handle=self._post_to_agent,
            admin_only=False,
            headers=IDEMPOTENT | resuming,
            responses=responses(),
        )
        get = replace(
            post,
            name="messages.get",
            description="What has become of a message",
            method="GET",
            path=f"{post.path}/{{id}}",
            params=OfAgent,
            handle=self._get_of_agent,
            headers=resuming,
        )
        session_post = replace(
            post,
            name="sessions.messages.post",
            description="Send a message to a session, whose chat sees it and its answer too",
            path=f"{API}/sessions/{{session}}/messages",
            params=ToSession,
            handle=self._post_to_session,
        )
        session_get = replace(
            get,
            name="sessions.messages.get",
            path=f"{session_post.path}/{{id}}",
            params=OfSession,
            handle=self._get_of_session,
        )
        self.routes = [post, get, session_post, session_get]

    async def _post_to_agent(self, call: Call, params: ToAgent) -> web.StreamResponse:
        self._check_agent(call.caller, params.agent)
        message_id, cursor = call.id(), _cursor(call)
        at = api_chat(params.agent, params.chat)
        await self._store(call, message_id, at, _prompt(call, params.text))
        return await self._answers.give(call, _of_agent(message_id, at, params), cursor)

    async def _get_of_agent(self, call: Call, params: OfAgent) -> web.StreamResponse:
        self._check_agent(call.caller, params.agent)
        at, _ = await self._db.read(_stored, params.id) or (None, None)
        is_agents = at and at == api_chat(params.agent, at.chat.partition(".")[2])
        if not (at and is_agents and call.caller.sees(at, params.agent)):
            raise NotFound(f"The agent {params.agent} has no message with that id.")
        return await self._answers.give(call, _of_agent(params.id, at, params), _cursor(call))

    async def _post_to_session(self, call: Call, params: ToSession) -> web.StreamResponse:
        session = await call.caller.session(self._sessions, params.session)
        message_id, cursor, at = call.id(), _cursor(call), session.record.address
        if at.channel != API_CHANNEL and at.channel not in self._config.current.channels:
            raise UserError(f"That session's chat is on {at.channel}, which the config has lost.")
        for file_id in params.files:
            await session.files.find(file_id)
        prompt = replace(
            _prompt(call, params.text),
            session=session.id,
            files=params.files,
            steer=params.steer,
            in_person=True,
        )
        await self._store(call, message_id, at, prompt)
        return await self._answers.give(call, _of_session(message_id, session, params), cursor)

    async def _get_of_session(self, call: Call, params: OfSession) -> web.StreamResponse:
        session = await call.caller.session(self._sessions, params.session)
        _, prompt = await self._db.read(_stored, params.id) or (None, None)
        if not prompt or prompt.session != session.id:
            raise NotFound("That session was sent no message with that id.")
        watch = _of_session(params.id, session, params)
        return await self._answers.give(call, watch, _cursor(call))

    async def _store(
        self, call: Call, message_id: str, at: Address, prompt: InjectedPrompt
    ) -> None:
        if not (stored := await self._db.read(_stored, message_id)):
            if call.request.headers.get("Last-Event-ID"):
                raise HttpError(400, "To resume, send the first request's Idempotency-Key too.")
            await self._check_room(at, prompt.session)
            await call.shielded(self._inbox.inject(inbox_key(message_id), at, prompt))
            stored = await self._db.read(_stored, message_id)
        if not stored or _content(*stored) != _content(at, prompt):
            raise HttpError(422, "That Idempotency-Key was used for a different message.")

    def _check_agent(self, caller: Caller, agent: str) -> None:
        agents = self._config.current.agents
        if not caller.admin and agent not in caller.agents:
            raise HttpError(403, f"This key is limited to {', '.join(caller.agents)}.")
        if agent not in agents:
            raise not_found("agent", agent, agents)

    async def _check_room(self, at: Address, session_id: str | None) -> None:
        """Refusing before it is stored leaves the Idempotency-Key good for a later attempt."""
        sessions, room = self._sessions, self._config.current.limits.queue
        session = await (sessions.find(session_id) if session_id else sessions.current(at))
        held = len(session.details.held) if session else 0
        if await self._db.read(inbox_rows.depth, at) + held >= room:
            reason = f"The chat's queue is full, at {room}. Send this again later."
            raise HttpError(429, reason, {"Retry-After": "5"})


def _prompt(call: Call, text: str) -> InjectedPrompt:
    return InjectedPrompt(text=text, author=call.caller.sender.name, on_behalf=call.caller.sender)


def _content(at: Address, prompt: InjectedPrompt) -> object:
    """What a repeated request must have in common with the first. A session may change chats."""
    return prompt.session or at, prompt.text, prompt.files


def _of_agent(message_id: str, at: Address, params: Waiting) -> Watch:
    agent, _, chat = at.chat.partition(".")
    return Watch(
        message=Message(id=message_id, agent=agent, chat=chat),
        at=at,
        location=f"{API}/agents/{agent}/messages/{message_id}",
        seconds=params.wait,
        follow_ups=params.follow_ups,
    )


def _of_session(message_id: str, session: Session, params: Waiting) -> Watch:
    record = session.record
    return Watch(
        message=Message(id=message_id, agent=record.agent, chat=record.chat, session=record.id),
        at=record.address,
        location=f"{API}/sessions/{record.id}/messages/{message_id}",
        seconds=params.wait,
        follow_ups=params.follow_ups,
    )


def _cursor(call: Call) -> Cursor | None:
    """None if the caller has had the whole stream."""
    last_event_id = call.request.headers.get("Last-Event-ID", "")
    return None if last_event_id == END else Cursor(last_event_id)


def _stored(db: Connection, message_id: str) -> tuple[Address, InjectedPrompt] | None:
    if not (found := inbox_rows.prompt(db, inbox_key(message_id))):
        return None
    at, prompt = found
    if prompt is None:
        raise HttpError(410, "That message was deleted with its session, or has expired.")
    return at, prompt
