"""The way in for everything that a chat is to be told. `OutboxSender` takes it from there."""

import uuid
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from gateway.base.redaction import Redactor
from gateway.channels.channels import Channels
from gateway.contract.extension import MemoryFile, Reply
from gateway.contract.messages import Incoming
from gateway.contract.views import Address
from gateway.hosts.workspace import Workspace
from gateway.outbox.files import OutboxFiles
from gateway.outbox.sender import OutboxSender
from gateway.store import outbox
from gateway.store.database import Connection, Database
from gateway.store.outbox import Entry, OutboxMessage

_ID_TIMEOUT = 5.0


class Outbox:
    """Redacts and stores outgoing messages, and wakes their sender."""

    def __init__(
        self,
        db: Database,
        sender: OutboxSender,
        files: OutboxFiles,
        channels: Channels,
        redact: Redactor,
    ) -> None:
        self._db, self._sender, self._files = db, sender, files
        self._channels, self._redact = channels, redact

    def add(
        self, db: Connection, to: Address, message: OutboxMessage, session: str | None = None
    ) -> None:
        """Store a message as part of a transaction. It is sent once that is committed."""
        buttons = tuple(
            tuple(replace(button, label=self._redact(button.label)) for button in row)
            for row in message.buttons
        )
        message = replace(message, text=self._redact(message.text), buttons=buttons)
        outbox.add(db, message.key or uuid.uuid4().hex, to, message, session)
        self._sender.added(db, to)

    async def post(self, to: Address, message: OutboxMessage, session: str | None = None) -> None:
        """`add`, in a transaction of its own."""
        await self._db.write(self.add, to, message, session)

    async def shown_as(self, at: Address, platform_id: str, *, wait: bool = True) -> Entry | None:
        """The message that a chat shows under this id, if it is the gateway's.

        A chat shows a message before the gateway learns its id, and after a crash long before. So
        this waits a moment for a send whose outcome is unknown.
        """

        def look(db: Connection) -> tuple[Entry | None, bool]:
            unsure = any(entry.unsure_since for entry in outbox.pending(db, at))
            return outbox.by_platform_id(db, at, platform_id), unsure

        entry, unsure = await self._db.read(look)
        if entry or not (unsure and wait):
            return entry
        await self._sender.wait_until_done(at, _ID_TIMEOUT)
        return await self._db.read(outbox.by_platform_id, at, platform_id)

    async def replied_to(self, at: Address, reply: Incoming, keys: Sequence[str]) -> str | None:
        """The one of these messages that `reply` quotes.

        In a thread where nobody can quote, it is the last of them that the writer could have seen.
        """
        if reply.quote and reply.quote.id:
            quoted = await self.shown_as(at, reply.quote.id)
            return quoted.key if quoted and quoted.key in keys else None
        if reply.threaded and not self._channels.limits(at.channel).quotes:
            for key in reversed(keys):
                entry = await self._db.read(outbox.by_key, key)
                was_sent = entry and (entry.state == "sent" or entry.unsure_since)
                if entry and was_sent and entry.created_at < reply.sent_at:
                    return key
        return None

    async def copy_files(
        self, to: Address, source: Workspace, files: Sequence[Path | MemoryFile]
    ) -> tuple[str, ...]:
        """Copies for `OutboxMessage.files`. Raises `UserError` if the chat may not have them."""
        limit = self._channels.limits(to.channel).upload_bytes
        return await self._files.copy(source, files, limit) if files else ()

    async def message_for(
        self, to: Address, reply: Reply, key: str, *, urgent: bool = False
    ) -> OutboxMessage:
        """A plugin's reply, whose files are on the gateway's own machine."""
        files = await self.copy_files(to, Workspace(Path(), {}), reply.files)
        return OutboxMessage(reply.text, reply.buttons, files, reply.silent, key=key, urgent=urgent)

    def retry_now(self, to: Address) -> None:
        """The chat has written, so a pause for its being unreachable can end."""
        if self._sender.is_busy(to):
            self._sender.wake(to)
