"""Handing each item of the inbox to a command or to the agent, in order within each chat.

A chat's presses have a queue of their own, so that a button works while a message is held up.
A slow command that is read-only steps out of either queue.
"""

import asyncio
import logging
import re
import time
from collections.abc import Awaitable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from gateway.base.digests import digest
from gateway.base.events import EventBus
from gateway.base.markdown import escape
from gateway.base.redaction import Redactor
from gateway.base.tasks import KeyedWorkers, Tasks, describe
from gateway.base.wording import prose
from gateway.config.model import LiveConfig
from gateway.contract.extension import Command, CommandCall, Reply, StoreError, ToAgent, UserError
from gateway.contract.messages import Incoming, Press
from gateway.contract.views import Address
from gateway.inbox import prompt_text, set_up, stale
from gateway.inbox.access import Access
from gateway.inbox.parts import follows, is_forward, wait_after
from gateway.inbox.prompt_builder import PromptBuilder
from gateway.inbox.routing import Router
from gateway.kit.retrying import retry_until_stored
from gateway.outbox.outbox import Outbox
from gateway.plugins.extensions import Extensions
from gateway.sessions.events import Settled, Stepped
from gateway.sessions.manager import SessionManager
from gateway.sessions.message import PLUGIN_KEY_PREFIX
from gateway.store import inbox
from gateway.store.database import Connection, Database
from gateway.store.inbox import InjectedPrompt, Item

log = logging.getLogger(__name__)

_Queue = tuple[Address, bool]  #: A chat, and whether these are its presses.

#: The most messages that may wait in one chat, and so the most parts of one message.
MAX_WAITING = 500

_FOR_SESSION = re.compile(r"(.*) @([0-9a-f]{10})")
_COMMAND_TIMEOUT = 60.0
_MAX_TOAST = 180
_READER_AWAITED = 1.0  # So that quick commands are answered in the order of sending.
_MAX_READERS = 8  # Any further read-only command holds its chat, as the others do.


