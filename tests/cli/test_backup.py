import asyncio
import io
import os
import shutil
import sqlite3
import tarfile
import tomllib
from contextlib import closing

import pytest

from gateway.store import snapshot
from gateway.store.database import Database
from gateway.testing import Say
from tests.cli.helpers import mode


@pytest.fixture
async def stored(gateway):
    """Data, and no gateway."""
    gateway.save()
    (gateway.state_dir / "memory").mkdir(parents=True)
    (gateway.state_dir / "memory" / "note.md").write_text("a note")
    async with Database(gateway.state_dir / "gateway.db"):
        return gateway.root / "backup.tar.gz"


def contents(archive) -> dict[str, bytes]:
    with tarfile.open(archive) as tar:
        return {member.name: tar.extractfile(member).read() for member in tar}


async def test_a_backup_made_during_a_turn_brings_back_a_lost_machine(gateway, cli, chat, model):
    model.script("remember the walrus", Say("noted"))
    model.script("slow", Say("never", gate=asyncio.Event()))
    model.script("again", Say("returned"))
    await gateway.start()
    chat.say("remember the walrus")
    await chat.sees("noted")
    chat.say("slow")
    await model.wait_for("slow")
    note = gateway.state_dir / "memory" / "shared" / "ünï.md"
    note.parent.mkdir(parents=True, exist_ok=True)
    note.write_text("a note")
    session = await gateway.session(state="working")
    await cli("backup", gateway.home)
    (archive,) = gateway.home.glob("gateway-backup-*.tar.gz")
    assert mode(archive) == 0o600
    assert not [name for name in contents(archive) if "host" in name or name.endswith("-wal")]
    assert "gateway stop" in (await gateway.cli("restore", str(archive), "--force")).stderr

    await gateway.stop()
    shutil.rmtree(gateway.state_dir)
    shutil.rmtree(gateway.config_path.parent)
    assert (await gateway.cli("restore", str(archive), "--json")).json()["previous"] is None
    assert note.read_text() == "a note" and mode(gateway.state_dir / "gateway.db") == 0o600
    await gateway.start(save=False)
    await chat.offered("Run it", about="slow")  # Its turn had done nothing that is stored.
    await gateway.session(id=session["id"], state="stopped")
    chat.say("again")
    await chat.sees("returned")
    assert "walrus" in str(model.calls_for("again")[0].body)
    assert len(model.calls_for("slow")) == 1


async def test_no_secret_enters_a_backup(gateway, cli, stored):
    gateway.config_path.with_name("secrets.env").write_text("KEPT=hush-in-a-file\n")
    gateway.config_path.write_text(f"""
        state_dir = "{gateway.state_dir}"  # a comment
        [agents.main]
        backend = "claude"
        workspace = "/"
        command = ["claude", "--header", "x: 1:hush-in-the-config"]
        env = {{ API_KEY = "hush", DB = "db://me:hush@db/x", OTHER_KEY = "${{KEPT}}", CI = "1" }}
        [channels.telegram]
        # token = "123456:hush-of-an-earlier-bot"
        token = "1:hush-in-the-config"
    """)
    report = (await cli("backup", stored, "--json")).json()
    assert b"hush" not in b"".join(contents(stored).values())
    text = contents(stored)["gateway.toml"].decode()
    env = tomllib.loads(text)["agents"]["main"]["env"]
    assert (env["OTHER_KEY"], env["CI"]) == ("${KEPT}", "1") and "# a comment" in text
    assert "CHANNELS_TELEGRAM_TOKEN" in report["secrets_removed"]
    shutil.rmtree(gateway.config_path.parent)
    restored = (await gateway.cli("restore", str(stored), "--force", "--json")).json()
    assert restored["unset"] == sorted([*report["secrets_removed"], "KEPT"])


async def test_a_backup_keeps_the_fleets_keys_and_nothing_else_that_is_private(
    gateway, cli, stored
):
    gateway.config["fleet"] = {"url": "nats://localhost"}
    gateway.save()
    await cli("machines", "add", "build", "--ticket", gateway.root / "ticket")
    before = (await cli("machines", "broker-config")).stdout
    (private := gateway.state_dir / "private").joinpath("login").write_text("secret")
    assert "It holds the key" in (await cli("backup", stored)).stdout
    shutil.rmtree(gateway.state_dir)
    assert (await gateway.cli("restore", str(stored))).code == 0
    assert "build" in before and (await cli("machines", "broker-config")).stdout == before
    assert [path.name for path in private.iterdir()] == ["fleet"] and mode(private) == 0o700


