"""Finding sessions among all that are stored, by their words and by whose and where they are."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from sqlite3 import Connection
from typing import NamedTuple

from gateway.store import history, sessions
from gateway.store.sessions import ListedSession

#: So many of the newest entries that hold the words are looked at. Turns wait for the store.
_MAX_HITS = 20_000


class Place(NamedTuple):
    """What a session's project follows from."""

    agent: str
    machine: str | None
    workspace: str | None


@dataclass(frozen=True, slots=True)
class Candidate:
    """As little of a session as it takes to choose among thousands."""

    id: str
    place: Place
    person: str | None
    archived: bool
    matches: bool  #: Its title or id, or an entry of its history, has the words.
    entry: int | None  #: The newest such entry.


def candidates(db: Connection, words: str) -> list[Candidate]:
    """Every session: pinned ones first, then the most recently used."""
    hits = _newest_hits(db, words)
    wanted = words.casefold().split()
    rows = db.execute(
        "SELECT id, agent, machine, workspace, person, archived_at, title FROM sessions s"
        " LEFT JOIN session_states t ON t.session = s.id"
        " ORDER BY pinned_at DESC, coalesce(used_at, created_at) DESC"
    )
    return [
        Candidate(
            id=session,
            place=Place(agent, machine, workspace),
            person=person,
            archived=archived_at is not None,
            matches=session in hits or all(w in f"{title} {session}".casefold() for w in wanted),
            entry=hits.get(session),
        )
        for session, agent, machine, workspace, person, archived_at, title in rows
    ]


def details(
    db: Connection, chosen: Sequence[Candidate], words: str
) -> list[tuple[ListedSession, str | None]]:
    """Each session, with an excerpt around the words."""
    ids = [candidate.id for candidate in chosen]
    listed = {s.record.id: s for s in sessions.listing(db, ids=ids, archived=None, limit=-1)}
    excerpts = _excerpts(db, words, [c.entry for c in chosen if c.entry])
    return [(listed[c.id], excerpts.get(c.entry)) for c in chosen if c.id in listed]


def _newest_hits(db: Connection, words: str) -> dict[str, int]:
    if not (terms := history.search_terms(words)):
        return {}
    query = (
        "SELECT session, max(id) FROM history WHERE id IN (SELECT rowid FROM history_words"
        " WHERE history_words MATCH ? ORDER BY rowid DESC LIMIT ?) GROUP BY session"
    )
    return dict(db.execute(query, (terms, _MAX_HITS)).fetchall())


def _excerpts(db: Connection, words: str, entries: Collection[int]) -> dict[int | None, str]:
    if not entries:
        return {}
    # With "+", the words are matched once, and not again for each entry.
    query = (
        "SELECT rowid, snippet(history_words, 0, '', '', '…', 16) FROM history_words"
        " WHERE history_words MATCH ? AND rowid >= ?"
        f" AND +rowid IN ({', '.join('?' * len(entries))})"
    )
    values = (history.search_terms(words), min(entries), *entries)
    return dict(db.execute(query, values).fetchall())
