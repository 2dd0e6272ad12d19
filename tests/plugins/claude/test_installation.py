"""Finding Claude Code, checking it and reading its records."""

import json
import os
import re
import subprocess
import sys
import uuid
from pathlib import Path

import psutil
import pytest

import gateway_claude
from gateway.api import Bound, LaunchError
from gateway.kit import executables
from gateway.testing.model_api import claude_binary
from tests.plugins.claude.agent import BACKEND, Claude


def script(path: Path, body: str) -> str:
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return str(path)


def test_the_entry_module_is_light_and_registers_the_backend():
    probe = "import sys, gateway_claude; print([m for m in sys.modules if 'claude' in m.lower()])"
    loaded = subprocess.check_output([sys.executable, "-c", probe], text=True, timeout=30)
    assert loaded.strip() == "['gateway_claude']"
    assert [backend.name for backend in gateway_claude.register_backends()] == ["claude"]


async def test_where_the_program_is_looked_for(claude: Claude, monkeypatch: pytest.MonkeyPatch):
    async def argv(**options: object) -> list[str]:
        return list((await BACKEND.command(claude.launch(**options))).argv)

    claude.env["PATH"] = str(claude.home)
    assert (await argv())[0] == str(claude_binary())
    with pytest.raises(LaunchError, match=r"`claud`.*`command`"):
        await argv(command=("claud",))
    monkeypatch.setitem(sys.modules, "claude_agent_sdk", None)
    with pytest.raises(LaunchError, match="pip install"):
        await argv()

    installed, wrapper = script(claude.home / "claude", ""), script(claude.workspace / "wrap", "")
    assert (await argv())[0] == (await argv(command=("~/claude",)))[0] == installed
    assert (await argv(command=("./wrap", "--quiet")))[:2] == [wrapper, "--quiet"]


async def test_an_old_program_gives_way_to_the_bundled_one_or_is_named(claude: Claude, monkeypatch):
    claude.env["PATH"] = str(claude.home)
    old = script(claude.home / "claude", "echo '2.1.250 (Claude Code)'")
    launch = claude.launch(command=None)
    assert (await BACKEND.command(launch)).argv[0] == str(claude_binary())
    passed_over, used, _ = await BACKEND.check(launch)
    assert passed_over.level == "warning" and old in passed_over.text
    assert str(claude_binary()) in used.text
    assert (await BACKEND.program(launch)).update == [old, "update"]

    named = rf"{old}.* 2\.1\.250.* 2\.1\.283 or newer"
    with pytest.raises(LaunchError, match=named):
        await BACKEND.command(claude.launch(command=(old,)))
    monkeypatch.setitem(sys.modules, "claude_agent_sdk", None)
    with pytest.raises(LaunchError, match=named):
        await BACKEND.command(launch)
    [finding] = await BACKEND.check(launch)
    assert finding.level == "error" and re.search(named, finding.text)


async def test_a_program_is_asked_for_its_version_again_only_once_it_has_changed(claude: Claude):
    asked = claude.home / "asked"
    launch = claude.launch(command=(script(claude.home / "claude", f"echo 2.1.283 | tee {asked}"),))
    await BACKEND.command(launch)
    asked.unlink()
    await BACKEND.command(launch)
    assert not asked.exists()
    script(claude.home / "claude", "echo 2.1.282")
    with pytest.raises(LaunchError):
        await BACKEND.command(launch)


async def test_the_terminal_command_resumes_under_the_same_rules(claude: Claude):
    launch = claude.launch(resume_id="-abc", protected=(claude.home / "secrets",))
    argv = (await BACKEND.terminal_command(launch)).argv
    assert "--resume=-abc" in argv and "--print" not in argv
    assert any("secrets" in word for word in argv)


async def test_a_protected_file_that_does_not_exist_yet_is_denied_behind_its_link(claude: Claude):
    (link := claude.home / "link").symlink_to(claude.workspace)
    argv = (await BACKEND.command(claude.launch(protected=(link / "later",)))).argv
    [settings] = (word.partition("=")[2] for word in argv if word.startswith("--settings="))
    denied = json.loads(settings)["permissions"]["deny"]
    assert {f"Edit(/{link}/later)", f"Edit(/{claude.workspace}/later)"} <= {*denied}


