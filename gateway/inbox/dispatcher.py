"""Working through the inbox: in order within each chat, with presses in a lane of their own."""

import asyncio
import logging
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial

from gateway.app.context import Context
from gateway.base.markdown import code, escape, shorten
from gateway.base.tasks import Lanes, describe
from gateway.base.wording import prose, span
from gateway.config.model import API_CHANNEL
from gateway.contract.extension import Command, CommandCall, Reply, UserError
from gateway.contract.messages import Button, Incoming, Press
from gateway.contract.views import Address
from gateway.inbox import prompt_text as phrasing
from gateway.inbox.access import Access
from gateway.inbox.prompts import Handover
from gateway.outbox.sender import Courier
from gateway.plugins.extensions import Extensions
from gateway.sessions.machine import prompts
from gateway.sessions.machine.step import Settled
from gateway.sessions.manager import Registry
from gateway.store import inbox
from gateway.store.database import Connection, StoreError
from gateway.store.inbox import Injected, Item, Result
from gateway.store.outbox import Letter

log = logging.getLogger(__name__)

_FOR_SESSION = re.compile(r"(.*) @([0-9a-f]{10})")
_ALBUM_WAIT = 2.0
_PASTE_WAIT = 1.0
_COMMAND_PATIENCE = 60.0
_LONGEST_TOAST = 180
LONGEST_PROMPT = 200_000


