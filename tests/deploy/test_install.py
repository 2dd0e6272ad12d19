import asyncio
import json
import sys
from pathlib import Path

import pytest

from gateway.config import places
from gateway.config.reading import read_variables
from gateway.testing import Say
from tests.cli.helpers import mode, script, use_telegram
from tests.support.platforms import Telegram

MANAGERS = ("systemctl", "loginctl", "launchctl")


@pytest.fixture(autouse=True)
def calls(gateway, telegram):
    """No test here can reach a real service manager."""
    stand_in = Path(__file__).with_name("service_manager.py")
    for name in MANAGERS:
        script(gateway.root / "bin" / name, f'exec {sys.executable} {stand_in} {name} "$@"')
    gateway.env["PATH"] = f"{gateway.root}/bin:{gateway.env['PATH']}"
    use_telegram(gateway, telegram)
    gateway.save()
    log = gateway.home / "service.calls"
    return lambda: log.read_text().splitlines() if log.exists() else []


@pytest.mark.parametrize("manager", ["systemd", "launchd"])
async def test_a_service_has_the_shells_keys_and_restarts_around_a_turn(
    gateway, telegram, model, manager, calls
):
    switches = [f"--env={name}" for name in gateway.env if name.startswith("DISABLE_")]
    install = ("install", "--manager", manager, *switches)
    model.script("work", Say("finished", gate=(gate := asyncio.Event())))
    await gateway.start()
    installed = await gateway.cli(*install)
    assert installed.code == 0 and not gateway.running, installed
    assert ("loginctl enable-linger" in installed.stdout) == (manager == "systemd")

    telegram.user_says(telegram.dm(), "work")
    await model.wait_for("work")
    before = await gateway.call("status")
    for name in ("TELEGRAM_BOT_TOKEN", "ANTHROPIC_API_KEY"):
        del gateway.env[name]
    assert (await gateway.cli(*install, "--json")).json()["variables"] == {}
    after = await gateway.call("status")
    assert after["pid"] != before["pid"] and after["host_pid"] == before["host_pid"]
    gate.set()
    await Telegram(telegram).dm().sees("finished")
    assert len(model.calls_for("work")) == 1

    removed = (await gateway.cli("uninstall", "--manager", manager, "--json")).json()["files"]
    assert removed and not any(Path(file).exists() for file in removed)
    assert not gateway.processes()
    assert [call for call in calls() if "disable" in call or "bootout" in call]


async def test_secrets_go_to_private_files_and_nowhere_else(gateway, cli, telegram, calls):
    awkward = "a 'b' \"c\" \\n ${D} #e\nf\\"
    gateway.env |= {"SHOP_API_KEY": awkward, "SHOP_URL": "u", "MINE": "m", "OLDPWD": "/"}
    gateway.env |= {"SSH_KEY": "k", "SSH_AUTH_SOCK": "/s", "CLAUDE_CONFIG_DIR": "/c"}
    result = await cli("install", "--dir", gateway.root / "units", "--env", "MINE")
    secrets, service = (gateway.config_path.with_name(f"{n}.env") for n in ("secrets", "service"))
    assert read_variables(secrets) == {"TELEGRAM_BOT_TOKEN": telegram.token}
    recorded = read_variables(service)
    assert recorded["SHOP_API_KEY"] == awkward
    assert {"ANTHROPIC_API_KEY", "SHOP_URL", "MINE", "CLAUDE_CONFIG_DIR"} <= recorded.keys()
    assert not {"TELEGRAM_BOT_TOKEN", "OLDPWD", "SSH_AUTH_SOCK", "HOME"} & recorded.keys()
    assert mode(secrets) == mode(service) == 0o600
    public = result.stdout + "".join(f.read_text() for f in (gateway.root / "units").iterdir())
    assert telegram.token not in public and gateway.env["ANTHROPIC_API_KEY"] not in public
    assert gateway.env["PATH"] in public and not calls()


