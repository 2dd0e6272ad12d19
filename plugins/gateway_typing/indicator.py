"""Typing is a function of the sessions' states: nothing here has to remember to switch it off."""

import asyncio
import contextlib
import logging
import shutil
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

from gateway.api import (
    Address,
    ChannelError,
    Delivered,
    Extension,
    Gateway,
    SessionChanged,
    SessionView,
)

log = logging.getLogger(__name__)

#: Typing that arrived just behind an answer would show for seconds after the work was done.
_START_DELAY = 0.1


@dataclass
class _TypingChat:
    """A chat that shows typing, for as long as any of `sessions` asks for it."""

    sentinel: Path
    sessions: set[str] = field(default_factory=set)
    cleared: asyncio.Event = field(default_factory=asyncio.Event)
    task: asyncio.Task[None] | None = None


class Typing(Extension):
    observes = (SessionChanged, Delivered)

    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._root = gateway.state_dir / "typing"
        self._chats: dict[Address, _TypingChat] = {}
        self._typing_in: dict[str, Address] = {}
        self._tasks: asyncio.TaskGroup | None = None

    async def run(self) -> None:
        await asyncio.to_thread(shutil.rmtree, self._root, ignore_errors=True)
        try:
            async with asyncio.TaskGroup() as self._tasks:
                for session in self._gateway.sessions():
                    self._update(session)
                await asyncio.Future()
        finally:
            self._tasks = None
            for chat in self._chats.values():
                _set_sentinel(chat.sentinel, typing=False)
            self._chats, self._typing_in = {}, {}

    async def observe(self, event: SessionChanged | Delivered) -> None:
        if isinstance(event, SessionChanged):
            self._update(event.session)
        elif chat := self._chats.get(event.to):
            chat.cleared.set()  # A platform clears the indicator when the bot sends anything.

    def _update(self, session: SessionView) -> None:
        before, now = self._typing_in.get(session.id), session.address if session.typing else None
        if not self._tasks or before == now:
            return
        if before:
            del self._typing_in[session.id]
            chat = self._chats[before]
            chat.sessions.remove(session.id)
            if not chat.sessions:
                assert chat.task
                chat.task.cancel()
                del self._chats[before]
                _set_sentinel(chat.sentinel, typing=False)
                self._tasks.create_task(self._clear_typing(before))
        if now:
            self._typing_in[session.id] = now
            chat = self._chats.setdefault(now, _TypingChat(self._sentinel(now)))
            chat.sessions.add(session.id)
            if not chat.task:
                chat.task = self._tasks.create_task(self._keep_typing(now, chat.cleared))
                _set_sentinel(chat.sentinel, typing=True)

    async def _keep_typing(self, address: Address, cleared: asyncio.Event) -> None:
        loop = asyncio.get_running_loop()
        while every := self._gateway.limits(address.channel).typing_every:
            due = loop.time() + every
            await asyncio.sleep(_START_DELAY)
            cleared.clear()
            try:
                await self._gateway.show_typing(address)
            except ChannelError as error:
                log.warning("no typing in %s/%s: %s", address.channel, address.chat, error)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout_at(due):
                    await cleared.wait()

    async def _clear_typing(self, address: Address) -> None:
        try:
            await self._gateway.clear_typing(address)
        except ChannelError as error:
            log.info("typing stays in %s/%s: %s", address.channel, address.chat, error)
        if chat := self._chats.get(address):  # New work began during the call.
            chat.cleared.set()

    def _sentinel(self, address: Address) -> Path:
        return self._root.joinpath(address.channel, f"{quote(address.chat, safe='')}.processing")


def _set_sentinel(file: Path, *, typing: bool) -> None:
    """This runs on the loop: an empty file costs less to make than a thread to wake."""
    try:
        if typing:
            file.parent.mkdir(parents=True, exist_ok=True)
            file.touch()
        else:
            file.unlink(missing_ok=True)
    except OSError as error:
        log.warning("cannot update %s: %s", file, error.strerror)
