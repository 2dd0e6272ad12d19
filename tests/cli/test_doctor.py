import json
import shutil
import sqlite3
from contextlib import closing
from types import SimpleNamespace

import pytest

from gateway.store.database import Database
from tests.cli.helpers import script, use_telegram


@pytest.fixture
def doctor(gateway, cli):
    signed_in = """[ "$1" = auth ] && echo '{"loggedIn": true}' || echo 99.0.0"""
    gateway.agent["command"] = [str(script(gateway.root / "claude", signed_in))]

    async def errors(*, save=True) -> dict[str, str]:
        """What each check that failed has to say, with its fix."""
        if save:
            gateway.save()
        result = await cli("doctor", "--json")
        findings = json.loads(result.stdout)["findings"]
        assert all(f["fix"] for f in findings if f["level"] != "ok")
        failed = {f["check"]: f"{f['text']} {f['fix']}" for f in findings if f["level"] == "error"}
        assert result.code == bool(failed)
        return failed

    return errors


async def test_a_sound_installation_passes_and_is_left_as_it_was(gateway, cli, doctor, telegram):
    use_telegram(gateway, telegram)
    assert await doctor() == {}
    assert not gateway.state_dir.exists() and not gateway.processes()
    await gateway.start()
    result = await cli("doctor")
    assert result.code == 0 and "0 errors" in result.stdout
    for check in ("config", "database", "agent main", "channel telegram", "host", "gateway"):
        assert f"✓ {check}: " in result.stdout


async def test_a_missing_agent_and_a_wrong_token(gateway, doctor, telegram):
    use_telegram(gateway, telegram)
    gateway.env["TELEGRAM_BOT_TOKEN"] = "1:a-token-that-nobody-has"
    gateway.agent["command"] = ["absent"]
    failed = await doctor()
    assert failed.keys() == {"agent main", "channel telegram"}
    assert "BotFather" in failed["channel telegram"] and "nobody-has" not in str(failed)


async def test_a_broken_config_and_an_unset_variable(gateway, doctor, telegram):
    assert "gateway init" in (await doctor(save=False))["config"]
    gateway.config_path.write_text("\n[oops")
    assert "line 2" in (await doctor(save=False))["config"]
    use_telegram(gateway, telegram)
    del gateway.env["TELEGRAM_BOT_TOKEN"]
    gateway.agent["command"] = ["absent"]
    assert (await doctor()).keys() == {"config", "agent main"}


async def test_secrets_that_others_can_read(gateway, doctor, telegram):
    use_telegram(gateway, telegram)
    secrets = gateway.config_path.with_name("secrets.env")
    secrets.touch()
    secrets.chmod(0o644)
    assert f"chmod 600 {secrets}" in (await doctor())["files"]
    secrets.chmod(0o600)
    gateway.config["channels"]["telegram"]["token"] = telegram.token
    gateway.save()
    gateway.config_path.chmod(0o644)
    assert f"chmod 600 {gateway.config_path}" in (await doctor(save=False))["files"]


async def test_a_full_disk_and_a_state_folder_that_is_a_file(gateway, doctor, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=2**20))
    assert "1 MiB free" in (await doctor())["state"]
    gateway.state_dir.touch()
    assert "no folder" in (await doctor())["state"]


async def test_a_database_of_a_later_release_and_a_damaged_one(gateway, doctor):
    gateway.state_dir.mkdir()
    async with Database(file := gateway.state_dir / "gateway.db"):
        pass
    with closing(sqlite3.connect(file)) as db, db:
        db.execute("UPDATE schema_versions SET version = 999")
    assert "gateway update" in (await doctor())["database"]
    with file.open("r+b") as stream:
        stream.seek(8192)
        stream.write(b"\xff" * 8192)
    assert "gateway restore" in (await doctor())["database"]


async def test_plugins_are_asked_and_a_faulty_one_spares_the_rest(gateway, doctor):
    hook = "from gateway.api import Finding, hookimpl\n@hookimpl\ndef register_checks():\n    "
    plugins = {
        "picky": hook + 'return [Finding("error", "No printer.", "Buy one.")]',
        "raising": hook + 'raise OSError("on fire")',
        "unloadable": "import absent",
    }
    site = gateway.root / "site"
    for name, source in plugins.items():
        (site / f"{name}_plugin.py").write_text(source)
        with next(site.glob("*/entry_points.txt")).open("a") as file:
            file.write(f"{name} = {name}_plugin\n")
    failed = await doctor()
    assert failed["plugin picky"] == "No printer. Buy one."
    assert "on fire" in failed["plugin raising"] and "absent" in failed["plugin unloadable"]
