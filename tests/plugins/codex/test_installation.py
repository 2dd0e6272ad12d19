"""Finding, checking and updating Codex, and opening a conversation in its terminal UI."""

import subprocess

import pytest

from gateway.api import LaunchError
from gateway_codex.backend import CodexBackend

BACKEND = CodexBackend()


def run(argv, gateway):
    return subprocess.run(argv, env=gateway.env, capture_output=True, text=True, check=True).stdout


async def test_the_check_tells_how_codex_is_signed_in(launch, gateway):
    async def last_finding(**fields):
        finding = (await BACKEND.check(launch(**fields)))[-1]
        return finding.level, finding.text

    assert await last_finding() == ("ok", "Codex uses the model provider scripted.")
    assert (await last_finding(agent={"allowed_tools": ["Read"]}))[0] == "warning"
    del gateway.env["SCRIPTED_MODEL_KEY"]
    assert "SCRIPTED_MODEL_KEY" in (await last_finding())[1]
    config = gateway.home / ".codex" / "config.toml"
    config.write_text(config.read_text().replace('model_provider = "scripted"', ""))
    assert await last_finding() == ("error", "Codex is not signed in.")


async def test_a_missing_program_is_named_with_the_remedy(launch):
    missing = launch(agent={"command": ["no-such-codex"]})
    with pytest.raises(LaunchError, match=r"no-such-codex.*npm install"):
        await BACKEND.command(missing)
    assert [finding.level for finding in await BACKEND.check(missing)] == ["error"]


async def test_npm_is_asked_for_the_latest_version_only_if_codex_came_from_it(launch, gateway):
    program = await BACKEND.program(launch())
    assert run(program.version, gateway).removeprefix(program.version_prefix)[0].isdigit()
    assert program.latest == ["npm", "view", "@openai/codex", "version"]
    assert "Update Codex" in run([*program.update, "--help"], gateway)
    assert (await BACKEND.program(launch(agent={"command": ["true"]}))).latest is None


@pytest.mark.parametrize(
    ("permissions", "fork", "flag"),
    [
        ("ask", False, "--sandbox=read-only"),
        ("accept-edits", True, "--sandbox=workspace-write"),
        ("bypass", False, "--dangerously-bypass-approvals-and-sandbox"),
    ],
)
async def test_codex_knows_the_terminal_commands_flags(launch, gateway, permissions, fork, flag):
    agent = {"permissions": permissions, "model": "m"}
    command = await BACKEND.terminal_command(launch(agent=agent, resume_id="t", fork=fork))
    *flags, dashes, thread = command.argv
    assert flag in flags and (dashes, thread) == ("--", "t")
    assert ("Fork" if fork else "Resume") in run([*flags, "--help"], gateway)


async def test_an_unreadable_index_lists_no_conversations(launch, gateway):
    assert await BACKEND.conversations(launch()) == []
    (gateway.home / ".codex" / "state_99.sqlite").write_text("not a database")
    assert await BACKEND.conversations(launch()) == []
