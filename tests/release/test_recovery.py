"""A release's backup, its last good config and its Discord cursors still serve."""

import json

import pytest

from gateway.testing import Say, eventually
from tests.release import files
from tests.release.compare import lost
from tests.release.installation import delivered, equip, host_client, start_host
from tests.support.discord_api import DiscordAPI


@pytest.fixture
def thaw(release, gateway):
    equip(gateway)
    return files.Thaw(release, gateway)


async def test_a_backup_restores(gateway, model, thaw, tmp_path):
    backup = tmp_path / "backup.tar.gz"
    thaw.write_backup(backup, tmp_path)
    gateway.env["XDG_STATE_HOME"] = str(tmp_path / "unused")
    model.script("cue-held", Say("answer-held"))
    (await gateway.cli("restore", "--json", str(backup))).json()
    await gateway.start(save=False)

    for view in thaw.notes["views"]:
        assert lost(view["result"], await gateway.call(view["operation"], **view["params"])) == []
    listed = await gateway.call("memory.list", agent="main")
    assert [note["name"] for note in listed if note["stale"]] == ["unused"]
    await delivered(gateway, "half-sent", "third")
    question = await delivered(gateway, "held", "Run it now?")
    assert not model.calls_for("cue-held")
    await gateway.call("sample.press", chat="held", text=question["buttons"]["Run it"])
    await delivered(gateway, "held", "answer-held")


async def test_the_last_good_config_stands_in_for_a_broken_one(gateway, thaw):
    thaw.write_files(gateway.root)
    gateway.config_path.write_text("[agents.main\n")
    result = await gateway.cli("backup", "--json", str(gateway.root / "backup.tar.gz"))
    assert result.json() and "last good" in result.stderr


async def test_discord_is_read_on_from_its_cursor(gateway, thaw):
    thaw.write_files(gateway.root)
    for table in ("inbox", "session_states", "outbox"):  # So that no agent is started.
        files.query(gateway.state_dir, f"DELETE FROM {table}")
    async with DiscordAPI() as discord:
        gateway.config["channels"]["discord"] = {
            "token": discord.token,
            "api_url": discord.url,
            "gateway_url": discord.gateway_url,
            "allow_users": [discord.user_id],
        }
        await gateway.start()
        chat, read = thaw.notes["discord"]["chat"], thaw.notes["discord"]["read"]

        def catching_up():
            asked = (json.dumps(call.params, default=str) for call in discord.calls)
            return any(chat in params and read in params for params in asked)

        await eventually(catching_up, "a request for what followed the last message")


async def test_a_host_keeps_every_key_of_a_services_record(gateway, thaw):
    thaw.write_files(gateway.root)
    (gateway.workspace / "go").touch()
    [file] = gateway.state_dir.glob("host/services/ended-*/service.json")
    before = json.loads(file.read_text())
    await start_host(gateway)
    async with host_client(gateway) as host:
        env = {"PATH": gateway.env["PATH"]}
        repeated = await host("service.restart", name="ended", environment=env, key="ended")
        assert repeated["service"]["started_at"] == before["started_at"]
        await host("service.restart", name="ended", environment=env, key="again")
        await host("service.wait", name="ended")
    after = json.loads(file.read_text())
    assert before.keys() <= after.keys() and after["started_at"] != before["started_at"]
    assert lost(before["spec"], after["spec"]) == []
