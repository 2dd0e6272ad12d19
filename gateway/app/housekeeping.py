"""Keeping what is stored within bounds."""

import asyncio
import logging
import shutil
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from gateway.base.tasks import keep_running
from gateway.channels.channels import Channels
from gateway.channels.published import PublishedFiles
from gateway.config.model import LiveConfig
from gateway.contract.extension import UserError
from gateway.hosts.workspace import Workspace
from gateway.kit.checkpoints import Checkpoints
from gateway.machines.machine import Machine
from gateway.machines.machines import Machines
from gateway.outbox.sender import OutboxSender
from gateway.sandboxes.records import prune as prune_sandboxes
from gateway.sessions import attachments
from gateway.sessions.launch import Launcher
from gateway.sessions.manager import SessionManager
from gateway.store import outbox, retention, sessions
from gateway.store.database import Connection, Database
from gateway.store.sessions import SessionRecord

log = logging.getLogger(__name__)

_DAY = 86400
_KEPT_FOR = 30 * _DAY
_SESSIONS_PRUNED = 2000
_ATTACHMENT_BYTES = 2 * 2**30
_JOURNAL_ROWS = 10_000
_BATCH = 500
_EXPIRING = {
    "inbox": "state IN ('settled', 'parked')",
    "outbox": "state != 'pending'",
    "progress_messages": "1",
    "replies": "1",
    "shell_commands": "1",
    "spending": "1",
    "tool_calls": "1",
    "turns": "1",
    "turn_steps": "1",
    "undos": "1",
}


class Housekeeping:
    def __init__(
        self,
        config: LiveConfig,
        db: Database,
        machines: Machines,
        sessions: SessionManager,
        launcher: Launcher,
        channels: Channels,
        sender: OutboxSender,
        copies: Sequence[Path],
    ) -> None:
        """`copies` are the folders in which files lie on their way to or from a chat."""
        self._config, self._db, self._machines, self._sessions = config, db, machines, sessions
        self._channels, self._sender, self._copies = channels, sender, copies
        self._launcher, self._checkpoints_pruned_at = launcher, 0.0

    async def run(self) -> None:
        await asyncio.sleep(60)
        while True:
            await keep_running(self._tidy, lambda error: log.error("tidying up: %s", error))
            await asyncio.sleep(3600)

    async def _tidy(self) -> None:
        now = time.time()
        while await self._db.write(prune_rows, now):
            pass
        if kept_for := self._config.current.sessions.history_retention:
            await expire_history(self._db, now - kept_for)
        unsent = await self._db.read(outbox.unsent)
        needed = {Path(file).parent for entry in unsent for file in entry.message.files}
        for folder in self._copies:
            await asyncio.to_thread(_prune_copies, folder, needed, now)
        await asyncio.to_thread(PublishedFiles(self._config.current.state_dir).prune)
        machines = self._machines.connected
        await asyncio.gather(*(prune_attachments(self._db, on, now, kept_for) for on in machines))
        await asyncio.to_thread(prune_sandboxes, self._config.current.state_dir, now - _KEPT_FOR)
        self._sessions.unload_unused()
        for running in self._channels.configured():
            running.limiter.prune()
        await self._sender.wake_all()  # A message for a removed channel expires when it is read.
        if now - self._checkpoints_pruned_at > _DAY:
            is_confined = self._config.current.is_confined
            await prune_checkpoints(self._db, self._launcher.workspace, is_confined, now)
            self._checkpoints_pruned_at = now


async def prune_checkpoints(
    db: Database,
    workspace_of: Callable[[SessionRecord], Workspace],
    is_confined: Callable[[str], bool],
    now: float,
) -> None:
    """Taking a checkpoint prunes the old ones, but a project may never be worked in again."""
    recent = await db.read(
        sessions.listing, archived=None, used_since=now - _KEPT_FOR, limit=_SESSIONS_PRUNED
    )
    # The last for a folder counts. Where a confined agent writes, git must run in its sandbox.
    records = sorted((listed.record for listed in recent), key=lambda r: is_confined(r.agent))
    workspaces = ((record.machine, workspace_of(record)) for record in records)
    for (_, root), workspace in {(on, each.root): each for on, each in workspaces}.items():
        try:
            await Checkpoints(workspace).prune()
        except UserError as error:
            log.info("the checkpoints of %s stay: %s", root, error)


def prune_rows(db: Connection, now: float) -> int:
    """One small batch, so that no turn waits long. Returns how many rows went."""
    db.execute("DELETE FROM journal WHERE id < (SELECT max(id) FROM journal) - ?", (_JOURNAL_ROWS,))
    return sum(
        db.execute(
            f"DELETE FROM {table} WHERE rowid IN"
            f" (SELECT rowid FROM {table} WHERE created_at < ? AND {done} LIMIT {_BATCH})",
            (now - _KEPT_FOR,),
        ).rowcount
        for table, done in _EXPIRING.items()
    )


async def expire_history(db: Database, before: float) -> None:
    while await db.write(retention.expire, before):
        pass
    merging = await db.write(retention.merge_index, begin=True)
    while merging:
        merging = await db.write(retention.merge_index, begin=False)
    await db.read(retention.empty_log)


async def prune_attachments(
    db: Database, machine: Machine, now: float, history_retention: float | None = None
) -> None:
    """Another machine may still have those of a session that was deleted while it was away."""
    before = now - _KEPT_FOR
    if history_retention:
        before = max(before, await db.read(retention.files_expire_before, now - history_retention))
    try:
        found = await attachments.prune(machine, before, _ATTACHMENT_BYTES)
        if machine.link and (deleted := await db.read(sessions.unknown, found)):
            await attachments.delete(machine, deleted)
    except OSError as error:
        log.warning("the attachments on %s stay: %s", machine.name or "this machine", error)


def _prune_copies(root: Path, needed: set[Path], now: float) -> None:
    for folder in set(root.glob("*")) - needed:
        if folder.stat().st_mtime < now - 3600:
            shutil.rmtree(folder, ignore_errors=True)
