import asyncio
import os
import signal
import textwrap

import psutil
import tomlkit

from gateway.testing import Say, eventually
from tests.support.package_copy import PackageCopy
from tests.support.platforms import Telegram
from tests.support.plugins import install_plugin
from tests.support.scripts import BackgroundTask, exchange, transcript
from tests.support.telegram_api import TelegramAPI


async def test_a_reload_restarts_the_idle_and_waits_for_the_busy(gateway, model, chat):
    idle = gateway.chat("2")
    await gateway.start()
    await exchange(model, idle)
    await (task := BackgroundTask(model)).start(chat)
    await gateway.session(chat="2", state="idle")
    busy = await gateway.session(chat="1", state="waiting")

    gateway.agent["instructions"] = "Speak like a beekeeper."
    (draft := gateway.home / "draft.toml").write_text(tomlkit.dumps(gateway.config))
    report = (await gateway.cli("reload", "--dry-run", "--file", str(draft), "--json")).json()
    assert report["changes"] == ["agents.main.instructions changed"]
    assert [session["chat"] for session in report["restarted"]] == ["2"]
    assert [(s["chat"], s["waits_for"]) for s in report["deferred"]] == [("1", "the audit")]

    await gateway.session(chat="2", state="idle", restart_pending=False)
    gateway.save()
    await gateway.session(chat="2", state="stopped")
    await gateway.session(chat="1", pid=busy["pid"], restart_pending=True)
    task.gate.set()
    await chat.sees(task.report)
    call = await exchange(model, chat)
    assert "beekeeper" in str(call.body["system"]) and task.report in transcript(call)


async def test_access_follows_a_file_behind_a_link(gateway, model, chat):
    gate, leaver = asyncio.Event(), gateway.chat("2")
    model.script("cue-slow", Say("never-said", gate=gate))
    target = gateway.home / "dotfiles.toml"
    target.write_text(tomlkit.dumps(gateway.config))
    gateway.config_path.symlink_to(target)
    await gateway.start(save=False)
    leaver.say("cue-slow")
    await model.wait_for("cue-slow")

    gateway.config["channels"]["test"]["allow_users"] = ["1", "3"]
    target.write_text(tomlkit.dumps(gateway.config))
    await chat.sees("gained 3")
    await leaver.sees("Stopped")
    leaver.say("again")
    await leaver.sees("gateway pair")


async def test_a_bad_file_is_reported_and_survived_even_at_the_next_start(gateway, model, chat):
    revoked = gateway.chat("2")
    await gateway.start()
    good = gateway.config_path.read_text()
    gateway.config_path.write_text(good.replace(', "2"', "") + "[oops\n")
    os.kill((await gateway.call("status"))["pid"], signal.SIGHUP)
    await chat.sees(f"line {len(good.splitlines()) + 1}")
    assert (await gateway.cli("reload")).code == 1

    await gateway.kill()
    await gateway.start(save=False)
    status = await gateway.cli("status", "--json")
    assert status.json()["config_error"] and "last good settings" in status.stderr
    await exchange(model, chat)
    revoked.say("hello")
    await revoked.sees("gateway pair")
    gateway.save()
    await chat.sees("good again")


async def test_a_second_gateway_is_refused_even_on_another_state_directory(gateway):
    await gateway.start()
    assert "already running" in (await gateway.cli("run")).stderr
    gateway.config["state_dir"] = str(gateway.root / "elsewhere")
    gateway.save()
    assert "cannot change" in (await gateway.cli("reload")).stderr
    assert (await gateway.cli("run")).code == 1
    await gateway.stop()
    assert gateway.processes() == []


async def test_a_busy_host_upgrades_in_place_once_its_new_code_starts(gateway, model, chat):
    package, gate = PackageCopy(gateway.root / "package"), asyncio.Event()
    gateway.env["PYTHONPATH"] = str(package.root)
    model.script("cue-slow", Say("slow-answer", gate=gate))
    await gateway.start()
    chat.say("cue-slow")
    await model.wait_for("cue-slow")
    host = (await gateway.call("status"))["host_pid"]
    agent = (await gateway.session(state="working"))["pid"]

    async def restart_with(code, error):
        await gateway.kill()
        package.update(code)
        await gateway.start()

        async def settled():
            status = await gateway.call("status")
            found = status["host_pid"], status["host_replacement_pending"], status["host_error"]
            return found == (host, False, error)

        await eventually(settled, f"the same host, with the error {error}")

    refusal = "the host cannot upgrade: the new code does not start: a fault"
    await restart_with("import sys\nif '--trial' in sys.argv: sys.exit('a fault')", refusal)
    await restart_with("", None)

    assert psutil.Process(host).cmdline()[-1].startswith("--handover")
    assert (await gateway.session(state="working"))["pid"] == agent
    gate.set()
    await chat.sees("slow-answer")
    assert len(model.calls_for("cue-slow")) == 1
    await gateway.stop()
    assert gateway.processes() == []


