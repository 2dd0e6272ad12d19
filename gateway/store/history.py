"""What was said in each session, and what it cost."""

import math
import re
from collections.abc import Collection, Sequence
from sqlite3 import Connection
from typing import TypedDict, cast

from gateway.contract.agent_events import Usage
from gateway.contract.views import Address, HistoryEntry, SearchHit, TotalUsage
from gateway.store import files
from gateway.store.files import SessionFile

#: How the key of an entry begins that marks where a person cleared the conversation.
CLEARED_KEY_PREFIX = "cleared:"


class HourlyUsage(TypedDict):
    hour: int
    agent: str
    turns: int
    input_tokens: int
    output_tokens: int
    cost_usd: float


def add(
    db: Connection,
    session: str,
    role: str,
    text: str,
    at: float,
    author: str | None = None,
    key: str | None = None,
    sent: Sequence[SessionFile] = (),
) -> None:
    db.execute(
        "INSERT OR IGNORE INTO history (session, key, role, author, text, at, files)"
        " VALUES (?, ?, ?, ?, ?, ?, ?)",
        (session, key, role, author, text, at, files.dump(sent)),
    )


def has(db: Connection, session: str, key: str) -> bool:
    query = "SELECT 1 FROM history WHERE session = ? AND key = ?"
    return db.execute(query, (session, key)).fetchone() is not None


def latest(
    db: Connection, session: str, limit: int, before: int | None = None
) -> list[HistoryEntry]:
    """The last entries, oldest first."""
    rows = db.execute(
        "SELECT id, role, author, text, at FROM history WHERE session = ? AND id < ?"
        " ORDER BY id DESC LIMIT ?",
        (session, before or 2**62, limit),
    )
    return [HistoryEntry(**row) for row in rows][::-1]


def conversation(
    db: Connection, session: str, limit: int, without: Collection[str]
) -> list[HistoryEntry]:
    """The last entries that the agent should know, oldest first, less those with these keys.

    A fork's or a hand-off's begins with that of its `parent`. Tool calls are left out.
    """
    entries: list[HistoryEntry] = []
    until = math.inf
    while len(entries) < limit:
        rows = db.execute(
            "SELECT key, id, role, author, text, at FROM history"
            " WHERE session = ? AND at <= ? AND role != 'tool' ORDER BY id DESC LIMIT ?",
            (session, until, limit + len(without)),
        )
        for fields in map(dict, rows.fetchall()):
            key = fields.pop("key") or ""
            if key.startswith(CLEARED_KEY_PREFIX):
                return entries[-limit:]
            if key not in without:
                entries.insert(0, HistoryEntry(**fields))
        query = "SELECT parent, created_at FROM sessions WHERE id = ? AND parent IS NOT NULL"
        if not (fork := db.execute(query, (session,)).fetchone()):
            break
        session, until = fork
    return entries[-limit:]


def search_terms(words: str) -> str:
    """A query for `history_words` that finds entries in which a word begins with each of these."""
    return " ".join(f'"{word}"*' for word in re.findall(r"\w+", words)[:20])


def search(db: Connection, words: str, at: Address | None, limit: int) -> list[SearchHit]:
    """The newest entries that hold every word, in one chat or in all."""
    if not (terms := search_terms(words)):
        return []
    rows = db.execute(
        """
        SELECT h.session, s.title, h.role, h.at, snippet(history_words, 0, '', '', '…', 16) AS text
        FROM history_words JOIN history h ON h.id = history_words.rowid
        JOIN sessions s ON s.id = h.session
        WHERE history_words MATCH ?1 AND (?2 IS NULL OR (s.channel = ?2 AND s.chat = ?3))
        ORDER BY history_words.rowid DESC LIMIT ?4
        """,
        (terms, at and at.channel, at and at.chat, limit),
    )
    return [SearchHit(**row) for row in rows]


def add_usage(db: Connection, session: str, agent: str, usage: Usage, at: float) -> None:
    db.execute(
        "INSERT INTO usage VALUES (?1, ?2, ?3, 1, ?4, ?5, ?6)"
        " ON CONFLICT (hour, session) DO UPDATE SET"
        " turns = turns + 1, input_tokens = input_tokens + ?4,"
        " output_tokens = output_tokens + ?5, cost_usd = cost_usd + ?6",
        (
            at // 3600 * 3600,
            session,
            agent,
            usage.input_tokens,
            usage.output_tokens,
            usage.cost_usd,
        ),
    )


_TOTALS = (
    "coalesce(sum(turns), 0) AS turns, coalesce(sum(input_tokens), 0) AS input_tokens,"
    " coalesce(sum(output_tokens), 0) AS output_tokens, total(cost_usd) AS cost_usd"
)


def usage_of(db: Connection, session: str) -> TotalUsage:
    query = f"SELECT {_TOTALS} FROM usage WHERE session = ?"
    return TotalUsage(**db.execute(query, (session,)).fetchone())


def usage_by_hour(db: Connection, since: float) -> list[HourlyUsage]:
    query = f"SELECT hour, agent, {_TOTALS} FROM usage WHERE hour >= ? GROUP BY hour, agent"
    return [cast(HourlyUsage, dict(row)) for row in db.execute(query, (since // 3600 * 3600,))]


def usage_by_agent(db: Connection) -> dict[str, TotalUsage]:
    rows = db.execute(f"SELECT agent, {_TOTALS} FROM usage GROUP BY agent")
    return {agent: TotalUsage(*totals) for agent, *totals in rows}
