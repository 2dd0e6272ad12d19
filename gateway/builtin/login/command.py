"""The chat command, and one sign-in from its link to its outcome."""

import asyncio
import logging
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from gateway.base.digests import digest
from gateway.base.markdown import code, escape
from gateway.base.tasks import Tasks, cancel, describe
from gateway.base.wording import format_duration, prose
from gateway.builtin.login import codes
from gateway.builtin.login.agents import Agents
from gateway.builtin.login.attempts import Attempt, Attempts
from gateway.builtin.login.instructions import Instructions, quoted
from gateway.builtin.login.process import LoginProcess
from gateway.contract.backend import Invocation
from gateway.contract.extension import Command, CommandCall, Extension, UserError
from gateway.contract.messages import Button
from gateway.hosts.client import HostError
from gateway.kit.retrying import retry_until_stored
from gateway.store.outbox import OutboxMessage

log = logging.getLogger(__name__)

TIMEOUT = 900.0  #: As long as a device code lasts.
_LINK_TIMEOUT = 60.0
_GATHER = 0.5  # For the rest of what a command has begun to print.
_EXIT_TIMEOUT = 4.0
_EXPECT_FOR = 24 * 3600
_AGAIN = "/login tries again."


@dataclass
class _SignIn:
    """The attempt that is under way."""

    attempt: Attempt
    cancelled: asyncio.Event = field(default_factory=asyncio.Event)
    finished: asyncio.Event = field(default_factory=asyncio.Event)
    process: LoginProcess | None = None  #: Set while a code can be entered.
    entered: set[str] = field(default_factory=set)  #: The keys of the messages with codes.
    digests: list[str] = field(default_factory=list)  #: Of the latest code.
    shown: tuple[str, str | None] | None = None  #: The link and the device code on the card.
    output: str = ""
    told: int = 0  #: How much of `output` the chat has been told of.

    @property
    def untold(self) -> str:
        return quoted(self.output[self.told :])


class _Failed(Exception):
    """The message is for the chat, in Markdown."""


