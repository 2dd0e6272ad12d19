import sqlite3
from contextlib import closing

from aiohttp import ClientSession

from gateway.testing import Say, Tool, eventually
from tests.support.ports import free_port


def use(tool, **arguments):
    return Tool(f"mcp__gateway__schedule_{tool}", arguments)


async def test_an_agent_schedules_a_prompt_once_the_user_allows_it(gateway, model, chat):
    await gateway.start()
    model.script("remind-me", use("create", prompt="cue-tea", at="1s"), Say("Will do."))
    model.script("cue-tea", Say("Tea is ready."))
    chat.say("remind-me")
    card = await chat.offered("Allow")
    assert "cue-tea" in card.text
    assert await gateway.call("schedules.list") == []
    await chat.press(card, "Allow")
    await chat.sees("Tea is ready.")

    mine, theirs = [
        (await gateway.call("schedules.create", to=to, prompt="later", at="1d"))["id"]
        for to in ("test:1", "test:2")
    ]
    model.script(
        "tidy", use("list"), use("delete", id=theirs), use("delete", id=mine), Say("Tidy.")
    )
    chat.say("tidy")
    await chat.sees("Tidy.")
    listed, refused, _ = (r for call in model.calls_for("tidy") for r in call.tool_results)
    assert mine in listed and theirs not in listed
    assert "There is no schedule" in refused
    assert [schedule["id"] for schedule in await gateway.call("schedules.list")] == [theirs]


async def test_after_a_crash_what_was_missed_fires_late_unless_its_owner_was_revoked(
    gateway, model, chat
):
    guest = gateway.chat("2")
    await gateway.start()
    model.script("cue-guest", Say("Must not run."))
    model.script("cue-quiet", Say("Nothing to report."))
    model.script("cue-loud", Say("The disk is full."))
    guest.say("/schedule in 1h cue-guest")
    await guest.sees("Scheduled")
    chat.say("/schedule heartbeat 0 0 29 2 * cue-quiet")
    chat.say("/schedule heartbeat 0 1 29 2 * cue-loud")
    await chat.sees("cue-loud")

    await gateway.kill()
    with closing(sqlite3.connect(gateway.state_dir / "gateway.db")) as db, db:
        db.execute("UPDATE schedules SET next_at = planned_at - 86400")
    gateway.config["channels"]["test"]["allow_users"].remove("2")
    await gateway.start()

    await chat.sees("The disk is full.")
    (quiet,) = model.calls_for("cue-quiet")
    assert "[Late:" in quiet.text
    assert not [message for message in chat.messages if "Nothing to report" in message.text]
    await eventually(lambda: "sender is not allowed" in gateway.log, "the guest's to be dropped")
    assert not model.calls_for("cue-guest")


async def test_schedules_are_managed_from_the_chat_and_the_command_line(gateway, chat):
    gateway.config["plugins"]["schedules"] = {"timezone": "Asia/Tokyo"}
    await gateway.start()
    chat.say("/schedule cron 0 9 29 2 * *leap* day")
    confirmation = await chat.offered("Delete")
    assert r"09:00 Asia/Tokyo, in work: \*leap\* day" in confirmation.text
    assert "Deleted" in await chat.press(confirmation, "Delete")
    chat.say("/schedule at noonish lunch")
    await chat.sees("is not a time")

    create = ("schedules", "create", "water the plants", "--at", "3d", "--json", "--to")
    assert "begin with a channel: test" in (await gateway.cli(*create, "tset:1")).stderr
    made = (await gateway.cli(*create, "test:1")).json()
    assert f"{made['id']}  test:1  once" in (await gateway.cli("schedules", "list")).stdout
    chat.say("/schedule")
    await chat.sees("water the plants")
    assert (await gateway.cli("schedules", "delete", made["id"])).code == 0
    assert await gateway.call("schedules.list") == []


async def test_schedules_are_managed_over_http(gateway):
    port = free_port()
    key = "a-key-for-this-test-and-nothing-else"
    gateway.config["http"] = {"port": port, "admin_key": key}
    await gateway.start()
    url = f"http://127.0.0.1:{port}/api/v1/schedules"
    async with ClientSession(headers={"Authorization": f"Bearer {key}"}) as http:

        async def ask(method, path="", **body):
            async with http.request(method, url + path, json=body or None) as response:
                return response.status, await response.json()

        _, made = await ask("POST", to="test:1", prompt="leap day", cron="0 9 29 2 *")
        assert await ask("GET", "?to=test:1") == (200, [made])
        assert await ask("GET", "?to=test:2") == (200, [])
        assert (await ask("POST", to="nowhere", prompt="go", at="1h"))[0] == 400
        assert await ask("DELETE", f"/{made['id']}") == (200, {"deleted": made["id"]})
        assert (await ask("DELETE", f"/{made['id']}"))[0] == 404
