"""A workspace's conversations, from the transcripts that Claude Code keeps.

This runs on the host, so it imports only the standard library.
"""

import contextlib
import json
import os
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Json = dict[str, Any]

_MOST = 50
_TITLE_LIMIT = 1000
#: Bytes read from each end of a transcript, which can run to hundreds of megabytes.
_WINDOW = 128 * 1024
#: A longer folder name is cut here and given a hash.
_NAME_LIMIT = 200
_TRANSCRIPT = "????????-????-????-????-????????????.jsonl"


def newest(config_dir: str, workspace: str) -> list[tuple[str, str, float]]:
    """The id, title and time of the newest conversations in which something was said."""
    cwd = unicodedata.normalize("NFC", os.path.realpath(workspace))
    found = []
    for updated_at, path in sorted(_transcripts(Path(config_dir), cwd), reverse=True)[:_MOST]:
        with contextlib.suppress(OSError):
            entries = list(_entries(path))
            # "a-b" and "a/b" share a folder.
            began_in = next((entry["cwd"] for entry in entries if "cwd" in entry), cwd)
            if _in_workspace(began_in, cwd) and (title := _title(entries)):
                found.append((path.stem, title, updated_at))
    return found


def _folder(cwd: str) -> str:
    # JavaScript replaces UTF-16 code units, of which some characters take two.
    return re.sub("[^a-zA-Z0-9]", lambda match: "--" if match[0] > "\uffff" else "-", cwd)


def _in_workspace(recorded: object, cwd: str) -> bool:
    """Whether an entry's directory is the workspace, or one that the agent moved to from it."""
    return isinstance(recorded, str) and Path(recorded).is_relative_to(cwd)


def _transcripts(config_dir: Path, cwd: str) -> Iterator[tuple[float, Path]]:
    name = _folder(cwd)
    folder = name if len(name) <= _NAME_LIMIT else f"{name[:_NAME_LIMIT]}-*"
    for path in (config_dir / "projects").glob(f"{folder}/{_TRANSCRIPT}"):
        with contextlib.suppress(OSError):
            yield path.stat().st_mtime, path


def _entries(path: Path) -> Iterator[Json]:
    """The whole entries near the start and the end."""
    with path.open("rb") as file:
        head = file.read(_WINDOW)
        tail_start = max(len(head), file.seek(0, os.SEEK_END) - _WINDOW)
        file.seek(tail_start)
        gap = b"\n" if tail_start > len(head) else b""
        lines = (head + gap + file.read(_WINDOW)).splitlines()
    for line in lines:
        with contextlib.suppress(ValueError, RecursionError):
            if isinstance(entry := json.loads(line), dict):
                yield entry


def _title(entries: list[Json]) -> str:
    """The name that a person gave, else Claude's own, else the first prompt, else the last."""

    def latest(key: str) -> Iterator[object]:
        return (entry.get(key) for entry in reversed(entries))

    titles = (*latest("customTitle"), *latest("aiTitle"), *_prompts(entries), *latest("lastPrompt"))
    title = next((text for text in titles if isinstance(text, str) and text.strip()), "")
    # JavaScript lets half a surrogate pair through, which nothing here could store.
    return title.strip()[:_TITLE_LIMIT].encode(errors="replace").decode()


def _prompts(entries: list[Json]) -> Iterator[str]:
    for entry in entries:
        if entry.get("type") == "user" and not (entry.get("isMeta") or "isCompactSummary" in entry):
            with contextlib.suppress(AttributeError, LookupError, TypeError):
                texts = _texts(entry["message"]["content"])
                yield from (t for t in texts if not t.startswith(("<command-", "<local-command-")))


def _texts(content: str | list[Json]) -> Iterator[str]:
    if isinstance(content, str):
        yield content
    else:
        yield from (block["text"] for block in content if block["type"] == "text")
