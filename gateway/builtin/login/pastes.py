"""Taking sign-in codes out of what people send, before any of it is stored."""

import logging
import time
from collections.abc import Sequence
from dataclasses import replace

from gateway.builtin.login import codes
from gateway.builtin.login.agents import configured_logins
from gateway.builtin.login.attempts import Attempt, Attempts
from gateway.builtin.login.codes import Code
from gateway.builtin.login.command import LoginCommand
from gateway.channels.channels import Channels
from gateway.config.model import LiveConfig
from gateway.contract.channel import ChannelError
from gateway.contract.messages import Button, Incoming, Quote
from gateway.contract.views import Address
from gateway.inbox.access import Access
from gateway.inbox.prompt_text import split_command
from gateway.outbox.outbox import Outbox
from gateway.store.outbox import OutboxMessage

log = logging.getLogger(__name__)

_MASK = "(sign-in code)"
_FEW_WORDS = 6  # A longer message is more than a code, and deleting it would lose the rest.
_PASTES_KEPT = 20
_DELETE_TIMEOUT = 5.0


class Pastes:
    def __init__(
        self,
        config: LiveConfig,
        attempts: Attempts,
        login: LoginCommand,
        access: Access,
        channels: Channels,
        outbox: Outbox,
    ) -> None:
        self._config, self._attempts, self._login = config, attempts, login
        self._access, self._channels, self._outbox = access, channels, outbox

    async def without_codes(self, channel: str, messages: Sequence[Incoming]) -> Sequence[Incoming]:
        """A message that holds a code is answered here and left out. A quoted code is masked."""
        if not (attempts := await self._attempts.all()):
            return messages
        kept = []
        for message in messages:
            allowed = self._access.allows(channel, message.sender)
            if allowed and (code := self._code_in(channel, message, attempts)):
                await self._take(Address(channel, message.chat), message, code)
                continue
            expecting = _expecting(channel, message, attempts)
            quote = _masked(message.quote, attempts, expecting)
            starter = _masked(message.starter, attempts, expecting)
            kept.append(replace(message, quote=quote, starter=starter))
        return kept

    def _code_in(self, channel: str, message: Incoming, attempts: list[Attempt]) -> Code | None:
        text, expecting = message.text, _expecting(channel, message, attempts)
        name, rest = split_command(text) or ("", "")
        config = self._config.current
        if name.lower() == "login" and rest not in {*config.agents, *configured_logins(config)}:
            text = rest
        if found := codes.find(text, attempts, expecting, alone=message.private):
            return max(found, key=lambda code: code.certain)
        if len(text.split()) != 1 or name:
            return None
        # Whatever one word looks like, it is a code in an edit of one, or in reply to the link.
        for attempt in attempts:
            if _place(channel, message) in attempt.pastes:
                return Code(text.strip(), attempt, certain=True)
        if expecting and message.quote and expecting.link in message.quote.text:
            return Code(text.strip(), expecting, certain=False)
        return None

    async def _take(self, at: Address, message: Incoming, code: Code) -> None:
        """The channel offers the message again if this fails, and that is harmless."""
        attempt, place = code.attempt, _place(at.channel, message)
        key = f"login:paste:{place}:{message.revision or ''}"
        is_paste = len(message.text.split()) <= _FEW_WORDS
        mine = (at.channel, message.sender.id) == (attempt.channel, attempt.user)
        may_enter = mine and message.private and attempt.user in self._access.admins(at.channel)
        entered = (
            may_enter
            and (is_paste or code.certain)
            and await self._login.enter(attempt, code.text, key)
        )
        if place not in attempt.pastes:
            attempt.pastes = [*attempt.pastes, place][-_PASTES_KEPT:]
            await self._attempts.save(attempt)
        # A mere guess deletes nothing: the person could not send the words again.
        deleted = is_paste and (entered or code.certain) and await self._delete(at, message)

        fate = "Your message was deleted." if deleted else "Delete your message yourself."
        then = _what_now(attempt) if is_paste else "Send the rest again without it."
        if entered:
            notice = OutboxMessage(f"🔑 Got the code. {fate}", silent=True)
        elif code.certain:
            notice = OutboxMessage(
                f"🔑 That held a sign-in code, so no agent got it. {fate} {then}"
            )
        else:
            notice = OutboxMessage(
                "🔑 That looked like a sign-in code, so no agent got it. If it was, delete it. "
                + then,
                ((Button("It was no code", "/login cancel"),),),
            )
        await self._outbox.post(at, replace(notice, key=key))

    async def _delete(self, at: Address, message: Incoming) -> bool:
        running = self._channels.get(at.channel)
        if not (running and message.quotable):
            return False
        try:
            async with running.calling(at.chat, _DELETE_TIMEOUT) as channel:
                await channel.delete(at.chat, message.id)
        except ChannelError as error:
            log.info("a message with a sign-in code stays in %s: %s", at.channel, error)
            return False
        return True


def _what_now(attempt: Attempt) -> str:
    if attempt.over:
        return "That sign-in is over: /login begins another."
    return "Follow the steps that came with the link."


def _expecting(channel: str, message: Incoming, attempts: list[Attempt]) -> Attempt | None:
    """The latest attempt for which this person may yet send a code."""
    theirs = (a for a in attempts if (a.channel, a.user) == (channel, message.sender.id))
    return next((attempt for attempt in theirs if attempt.expects_until > time.time()), None)


def _place(channel: str, message: Incoming) -> str:
    return f"{channel}:{message.chat}:{message.id}"


def _masked(
    quote: Quote | None, attempts: list[Attempt], expecting: Attempt | None
) -> Quote | None:
    if not quote:
        return None
    text = quote.text
    for code in codes.find(text, attempts, expecting, alone=True):
        text = text.replace(code.text, _MASK)
    return replace(quote, text=text)
