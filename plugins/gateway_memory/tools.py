"""The agent's four memory tools. A consolidation's session uses no note, and only proposes."""

import time
from typing import Any, Literal

from pydantic import Field

from gateway.api import Approval, Gateway, Params, Retrieved, Tool, ToolCall, code, code_block
from gateway_memory import notes
from gateway_memory.consolidation.proposals import Proposals
from gateway_memory.notes import MAX_NOTE_LENGTH, Corpus, Note, Scope
from gateway_memory.store import Store


class SearchParams(Params):
    query: str = Field(min_length=1, max_length=1000, description="A question, or a few words.")
    corpus: Scope = Field("all", description="Your own notes, those of all agents, or both.")
    limit: int = Field(8, ge=1, le=50)


class GetParams(Params):
    name: str = Field(max_length=1000)
    corpus: Scope = Field("all", description="With all, your own note wins over a shared one.")
    offset: int = Field(0, ge=0, description="The character to go on from, in a very long note.")


class DeleteParams(Params):
    name: str = Field(max_length=1000, description="Such as deploys or projects/shop.")
    corpus: Corpus = Field("personal", description="Every agent reads the shared notes.")


class WriteParams(DeleteParams):
    text: str = Field(description="The whole note, in Markdown.")


class Tools:
    def __init__(self, gateway: Gateway, store: Store, proposals: Proposals) -> None:
        self._gateway, self._store, self._proposals = gateway, store, proposals

    def listed(self) -> list[Tool[Any]]:
        return [
            Tool(
                "memory_search",
                "Search the notes kept from earlier conversations. Use it before you answer about "
                "past work, decisions, people or preferences. Not every word has to match.",
                SearchParams,
                self.search,
                repeatable=True,
            ),
            Tool(
                "memory_get",
                "Read a whole note: after a search found it, and before you rewrite it.",
                GetParams,
                self.get,
                repeatable=True,
            ),
            Tool(
                "memory_write",
                "Save a note for later conversations, replacing any of the same name. Use it when "
                "asked to remember something, or on learning a lasting fact. Keep to one topic a "
                "note, and leave out secrets. The note named core is in your system prompt from "
                f"your next start and holds {self._store.core_budget} characters. Front matter "
                "with `pinned: true`, or an `importance:` of 7 to 10, keeps an unused note from "
                "going stale. The user is asked about core and shared notes.",
                WriteParams,
                self.write,
                self.approve_write,
                repeatable=True,
            ),
            Tool(
                "memory_delete",
                "Delete a note that is wrong, or that the user wants forgotten. The user is asked "
                "about core and shared notes.",
                DeleteParams,
                self.delete,
                self.approve_delete,
            ),
        ]

    async def search(self, call: ToolCall, params: SearchParams) -> str:
        agent = call.session.agent
        hits = await self._store.search(agent, params.corpus, params.query, params.limit)
        left_out = await self._store.left_out(agent, params.corpus)
        if not hits:
            return f"No note matches. Try other words.{left_out}"
        if not await self._proposals.run_of(call):
            self._publish(call, "search", [hit.note for hit in hits])
        lines = (
            f"- {hit.note.name} ({hit.note.corpus}{', stale' if hit.stale else ''}): {hit.excerpt}"
            for hit in hits
        )
        return "\n".join(["Best match first. memory_get gives a whole note.", *lines]) + left_out

    async def get(self, call: ToolCall, params: GetParams) -> str:
        if run := await self._proposals.run_of(call):
            text = await self._proposals.read(run, params.corpus, params.name)
        else:
            note, text = await self._store.read(call.session.agent, params.corpus, params.name)
            self._publish(call, "get", [note])
        end = params.offset + MAX_NOTE_LENGTH
        more = f"\n[The note goes on at offset {end}.]" if len(text) > end else ""
        return text[params.offset : end] + more or f"[The note has {len(text)} characters.]"

    async def write(self, call: ToolCall, params: WriteParams) -> str:
        if run := await self._proposals.run_of(call):
            return await self._proposals.add(run, params.corpus, params.name, params.text)
        note = _note(call, params)
        await self._store.write(note, params.text)
        return f"Saved {note.name} ({note.corpus})."

    async def delete(self, call: ToolCall, params: DeleteParams) -> str:
        if run := await self._proposals.run_of(call):
            return await self._proposals.add(run, params.corpus, params.name, None)
        note = _note(call, params)
        await self._store.delete(note)
        return f"Deleted {note.name} ({note.corpus})."

    async def approve_write(self, call: ToolCall, params: WriteParams) -> Approval | None:
        if await self._proposals.run_of(call):
            return None
        note = _note(call, params)
        notes.check_text(note, params.text, self._store.core_budget)
        if not note.is_guarded:
            return None
        detail = f"{code(note.path)} will read:\n{code_block(params.text)}"
        return _approval("Write", note, detail)

    async def approve_delete(self, call: ToolCall, params: DeleteParams) -> Approval | None:
        if await self._proposals.run_of(call):
            return None
        note = _note(call, params)
        return _approval("Delete", note, code(note.path)) if note.is_guarded else None

    def _publish(self, call: ToolCall, via: Literal["search", "get"], found: list[Note]) -> None:
        paths = tuple(note.path for note in found)
        event = Retrieved(agent=call.session.agent, via=via, notes=paths, at=time.time())
        self._gateway.publish(event)


def _note(call: ToolCall, params: DeleteParams) -> Note:
    return notes.named(call.session.agent, params.corpus, params.name)


def _approval(verb: str, note: Note, detail: str) -> Approval:
    """A shared note reaches agents that are not confined."""
    return Approval(f"{verb} {_kind(note)}", detail, sandboxed=note.corpus == "personal")


def _kind(note: Note) -> str:
    if not note.is_core:
        return "a note that all agents share"
    return f"the note that {'every' if note.corpus == 'shared' else 'this'} agent always loads"
