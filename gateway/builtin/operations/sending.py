"""Operations with which the operator writes to a chat or its agent, and waits for the answer."""

import re
import uuid
from typing import Annotated, TypedDict

from pydantic import Field

from gateway.base.markdown import escape
from gateway.base.wording import unknown_name
from gateway.builtin.operations.sessions import OPERATOR
from gateway.config.model import LiveConfig
from gateway.contract.extension import Extension, NotFound, Operation, Params, UserError
from gateway.contract.views import Address
from gateway.inbox.inbox import Inbox
from gateway.outbox.outbox import Outbox
from gateway.sessions.manager import SessionManager
from gateway.store.inbox import InjectedPrompt
from gateway.store.outbox import OutboxMessage


class Send(Params):
    to: str | None = Field(None, description="CHANNEL:CHAT, or a session's id.")
    text: str
    notice: bool = False
    key: str | None = Field(None, max_length=200)


class Outcome(Params):
    key: str
    wait: Annotated[float, Field(ge=0, le=3600)] = 0


class SentJson(TypedDict):
    key: str  #: To ask for the outcome with.
    channel: str
    chat: str


class OutcomeJson(TypedDict):
    session: str | None
    outcome: str | None  #: None until the prompt is settled.
    text: str


class SendOperations(Extension):
    def __init__(
        self, config: LiveConfig, sessions: SessionManager, inbox: Inbox, outbox: Outbox
    ) -> None:
        self._config, self._sessions, self._inbox, self._outbox = config, sessions, inbox, outbox
        self.operations = [
            Operation("send", "Prompt a chat's agent, or post a notice", Send, self.send),
            Operation("outcome", "What became of a prompt", Outcome, self.outcome),
        ]

    async def send(self, params: Send) -> SentJson:
        at, session = await self._resolve(params.to)
        key = f"operator:{at.channel}:{at.chat}:{params.key or uuid.uuid4().hex}"
        if not params.notice:
            prompt = InjectedPrompt(text=params.text, author=OPERATOR.name, session=session)
            await self._inbox.inject(key, at, prompt)
        elif params.text.strip():
            await self._outbox.post(at, OutboxMessage(escape(params.text), key=key))
        else:
            raise UserError("The notice is empty.")
        return {"key": key, "channel": at.channel, "chat": at.chat}

    async def outcome(self, params: Outcome) -> OutcomeJson:
        if not (result := await self._inbox.outcome(params.key, params.wait)):
            raise NotFound("No prompt has that key.")
        return {"session": result.session, "outcome": result.outcome, "text": result.answer}

    async def _resolve(self, to: str | None) -> tuple[Address, str | None]:
        channels = self._config.current.channels
        if to is None:
            listed = await self._sessions.of_all_chats(100)
            chats = [entry.address for entry in listed if entry.address.channel in channels]
            if len(chats) != 1:
                known = ", ".join(f"{at.channel}:{at.chat}" for at in chats[:10]) or "none yet"
                raise UserError(f"Say which chat, with --to CHANNEL:CHAT. Known chats: {known}.")
            return chats[0], None
        if ":" not in to:
            session = await self._sessions.get(to)
            return session.record.address, session.id
        channel, _, chat = to.partition(":")
        if channel not in channels:
            raise UserError(f"{channel}: {unknown_name('channel', channel, channels)}")
        if not re.fullmatch(r"[\w-]+(\.[\w-]+)*", chat):
            raise UserError(f"{chat[:40]!r} is not a chat id.")
        return Address(channel, chat), None
