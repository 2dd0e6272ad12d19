"""Periods, limits and odd input, on histories made up for the purpose."""

import json
import os
import time
from datetime import date, datetime, timedelta

import pytest

from gateway.api import AgentSettings, UserError
from gateway_report import periods, summary
from gateway_report.formats import sources
from gateway_report.periods import Period
from gateway_report.render import MARKDOWN, PLAIN, render
from gateway_report.scan import Scan

DAY = date(2024, 3, 6)  # A Wednesday.
NOON = datetime(2024, 3, 6, 12).astimezone()


def said(text, at=NOON, role="user", cwd="/code/shop", **extra):
    stamp = at if isinstance(at, str) else at.isoformat()
    return {"type": role, "message": {"content": text}, "timestamp": stamp, "cwd": cwd, **extra}


def write(file, *entries, age=0):
    file.parent.mkdir(parents=True, exist_ok=True)
    lines = (e if isinstance(e, bytes) else json.dumps(e).encode() for e in entries)
    file.write_bytes(b"\n".join(lines) + b"\n")
    os.utime(file, (2e9 - age, 2e9 - age))


@pytest.fixture
def project(tmp_path):
    return tmp_path / ".claude" / "projects" / "p"


@pytest.fixture
def scan(tmp_path):
    return lambda *agents: Scan(sources({"HOME": str(tmp_path)}, agents), Period(DAY, DAY))


def texts(scan):
    return [event.text for event in scan.events]


@pytest.mark.parametrize(
    ("asked", "first", "last"),
    [
        ((None, None, None), 6, 6),
        (("yesterday", None, None), 5, 5),
        (("week", None, None), 4, 6),
        ((None, "2024-03-01", None), 1, 6),
        ((None, "2024-03-01", "2024-03-02"), 1, 2),
    ],
)
def test_periods_are_today_yesterday_the_week_from_monday_or_a_range(asked, first, last):
    assert periods.choose(*asked, DAY) == Period(DAY.replace(day=first), DAY.replace(day=last))


@pytest.mark.parametrize(
    ("asked", "complaint"),
    [
        (("month", None, None), "Unknown period 'month'"),
        ((None, "2024-03-02", "2024-03-01"), "range is empty"),
        ((None, "2024-02-30", None), "not a date"),
        ((None, None, "2024-03-01"), "first day"),
        (("week", "2024-03-01", None), "not both"),
    ],
)
def test_an_unknown_period_or_an_empty_range_is_an_error(asked, complaint):
    with pytest.raises(UserError, match=complaint):
        periods.choose(*asked, DAY)


@pytest.fixture
def nine_hours_east():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "JST-9")
        time.tzset()
        yield
    time.tzset()


def test_the_whole_last_day_counts_in_local_time(project, scan, nine_hours_east):
    write(
        project / "a.jsonl",
        said("before", "2024-03-05T14:59:59Z"),
        said("first", "2024-03-05T15:00:00Z"),
        said("last", "2024-03-06T14:59:59.999Z"),
        said("after", "2024-03-06T15:00:00Z"),
    )
    assert texts(scan()) == ["last", "first"]


def test_missing_folders_are_skipped_and_an_empty_report_says_so(scan):
    text = render(summary.whole(scan()), PLAIN)
    assert text == "No work by Claude Code or Codex was found for 2024-03-06."


def test_broken_lines_and_odd_files_are_skipped(project, scan):
    broken = [b'{"type": "us', b"\xff\xfe", b"[1]", b"[" * 50_000, {"type": "user", "message": 1}]
    odd = [said(7), said([1, {"type": "text"}]), said("x", "noon"), said("x", timestamp=None)]
    write(project / "a.jsonl", *broken, *odd, said("kept"))
    os.mkfifo(project / "pipe.jsonl")
    (project / "link.jsonl").symlink_to("nowhere")
    assert texts(scan()) == ["kept"]


def test_only_what_people_and_agents_said_counts_and_a_fork_counts_once(project, scan):
    asked = said("asked")
    write(
        project / "a.jsonl",
        asked,
        said([{"type": "tool_result", "content": "output"}]),
        said("<task-notification>done</task-notification>"),
        said("a skill's text", isMeta=True),
        said("a sub-agent's task", isSidechain=True),
    )
    write(project / "fork.jsonl", asked)
    assert texts(scan()) == ["asked"]


def test_the_report_has_ten_workspaces_and_fourteen_short_recent_excerpts(project, scan):
    for n in range(20):
        entry = said(f"{n} " + "word " * 99, NOON + timedelta(minutes=n), cwd=f"/code/{n}")
        write(project / f"{n}.jsonl", entry)
    write(
        project / "more.jsonl", said("a", cwd="/code/7"), said("b", NOON, "assistant", "/code/7/x")
    )
    report = summary.whole(scan())
    assert report.agents == [summary.Activity("Claude Code", 21, prompts=21, replies=1)]
    assert len(report.workspaces) == 10
    assert report.workspaces[0] == summary.Activity("/code/7", 2, prompts=2, replies=1)
    assert [int(e.text.split()[0]) for e in report.excerpts] == list(range(19, 5, -1))
    assert {len(e.text) for e in report.excerpts} == {260}
    assert not report.truncated


def test_quoted_text_stays_text(project, scan):
    write(project / "a.jsonl", said("\x1b[2J**a**\n[b](c) \ud800", cwd="/`x`\x07"))
    report = summary.whole(scan())
    assert render(report, PLAIN).endswith("12:00 `x`, to Claude Code: [2J**a** [b](c)")
    assert render(report, MARKDOWN).endswith(r"`` `x` ``, to Claude Code: \[2J\*\*a\*\* \[b\](c)")


def test_the_newest_120_files_of_a_source_and_300_in_all_are_read(tmp_path, project, scan):
    def fill(folder, tag, offset):
        for n in range(125):
            write(folder / f"{n}.jsonl", said(f"{tag}{n}"), age=3 * n + offset)

    fill(project, "a", 0)
    assert set(texts(scan())) == {f"a{n}" for n in range(120)}

    agents = []
    for offset, tag in enumerate("bc", 1):
        fill(tmp_path / tag / "projects" / "p", tag, offset)
        env = {"CLAUDE_CONFIG_DIR": str(tmp_path / tag)}
        agents.append(AgentSettings(backend="claude", workspace=tmp_path, env=env))
    assert set(texts(found := scan(*agents))) == {f"{t}{n}" for t in "abc" for n in range(100)}
    assert "some work may be missing" in render(summary.whole(found), PLAIN)


def test_the_last_250_events_of_a_file_and_5000_in_all_are_read(project, scan):
    for file in range(21):
        write(project / f"{file}.jsonl", *(said(f"{file} {n}") for n in range(260)), age=file)
    assert set(texts(found := scan())) == {f"{f} {n}" for f in range(20) for n in range(10, 260)}
    assert found.truncated


def test_the_last_mebibyte_is_read_and_the_workspace_is_still_known(tmp_path, scan):
    def prompt(text):
        payload = {"type": "user_message", "message": text}
        return {"type": "event_msg", "timestamp": NOON.isoformat(), "payload": payload}

    write(
        tmp_path / ".codex" / "archived_sessions" / "rollout-1.jsonl",
        {"type": "session_meta", "payload": {"cwd": "/code/shop"}},
        prompt("early"),
        {"padding": "x" * 2**20},
        prompt("late"),
    )
    found = scan()
    assert [(e.agent, e.workspace, e.text) for e in found.events] == [
        ("Codex", "/code/shop", "late")
    ]
    assert found.truncated
