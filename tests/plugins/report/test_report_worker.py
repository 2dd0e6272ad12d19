"""The histories are read in another process, which has the workspace's environment."""

import json
from datetime import date
from pathlib import Path

import pytest

from gateway.api import AgentSettings, UserError, Workspace
from gateway_report import worker
from gateway_report.periods import Period

DAY = Period(date(2024, 3, 6), date(2024, 3, 6))


def history(folder, text, cwd):
    entry = {"type": "user", "message": {"content": text}, "cwd": cwd}
    (folder / "projects" / "p").mkdir(parents=True)
    line = json.dumps(entry | {"timestamp": "2024-03-05T20:00:00Z"})
    (folder / "projects" / "p" / "a.jsonl").write_text(line)


async def test_the_hosts_home_time_zone_and_agents_folders_count(tmp_path):
    history(tmp_path / ".claude", "at home", "/code/blog")
    history(tmp_path / "own", "in its own földer", "/code/shop")
    agent = AgentSettings(backend="claude", workspace=tmp_path, env={"CLAUDE_CONFIG_DIR": "own"})
    agents = {"main": agent}
    workspace = Workspace(Path("/"), {"HOME": str(tmp_path), "TZ": "JST-9"})

    report = await worker.make_report(workspace, agents, DAY)
    assert {e.text for e in report.excerpts} == {"at home", "in its own földer"}
    assert {e.at.isoformat() for e in report.excerpts} == {"2024-03-06T05:00:00+09:00"}

    counts = await worker.make_report(workspace, agents, DAY, only=Path("/code/shop"))
    assert ([a.prompts for a in counts.agents], counts.excerpts, counts.workspaces) == ([1], [], [])


async def test_a_scan_that_fails_or_hangs_is_an_error(tmp_path, monkeypatch):
    env = {"HOME": str(tmp_path)}
    with pytest.raises(UserError, match=r"could not be read: .*absent"):
        await worker.make_report(Workspace(tmp_path / "absent", env), {}, DAY)
    with pytest.raises(UserError, match="could not be read"):
        await worker.make_report(Workspace(tmp_path, env | {"PYTHONHOME": str(tmp_path)}), {}, DAY)
    monkeypatch.setattr(worker, "TIMEOUT", 0)
    (tmp_path / "sitecustomize.py").write_text("import signal; signal.pause()")
    env["PYTHONPATH"] = str(tmp_path)
    with pytest.raises(UserError, match="not read within 0 s"):
        await worker.make_report(Workspace(tmp_path, env), {}, DAY)