class LoginCommand(Extension):
    """One sign-in runs at a time, so that a code has one place to go."""

    def __init__(self, agents: Agents, attempts: Attempts, tasks: Tasks) -> None:
        self._agents, self._attempts, self._tasks = agents, attempts, tasks
        self._current: _SignIn | None = None
        self._lock = asyncio.Lock()
        self.commands = [Command("login", "Sign an agent in again", self._login, admin=True)]

    async def enter(self, attempt: Attempt, pasted: str, key: str) -> bool:
        """Give a code to the attempt's command, once for each key. Whether it waited for one."""
        sign_in = self._current
        if not (sign_in and sign_in.attempt is attempt and sign_in.process):
            return False
        if key not in sign_in.entered:
            sign_in.entered.add(key)
            sign_in.digests = codes.digests(pasted)
            with suppress(HostError):  # Reading its output meets the same error, and reports it.
                await sign_in.process.enter(pasted)
        return True

    async def recover(self) -> None:
        """Report what the previous gateway left unfinished. Its command is ended as a stray."""
        async with self._lock:
            for attempt in await self._attempts.all():
                if not attempt.over and not (self._current and self._current.attempt is attempt):
                    await self._agents.restart(attempt.agent)  # It may have got through.
                    name = code(attempt.agent)
                    notice = f"⚠️ The gateway restarted while {name} was being signed in. {_AGAIN}"
                    await self._finish(attempt, notice)

    async def _login(self, call: CommandCall) -> str | None:
        async with self._lock:
            match call.text.split():
                case ["cancel", attempt_id]:
                    if not (self._current and self._current.attempt.id == attempt_id):
                        return "That sign-in is over."
                    await self._cancel(call)
                case ["cancel"] if "cancel" not in self._agents.names:
                    await self._cancel(call)
                    await self._attempts.stop_expecting(
                        call.session.address.channel, call.sender.id
                    )
                    return "No code is expected now. Send again any message that was held back."
                case _:
                    await self._begin(call)
        return None

    async def _begin(self, call: CommandCall) -> None:
        if not call.private:
            raise UserError("Use /login in a private chat with this bot.")
        attempt_id = digest(call.id, 10)
        if any(attempt.id == attempt_id for attempt in await self._attempts.all()):
            return
        agent = await self._agents.choose(call.text, call.session)
        command = await self._agents.login_command(agent)
        await self._cancel(call)
        at = call.session.address
        attempt = Attempt(
            id=attempt_id,
            channel=at.channel,
            chat=at.chat,
            user=call.sender.id,
            agent=agent,
            started_at=time.time(),
        )
        await self._attempts.add(attempt)
        self._current = _SignIn(attempt)
        self._tasks.spawn(self._run(self._current, command), f"login of {agent}")

    async def _cancel(self, call: CommandCall) -> None:
        """End the caller's own sign-in, if there is one."""
        if sign_in := self._current:
            attempt = sign_in.attempt
            if (attempt.channel, attempt.user) != (call.session.address.channel, call.sender.id):
                raise UserError(f"Another admin is signing {attempt.agent} in. Try again later.")
            sign_in.cancelled.set()
            await sign_in.finished.wait()

    async def _run(self, sign_in: _SignIn, command: Invocation) -> None:
        attempt, name = sign_in.attempt, code(sign_in.attempt.agent)
        try:
            notice = await self._sign_in(sign_in, command)
        except _Failed as error:
            notice = f"⚠️ {name} was not signed in: {error} {_AGAIN}{sign_in.untold}"
        except Exception as error:
            log.error("login failed", exc_info=not isinstance(error, HostError | OSError))
            notice = f"⚠️ {name} was not signed in: {prose(describe(error))}. {_AGAIN}"
        await retry_until_stored(partial(self._finish, attempt, notice))
        self._current = None
        sign_in.finished.set()

    async def _sign_in(self, sign_in: _SignIn, command: Invocation) -> str | None:
        """What to tell of its success, or None if it was cancelled."""
        attempt = sign_in.attempt
        async with self._agents.running(attempt.agent, command, TIMEOUT + 10) as process:
            following = asyncio.create_task(self._follow(sign_in, process))
            cancelled = asyncio.create_task(sign_in.cancelled.wait())
            try:
                await asyncio.wait([following, cancelled], return_when=asyncio.FIRST_COMPLETED)
            finally:
                sign_in.process = None
                await cancel(following, cancelled)
        if following.cancelled():
            return None
        following.result()
        attempt.digests += sign_in.digests
        attempt.expects_until = 0
        await self._attempts.stop_expecting(attempt.channel, attempt.user)
        await self._agents.signed_in(attempt.agent)
        doubts = "".join(
            f"\n\n⚠️ {prose(doubt)}" for doubt in await self._agents.doubts(attempt.agent)
        )
        return f"✅ {code(attempt.agent)} is signed in. Send again any message that failed.{doubts}"

    async def _follow(self, sign_in: _SignIn, process: LoginProcess) -> None:
        """Tell the chat what the command asks for, until it has succeeded."""
        attempt, began = sign_in.attempt, asyncio.get_running_loop().time()
        try:
            async with asyncio.timeout(_LINK_TIMEOUT) as deadline:
                while not process.exit:
                    sign_in.output += await process.read(_GATHER)
                    if sign_in.entered:
                        await self._pass_on(sign_in, process)
                    elif not process.exit and (asked := Instructions.read(sign_in.output)):
                        deadline.reschedule(began + TIMEOUT)
                        sign_in.process = None if asked.device_code else process
                        await self._show(sign_in, asked)
        except TimeoutError:
            if attempt.link:
                raise _Failed(f"the time of {format_duration(TIMEOUT)} ran out.") from None
            raise _Failed("its login command showed no link. It may need a terminal.") from None
        if process.exit.cause != "exited":
            raise _Failed("the host process ended, and its login command with it.")
        if process.exit.code != 0:
            raise _Failed(f"its login command failed (exit code {process.exit.code}).")

    async def _show(self, sign_in: _SignIn, asked: Instructions) -> None:
        """Post the card, or correct it if the link or the device code came in pieces."""
        if sign_in.shown == (asked.link, asked.device_code):
            return
        sign_in.shown, sign_in.told = (asked.link, asked.device_code), len(sign_in.output)
        attempt, left = sign_in.attempt, format_duration(TIMEOUT)
        text = f"🔑 **Sign in {escape(attempt.agent)}**, within {left}\n\n{asked.steps}"
        card = OutboxMessage(text, ((Button("Cancel", f"/login cancel {attempt.id}"),),))
        card = (
            replace(card, edits=attempt.card) if attempt.link else replace(card, key=attempt.card)
        )
        attempt.link = asked.link
        if asked.device_code:
            attempt.digests, attempt.expects_until = codes.digests(asked.device_code), 0
        else:
            attempt.expects_until = time.time() + _EXPECT_FOR
        await self._attempts.save(attempt, card)

    async def _pass_on(self, sign_in: _SignIn, process: LoginProcess) -> None:
        """A command may refuse a code and wait for another. Its last words go with its outcome."""
        sign_in.output += await process.rest(_EXIT_TIMEOUT)
        if not process.exit and (said := sign_in.untold):
            sign_in.told = len(sign_in.output)
            text = f"🔑 The login command is still waiting, and says:{said}"
            await self._attempts.save(sign_in.attempt, OutboxMessage(text))

    async def _finish(self, attempt: Attempt, notice: str | None) -> None:
        """The card loses its link and its button. With no `notice`, it was cancelled."""
        state = "is over" if notice else "was cancelled"
        card = f"🔑 This sign-in of {code(attempt.agent)} {state}."
        messages = [OutboxMessage(card, edits=attempt.card)] if attempt.link else []
        messages += [OutboxMessage(notice, key=f"{attempt.card}:end")] if notice else []
        attempt.over = True
        await self._attempts.save(attempt, *messages)
