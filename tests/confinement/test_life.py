"""The promise in a sandbox, and when one begins and ends."""

import asyncio
import contextlib
import signal

import psutil
import pytest

from gateway.host.tree import is_alive
from gateway.testing import Say, eventually
from tests.support.confinement import confine, put_runtime_on_path, run_script, sandboxes
from tests.support.package_copy import PackageCopy
from tests.support.scripts import agent_calls, bash, exchange, told, transcript


def inside(gateway, word):
    """The processes in the installation's sandboxes that have this argument."""
    found = []
    for root in sandboxes(gateway):
        for process in root.children(recursive=True):
            with contextlib.suppress(psutil.Error):
                found += [process] * (word in process.cmdline())
    return found


async def begin_turn(model, chat, *then):
    """A turn that waits in the model until the event is set."""
    gate = asyncio.Event()
    model.script("cue-work", bash("echo once >> ran.txt", gate=gate), *then)
    chat.say("cue-work")
    await model.wait_for("cue-work")
    return gate


async def test_a_turn_outlives_the_gateway_and_stopping_leaves_nothing(gateway, chat, model):
    confine(gateway)
    package = PackageCopy(gateway.root / "package")
    gateway.env["PYTHONPATH"] = str(package.root)
    await gateway.start()
    gate = await begin_turn(model, chat, Say("the-answer"))
    agent = psutil.Process((await gateway.session(state="working"))["pid"])
    assert "--print" in agent.cmdline()
    await gateway.kill()
    gate.set()
    await eventually((gateway.workspace / "ran.txt").exists, "the agent to work on")
    package.update()
    await gateway.start()
    await chat.sees("the-answer")
    host = agent.parent()
    await eventually(lambda: "--handover" in " ".join(host.cmdline()), "its host to upgrade")
    assert (gateway.workspace / "ran.txt").read_text() == "once\n"

    daemon = "sh -c 'trap \"\" TERM; sleep 300; :' lingering"
    await run_script(gateway, chat, f"(cd /; setsid env -i {daemon} >/dev/null 2>&1 &)")
    await eventually(lambda: inside(gateway, "lingering"), "the daemon")
    [root] = sandboxes(gateway)
    everything = [root, *root.children(recursive=True)]
    await gateway.stop()
    assert [process for process in everything if is_alive(process)] == []

    await gateway.start()
    assert "cue-work" in transcript(await exchange(model, chat))


@pytest.mark.parametrize("victim", ["runtime", "inner host", "outer host"])
async def test_the_chat_is_told_of_a_crash_and_the_conversation_resumes(
    gateway, chat, model, victim
):
    confine(gateway)
    await gateway.start()
    await exchange(model, chat, "remember-these-words")
    await begin_turn(model, chat)
    await gateway.session(state="working")
    [root] = sandboxes(gateway)
    everything = root.children(recursive=True)

    victims = {"runtime": root, "inner host": inside(gateway, "--sandboxed")[0]}
    victims["outer host"] = psutil.Process((await gateway.call("status"))["host_pid"])
    victims[victim].send_signal(signal.SIGKILL)

    await chat.sees("cut off")
    await eventually(lambda: not any(map(is_alive, everything)), "the old sandbox to be gone")
    assert "remember-these-words" in transcript(await exchange(model, chat))


async def test_an_answer_is_not_lost_with_the_sandbox_that_holds_it(gateway, chat, model):
    confine(gateway)
    await gateway.start()
    gate = await begin_turn(model, chat, Say("the-answer"))
    await gateway.kill()
    gate.set()

    def spooled():
        spools = gateway.state_dir.glob("confined/main/folders/*/hosts/*/host/launches/*/*.out")
        return any(b'"result":"the-answer"' in spool.read_bytes() for spool in spools)

    await eventually(spooled, "the answer to be in the spool")
    inside(gateway, "--sandboxed")[0].terminate()
    await eventually(lambda: not sandboxes(gateway), "the sandbox to end")
    await gateway.start()

    await chat.sees("the-answer")


async def test_an_idle_sandbox_ends_with_its_last_agent(gateway, chat, model):
    gateway.config["sessions"]["idle_timeout"] = 1
    confine(gateway)
    await gateway.start()
    await exchange(model, chat, "remember-these-words")

    await eventually(lambda: not sandboxes(gateway), "the sandbox to end")
    await eventually(lambda: not list(gateway.state_dir.glob("host/sandboxes/*")), "no record")

    assert "remember-these-words" in transcript(await exchange(model, chat))


async def test_a_reload_confines_a_session_before_its_next_message(gateway, chat, model):
    put_runtime_on_path(gateway)
    (private := gateway.home / "diary").write_text("dummy-private-words")
    gateway.agent["allowed_tools"] = ["Bash"]
    await gateway.start()
    gate = await begin_turn(model, chat, Say("the-answer"))

    gateway.agent["confine"] = True
    gateway.save()
    await gateway.call("reload")
    (gateway.workspace / "look.sh").write_text(f"cat {private}")
    model.script("cue-look", bash("sh look.sh"), Say("has-looked"))
    await told(chat, "cue-look", "This waits for the agent's restart")
    await told(chat, "/status", "not confined until its restart")
    gate.set()

    await chat.sees("the-answer")
    await chat.sees("has-looked")
    assert chat.shown("the agent has another home now")
    assert "No such file" in "".join(model.calls_for("cue-look")[-1].tool_results)


async def test_with_no_sandbox_nothing_runs_and_the_chat_is_told_why(gateway, chat, model):
    confine(gateway)
    (programs := gateway.root / "broken").mkdir()
    (programs / "bwrap").write_text("#!/bin/sh\necho 'bwrap: no new namespaces' >&2\nexit 1\n")
    (programs / "bwrap").chmod(0o755)
    gateway.env["PATH"] = f"{programs}:{gateway.env['PATH']}"
    await gateway.start()

    refusal = await told(chat, "hello", "its sandbox could not be built")
    assert "bwrap: no new namespaces" in refusal.text
    assert "SandboxDebug" not in refusal.text
    await told(chat, "/sh echo x > ran.txt", "its sandbox could not be built")

    (gateway.root / "runtime" / "srt").unlink()
    await told(chat, "hello", "gateway confine setup")

    gateway.config["plugins"]["confine"] = {"enabled": False}
    gateway.save()
    await gateway.call("reload")
    await told(chat, "hello", "no plugin that builds sandboxes")
    assert agent_calls(model) == []
    assert not (gateway.workspace / "ran.txt").exists()