class Dispatcher:
    def __init__(
        self,
        context: Context,
        access: Access,
        registry: Registry,
        handover: Handover,
        courier: Courier,
        extensions: Extensions,
    ) -> None:
        self._context, self._db, self._access = context, context.db, access
        self._registry, self._handover = registry, handover
        self._courier, self._extensions = courier, extensions
        self._lanes: Lanes[tuple[Address, bool]] = Lanes("inbox of", self._work)
        self._toasts: dict[str, asyncio.Future[str]] = {}
        self._awaited: dict[str, list[asyncio.Event]] = {}
        self._open = asyncio.Event()
        context.bus.listen(Settled, self._settled)

    def wake(self, at: Address, *, presses: bool = False) -> None:
        self._lanes.wake((at, presses))

    def clear_the_way(self, at: Address) -> None:
        """A /stop must not wait behind a slow download."""
        self._handover.abandon_files(at)

    async def start(self) -> None:
        self._open.set()
        for at in await self._db.read(inbox.waiting_chats):
            self.wake(at)
            self.wake(at, presses=True)

    async def close(self) -> None:
        await self._lanes.drain(0.5)
        await self._lanes.close()

    async def inject(self, key: str, at: Address, prompt: Injected) -> None:
        if not 0 < len(prompt.text.strip()) <= LONGEST_PROMPT:
            raise UserError(f"A message is 1 to {LONGEST_PROMPT:,} characters.")
        await self._db.write(inbox.add, key, at, prompt)
        self.wake(at)
        await self._db.flush()

    async def outcome(self, key: str, seconds: float) -> Result | None:
        """What became of an item, waiting a while for it to be settled."""
        settled = asyncio.Event()
        self._awaited.setdefault(key, []).append(settled)
        try:
            result = await self._db.read(inbox.result, key)
            if not result or result.outcome:
                return result
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await settled.wait()
            return await self._db.read(inbox.result, key)
        finally:
            self._awaited[key].remove(settled)
            if not self._awaited[key]:
                del self._awaited[key]

    @contextmanager
    def toast(self, key: str) -> Iterator[asyncio.Future[str]]:
        """The few words for the presser. If nobody waits for them, they go to the chat."""
        self._toasts[key] = asyncio.get_running_loop().create_future()
        try:
            yield self._toasts[key]
        finally:
            self._toasts.pop(key, None)

    def _settled(self, event: Settled) -> None:
        for key in event.keys:
            for settled in self._awaited.get(key, ()):
                settled.set()

    async def _work(self, lane: tuple[Address, bool]) -> None:
        await self._open.wait()
        while waiting := await self._db.read(inbox.waiting, *lane):
            items, linger = _belonging_together(waiting)
            if linger > 0:
                await self._lanes.pause(lane, linger)
                continue
            try:
                await self._handle(items)
            except StoreError:
                raise
            except UserError as error:
                await self._conclude(items, "refused", str(error))
            except Exception as error:
                log.exception("could not handle %s", items[0].key)
                await self._conclude(items, "failed", f"That went wrong: {describe(error)}")

    async def _handle(self, items: list[Item]) -> None:
        item, body = items[0], items[0].body
        sender = body.on_behalf if isinstance(body, Injected) else body.sender
        known = item.at.channel == API_CHANNEL or item.at.channel in self._context.config.channels
        if not known or (sender and not self._access.allows(item.at.channel, sender)):
            log.warning("dropped %s: its channel is gone or its sender is not allowed", item.key)
            raise UserError("")
        if isinstance(body, Injected):
            await self._handover.injected(item, body)
        elif isinstance(body, Press):
            name, text = phrasing.split_command(body.data) or ("", "")
            if name not in self._extensions.commands:
                raise UserError("This button has expired.")
            await self._run(items, body, self._extensions.commands[name], text)
        elif time.time() - body.sent_at > self._context.config.limits.stale_after:
            await self._db.write(self._park, items, body)
        else:
            await self._route(items, body)

    async def _route(self, items: list[Item], first: Incoming) -> None:
        parts = [item.body for item in items if isinstance(item.body, Incoming)]
        text = phrasing.own_words(parts)
        name, rest = phrasing.split_command(text) or ("", "")
        command = self._extensions.commands.get(name.lower())
        queued = name.lower() == "queue" and bool(rest)
        if command and first.revision:
            raise UserError("An edited command is not run. Send it as a new message.")
        if command and not queued:
            await self._run(items, first, command, rest)
        else:
            admin = first.sender.id in self._access.admins(items[0].at.channel)
            text = rest if queued else text
            await self._handover.message(items, parts, text, admin=admin, queued=queued)

    async def _run(
        self, items: list[Item], body: Incoming | Press, command: Command, text: str
    ) -> None:
        at = items[0].at
        admin = body.sender.id in self._access.admins(at.channel)
        if command.admin and not admin:
            raise UserError(f"Only an admin may use /{command.name}.")
        runner = await self._registry.of_chat(at, body.sender.id)
        if isinstance(body, Press) and (bound := _FOR_SESSION.fullmatch(text)):
            text = bound[1]
            if bound[2] != runner.id:
                raise UserError("This button has expired.")
        if runner.state.private != body.private:
            await runner.step(prompts.note_audience, body.private)
        call = CommandCall(
            items[0].key, text.strip(), body.sender, admin, body.private, runner.view
        )
        try:
            async with asyncio.timeout(_COMMAND_PATIENCE):
                reply = await command.run(call)
        except TimeoutError:
            raise UserError(f"/{command.name} did not finish in time.") from None
        await self._conclude(items, "done", reply or "")

    async def _conclude(self, items: list[Item], outcome: str, reply: Reply | str) -> None:
        item, keys = items[0], [item.key for item in items]
        words = self._context.redact(reply) if isinstance(reply, str) else ""
        toast = self._toasts.get(item.key)
        if toast and not toast.done():
            toast.set_result(words if len(words) <= _LONGEST_TOAST else "")
            reply = "" if toast.result() else reply
        if isinstance(reply, str):
            reply = Reply(f"⚠️ {prose(reply)}" if reply and outcome != "done" else escape(reply))
        letter = await self._courier.letter_for(item.at, reply, f"{item.key}:reply")

        def store(db: Connection) -> None:
            inbox.conclude(db, keys, outcome, words)
            if letter.text or letter.files:
                self._courier.enclose(db, item.at, letter)
            settled = Settled(keys, outcome, words)
            db.after_commit.append(partial(self._context.bus.publish, settled))

        await self._db.write(store)

    def _park(self, db: Connection, items: list[Item], message: Incoming) -> None:
        inbox.park(db, items)
        ids = f"{items[0].id} {items[-1].id}"
        excerpt = code(shorten(self._context.redact(message.text), 200) or "(files)")
        text = f"This was sent {span(time.time() - message.sent_at)} ago. Run it now?\n{excerpt}"
        buttons = ((Button("Run it", f"/late {ids} run"), Button("Discard", f"/late {ids} drop")),)
        self._courier.enclose(db, items[0].at, Letter(text, buttons, key=f"{items[0].key}:late"))


def _belonging_together(waiting: list[Item]) -> tuple[list[Item], float]:
    """The first item with the rest of its album or paste, and how long to wait for more."""
    items = waiting[:1]
    for item in waiting[1:]:
        last, body = items[-1].body, item.body
        if not (isinstance(last, Incoming) and isinstance(body, Incoming)):
            return items, 0
        if not phrasing.follows(last, body):
            return items, 0
        items.append(item)
    last = items[-1].body
    if not isinstance(last, Incoming) or last.revision:
        return items, 0
    wait = _ALBUM_WAIT if last.album else _PASTE_WAIT if last.continues else 0
    return items, min(items[-1].created_at + wait - time.time(), wait)
