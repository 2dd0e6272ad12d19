"""What `gateway memory` asks of the running gateway."""

from typing import Any, TypedDict

from pydantic import Field

from gateway.api import Gateway, Operation, Params, UserError, unknown_name
from gateway_memory import notes
from gateway_memory.notes import SHARED, Corpus, Entry, Note, Scope
from gateway_memory.store import Store


class NoteJson(TypedDict):
    name: str
    corpus: Corpus


class NoteTextJson(NoteJson):
    text: str


class EntryJson(NoteJson):
    modified_at: float
    stale: bool
    excerpt: str


class ReindexJson(TypedDict):
    notes: int
    unreadable: dict[str, str]  #: The reason, by the file's path.


class StaleJson(TypedDict):
    note: str  #: Its path, as in `Retrieved.notes`.
    used_at: float


class AgentParams(Params):
    agent: str | None = Field(None, description="Not needed with one agent.")


class ListParams(AgentParams):
    corpus: Scope = "all"
    limit: int = Field(20, ge=1, le=1000)


class SearchParams(ListParams):
    query: str = Field(min_length=1, max_length=1000)


class GetParams(AgentParams):
    name: str = Field(max_length=1000)
    corpus: Scope = "all"


class DeleteParams(AgentParams):
    name: str = Field(max_length=1000)
    corpus: Corpus = "personal"


class WriteParams(DeleteParams):
    text: str


class MarkParams(Params):
    owner: str = Field(description="An agent's name, or shared.")
    cutoff: float | None = Field(description="A note used after this is live. With none, all are.")
    retrieved: dict[str, float] = Field({}, description="By path, when a note was last retrieved.")
    dry_run: bool = False


class Operations:
    def __init__(self, gateway: Gateway, store: Store) -> None:
        self._gateway, self._store = gateway, store

    def listed(self) -> list[Operation[Any]]:
        return [
            Operation("memory.list", "The notes changed last", ListParams, self.latest),
            Operation("memory.search", "Search notes", SearchParams, self.search),
            Operation("memory.get", "Read a note", GetParams, self.get),
            Operation("memory.write", "Save a note", WriteParams, self.write),
            Operation("memory.delete", "Delete a note", DeleteParams, self.delete),
            Operation("memory.reindex", "Rebuild the index from the files", Params, self.reindex),
            Operation("memory.mark_stale", "Mark the unused notes", MarkParams, self.mark_stale),
        ]

    async def latest(self, params: ListParams) -> list[EntryJson]:
        entries, _ = await self._store.latest(self._agent(params), params.corpus, params.limit)
        return list(map(_entry, entries))

    async def search(self, params: SearchParams) -> list[EntryJson]:
        agent = self._agent(params)
        hits = await self._store.search(agent, params.corpus, params.query, params.limit)
        return list(map(_entry, hits))

    async def get(self, params: GetParams) -> NoteTextJson:
        note, text = await self._store.read(self._agent(params), params.corpus, params.name)
        return {**_note(note), "text": text}

    async def write(self, params: WriteParams) -> NoteJson:
        note = notes.named(self._agent(params), params.corpus, params.name)
        await self._store.write(note, params.text)
        return _note(note)

    async def delete(self, params: DeleteParams) -> NoteJson:
        note = notes.named(self._agent(params), params.corpus, params.name)
        await self._store.delete(note)
        return _note(note)

    async def reindex(self, _: Params) -> ReindexJson:
        count, unreadable = await self._store.reindex(list(self._gateway.agents))
        return {"notes": count, "unreadable": unreadable}

    async def mark_stale(self, params: MarkParams) -> list[StaleJson]:
        owner, owners = params.owner, [*self._gateway.agents, SHARED]
        if owner not in owners:
            raise UserError(f"{owner}: {unknown_name('owner', owner, owners)}")
        stale = []
        if params.cutoff is not None:
            stale = await self._store.unused(owner, params.retrieved, params.cutoff)
        if not params.dry_run:
            await self._store.mark(owner, stale)
        return [{"note": each.note.path, "used_at": each.used_at} for each in stale]

    def _agent(self, params: ListParams | GetParams | DeleteParams) -> str:
        if params.agent is None and params.corpus == "shared":
            return next(iter(self._gateway.agents))
        return agent_named(self._gateway, params.agent)


def agent_named(gateway: Gateway, name: str | None) -> str:
    agents = list(gateway.agents)
    if name in agents:
        return name
    if name is None and len(agents) == 1:
        return agents[0]
    raise UserError(f"Say whose notes, with --agent and one of: {', '.join(agents)}.")


def _note(note: Note) -> NoteJson:
    return {"name": note.name, "corpus": note.corpus}


def _entry(entry: Entry) -> EntryJson:
    return {
        **_note(entry.note),
        "modified_at": entry.modified_at,
        "stale": entry.stale,
        "excerpt": entry.excerpt,
    }
