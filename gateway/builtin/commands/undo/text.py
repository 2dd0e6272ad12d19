"""What /undo says: to the chat before and after it restores files, and to the agent."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from gateway.api import (
    Button,
    FileRestore,
    MemoryFile,
    Reply,
    TurnRecord,
    code,
    escape,
    format_count,
    format_duration,
    printable,
)

_NAMED = 12
_NAMED_TO_AGENT = 1000  # Characters for each kind of change.
_NOT_COVERED = "Not covered: commits, pushes, ignored files and files over 10 MiB."
_WILL = {"changed": "Revert", "removed": "Bring back", "added": "Delete"}
_DID = {"changed": "Reverted", "removed": "Brought back", "added": "Deleted"}
_REASONS = {
    "edited": "changed since",
    "blocked": "something else is in its place",
    "expired": "no longer in the checkpoint",
    "failed": "could not be read or written",
    "contested": "another session may have changed it",
    "own": "the gateway's own",
}


@dataclass
class Files:
    """The files that an undo restores, and for each that it leaves alone, a key of `_REASONS`."""

    restored: list[FileRestore] = field(default_factory=list)
    left_alone: dict[str, str] = field(default_factory=dict)

    @property
    def paths(self) -> list[str]:
        return [file.path for file in self.restored]


def preview(turn: TurnRecord, files: Files, restore: Button, *, redo: bool) -> Reply:
    question = "**Take that undo back?**" if redo else f"**Undo the turn of {_age(turn)} ago?**"
    notes = list(map(escape, preview_notes(turn, redo=redo)))
    return _reply(question, _groups(files, _WILL), notes, restore)


def preview_notes(turn: TurnRecord, *, redo: bool) -> list[str]:
    return [] if redo else [*turn.caveats, _NOT_COVERED]


def as_json(files: Files) -> dict[str, object]:
    return {
        "files": [
            {"path": _shown(file.path), "action": _WILL[file.kind].lower()}
            for file in files.restored
        ],
        "left_alone": [
            {"path": _shown(path), "reason": _REASONS[reason]}
            for path, reason in sorted(files.left_alone.items())
        ],
    }


def earlier(latest: TurnRecord, undoable: TurnRecord, undo: Button) -> Reply:
    files = format_count(undoable.files, "file")
    text = (
        f"**The turn of {_age(latest)} ago was not undone.** {escape(latest.problem)}\n\n"
        f"An earlier turn, of {_age(undoable)} ago, changed {files}. "
        "Undoing it leaves alone any that have changed since."
    )
    return Reply(text, ((undo,),))


def nothing(files: Files) -> Reply | str:
    if not files.left_alone:
        return "Nothing to restore: those files are already as they were."
    return _reply("Nothing can be restored.", _groups(files, _WILL))


def result(files: Files, back: Button, *, redo: bool) -> Reply:
    count = format_count(len(files.restored), "file")
    heading = f"↪️ **Redone**: {count} restored." if redo else f"↩️ **Undone**: {count} restored."
    notes = ["The agent is told with your next message."]
    return _reply(heading, _groups(files, _DID), notes, back)


def for_agent(turn: TurnRecord, files: Files, *, redo: bool, finished: bool) -> str:
    did, state = ("took back their undo of", "after") if redo else ("undid", "before")
    are = "were" if finished else "may have been (that was cut short)"
    lines = [
        f"The user {did} the changes of a turn {_age(turn)} earlier. These files {are} restored "
        f"to how they were {state} that turn, so read them again before you rely on them. "
        "Commits were not touched."
    ]
    for label, paths in _groups(Files(files.restored), _DID).items():
        named, room = [], _NAMED_TO_AGENT
        for name in map(_shown, paths):
            if (room := room - len(name) - 2) >= 0:
                named.append(name)
        lines.append(f"{label}: {', '.join(named)}{_more(len(paths) - len(named))}")
    return "\n".join(lines)


def _groups(files: Files, verbs: Mapping[str, str]) -> dict[str, list[str]]:
    groups = {
        verb: [file.path for file in files.restored if file.kind == kind]
        for kind, verb in verbs.items()
    }
    for path, reason in sorted(files.left_alone.items()):
        groups.setdefault(f"Left alone ({_REASONS[reason]})", []).append(path)
    return {label: paths for label, paths in groups.items() if paths}


def _reply(
    heading: str,
    groups: Mapping[str, list[str]],
    notes: Sequence[str] = (),
    button: Button | None = None,
) -> Reply:
    """Where there are too many files to name, the whole list comes as a file."""
    lists = [
        f"{label}: {', '.join(code(_shown(path)) for path in paths[:_NAMED])}"
        + _more(len(paths) - _NAMED)
        for label, paths in groups.items()
    ]
    text = "\n\n".join(filter(None, [heading, "\n".join(lists), " ".join(notes)]))
    buttons = ((button,),) if button else ()
    if all(len(paths) <= _NAMED for paths in groups.values()):
        return Reply(text, buttons)
    whole = ["\n  ".join([f"{label}:", *map(_shown, paths)]) for label, paths in groups.items()]
    return Reply(text, buttons, (MemoryFile("files.txt", "\n\n".join(whole) + "\n"),))


def _shown(path: str) -> str:
    return printable(path, strict=True)


def _more(count: int) -> str:
    return f" and {count:,} more" if count > 0 else ""


def _age(turn: TurnRecord) -> str:
    return format_duration(time.time() - (turn.ended_at or turn.started_at))
