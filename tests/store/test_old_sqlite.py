"""The SQLite of a long-term Linux is years older than the one that runs these tests."""

import ast
import re
import sqlite3
from pathlib import Path

import pytest

from gateway.store.database import Database, StoreError
from tests.cli.helpers import in_process

ROOT = Path(__file__).parents[2]
STATEMENT = re.compile(r"\b(SELECT|INSERT|UPDATE|DELETE|CREATE|ALTER|WHERE|ORDER BY|PRAGMA)\b")
#: What SQLite has gained since `schema.OLDEST_SQLITE`, by the release that brought it.
TOO_NEW = {
    "3.30": r"NULLS (FIRST|LAST)|\) FILTER \(",
    "3.31": r"GENERATED ALWAYS",
    "3.32": r"\b(iif|IIF)\(",
    "3.33": r"sqlite_schema|\bSET\b[^(;]*\bFROM\b",
    "3.34": r"trigram|\bsubstring\(",
    "3.35": r"ON CONFLICT\s+DO UPDATE|RETURNING|DROP COLUMN|MATERIALIZED|\b(floor|ceil|pow|ln)\(",
    "3.37": r"\bSTRICT\b",
    "3.38": r"->|\b(unixepoch|format)\(",
    "3.39": r"(RIGHT|FULL)( OUTER)? JOIN|DISTINCT FROM",
    "3.43": r"\b(octet_length|timediff)\(|contentless_delete",
    "3.44": r"\b(concat|concat_ws|string_agg)\(",
    "3.45": r"\bjsonb",
}


def statements():
    for file in (*ROOT.glob("gateway/**/*.py"), *ROOT.glob("plugins/**/*.py")):
        if STATEMENT.search(source := file.read_text()):
            for node in ast.walk(ast.parse(source)):
                parts = node.values if isinstance(node, ast.JoinedStr) else [node]
                text = "?".join(str(p.value) for p in parts if isinstance(p, ast.Constant))
                if STATEMENT.search(text):
                    yield file.name, text
    for file in (*ROOT.glob("gateway/**/*.sql"), *ROOT.glob("plugins/**/*.sql")):
        yield file.name, re.sub("--.*", "", file.read_text())


def test_no_statement_has_syntax_that_the_oldest_sqlite_lacks():
    found = list(statements())
    too_new = [
        f"{file}: {match[0]} needs SQLite {release}"
        for file, statement in found
        for release, syntax in TOO_NEW.items()
        if (match := re.search(syntax, statement))
    ]
    assert found and too_new == []


async def test_a_start_and_doctor_name_a_sqlite_that_is_too_old(gateway, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version", "3.26.0")
    named = r"SQLite 3\.26\.0, and the gateway needs 3\.28 or newer"
    with pytest.raises(StoreError, match=named):
        async with Database(gateway.root / "gateway.db"):
            pass
    gateway.agent["command"] = ["absent"]
    gateway.save()
    assert re.search(f"✗ database: .*{named}", (await in_process(gateway, "doctor")).stdout)
