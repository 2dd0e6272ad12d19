"""/memory, for looking through notes from a chat without spending a turn."""

import re

from gateway.api import CommandCall, Reply, UserError, code, code_block, escape, shorten
from gateway_memory import notes
from gateway_memory.consolidation import runs, wording
from gateway_memory.consolidation.applying import Applier
from gateway_memory.consolidation.runner import Runner
from gateway_memory.notes import MAX_NOTE_LENGTH, Corpus, Entry
from gateway_memory.store import Store

_MAX_LISTED = 10
_MAX_QUESTION_LENGTH = 1000
_SHARED = "shared:"
_USAGE = "`/memory search WORDS`, `/memory show NAME`, `/memory delete NAME`"
_ADMINS_USAGE = "\nFor a consolidation: `/memory apply ID`, `/memory undo ID`"


async def run(store: Store, applier: Applier, runner: Runner, call: CommandCall) -> Reply:
    agent = call.session.agent
    match call.text.split(maxsplit=1):
        case [] | ["list"]:
            entries, total = await store.latest(agent, "all", _MAX_LISTED)
            left_out = await store.left_out(agent, "all")
            if not (entries or left_out):
                return Reply("There are no notes yet. Ask the agent to remember something.")
            listed = f"**Notes: {total:,}**, newest first\n{_lines(entries)}".rstrip()
            return Reply(f"{listed}{left_out}\n\n{_USAGE}")
        case ["show", label]:
            corpus, name = _split(label)
            note, text = await store.read(agent, "all" if corpus == "personal" else corpus, name)
            return Reply(f"{code(note.path)}\n{code_block(shorten(text, MAX_NOTE_LENGTH))}")
        case ["delete", label]:
            note = notes.named(agent, *_split(label))
            if note.is_guarded and not call.admin:
                raise UserError("Only an admin may delete a shared note or the core note.")
            await store.delete(note)
            return Reply(f"Deleted {code(note.path)}.")
        case ["apply" | "undo" as verb, run_id] if re.fullmatch(runs.ID_PATTERN, run_id):
            if not call.admin:
                raise UserError(f"Only an admin may {verb} a consolidation.")
            result = await (applier.apply if verb == "apply" else applier.undo)(run_id)
            runner.wake()  # The admins have yet to hear of a dry run.
            return Reply(wording.summary(result, escape), wording.buttons(result))
        case ["search", question]:
            return await _search(store, agent, question)
        case ["search" | "show" | "delete" | "help" | "apply" | "undo"]:
            return Reply(_USAGE + (_ADMINS_USAGE if call.admin else ""))
        case _:
            return await _search(store, agent, call.text)


async def _search(store: Store, agent: str, question: str) -> Reply:
    if len(question) > _MAX_QUESTION_LENGTH:
        raise UserError(f"A search takes at most {_MAX_QUESTION_LENGTH:,} characters.")
    found = _lines(await store.search(agent, "all", question, _MAX_LISTED)) or "No note matches."
    return Reply(found + await store.left_out(agent, "all"))


def _split(label: str) -> tuple[Corpus, str]:
    return "shared" if label.startswith(_SHARED) else "personal", label.removeprefix(_SHARED)


def _lines(entries: list[Entry]) -> str:
    def line(entry: Entry) -> str:
        label = (_SHARED if entry.note.corpus == "shared" else "") + entry.note.name
        stale = " (stale)" if entry.stale else ""
        return f"- {code(label)}{stale}: {escape(shorten(entry.excerpt, 120))}"

    return "\n".join(map(line, entries))
