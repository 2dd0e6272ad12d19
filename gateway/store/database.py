"""The connection, on a thread of its own so that the event loop never waits for the disk."""

import asyncio
import contextlib
import logging
import os
import sqlite3
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Concatenate, ParamSpec, Self, TypeVar

from gateway.base.backoff import backoff
from gateway.store import schema

log = logging.getLogger(__name__)

FILE_NAME = "gateway.db"
_LOCK_TIMEOUT = 2.0
_FLUSH_DELAY = 0.2

P = ParamSpec("P")
T = TypeVar("T")


class StoreError(Exception):
    """The store could not be read or written. Nothing was changed."""


class Connection(sqlite3.Connection):
    """`after_commit` collects what to call on the event loop once the transaction is stored."""

    after_commit: list[Callable[[], object]]


class Database:
    """A commit survives a crash of the process at once, and a power cut once it is flushed.

    Flushing follows each commit shortly, off the path of a turn. `flush` is for whoever is about
    to tell the outside world that something is safe.
    """

    _db: Connection

    def __init__(self, path: Path) -> None:
        self.path = path
        #: Why the latest write failed, until one succeeds.
        self.problem: str | None = None
        self._loop = asyncio.get_running_loop()
        self._thread = ThreadPoolExecutor(1, "store")
        self._flusher = ThreadPoolExecutor(1, "flush")
        self._flush_timer: asyncio.TimerHandle | None = None

    async def __aenter__(self) -> Self:
        try:
            await self._run(self._open)
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        if hasattr(self, "_db"):
            await self._run(self._db.close)
        if self._flush_timer:
            self._flush_timer.cancel()
        self._thread.shutdown(wait=False)
        self._flusher.shutdown(wait=False)

    async def read(
        self, query: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        return await self._run(lambda: query(self._db, *args, **kwargs))

    async def write(
        self, change: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Run `change` in one transaction."""
        try:
            result = await self._run(lambda: self._transact(lambda db: change(db, *args, **kwargs)))
        except StoreError as error:
            self.problem = str(error)
            raise
        self.problem = None
        if not self._flush_timer:
            self._flush_timer = self._loop.call_later(_FLUSH_DELAY, self._flush_in_background)
        return result

    async def flush(self) -> None:
        try:
            await self._loop.run_in_executor(self._flusher, self._sync)
        except OSError as error:
            raise StoreError(f"{self.path}: {error.strerror}") from error

    async def _run(self, work: Callable[[], T]) -> T:
        try:
            return await self._loop.run_in_executor(self._thread, work)
        except (sqlite3.Error, schema.SchemaError) as error:
            raise StoreError(f"{self.path}: {error}") from error

    def _open(self) -> None:
        self.path.touch(0o600)  # SQLite gives its side files the same mode.
        for file in self.path.parent.glob(f"{self.path.name}*"):
            file.chmod(0o600)
        self._db = db = sqlite3.connect(
            self.path, timeout=_LOCK_TIMEOUT, isolation_level=None, factory=Connection
        )
        db.row_factory = sqlite3.Row
        self._transact(lambda db: schema.migrate(db, schema.CORE, schema.core_migrations()))
        schema.check_bindings(db)
        db.execute("PRAGMA journal_mode = WAL")
        db.execute("PRAGMA synchronous = NORMAL")
        db.execute("PRAGMA foreign_keys = ON")
        db.execute(f"PRAGMA journal_size_limit = {8 * 2**20}")

    def _transact(self, change: Callable[[Connection], T]) -> T:
        db = self._db
        db.after_commit = []
        db.execute("BEGIN IMMEDIATE")
        try:
            result = change(db)
            db.execute("COMMIT")
        except BaseException:
            db.rollback()
            raise
        for callback in db.after_commit:
            self._loop.call_soon_threadsafe(callback)
        return result

    def _flush_in_background(self) -> None:
        self._flush_timer = None
        self._flusher.submit(self._sync)

    def _sync(self) -> None:
        # SQLite holds no lock on the log, so closing this descriptor releases none of its locks.
        with contextlib.suppress(FileNotFoundError), Path(f"{self.path}-wal").open("rb") as wal:
            os.fsync(wal.fileno())


async def retry_until_stored(work: Callable[[], Awaitable[T]]) -> T:
    """Repeat `work` until the store takes it."""
    pauses = backoff(0.5, 30)
    while True:
        try:
            return await work()
        except StoreError as error:
            log.error("waiting for the store: %s", error)
            await asyncio.sleep(next(pauses))
