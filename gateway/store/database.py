"""The connection, on a thread of its own so that the event loop never waits for the disk."""

import asyncio
import contextlib
import logging
import os
import sqlite3
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Concatenate, Literal, ParamSpec, Self, TypeVar

from gateway.base.tasks import ExpectedError
from gateway.contract.extension import StoreError
from gateway.store import schema

log = logging.getLogger(__name__)

FILE_NAME = "gateway.db"
_LOCK_TIMEOUT = 2.0
_FLUSH_DELAY = 0.2

P = ParamSpec("P")
T = TypeVar("T")
Trouble = Literal["locked", "full", "damaged"]

_TROUBLES: dict[int, Trouble] = {
    sqlite3.SQLITE_BUSY: "locked",
    sqlite3.SQLITE_FULL: "full",
    sqlite3.SQLITE_IOERR: "full",
    sqlite3.SQLITE_CANTOPEN: "full",
    sqlite3.SQLITE_READONLY: "full",
    sqlite3.SQLITE_CORRUPT: "damaged",
    sqlite3.SQLITE_NOTADB: "damaged",
}


class StoreUnavailable(StoreError, ExpectedError):
    """The fault is in the file or its disk, and not in what was asked of it."""

    def __init__(self, message: str, trouble: Trouble) -> None:
        super().__init__(message)
        self.trouble = trouble  #: "full" stands for any disk that takes no write.


class Connection(sqlite3.Connection):
    """`after_commit` collects what to call on the event loop once the transaction is stored."""

    after_commit: list[Callable[[], object]]


class Database:
    """A commit survives a crash of the process at once, and a power cut once it is flushed.

    Flushing follows each commit shortly, off the path of a turn. `flush` is for whoever is about
    to tell the outside world that something is safe.

    The file is opened by `async with`, or else by the first visit at which that succeeds.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        #: Why the store last failed, until a write succeeds.
        self.problem: str | None = None
        #: Called on the event loop each time that the store turns out to be unavailable.
        self.on_unavailable: Callable[[StoreUnavailable], None] = lambda error: None
        self._db: Connection | None = None
        self._waits_for_locks = True
        self._loop = asyncio.get_running_loop()
        self._thread = ThreadPoolExecutor(1, "store")
        self._flusher = ThreadPoolExecutor(1, "flush")
        self._flush_timer: asyncio.TimerHandle | None = None

    async def __aenter__(self) -> Self:
        try:
            await self._run(lambda db: None)
        except BaseException:
            await self.aclose()
            raise
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        await self._loop.run_in_executor(self._thread, self._close)
        if self._flush_timer:
            self._flush_timer.cancel()
        self._thread.shutdown(wait=False)
        self._flusher.shutdown(wait=False)

    async def migrate(self, owner: str, scripts: Sequence[str]) -> None:
        await self._run(lambda db: self._migrate(db, owner, scripts))

    async def read(
        self, query: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        return await self._run(lambda db: query(db, *args, **kwargs))

    async def write(
        self, change: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Run `change` in one transaction."""
        try:
            result = await self._run(
                lambda db: self._transact(db, lambda: change(db, *args, **kwargs))
            )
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
            raise self._unavailable(error.strerror, "full") from error

    async def _run(self, work: Callable[[Connection], T]) -> T:
        try:
            return await self._loop.run_in_executor(self._thread, lambda: work(self._connection()))
        except (sqlite3.Error, schema.SchemaError) as error:
            # An extended code has its primary code in the lowest byte.
            code = getattr(error.__cause__ or error, "sqlite_errorcode", 0) & 0xFF
            if trouble := _TROUBLES.get(code):
                raise self._unavailable(error, trouble) from error
            raise StoreError(f"{self.path}: {error}") from error

    def _unavailable(self, reason: object, trouble: Trouble) -> StoreUnavailable:
        error = StoreUnavailable(f"{self.path}: {reason}", trouble)
        self.problem = str(error)
        self.on_unavailable(error)
        return error

    def _connection(self) -> Connection:
        if self._db is None:
            self.path.touch(0o600)  # SQLite gives its side files the same mode.
            for file in self.path.parent.glob(f"{self.path.name}*"):
                file.chmod(0o600)
            db = sqlite3.connect(
                self.path, timeout=_LOCK_TIMEOUT, isolation_level=None, factory=Connection
            )
            try:
                self._prepare(db)
            except BaseException:
                db.close()
                raise
            self._db = db
        return self._db

    def _close(self) -> None:
        if self._db:
            self._db.close()

    def _prepare(self, db: Connection) -> None:
        db.row_factory = sqlite3.Row
        self._migrate(db, schema.CORE, schema.core_migrations())
        schema.check_bindings(db)
        db.execute("PRAGMA journal_mode = WAL")
        db.execute("PRAGMA synchronous = NORMAL")
        db.execute("PRAGMA foreign_keys = ON")
        db.execute("PRAGMA secure_delete = ON")  # Only some builds overwrite what is deleted.
        db.execute(f"PRAGMA journal_size_limit = {8 * 2**20}")

    def _migrate(self, db: Connection, owner: str, scripts: Sequence[str]) -> None:
        """Tables that are up to date need no transaction, so a locked database opens."""
        if schema.version(db, owner) != len(scripts):
            self._transact(db, lambda: schema.migrate(db, owner, scripts))

    def _transact(self, db: Connection, change: Callable[[], T]) -> T:
        db.after_commit = []
        self._begin(db)
        try:
            result = change()
            db.execute("COMMIT")
        except BaseException:
            db.rollback()
            raise
        for callback in db.after_commit:
            self._loop.call_soon_threadsafe(callback)
        return result

    def _begin(self, db: Connection) -> None:
        """A lock that outlasted one wait gets no more: every read would queue behind them."""
        try:
            db.execute("BEGIN IMMEDIATE")
        except sqlite3.OperationalError:
            self._waits_for_locks = False
            db.execute("PRAGMA busy_timeout = 0")
            raise
        if not self._waits_for_locks:
            self._waits_for_locks = True
            db.execute(f"PRAGMA busy_timeout = {_LOCK_TIMEOUT * 1000:.0f}")

    def _flush_in_background(self) -> None:
        self._flush_timer = None
        self._flusher.submit(self._sync)

    def _sync(self) -> None:
        # SQLite holds no lock on the log, so closing this descriptor releases none of its locks.
        with contextlib.suppress(FileNotFoundError), Path(f"{self.path}-wal").open("rb") as wal:
            os.fsync(wal.fileno())
