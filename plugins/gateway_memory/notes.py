"""Notes, their names and their limits. No I/O happens here."""

import unicodedata
from dataclasses import dataclass
from typing import Literal

from gateway.api import UserError, shorten

Corpus = Literal["personal", "shared"]
Scope = Literal["personal", "shared", "all"]

SHARED = "shared"
CORE = "core"
SUFFIX = ".md"
MAX_NOTE_LENGTH = 50_000
_MAX_NAME_BYTES = 240


@dataclass(frozen=True, slots=True)
class Note:
    owner: str  #: The name of an agent, or `SHARED`. The note's folder has this name.
    name: str  #: Its path in that folder, without the suffix.

    @property
    def corpus(self) -> Corpus:
        return "shared" if self.owner == SHARED else "personal"

    @property
    def path(self) -> str:
        return f"{self.owner}/{self.name}{SUFFIX}"

    @property
    def is_core(self) -> bool:
        return self.name.casefold() == CORE  # Some file systems ignore case.

    @property
    def is_guarded(self) -> bool:
        """Whether a change reaches other agents, or every later conversation."""
        return self.owner == SHARED or self.is_core


@dataclass(frozen=True, slots=True)
class Entry:
    """A note in a list or among search results."""

    note: Note
    modified_at: float
    stale: bool
    excerpt: str


def owners(agent: str, scope: Scope) -> list[str]:
    """Whose notes an agent means by a scope, itself first."""
    own = [] if agent.casefold() == SHARED else [agent]
    if scope == "personal" and not own:
        raise UserError(f"An agent named {agent} has no folder of its own. Rename the agent.")
    return {"personal": own, "shared": [SHARED], "all": [*own, SHARED]}[scope]


def named(agent: str, corpus: Corpus, name: str) -> Note:
    name = name.removesuffix(SUFFIX)
    if not is_name(name):
        raise UserError(
            f"{shorten(name, 60)!r} cannot name a note. Use something like 'deploys' or "
            f"'projects/shop': at most {_MAX_NAME_BYTES} bytes, with no part that is empty or "
            "begins with a dot, and no backslash or control character."
        )
    return Note(owners(agent, corpus)[0], CORE if name.casefold() == CORE else name)


def is_name(name: str) -> bool:
    plain = name.isprintable() or not any(unicodedata.category(c) in ("Cc", "Cs") for c in name)
    return (
        plain
        and "\\" not in name
        and len(name.encode()) <= _MAX_NAME_BYTES
        and all(part.strip() and not part.startswith(".") for part in name.split("/"))
    )


def check_text(note: Note, text: str, core_budget: int) -> None:
    limit = core_budget if note.is_core else MAX_NOTE_LENGTH
    if not text.strip():
        raise UserError("The text is empty. To remove a note, delete it.")
    if len(text) > limit:
        what, advice = (
            ("The core note", "Move details into ordinary notes")
            if note.is_core
            else ("A note", "Split it into several notes")
        )
        raise UserError(
            f"{what} holds at most {limit:,} characters, and this has {len(text):,}. {advice}."
        )


def as_saved(text: str) -> str:
    """What reading a note gives, once this has been written to it."""
    return text.encode(errors="replace").decode().replace("\0", "").lstrip("\ufeff")


def not_utf8(error: UnicodeDecodeError) -> str:
    line = error.object.count(b"\n", 0, error.start) + 1
    return f"line {line} is not UTF-8 text"
