"""What a run's session writes or deletes is stored as a change of the run, within its limits."""

from sqlite3 import Connection

from gateway.api import Gateway, ToolCall, UserError, format_count
from gateway_memory import front_matter, notes
from gateway_memory.consolidation import runs
from gateway_memory.consolidation.privacy import Privacy
from gateway_memory.consolidation.runs import Change, Run
from gateway_memory.notes import MAX_NOTE_LENGTH, SHARED, Corpus, Note, Scope
from gateway_memory.store import Store


class Proposals:
    def __init__(self, gateway: Gateway, store: Store, privacy: Privacy, limit: int) -> None:
        self._gateway, self._store, self._privacy, self._limit = gateway, store, privacy, limit

    async def run_of(self, call: ToolCall) -> str | None:
        """The id of the run whose session makes this call, if it is one's."""
        if call.session.child_of != "":
            return None
        origin = (await self._gateway.session_manager.get(call.session.id)).summary.origin or ""
        return origin.removeprefix(runs.ORIGIN) if origin.startswith(runs.ORIGIN) else None

    async def read(self, run_id: str, scope: Scope, name: str) -> str:
        """A note as the run has left it so far. That is no retrieval, and revives no stale note."""
        run = await self._gateway.transaction(lambda db: runs.get(db, run_id))
        own = notes.named(run.agent, "shared" if scope == "shared" else "personal", name)
        if written := next((c.after for c in run.changes if c.note == own), None):
            return written
        note, text = await self._store.read(run.agent, scope, name, revive=False)
        await self._gateway.transaction(
            lambda db: runs.update(db, run_id, read=tuple({*runs.get(db, run_id).read, note.path}))
        )
        return next((c.after for c in run.changes if c.note == note), None) or text

    async def add(self, run_id: str, corpus: Corpus, name: str, text: str | None) -> str:
        """A `text` of None deletes the note. Returns what to tell the agent."""
        run = await self._gateway.transaction(lambda db: runs.get(db, run_id))
        try:
            change = await self._change(run, corpus, name, text)
            count = await self._gateway.transaction(lambda db: self._put(db, run_id, change))
        except UserError:
            if text is not None:
                await self._gateway.transaction(lambda db: runs.update(db, run_id, refused=True))
            raise
        return f"It takes effect when you have finished. That is {count} of {self._limit} changes."

    async def _change(self, run: Run, corpus: Corpus, name: str, text: str | None) -> Change:
        note = notes.named(run.agent, corpus, name)
        if note.corpus == "shared" and not await self._privacy.may_share(run.agent):
            raise UserError("You may not change shared notes now, since other agents read them.")
        if text is not None:
            notes.check_text(note, text, self._store.core_budget)
            text = notes.as_saved(text)
        if not (found := await self._store.peek(note)):
            if text is None and all(change.note != note for change in run.changes):
                raise UserError(f"There is no {corpus} note named {note.name!r}.")
            if note.path in run.read:
                raise UserError("Somebody has just deleted that note. Leave it so.")
            if note.corpus == "personal" and await self._store.peek(Note(SHARED, note.name)):
                raise UserError("That would hide the shared note of this name. Change that one.")
            return Change(note, None, text)
        before, modified_at = found
        if modified_at > run.started_at:
            raise UserError("Somebody has just edited that note. Leave it alone.")
        if len(before) > MAX_NOTE_LENGTH:
            raise UserError("That note is too long for a change to be undone. Leave it alone.")
        return Change(note, before, text)

    def _put(self, db: Connection, run_id: str, change: Change) -> int:
        run = runs.get(db, run_id)
        if run.state != "running":
            raise UserError("This consolidation has ended.")
        changes = [other for other in run.changes if other.note != change.note]
        changes += [change] if change.before != change.after else []
        if len(changes) > self._limit:
            raise UserError(f"You may change only {format_count(self._limit, 'note')}. Finish now.")
        runs.update(db, run_id, changes=tuple(changes))
        return len(changes)


def reason_to_ask(run: Run) -> str:
    """Why an admin must agree, if so. All changes then wait, since half a merge loses text."""
    for change in run.changes:
        if change.note.is_guarded:
            return f"{change.note.path} is a {'core' if change.note.is_core else 'shared'} note."
        if front_matter.is_pinned(change.before or ""):
            return f"{change.note.path} is pinned."
        if front_matter.is_pinned(change.after or ""):
            return f"{change.note.path} would be pinned."
    if run.refused and any(change.before is not None for change in run.changes):
        return "One of the agent's writes was refused, so these changes may lose text."
    return ""
