"""Finding, checking and updating the program."""

import json
import sys

import psutil
import pytest
from pydantic import ValidationError

from gateway.api import Launch, LaunchError
from gateway.testing import eventually
from gateway_acp.backend import AcpBackend
from gateway_acp.settings import AcpSettings

BACKEND = AcpBackend()


@pytest.fixture
def launch(tmp_path):
    def launch(env=None, **table):
        agent = AcpSettings(backend="acp", workspace=tmp_path, **table)
        return Launch(agent=agent, env={"PATH": str(tmp_path / "bin"), **(env or {})})

    return launch


@pytest.fixture
def install(tmp_path):
    def install(name, where, script=""):
        (program := tmp_path / where).parent.mkdir(parents=True)
        program.write_text(f"#!/bin/sh\n{script}\n")
        program.chmod(0o755)
        (tmp_path / "bin").mkdir(exist_ok=True)
        (tmp_path / "bin" / name).symlink_to(program)
        return str(tmp_path / "bin" / name)

    return install


async def test_an_agent_needs_a_command_or_a_preset(launch):
    with pytest.raises(ValidationError, match="needs a command"):
        launch()
    with pytest.raises(LaunchError, match="npm install --global opencode-ai"):
        await BACKEND.command(launch(preset="opencode"))


async def test_gemini_is_updated_in_the_prefix_that_npm_installed_it_in(launch, install, tmp_path):
    gemini = install("gemini", "lib/node_modules/@google/gemini-cli/bundle/gemini.js")
    assert (await BACKEND.command(launch(preset="gemini"))).argv == [gemini, "--acp"]
    program = await BACKEND.program(launch(preset="gemini"))
    assert program.latest == ["npm", "view", "@google/gemini-cli", "version"]
    assert program.update[-2:] == [f"--prefix={tmp_path}", "@google/gemini-cli@latest"]


async def test_opencode_updates_itself_and_a_wrapper_is_not_updated(launch, install):
    opencode = install("opencode", "own/opencode")
    program = await BACKEND.program(launch(command=["opencode", "acp"]))
    assert (program.latest, program.update) == (None, [opencode, "upgrade"])
    install("wrapper", "other/wrapper")
    assert await BACKEND.program(launch(preset="opencode", command=["wrapper"])) is None


async def test_the_operators_own_opencode_settings_are_kept_and_win(launch, install):
    install("opencode", "own/opencode")
    own = {"OPENCODE_PERMISSION": '{"bash": "deny"}', "OPENCODE_CONFIG_CONTENT": '{"model": "a/b"}'}
    env = (await BACKEND.command(launch(own, preset="opencode"))).env
    assert list(json.loads(env["OPENCODE_PERMISSION"]).items())[-1] == ("bash", "deny")
    assert json.loads(env["OPENCODE_CONFIG_CONTENT"])["model"] == "a/b"
    with pytest.raises(LaunchError, match="OPENCODE_PERMISSION"):
        await BACKEND.command(launch({"OPENCODE_PERMISSION": "[1"}, preset="opencode"))


@pytest.mark.parametrize(
    ("output", "level", "words"),
    [
        ("Usage: agent", "error", "does not speak ACP"),
        ('{"id": 1, "result": {"protocolVersion": 2}}', "error", "does not speak ACP"),
        ('Welcome\n{"id": 1, "result": {"protocolVersion": 1}}', "warning", "cannot resume"),
    ],
)
async def test_the_check_reports_what_the_handshake_shows(launch, install, output, level, words):
    install("agent", "own/agent", f"read line; echo '{output}'")
    finding = (await BACKEND.check(launch(command=["agent"])))[-1]
    assert finding.level == level and words in finding.text


async def test_the_check_keeps_stdin_open_and_then_ends_the_agent(launch, tmp_path):
    script = f"""
import os, select, signal, sys
sys.stdin.readline()
assert not select.select([sys.stdin], [], [], 0)[0], "stdin has ended"
open("pid", "w").write(str(os.getpid()))
print({json.dumps({"id": 1, "result": {"protocolVersion": 1}})!r}, flush=True)
signal.pause()
"""
    findings = await BACKEND.check(launch(command=[sys.executable, "-c", script]))
    assert "speaks ACP" in findings[0].text
    await eventually(lambda: _ended(int((tmp_path / "pid").read_text())), "the agent to end")


def _ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