async def test_bypass_is_not_made_to_ask(claude: Claude):
    """Claude Code refuses this mode as root, so only the command line is checked."""
    argv = (await BACKEND.command(claude.launch(permissions="bypass"))).argv
    [settings] = (word.partition("=")[2] for word in argv if word.startswith("--settings="))
    assert list(json.loads(settings)["permissions"]) == ["allow", "deny"]


async def test_the_check_of_the_real_binary(claude: Claude):
    version, login = await BACKEND.check(claude.launch())
    assert (version.level, login.level) == ("ok", "ok") and str(claude_binary()) in version.text

    del claude.env["ANTHROPIC_API_KEY"]
    _, login = await BACKEND.check(claude.launch())
    assert login.level == "error" and "claude auth login" in login.fix


@pytest.mark.parametrize(
    ("body", "levels"),
    [
        (None, ["error"]),
        ("exit 1", ["error"]),
        ("echo 2.1.9", ["error"]),
        ("echo 2.1.300", ["warning", "warning"]),
    ],
    ids=["missing", "broken", "too old", "old"],
)
async def test_the_check_of_a_bad_installation(claude: Claude, body: str | None, levels: list[str]):
    path = claude.home / "program"
    if body:
        script(path, body)
    findings = await BACKEND.check(claude.launch(command=(str(path),)))
    assert [finding.level for finding in findings] == levels
    assert all(finding.fix for finding in findings)


async def test_the_check_ends_a_program_that_hangs(claude: Claude, monkeypatch: pytest.MonkeyPatch):
    monkeypatch.setattr(executables, "_PROBE_TIMEOUT", 0.5)
    before = set(psutil.Process().children())
    hangs = script(claude.home / "program", "sleep 60")
    [finding] = await BACKEND.check(claude.launch(command=(hangs,)))
    assert finding.level == "error" and "in time" in finding.text
    assert set(psutil.Process().children()) <= before


@pytest.mark.parametrize("name", ["café 😀.shop", "long" * 55], ids=["unicode", "long"])
async def test_conversations_come_from_real_transcripts(claude: Claude, name: str):
    (workspace := claude.workspace / name).mkdir()
    claude.env["CLAUDE_CONFIG_DIR"] = str(claude.home / "elsewhere")
    launch = claude.launch(workspace=workspace)
    assert BACKEND.home(launch) == claude.env["CLAUDE_CONFIG_DIR"]
    assert await BACKEND.conversations(launch) == []

    agent = await claude.start(workspace=workspace)
    await agent.turn(text="fix the\ntill")
    await agent.turn(text="/clear", command=True)
    await agent.turn(text="paint the door")
    await agent.stop()

    old, new = (bound.resume_id for bound in agent.all(Bound))
    found = {each.resume_id: each.title for each in await BACKEND.conversations(launch)}
    assert found == {old: "fix the till", new: "paint the door"}
    assert await BACKEND.conversations(claude.launch()) == []


async def test_conversations_among_odd_transcripts(claude: Claude):
    folder = claude.home / ".claude" / "projects" / "-srv-a-b"
    folder.mkdir(parents=True)

    def transcript(age: int, *entries: object) -> None:
        path = folder / f"{uuid.uuid4()}.jsonl"
        path.write_text("\n".join(map(json.dumps, entries)) + '\n{"torn')
        os.utime(path, (1000 - age, 1000 - age))

    def said(text: object, cwd: str = "/srv/a-b") -> dict[str, object]:
        return {"type": "user", "cwd": cwd, "message": {"content": text}}

    filler = [said("x" * 1000)] * 500
    transcript(2, said("first"), *filler, {"customTitle": "named at the end"})
    transcript(1, [], said(7), said("newest"), *filler, {"customTitle": "unread"}, *filler)
    transcript(0, said("a namesake's", cwd="/srv/a/b"))
    transcript(0)
    transcript(3, said([{"type": "image"}, {"type": "text", "text": "half \ud83d"}]))

    found = await BACKEND.conversations(claude.launch(workspace=Path("/srv/a-b")))
    assert [(each.title, each.updated_at) for each in found] == [
        ("newest", 999),
        ("named at the end", 998),
        ("half ?", 997),
    ]
