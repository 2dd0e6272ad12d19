"""What `gateway memory` asks of the running gateway."""

from typing import Any

from pydantic import Field

from gateway.api import Gateway, Operation, Params, UserError
from gateway_memory import notes
from gateway_memory.notes import Corpus, Entry, Note, Scope
from gateway_memory.store import Store

Json = dict[str, Any]


class Whose(Params):
    agent: str | None = Field(None, description="Not needed with one agent.")


class Listing(Whose):
    corpus: Scope = "all"
    limit: int = Field(20, ge=1, le=1000)


class Search(Listing):
    query: str = Field(min_length=1, max_length=1000)


class Get(Whose):
    name: str = Field(max_length=1000)
    corpus: Scope = "all"


class Delete(Whose):
    name: str = Field(max_length=1000)
    corpus: Corpus = "personal"


class Write(Delete):
    text: str


class Operations:
    def __init__(self, gateway: Gateway, store: Store) -> None:
        self._gateway, self._store = gateway, store

    def listed(self) -> list[Operation[Any]]:
        return [
            Operation("memory.list", "The notes changed last", Listing, self.latest),
            Operation("memory.search", "Search notes", Search, self.search),
            Operation("memory.get", "Read a note", Get, self.get),
            Operation("memory.write", "Save a note", Write, self.write),
            Operation("memory.delete", "Delete a note", Delete, self.delete),
            Operation("memory.reindex", "Rebuild the index from the files", Params, self.reindex),
        ]

    async def latest(self, params: Listing) -> list[Json]:
        entries, _ = await self._store.latest(self._agent(params), params.corpus, params.limit)
        return list(map(_entry, entries))

    async def search(self, params: Search) -> list[Json]:
        agent = self._agent(params)
        hits = await self._store.search(agent, params.corpus, params.query, params.limit)
        return list(map(_entry, hits))

    async def get(self, params: Get) -> Json:
        note, text = await self._store.read(self._agent(params), params.corpus, params.name)
        return _note(note) | {"text": text}

    async def write(self, params: Write) -> Json:
        note = notes.named(self._agent(params), params.corpus, params.name)
        await self._store.write(note, params.text)
        return _note(note)

    async def delete(self, params: Delete) -> Json:
        note = notes.named(self._agent(params), params.corpus, params.name)
        await self._store.delete(note)
        return _note(note)

    async def reindex(self, _: Params) -> Json:
        count, unreadable = await self._store.reindex(list(self._gateway.agents))
        return {"notes": count, "unreadable": unreadable}

    def _agent(self, params: Listing | Get | Delete) -> str:
        agents = list(self._gateway.agents)
        if params.agent in agents:
            return params.agent
        if params.agent is None and (len(agents) == 1 or params.corpus == "shared"):
            return agents[0]
        raise UserError(f"Say whose notes, with --agent and one of: {', '.join(agents)}.")


def _note(note: Note) -> Json:
    return {"name": note.name, "corpus": note.corpus}


def _entry(entry: Entry) -> Json:
    details = {"modified_at": entry.modified_at, "stale": entry.stale, "excerpt": entry.excerpt}
    return _note(entry.note) | details
