import asyncio
import json
import os
import signal

import psutil

from gateway.host.paths import socket_path
from gateway.testing import Chat, Say, eventually
from tests.cli.helpers import mode, use_telegram
from tests.support.platforms import Telegram


async def test_prompting_from_a_script_and_looking_at_the_session(gateway, cli, chat, model):
    model.script("nightly", Say("all \x1b[31mgreen"))
    await gateway.start()
    assert mode(socket_path(gateway.state_dir, "control")) == 0o600
    assert "--to" in (await cli("send", "nightly")).stderr
    for _ in range(2):
        sent = await cli("send", "-", "--to", "test:1", "--wait", "--key", "k", input="nightly")
        assert (sent.code, sent.stdout) == (0, "all \ufffd[31mgreen\n")
    assert len(model.calls_for("nightly")) == 1
    assert (await cli("send", "--notice", "*done*", "--json")).json()["chat"] == "1"
    await chat.sees(r"\*done\*")
    too_long = await cli("send", "-", input="x" * 2**20)
    assert too_long.code == 1 and "512 KiB" in too_long.stderr
    assert (await cli("send", " ")).code == (await cli("send", "hi", "--to", "tset:1")).code == 1

    (session,) = (await cli("sessions", "--json")).json()
    for command in ("status", "sessions", "sessions search nightly"):
        assert session["id"] in (await cli(*command.split())).stdout, command
    assert "nightly" in (await cli("sessions", "history", session["id"])).stdout
    assert (await cli("sessions", "history", "../x")).code == 1

    model.script("slow", Say("never", gate=asyncio.Event()))
    late = await cli("send", "slow", "--wait", "--timeout", "0.1")
    assert late.code == 1 and "still reach the chat" in late.stderr
    await model.wait_for("slow")
    assert (await cli("sessions", "stop", session["id"], "--json")).json() == {"stopped": True}
    assert (await cli("sessions", "delete", session["id"])).code == 0
    assert "delete" in (await cli("sessions", "journal")).stdout
    assert (await cli("sessions", "--json")).json() == []


async def test_reloading_restarting_and_stopping_around_a_turn(gateway, cli, chat, model):
    model.script("work", Say("finished", gate=(gate := asyncio.Event())))
    await gateway.start()
    waiting = asyncio.create_task(gateway.cli("send", "work", "--to", "test:1", "--wait"))
    await model.wait_for("work")
    before = (await cli("status", "--json")).json()
    second = await gateway.cli("run")
    assert second.code == 1 and f"pid {before['pid']}" in second.stderr

    gateway.agent["instructions"] = "Be brief."
    gateway.save()
    assert "later: " in (await cli("reload", "--dry-run")).stdout
    assert len((await cli("reload", "--json")).json()["deferred"]) == 1

    gateway.config_path.write_text(gateway.config_path.read_text() + "\n[oops")
    assert (await cli("reload")).code == 1
    assert (await cli("restart", "--json")).json()["pid"] == before["pid"]
    status = await cli("status")
    assert status.code == 0 and "last good settings" in status.stderr
    assert (await gateway.session(state="working"))["pid"] == before["sessions"][0]["pid"]
    gate.set()
    assert (await waiting).stdout == "finished\n"

    replaced = (await cli("host", "replace", "--json")).json()
    assert replaced["host_pid"] != before["host_pid"]
    await gateway.kill(signal.SIGTERM)
    assert f"pid {replaced['host_pid']}" in (await cli("status")).stdout
    assert (await cli("stop")).code == 0
    assert not gateway.processes()


async def test_a_stop_in_the_middle_of_a_restart_is_not_lost(gateway, cli):
    await gateway.start()
    process = psutil.Process((await gateway.call("status"))["pid"])
    await gateway.call("restart")
    await eventually(lambda: "_GATEWAY_LOCK" in process.environ(), "the new program")
    assert (await cli("stop", "--json")).json()["pid"] == process.pid
    assert not gateway.processes()


async def test_a_hung_gateway_is_stopped_even_with_no_usable_config(gateway, cli):
    await gateway.start()
    await eventually(lambda: list(gateway.home.rglob("last-good/*.json")), "the settings' copy")
    os.kill((await gateway.call("status"))["pid"], signal.SIGSTOP)
    gateway.config_path.write_text("[oops")
    (gateway.config_path.parent / "secrets.env").write_bytes(b"\xff")
    assert (await cli("stop")).code == 0
    assert not gateway.processes()


async def test_pairing_and_undelivered_messages(gateway, cli, telegram):
    use_telegram(gateway, telegram)
    await gateway.start()
    platform = Telegram(telegram)
    admin, stranger = platform.dm(), Chat(platform, str(telegram.dm(77)), "77")
    stranger.say("hello")
    await stranger.sees("gateway pair")
    (waiting,) = (await cli("pair", "--json")).json()
    assert (await cli("pair", "WRONG")).code == 1
    assert "(77) may now use telegram" in (await cli("pair", waiting["code"].lower())).stdout
    assert "paired" in (await cli("pair")).stdout
    assert [(await cli("pair", "--revoke", 77)).code for _ in range(2)] == [0, 1]

    async def undelivered():
        messages = (await cli("outbox", "--json")).json()
        return messages if len(messages) == 2 and messages[0]["error"] else None

    await stranger.sees("You are in")
    await admin.sees("was paired")
    telegram.block(77)
    for text in ("first", "second"):
        await cli("send", "--notice", text, "--to", f"telegram:{stranger.id}")
    first, _ = await eventually(undelivered, "two stuck messages")
    assert "blocked" in (await cli("outbox")).stdout
    assert "gateway outbox" in (await cli("status")).stdout
    findings = json.loads((await cli("doctor", "--json")).stdout)["findings"]
    assert [f["level"] for f in findings if f["check"] == "outbox"] == ["warning"]
    assert [(await cli("outbox", "drop", first["id"])).code for _ in range(2)] == [0, 1]
    telegram.block(77, False)
    assert (await cli("outbox", "retry")).code == 0
    await stranger.sees("second")