async def test_a_host_that_cannot_upgrade_is_replaced_once_nothing_is_at_stake(
    gateway, model, chat
):
    gate = asyncio.Event()
    model.script("cue-slow", Say("slow-answer", gate=gate))
    await gateway.start()
    chat.say("cue-slow")
    await model.wait_for("cue-slow")
    old = (await gateway.call("status"))["host_pid"]
    await gateway.kill()

    upgraded = (
        "import gateway.host.identity as i; i.build_id = lambda: 'newer'; import gateway.__main__"
    )
    gateway.command[1:] = ["-c", upgraded]
    await gateway.start()

    async def host_is(**wanted):
        status = await gateway.call("status")
        return {
            "pending": status["host_replacement_pending"],
            "old": status["host_pid"] in (old, None),
        } == wanted

    await eventually(lambda: host_is(pending=True, old=True), "a pending replacement")
    gate.set()
    await chat.sees("slow-answer")
    await eventually(lambda: host_is(pending=False, old=False), "the new host")
    assert "cue-slow" in transcript(await exchange(model, chat))


async def test_plugins_that_fail_are_shown_and_spare_the_rest(gateway, model, chat):
    site = gateway.home / "site"
    (info := site / "faulty-1.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Name: faulty\nVersion: 1\n")
    names = ("unloadable", "misspelt", "stuck")
    (info / "entry_points.txt").write_text("[gateway]\n" + "".join(f"{n} = {n}\n" for n in names))
    (site / "unloadable.py").write_text("raise RuntimeError('cannot load')")
    (site / "misspelt.py").write_text(
        "from gateway.api import hookimpl\n@hookimpl\ndef register_extention(): ..."
    )
    stuck = """
        import asyncio
        from gateway.api import Extension, SessionChanged, hookimpl

        class Stuck(Extension):
            observes = (SessionChanged,)

            async def observe(self, event):
                await asyncio.Future()

            async def instructions(self, agent):
                raise RuntimeError("no words")

        @hookimpl
        def register_extension():
            return Stuck()
    """
    (site / "stuck.py").write_text(textwrap.dedent(stuck))
    gateway.env["PYTHONPATH"] = str(site)
    await gateway.start()
    await exchange(model, chat)
    errors = (await gateway.call("status"))["plugin_errors"]
    assert set(errors) == set(names) and "register_extention" in errors["misspelt"]


async def test_access_widened_while_the_gateway_was_down_is_announced(gateway, chat):
    await gateway.start()
    await gateway.kill(signal.SIGTERM)
    gateway.chat("2")
    await gateway.start()
    await chat.sees("gained 2")


async def test_another_bot_may_reuse_the_ids_of_the_one_before(gateway, model, telegram):
    await gateway.start()
    await exchange(model, telegram.dm())
    async with TelegramAPI("42424242:" + "b" * 35) as api:
        telegram.settings |= {"token": api.token, "api_url": api.url}
        gateway.save()
        await exchange(model, Telegram(api).dm())


async def test_an_agent_that_starts_during_a_reload_is_not_restarted(gateway, model, chat):
    closing, may_close = gateway.root / "closing", gateway.root / "may-close"
    install_plugin(
        gateway,
        "slow",
        f"""
        import asyncio, pathlib
        from gateway.api import Extension, hookimpl

        class SlowToClose(Extension):
            async def run(self):
                try:
                    await asyncio.Event().wait()
                finally:
                    pathlib.Path("{closing}").touch()
                    while not pathlib.Path("{may_close}").exists():
                        await asyncio.sleep(0.02)

        @hookimpl
        def register_extension():
            return SlowToClose()
        """,
    )
    await gateway.start()
    await exchange(model, chat)
    await gateway.call("sessions.lend", session=(await gateway.session(state="idle"))["id"])

    gateway.agent["instructions"] = "Be brief."
    gateway.config["plugins"]["slow"] = {"enabled": False}
    gateway.save()
    reload = asyncio.create_task(gateway.call("reload"))
    await eventually(closing.exists, "the reload to reach the plugin")
    try:
        assert "Be brief." in str((await exchange(model, chat)).body["system"])
    finally:
        may_close.touch()
        await reload
    assert gateway.log.count("started claude") == 2
