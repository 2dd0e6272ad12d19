"""A run as people see it. Making a diff can take a while, so it belongs in a thread."""

import difflib
from collections.abc import Callable
from typing import Literal

from gateway.api import (
    Button,
    Buttons,
    MemoryFile,
    Reply,
    code,
    code_block,
    escape,
    format_count,
    shorten,
)
from gateway_memory.consolidation.runs import Change, Run

Kind = Literal["new", "rewritten", "deleted"]

_MAX_SHOWN_LENGTH = 2500  # Of all diffs together. With the rest, that fits a Telegram message.


def kind(change: Change) -> Kind:
    return "new" if change.before is None else "deleted" if change.after is None else "rewritten"


def diff(change: Change) -> str:
    old, new = (change.before or "").splitlines(), (change.after or "").splitlines()
    lines = list(difflib.unified_diff(old, new, lineterm=""))
    return "\n".join(lines[2:])  # The first two would name the files.


def summary(run: Run, text: Callable[[str], str] = str) -> str:
    """What has become of a run. `text` escapes all of it."""
    count = format_count(len(run.changes), "note")
    match run.state:
        case "failed":
            outcome = f"failed, and changed no note. {run.reason}"
        case "running" | "applying" | "undoing":
            outcome = "is under way."
        case "proposed":
            outcome = f"would change {count}. {run.reason}"
        case "undone":
            outcome = "is undone in part." if run.left_alone else "is undone."
        case "done" if run.left_alone:
            outcome = "is applied in part."
        case "done":
            outcome = f"changed {count}." if run.changes else "found nothing to change."
    lines = [f"The consolidation of {run.agent}'s notes {outcome}".strip()]
    lines += [f"Left alone: {path}. {why}" for path, why in run.left_alone.items()]
    return "\n\n".join(map(text, lines))


def buttons(run: Run) -> Buttons:
    if run.state == "proposed":
        return ((Button("Apply", f"/memory apply {run.id}"),),)
    return ((Button("Undo", f"/memory undo {run.id}"),),) if run.state == "done" else ()


def message(run: Run) -> Reply:
    """For the admins. If the diffs are long, a file has the whole of them."""
    parts = [f"{'⚠️' if run.state == 'failed' else '🧠'} {summary(run, escape)}"]
    diffs = {change: diff(change) for change in run.changes}
    fits = sum(map(len, diffs.values())) <= _MAX_SHOWN_LENGTH
    for change, whole in diffs.items():
        shown = whole if fits else shorten(whole, _MAX_SHOWN_LENGTH // len(diffs))
        parts.append(f"{code(change.note.path)}, {kind(change)}\n{code_block(shown, 'diff')}")
    text = "".join(f"--- {c.note.path}\n+++ {c.note.path}\n{whole}\n" for c, whole in diffs.items())
    files = () if fits else (MemoryFile(f"consolidation-{run.id}.diff", text),)
    if run.chats_left_out and run.changes:
        parts.append(f"It did not read {format_count(run.chats_left_out, 'chat')}, for privacy.")
    parts.append(run.answer)  # Last, so that its Markdown cannot hide a diff.
    return Reply("\n\n".join(filter(None, parts)), buttons(run), files, silent=True)