async def test_a_plugins_database_is_copied_whole_but_no_link_or_cache(gateway, cli, stored):
    state = gateway.state_dir
    (state / "memory" / "link.md").symlink_to(gateway.config_path)
    (state / "models").mkdir()
    (state / "models" / "CACHEDIR.TAG").touch()
    with closing(sqlite3.connect(state / "plugin.db", isolation_level=None)) as db:
        db.executescript("PRAGMA journal_mode = WAL; CREATE TABLE only_in_the_log (a)")
        assert (await cli("backup", stored, "--json")).json()["skipped"] == ["memory/link.md"]
    files = {n.removeprefix("state/"): c for n, c in contents(stored).items() if "state/" in n}
    assert files.keys() == {"gateway.db", "plugin.db", "memory/note.md"}
    assert b"only_in_the_log" in files["plugin.db"]


async def test_a_locked_database_fails_the_backup_and_leaves_no_file(
    gateway, cli, stored, monkeypatch
):
    monkeypatch.setattr(snapshot, "LOCK_TIMEOUT", 0.05)
    before = set(gateway.root.iterdir())
    with closing(sqlite3.connect(gateway.state_dir / "plugin.db", isolation_level=None)) as db:
        db.executescript("CREATE TABLE t (a); BEGIN EXCLUSIVE")
        result = await cli("backup", stored)
    assert result.code == 1 and "plugin.db cannot be copied" in result.stderr
    assert set(gateway.root.iterdir()) == before


async def test_nothing_is_ever_overwritten(gateway, cli, stored):
    assert [(await cli("backup", stored)).code for _ in range(2)] == [0, 1]
    assert "outside" in (await cli("backup", gateway.state_dir)).stderr
    note = gateway.state_dir / "memory" / "note.md"
    note.write_text("newer")
    gateway.config_path.write_text(config := gateway.config_path.read_text() + "# newer")
    assert "--force" in (await gateway.cli("restore", str(stored))).stderr
    assert (await gateway.cli("restore", str(stored), "--force")).code == 0
    assert note.read_text() == "a note" and gateway.config_path.read_text() == config
    assert next(gateway.state_dir.glob("before-restore-*/memory/note.md")).read_text() == "newer"


@pytest.mark.parametrize("fault", ["cut short", "a stray path", "no database"])
async def test_a_bad_archive_changes_nothing(gateway, cli, stored, fault):
    await cli("backup", stored)
    files = contents(stored)
    if fault == "cut short":
        stored.write_bytes(stored.read_bytes()[:-6])
    else:
        files["state/../../stray" if fault == "a stray path" else "state/gateway.db"] = b"x" * 999
        with tarfile.open(stored, "w:gz") as tar:
            for name, data in files.items():
                (header := tarfile.TarInfo(name)).size = len(data)
                tar.addfile(header, io.BytesIO(data))
    result = await gateway.cli("restore", str(stored), "--force")
    assert result.code == 1 and "damaged" in result.stderr
    left = {path.name for path in gateway.state_dir.iterdir()} - {"gateway.lock"}
    assert left == {"gateway.db", "memory"} and not (gateway.root / "stray").exists()


async def test_a_confined_agents_attachments_are_kept_and_its_home_is_left_alone(
    gateway, cli, stored
):
    gateway.agent["confine"] = True
    gateway.save()
    own = gateway.state_dir / "confined" / "main"
    attached = own / "folders" / "abc" / "attachments" / "session" / "photo.png"
    login, runtime = own / "home" / "login.json", gateway.state_dir / "sandbox-runtime" / "srt"
    for file in (attached, login, runtime, own / "folders" / "abc" / "hosts" / "spool"):
        file.parent.mkdir(parents=True)
        file.write_text("earlier")
    (own / "home" / "link").symlink_to(gateway.config_path)
    os.mkfifo(own / "home" / "pipe")
    assert "A confined agent can get at" in (await cli("backup", gateway.workspace)).stderr
    assert (await cli("backup", stored, "--json")).json()["skipped"] == []
    kept = [name for name in contents(stored) if "confined" in name or "runtime" in name]
    assert kept == [f"state/{attached.relative_to(gateway.state_dir)}"]

    attached.write_text("later")
    login.write_text("later")
    aside = (await gateway.cli("restore", str(stored), "--force", "--json")).json()["previous"]
    assert (attached.read_text(), login.read_text()) == ("earlier", "later") and runtime.exists()
    assert (aside / attached.relative_to(gateway.state_dir)).read_text() == "later"
