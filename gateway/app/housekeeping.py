"""Keeping everything but the sessions' history within bounds."""

import asyncio
import logging
import shutil
import time
from pathlib import Path

from gateway.app.core import Core
from gateway.base.tasks import keep_running
from gateway.outbox import files as enclosures
from gateway.store import outbox
from gateway.store.database import Connection

log = logging.getLogger(__name__)

_KEPT_FOR = 30 * 86400
_ATTACHMENT_BYTES = 2 * 2**30
_JOURNAL_ROWS = 10_000
_BATCH = 500
_EXPIRING = {
    "inbox": "state IN ('settled', 'parked')",
    "outbox": "state != 'pending'",
    "tool_calls": "1",
}


async def run(core: Core) -> None:
    await asyncio.sleep(60)
    while True:
        await keep_running(lambda: tidy(core), lambda error: log.error("tidying up: %s", error))
        await asyncio.sleep(3600)


async def tidy(core: Core) -> None:
    now = time.time()
    while await core.db.write(prune_rows, now):
        pass
    owed = await core.db.read(outbox.unsent)
    needed = {Path(file).parent for entry in owed for file in entry.letter.files}
    await asyncio.to_thread(_prune_enclosures, enclosures.folder(core.context), needed, now)
    await asyncio.to_thread(prune_attachments, core.context.config.state_dir / "attachments", now)
    core.registry.unload_forgotten()
    for link in core.channels.configured():
        link.pacer.forget_the_past()
    await (
        core.courier.resume()
    )  # Letters for a channel that is gone expire when they are looked at.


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


def prune_attachments(root: Path, now: float, budget: int = _ATTACHMENT_BYTES) -> None:
    folders = sorted(root.glob("*/*"), key=lambda folder: folder.stat().st_mtime, reverse=True)
    for folder in folders:
        budget -= sum(file.lstat().st_size for file in folder.rglob("*"))
        if budget < 0 or folder.stat().st_mtime < now - _KEPT_FOR:
            shutil.rmtree(folder, ignore_errors=True)


def _prune_enclosures(root: Path, needed: set[Path], now: float) -> None:
    for folder in set(root.glob("*")) - needed:
        if folder.stat().st_mtime < now - 3600:
            shutil.rmtree(folder, ignore_errors=True)