async def test_a_provider_without_a_key_is_kept_and_an_agents_own_session_is_not(gateway, cli):
    (gateway.home / ".codex").mkdir()
    (gateway.home / ".codex" / "config.toml").write_text(
        '[model_providers.relay]\nenv_key = "RELAY"\nenv_http_headers = { X-Team = "TEAM" }\n'
    )
    for name, table in {"codex": {}, "acp": {"preset": "opencode"}}.items():
        gateway.config["agents"][name] = {"backend": name, "workspace": "~", **table}
    gateway.config["channels"]["telegram"]["agent"] = "main"
    gateway.save()
    kept = {"CLAUDE_CODE_USE_BEDROCK", "AWS_PROFILE", "AWS_REGION", "CLOUD_ML_REGION", "TEAM"}
    kept |= {"ANTHROPIC_BASE_URL", "VERTEX_REGION_CLAUDE_4_1_OPUS", "GOOGLE_CLOUD_PROJECT"}
    kept |= {"OPENAI_BASE_URL", "CODEX_HOME", "RELAY", "OPENCODE_CONFIG"}
    stale = {"CLAUDE_CODE_SESSION_ID", "CLAUDE_CODE_MESSAGING_TOKEN", "CLAUDE_EFFORT", "CLAUDE_PID"}
    stale |= {"CLAUDE_CODE_ENTRYPOINT", "CODEX_THREAD_ID", "CODEX_SANDBOX_NETWORK_DISABLED"}
    del gateway.env["ANTHROPIC_API_KEY"]
    gateway.env |= dict.fromkeys(kept | stale, str(gateway.home / ".codex"))
    assert (await cli("install", "--dir", gateway.root / "units")).code == 0
    recorded = read_variables(places.service_file(gateway.config_path))
    assert recorded.keys() & (kept | stale) == kept


async def test_a_dry_run_changes_nothing(gateway, cli, telegram, calls):
    before = set(gateway.root.rglob("*"))
    result = await cli("install", "--dry-run", "--manager=systemd")
    for expected in ("KillMode=process", "ANTHROPIC_API_KEY", "Would run systemctl --user restart"):
        assert expected in result.stdout
    assert set(gateway.root.rglob("*")) == before and telegram.token not in result.stdout


async def test_somebody_elses_service_is_left_alone(gateway, cli):
    where = ("--manager=systemd", "--dir", gateway.root)
    (unit := gateway.root / "gateway.service").write_text("[Service]\nExecStart=/bin/router\n")
    assert (await cli("install", *where)).code == (await cli("uninstall", *where)).code == 1
    assert "router" in unit.read_text()
    assert (await cli("install", *where, "--force")).code == 0
    (other := gateway.root / "other.toml").write_text(gateway.config_path.read_text())
    assert "serves the config" in (await cli("install", *where, "--config", other)).stderr
    assert (await cli("uninstall", *where, "--dry-run")).code == 0 and unit.exists()
    assert (await cli("uninstall", *where)).code == 0 and not unit.exists()


async def test_nothing_is_written_for_a_service_that_could_not_run(gateway, cli):
    before = set(gateway.root.rglob("*"))
    script(gateway.root / "bin" / "systemctl", "echo Failed to connect to bus >&2; exit 1")
    assert "connect to bus" in (await cli("install", "--manager=systemd")).stderr
    assert (await cli("install", "--env", "UNSET")).code == 2
    del gateway.env["TELEGRAM_BOT_TOKEN"]
    assert "TELEGRAM_BOT_TOKEN" in (await cli("install")).stderr
    assert set(gateway.root.rglob("*")) == before


@pytest.mark.skipif(sys.platform == "darwin", reason="doctor looks at launchd there")
async def test_doctor_finds_what_would_keep_the_service_from_working(gateway, cli):
    async def findings() -> str:
        found = json.loads((await cli("doctor", "--json")).stdout)["findings"]
        return "\n".join(f["text"] for f in found if f["check"] == "service")

    units = gateway.home / ".config/systemd/user"
    await cli("install", "--dir", units)
    assert (await findings()).startswith("Lingering is off") and "\n" not in await findings()
    unit = units / "gateway.service"
    unit.write_text(unit.read_text().replace("KillMode=process", "").replace(sys.executable, "/no"))
    gateway.config_path.with_name("secrets.env").unlink()
    found = await findings()
    for expected in (
        "/no, which is gone",
        "gateway.service is not",
        "shell has TELEGRAM_BOT_TOKEN",
    ):
        assert expected in found
