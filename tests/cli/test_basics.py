import json
import subprocess
import sys

import pytest

from gateway.cli import logs
from gateway.cli.output import table
from gateway.config import places
from tests.cli.helpers import script

NEED_A_GATEWAY = [
    "status",
    "reload",
    "restart",
    "sessions",
    "sessions history abc",
    "sessions open abc",
    "send hello",
    "outbox",
    "outbox retry",
    "pair",
    "host replace",
]


async def test_with_no_gateway_commands_exit_with_3_and_start_nothing(gateway, cli):
    gateway.save()
    for command in NEED_A_GATEWAY:
        result = await cli(*command.split())
        assert result.code == 3 and "gateway run" in result.stderr, command
    status = await cli("status", "--json")
    assert status.code == 3
    assert json.loads(status.stdout) == {
        "pid": None,
        "host_pid": None,
        "channels": [],
        "sessions": [],
    }
    assert (await cli("stop", "--json")).json() == {"stopped": True, "pid": None}
    assert not gateway.state_dir.exists()


@pytest.mark.parametrize(
    "command",
    [
        "statsu",
        "send",
        "send hi --notice --wait",
        "pair CODE --revoke 1",
        "pair --channel test",
        "outbox drop first",
        "sessions history abc -n 0",
        "init --set model=x",
    ],
)
async def test_wrong_usage_exits_with_2(cli, command):
    assert (await cli(*command.split())).code == 2


async def test_config_check_names_the_line_of_a_mistake(gateway, cli):
    gateway.save()
    assert (await cli("config", "check", "--json")).json()["ok"]
    gateway.config_path.write_text('[agents.main]\nbackend = "claude"\nworkspace = "/"\nmodle = 1')
    for command in ("config check", "status", "stop", "plugins", "backup", "update --check"):
        result = await cli(*command.split())
        assert result.code == 1 and "line 4" in result.stdout + result.stderr, command
    report = json.loads((await cli("config", "check", "--json")).stdout)
    assert not report["ok"] and '"model"' in report["problems"][0]


async def test_the_config_option_works_before_and_after_a_command(gateway, cli):
    other = gateway.root / "other.toml"
    for words in (["--config", other, "config", "check"], ["config", "check", "--config", other]):
        result = await cli(*words)
        assert result.code == 1 and str(other) in result.stdout


async def test_plugins_shows_which_are_switched_off(gateway, cli):
    gateway.config["plugins"]["typing"] = {"enabled": False}
    gateway.save()
    listed = {p["name"]: p["enabled"] for p in (await cli("plugins", "--json")).json()}
    assert listed["claude"] and not listed["typing"]
    assert "gateway-test-chat" in (await cli("plugins")).stdout


async def test_a_state_folder_that_cannot_be_used_gets_no_traceback(gateway):
    gateway.save()
    gateway.state_dir.touch()
    for command in ("run", "status"):
        result = await gateway.cli(command)
        assert result.code == 1 and str(gateway.state_dir) in result.stderr
        assert "Traceback" not in result.stderr


async def test_logs_are_parsed_and_cannot_drive_the_terminal(gateway, cli):
    gateway.save()
    assert (await cli("logs")).code == 1
    lines = {
        places.log_file(gateway.state_dir): "2030-01-01 10:00:00,000 ERROR gateway.a: \x1b[2Jb",
        gateway.state_dir / "host" / "host.log": "2030-01-01 10:00:00,000 host[7] INFO serving",
    }
    for file, line in lines.items():
        file.parent.mkdir(parents=True)
        file.write_text(f"older\n{line}\n")
    assert (await cli("logs", "-n", 1)).stdout.endswith("gateway.a: \ufffd[2Jb\n")
    assert (await cli("logs", "-n", 1, "--json")).json()["level"] == "ERROR"
    assert (await cli("logs", "-n", 1, "--json", "--host")).json()["text"] == "serving"


def test_following_a_log_carries_on_past_a_rotation(tmp_path):
    log = tmp_path / "log"
    log.write_text("one\ntwo\n")
    lines = logs._tail(log, 1, follow=True)
    assert next(lines) == "two"
    with log.open("a") as file:
        file.write("three\n")
    log.rename(tmp_path / "log.1")
    log.write_text("four\nfive\n")
    assert [next(lines) for _ in range(3)] == ["three", "four", "five"]


@pytest.mark.parametrize("command", ["--help", "status"])
async def test_no_chat_library_or_web_server_is_imported(gateway, command):
    gateway.config["channels"] = {"telegram": {"token": "1:a"}, "discord": {"token": "a.b.c"}}
    gateway.save()
    gateway.command = [sys.executable, "-X", "importtime", "-m", "gateway"]
    result = await gateway.cli(command)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "gateway_telegram.settings" in imported
    assert not imported & {"telegram", "discord", "aiohttp", "httpx"}


async def test_a_gateway_with_neither_line_nor_slack_only_registers_them(gateway, chat):
    gateway.command = [sys.executable, "-X", "importtime", "-m", "gateway"]
    await gateway.start()
    chat.say("/start")
    await chat.sees("Write here")
    imported = {line.rpartition("|")[2].strip() for line in gateway.log.splitlines()}
    theirs = ("gateway_line", "gateway_slack", "linebot", "slack", "gateway.channels.webhooks")
    found = {name for name in imported if name.startswith(theirs)}
    assert found == {"gateway_line.settings", "gateway_slack.settings"}


@pytest.mark.skipif(sys.platform == "darwin", reason="its bash is older than 4.4")
async def test_completion_works_in_bash(gateway):
    typing = """
        eval "$(_GATEWAY_COMPLETE=bash_source gateway)"
        offers() {
            COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)) COMPREPLY=()
            _gateway_completion gateway && echo "${COMPREPLY[@]}"
        }
        offers gateway rest
        offers gateway sessions history --c
    """
    script(gateway.root / "bin" / "gateway", f'exec {sys.executable} -m gateway "$@"')
    env = gateway.env | {"PATH": f"{gateway.root}/bin:{gateway.env['PATH']}"}
    done = subprocess.run(["bash", "-c", typing], env=env, capture_output=True, text=True)
    assert done.stdout.splitlines() == ["restart restore", "--config"], done.stderr


def test_a_narrow_terminal_gets_each_cell_whole(monkeypatch, capsys):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("COLUMNS", "50")
    row = ("0123456789", "A title of some length", "~/code/a-long-folder", "telegram:1234567890")
    table(("session", "title", "folder", "chat"), [row], "")
    printed = capsys.readouterr().out
    assert all(cell in printed for cell in row)