class Dispatcher:
    """Works through the stored items, with one worker for each chat that has some."""

    def __init__(
        self,
        config: LiveConfig,
        db: Database,
        access: Access,
        sessions: SessionManager,
        router: Router,
        prompts: PromptBuilder,
        extensions: Extensions,
        outbox: Outbox,
        bus: EventBus,
        redact: Redactor,
    ) -> None:
        self._config, self._db, self._access = config, db, access
        self._sessions, self._prompts, self._extensions = sessions, prompts, extensions
        self._router, self._outbox, self._bus, self._redact = router, outbox, bus, redact
        self._workers: KeyedWorkers[_Queue] = KeyedWorkers("inbox of", self._work)
        self._prefetched: dict[_Queue, list[Item]] = {}
        self._readers = Tasks()
        self._reading: dict[str, Address] = {}  # The items whose read-only commands are running.
        self._toasts: dict[str, asyncio.Future[str]] = {}
        self._started = asyncio.Event()
        bus.listen(Stepped, prompts.stepped)

    def dispatch(self, db: Connection, at: Address, *, presses: bool = False) -> None:
        """Have a chat's new items handled once this transaction is committed.

        They are read here, which saves their worker a visit to the store.
        """
        items = inbox.waiting(db, at, presses)
        db.after_commit.append(partial(self._wake, (at, presses), items))

    def is_urgent(self, message: Incoming) -> bool:
        command, _ = self._command_in(prompt_text.own_words([message]))
        return bool(command and command.urgent and not message.revision)

    def has_prompt_waiting(self, db: Connection, at: Address) -> bool:
        """Whether a person's message that is no command of the gateway has yet to be handled."""
        waiting = _messages(inbox.waiting(db, at, presses=False))
        return any(not self._command_in(prompt_text.own_words([m]))[0] for m in waiting)

    def has_set_up_waiting(self, db: Connection, at: Address) -> bool:
        """Whether a command that sets the chat up has yet to be handled."""
        texts = (prompt_text.own_words([m]) for m in _messages(inbox.waiting(db, at, False)))
        return any(set_up.is_asked_for(*self._command_in(text)) for text in texts)

    def busy_chats(self) -> list[Address]:
        return [*(at for at, _ in self._workers.active()), *self._reading.values()]

    def cancel_downloads(self, at: Address) -> None:
        self._prompts.cancel_downloads(at)

    async def start(self) -> None:
        """Begin, with what the previous gateway left."""
        self._started.set()
        for at in await self._db.read(inbox.waiting_chats):
            self._wake((at, False))
            self._wake((at, True))

    async def close(self) -> None:
        await self._workers.drain(0.5)
        await self._workers.close()
        await self._readers.close()

    @contextmanager
    def toast(self, key: str) -> Iterator[asyncio.Future[str]]:
        """The few words for the presser. If nobody waits for them, they go to the chat."""
        self._toasts[key] = asyncio.get_running_loop().create_future()
        try:
            yield self._toasts[key]
        finally:
            self._toasts.pop(key, None)

    def _wake(self, queue: _Queue, items: list[Item] | None = None) -> None:
        # A worker that is already running may be handling one of `items`, so it reads for itself.
        if items is None or queue in self._workers or self._reading:
            self._prefetched.pop(queue, None)
        else:
            self._prefetched[queue] = items
        self._workers.wake(queue)

    async def _work(self, queue: _Queue) -> None:
        await self._started.wait()
        waiting = self._prefetched.pop(queue, None)
        limit, recalled_for = inbox.BATCH, None
        while waiting := waiting or await self._waiting(queue, limit):
            items, linger = self._belonging_together(waiting)
            if len(items) == limit < MAX_WAITING:
                limit = MAX_WAITING
            elif _is_forward(items[0]) and items[0].id != recalled_for:
                recalled_for = items[0].id
                await self._recall_comment(items[0])
            elif linger > 0:
                await self._workers.pause(queue, linger)
            else:
                await self._handle(items, self._route(items))
                if len(waiting) == 1:
                    return  # An item that has come since has woken this worker again.
            waiting = None

    async def _waiting(self, queue: _Queue, limit: int) -> list[Item]:
        begun = set(self._reading)
        items = await self._db.read(inbox.waiting, *queue, limit + len(begun))
        return [item for item in items if item.key not in begun][:limit]

    def _belonging_together(self, waiting: list[Item]) -> tuple[list[Item], float]:
        """The first item with its other parts, and how long to wait for more."""
        items = waiting[:1]
        for item in waiting[1:]:
            if not self._joins(items[-1], item):
                return items, 0
            items.append(item)
        last = items[-1]
        wait = wait_after(last.body) if isinstance(last.body, Incoming) else 0
        return items, min(last.created_at + wait - time.time(), wait)

    def _joins(self, last: Item, item: Item) -> bool:
        return (
            isinstance(last.body, Incoming)
            and isinstance(item.body, Incoming)
            and follows(last.body, item.body)
            and not (self.is_urgent(last.body) or self.is_urgent(item.body))
        )

    async def _recall_comment(self, forward: Item) -> None:
        """Get back what has gone ahead of this forward, so that the agent gets them as one."""
        assert isinstance(forward.body, Incoming)
        at, sender = forward.at, forward.body.sender.id
        last = await self._db.read(inbox.latest_from, at, sender, forward.id)
        if last and self._joins(last, forward) and (session := await self._sessions.current(at)):
            await session.recall(last.key)

    async def _handle(self, items: list[Item], work: Awaitable[object]) -> None:
        """Whatever happens, the items end up with a session, settled or parked."""
        try:
            await work
        except StoreError:
            raise
        except UserError as error:
            await self._settle(items, "refused", str(error))
        except ConnectionError as error:  # A host, or its machine, is out of reach.
            await self._settle(items, "failed", f"That could not be done: {describe(error)}.")
        except Exception as error:
            log.exception("could not handle %s", items[0].key)
            await self._settle(items, "failed", f"That went wrong: {describe(error)}")

    async def _route(self, items: list[Item]) -> None:
        staleness = self._access.staleness
        item = stale.dated(items[0], staleness)
        body, too_old = await self._access.admit(item), stale.reason(item, staleness)
        if isinstance(body, InjectedPrompt):
            await self._prompts.submit_injected(item, body)
        elif isinstance(body, Press):
            if too_old:
                raise UserError("An old press of a button was not acted on. Press it again.")
            await self._route_press(item, body)
        elif too_old:
            text = self._redact(prompt_text.own_words(_messages(items)) or body.text)
            await self._db.write(stale.park, items, too_old, text, self._outbox)
        else:
            await self._route_message(items, body)

    async def _route_message(self, items: list[Item], first: Incoming) -> None:
        parts = _messages(items)
        text = prompt_text.own_words(parts)
        command, rest = self._command_in(text)
        if command and first.revision:
            raise UserError("An edited command is not run. Send it as a new message.")
        await self._router.route(items[0], first, urgent=bool(command and command.urgent))
        # A command that answers for itself leaves the forwards beside it to be a turn of their own.
        own = [item for item in items if not _is_forward(item)]
        if forward := await self._run(own, first, command, rest) if command else ToAgent(text):
            await self._submit(items, parts, forward)

    async def _route_press(self, item: Item, press: Press) -> None:
        command, rest = self._command_in(press.data)
        if not command:
            raise UserError("This button has expired.")
        if forward := await self._run([item], press, command, rest):
            message = Incoming(
                id=press.id,
                chat=press.chat,
                sender=press.sender,
                text=forward.text,
                sent_at=item.created_at,
                private=press.private,
                quotable=False,
            )
            await self._submit([item], [message], forward)

    def _command_in(self, text: str) -> tuple[Command | None, str]:
        """The gateway's command that `text` is, if any, and what follows its name."""
        name, rest = prompt_text.split_command(text) or ("", "")
        commands = self._extensions.commands
        return commands.get(name.lower()) or commands.get(name), rest

    async def _submit(self, items: list[Item], parts: list[Incoming], forward: ToAgent) -> None:
        admin = parts[0].sender.id in self._access.admins(items[0].at.channel)
        text, queued = forward.text, forward.queued
        try:
            await self._prompts.submit(items, parts, text, admin=admin, queued=queued)
        except OSError as error:  # The session's host failed, or its disk did.
            log.warning("could not submit %s: %s", items[0].key, error)
            notice = f"That message did not reach the agent: {describe(error)}. Send it again."
            await self._settle(items, "failed", notice)

    async def _run(
        self, items: list[Item], body: Incoming | Press, command: Command, text: str
    ) -> ToAgent | None:
        """Run a command and settle its items, unless it passes them on to the agent."""
        at = items[0].at
        admin = body.sender.id in self._access.admins(at.channel)
        if command.admin and not admin:
            raise UserError(f"Only an admin may use /{command.name}.")
        session = await self._sessions.of_chat(at, body.sender.id)
        if isinstance(body, Press) and (bound := _FOR_SESSION.fullmatch(text)):
            text = bound[1]
            if bound[2] != session.id:
                raise UserError("This button has expired.")
        await session.set_private(body.private)
        if not command.read_only:  # It may change what an agent reads as it starts.
            await session.end_early_start()
        key, view = items[0].key, session.view
        call = CommandCall(key, text.strip(), body.sender, admin, body.private, view)
        if command.read_only and len(self._reading) < _MAX_READERS:
            self._reading |= {item.key: at for item in items}
            reader = self._readers.spawn(self._read(items, command, call), f"/{command.name}")
            await asyncio.wait([reader], timeout=_READER_AWAITED)
            return None
        result = await _in_time(command, call)
        entered = self._sessions.loaded_in(at)
        changed = entered not in (session, None)
        if not body.private and set_up.was_done(command, text, changed_session=changed):
            await self._db.write(set_up.note, at)
        if isinstance(result, ToAgent):
            return result
        if entered and changed:
            self._sessions.start_early(entered, body.sender)
            if isinstance(result, Reply) and not result.session:
                result = replace(result, session=entered.id)
        await self._settle(items, "done", result or "", urgent=command.urgent)
        return None

    async def _read(self, items: list[Item], command: Command, call: CommandCall) -> None:
        """The items stay in the inbox meanwhile, so after a crash the command runs again."""

        async def answer() -> None:
            if isinstance(result := await _in_time(command, call), ToAgent):
                raise TypeError(f"/{command.name} is read-only, and so cannot prompt the agent.")
            await self._settle(items, "done", result or "", urgent=command.urgent)

        try:
            await retry_until_stored(lambda: self._handle(items, answer()))
        finally:
            for item in items:
                del self._reading[item.key]

    async def _settle(
        self, items: list[Item], outcome: str, reply: Reply | str, *, urgent: bool = False
    ) -> None:
        item, keys = items[0], [item.key for item in items]
        words = self._redact(reply) if isinstance(reply, str) else ""
        toast = self._toasts.get(item.key)
        if toast and not toast.done():
            toast.set_result(words if len(words) <= _MAX_TOAST else "")
            reply = "" if toast.result() else reply
        if isinstance(reply, str):
            reply = Reply(f"⚠️ {prose(reply)}" if reply and outcome != "done" else escape(reply))
        reply = await self._sessions.labelled(reply)
        key = _reply_key(item, outcome, words)
        message = await self._outbox.message_for(item.at, reply, key, urgent=urgent)

        def store(db: Connection) -> None:
            inbox.settle_new(db, keys, outcome, words)
            if message.text or message.files:
                self._outbox.add(db, item.at, message, reply.session)
            db.after_commit.append(partial(self._bus.publish, Settled(keys, outcome, words)))

        await self._db.write(store)


def _reply_key(item: Item, outcome: str, words: str) -> str:
    """A schedule may come up every minute, so its chat is told of one refusal once a day."""
    may_recur = isinstance(item.body, InjectedPrompt) and not item.body.session
    if outcome == "refused" and may_recur and item.key.startswith(PLUGIN_KEY_PREFIX):
        day = int(time.time() // 86400)
        return f"refused:{item.at.channel}:{item.at.chat}:{digest(words, 16)}:{day}"
    return f"{item.key}:reply"


async def _in_time(command: Command, call: CommandCall) -> Reply | ToAgent | str | None:
    try:
        async with asyncio.timeout(_COMMAND_TIMEOUT):
            return await command.run(call)
    except TimeoutError:
        raise UserError(f"/{command.name} did not finish in time.") from None


def _messages(items: list[Item]) -> list[Incoming]:
    return [item.body for item in items if isinstance(item.body, Incoming)]


def _is_forward(item: Item) -> bool:
    return isinstance(item.body, Incoming) and is_forward(item.body)
