"""All that can be done with notes, off the event loop, and with failures put into words."""

import asyncio
import contextlib
import sqlite3
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from gateway.api import NotFound, UserError, code
from gateway_memory import marks, notes, unused
from gateway_memory.folder import Folder
from gateway_memory.notes import CORE, Entry, Note, Scope
from gateway_memory.unused import UnusedNote

if TYPE_CHECKING:
    from gateway_memory.indexer import Indexer

T = TypeVar("T")

_MAX_NAMED = 3


class Store:
    """Every agent's notes. The index, its thread and its file are made at the first search."""

    def __init__(self, state_dir: Path, core_budget: int) -> None:
        self.core_budget = core_budget
        self._root, self._index_file = state_dir / "memory", state_dir / "memory-index.db"
        self._marks = marks.Marks(state_dir / "memory-marks", self._root)
        self._changing = asyncio.Lock()
        self._thread = ThreadPoolExecutor(1, "memory")
        self._indexer: Indexer | None = None

    async def search(self, agent: str, scope: Scope, question: str, limit: int) -> list[Entry]:
        owners = notes.owners(agent, scope)
        return await self._query(lambda indexer: indexer.search(owners, question, limit))

    async def latest(self, agent: str, scope: Scope, limit: int) -> tuple[list[Entry], int]:
        owners = notes.owners(agent, scope)
        return await self._query(lambda indexer: indexer.latest(owners, limit))

    async def left_out(self, agent: str, scope: Scope) -> str:
        """What to add to the results of a search or a listing, about notes that it cannot read."""
        owners = notes.owners(agent, scope)
        unreadable = await self._query(lambda indexer: indexer.unreadable(owners))
        lines = [f"Left out {code(path)}: {why}." for path, why in unreadable.items()]
        if more := len(lines[_MAX_NAMED:]):
            lines[_MAX_NAMED:] = [f"And {more:,} more, which `gateway memory reindex` names."]
        return "".join(f"\n\n{line}" for line in lines)

    async def reindex(self, agents: Sequence[str]) -> tuple[int, dict[str, str]]:
        owners = sorted({owner for agent in agents for owner in notes.owners(agent, "all")})
        return await self._query(lambda indexer: indexer.rebuild(owners))

    async def read(
        self, agent: str, scope: Scope, name: str, *, revive: bool = True
    ) -> tuple[Note, str]:
        """The agent's own note of this name, or else the shared one. `revive` makes it live."""
        name = notes.named(agent, "shared", name).name
        for note in (Note(owner, name) for owner in notes.owners(agent, scope)):
            with _as_user_error(f"read {note.path}"), contextlib.suppress(FileNotFoundError):
                return note, await asyncio.to_thread(self._read, note, revive)
        raise _missing(name, scope)

    async def core(self, owner: str) -> str:
        return (await self.text(Note(owner, CORE)) or "").strip()

    async def text(self, note: Note) -> str | None:
        found = await self.peek(note)
        return found[0] if found else None

    async def peek(self, note: Note) -> tuple[str, float] | None:
        """A note's text and when it was modified, if it exists. A stale one stays stale."""
        with _as_user_error(f"read {note.path}"), contextlib.suppress(FileNotFoundError):
            text, status = await asyncio.to_thread(Folder(self._root / note.owner).read, note.name)
            return text, status.st_mtime
        return None

    async def write(self, note: Note, text: str) -> None:
        notes.check_text(note, text, self.core_budget)
        async with self._changing:
            await self._write(note, text)

    async def delete(self, note: Note) -> None:
        async with self._changing:
            await self._delete(note)

    async def replace(self, note: Note, old: str | None, new: str | None) -> bool:
        """Write `new` if the note reads `old`. Whether it then reads `new`. None is no note."""
        async with self._changing:
            if (present := await self.text(note)) != old:
                return present == new
            await (self._delete(note) if new is None else self._write(note, new))
            return True

    async def unused(
        self, owner: str, retrieved: Mapping[str, float], cutoff: float
    ) -> list[UnusedNote]:
        return await asyncio.to_thread(unused.find, self._root / owner, retrieved, cutoff)

    async def mark(self, owner: str, stale: Sequence[UnusedNote]) -> None:
        """These of the owner's notes are stale, and no others."""
        with _as_user_error("mark the stale notes"):
            modified = {each.note.name: each.modified_ns for each in stale}
            await asyncio.to_thread(self._marks.save, owner, modified)

    async def migrate_marks(self) -> None:
        await asyncio.to_thread(self._marks.migrate)

    def close(self) -> None:
        if self._indexer:
            self._thread.submit(self._indexer.close)

    async def _write(self, note: Note, text: str) -> None:
        with _as_user_error(f"write {note.path}"):
            await asyncio.to_thread(Folder(self._root / note.owner).write, note.name, text)

    async def _delete(self, note: Note) -> None:
        with _as_user_error(f"delete {note.path}"):
            try:
                await asyncio.to_thread(Folder(self._root / note.owner).delete, note.name)
            except FileNotFoundError:
                raise _missing(note.name, note.corpus) from None

    def _read(self, note: Note, revive: bool) -> str:
        folder = Folder(self._root / note.owner)
        text, status = folder.read(note.name)
        if revive and marks.holds(self._marks.load(note.owner), note.name, status.st_mtime_ns):
            with contextlib.suppress(OSError):  # A folder that is read-only can still be read.
                folder.touch(note.name)
        return text

    async def _query(self, query: "Callable[[Indexer], T]") -> T:
        def work() -> T:
            from gateway_memory.indexer import Indexer

            self._indexer = self._indexer or Indexer(self._root, self._index_file, self._marks)
            return query(self._indexer)

        with _as_user_error("index the notes"):
            return await asyncio.get_running_loop().run_in_executor(self._thread, work)


@contextlib.contextmanager
def _as_user_error(action: str) -> Iterator[None]:
    try:
        yield
    except (OSError, sqlite3.Error) as error:
        raise UserError(f"Could not {action}: {error}") from error


def _missing(name: str, scope: Scope) -> NotFound:
    kind = "" if scope == "all" else f"{scope} "
    return NotFound(f"There is no {kind}note named {name!r}.")
