"""What a command or a serving gateway does not need, it does not import."""

import os
import re
import sys

import pytest

from gateway.base import locks
from gateway.cli.operator import Operator
from gateway.testing import eventually
from tests.cli.helpers import use_telegram
from tests.support.platforms import Telegram

TIMED = [sys.executable, "-X", "importtime", "-m", "gateway"]
SLOW = {"pydantic", "pluggy", "asyncio", "psutil"}
UNUSED = {
    "aiohttp.web",
    "cryptography",
    "discord",
    "prometheus_client",
    "pydantic_settings",
    "pygments",
    "pyte",
    "rich",
    "tomlkit",
}


def imported(stderr):
    return {line.rpartition("|")[2].strip() for line in stderr.splitlines()}


async def test_a_command_that_only_calls_the_gateway_loads_no_settings(gateway, chat):
    await gateway.start()
    await eventually(lambda: list(gateway.home.rglob("last-good/*.json")), "the settings' copy")
    gateway.config_path.with_name("service.env").write_text("COLOUR=blue\n")
    gateway.command = TIMED
    for command in (
        "status",
        "status --json",
        "sessions",
        "send --notice --to test:1 hello",
        "outbox",
        "pair",
        "machines",
        "logs",
        "reload",
    ):
        result = await gateway.cli(*command.split())
        assert result.code == 0 and "click" in imported(result.stderr), command
        assert not imported(result.stderr) & SLOW, command


async def test_such_a_command_learns_of_a_broken_file_from_the_gateway(gateway, cli, chat):
    await gateway.start()
    gateway.config_path.write_text(gateway.config_path.read_text() + "\n[oops")
    assert (await cli("reload")).code == 1
    for command in ("sessions --json", "plugins --json"):  # The second also reads the file.
        result = await cli(*command.split())
        assert result.code == 0 and result.stderr.count("last good settings") == 1
        assert "not valid TOML" in result.stderr
    gateway.save()
    assert (await cli("reload", "--dry-run")).stderr == ""
    assert (await cli("reload")).stderr == ""


@pytest.mark.parametrize("variable", [None, "GATEWAY_STATE_DIR", "gateway_state_dir"])
def test_without_a_file_the_default_folder_counts_unless_a_variable_names_another(
    tmp_path, monkeypatch, variable
):
    monkeypatch.delenv("GATEWAY_CONFIG", raising=False)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    if variable:
        monkeypatch.setenv(variable, str(tmp_path / "other"))
    with os.fdopen(locks.acquire(locks.gateway_lock(tmp_path / "gateway"))):
        operator = Operator()
        assert operator.state_dir == tmp_path / ("other" if variable else "gateway")
        assert ("config" in vars(operator)) == bool(variable)


async def test_a_serving_gateway_has_no_library_that_its_config_does_not_need(gateway, telegram):
    use_telegram(gateway, telegram)
    chat = Telegram(telegram).dm()
    gateway.command = [sys.executable, "-v", "-m", "gateway"]  # It names only imports that worked.
    await gateway.start()
    chat.say("hello")
    await chat.sees("unscripted")
    loaded = set(re.findall(r"^import '([\w.]+)'", gateway.log, re.MULTILINE))
    assert {"telegram", "aiohttp"} <= loaded
    assert not loaded & UNUSED
