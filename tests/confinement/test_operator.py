"""The operator's commands that start a sandbox of their own, or reach into one."""

import asyncio
import json
import os
import shutil
import termios

import psutil

from gateway.config import confined
from gateway.host import paths
from gateway.testing import Say, Tool, claude_binary, eventually
from tests.cli.helpers import in_process, script
from tests.login import stand_in
from tests.plugins.services.console import console_running
from tests.support.confinement import confine, sandboxes, use


def home(gateway):
    return confined.home(gateway.state_dir, "main")


def leftovers(gateway):
    """The files of the command line's sandboxes."""
    scratch = paths.runtime_dir().glob(f"{paths.fingerprint(gateway.state_dir)}-*cli-*")
    return [*scratch, *gateway.state_dir.rglob("*cli-[0-9]*-*")]


def use_stand_in(gateway):
    """Claude Code, with a key only after a sign-in, and with a shell for its terminal UI."""
    tools = gateway.root / "tools"
    wrapper = f"""
        [ -e {gateway.config_path} ] && touch {gateway.root}/ran-outside
        [ -e ~/signed-in ] && export ANTHROPIC_API_KEY={gateway.env.pop("ANTHROPIC_API_KEY")}
        case "$*" in
            "auth login") exec {gateway.command[0]} -I -S {tools}/stand_in.py;;
            *stream-json*|--version|*"auth status") exec {claude_binary()} "$@";;
        esac
        trap ': > ~/had-its-grace; exit' HUP TERM
        echo "terminal UI with $*"
        sleep 600 & wait
    """
    gateway.agent["command"] = [str(script(tools / "claude", wrapper))]
    shutil.copy(stand_in.__file__, tools)
    return str(tools)


async def join(gateway, *command, after):
    async with console_running(gateway, *command) as console:
        await console.sees(after)
        console.type("echo $HOME $(stty size)\r")
        await console.sees(f"{home(gateway)} 30 100")
        console.type("\x1d")
        await console.sees("Detached")


async def test_doctor_and_shell_need_no_gateway_and_leave_nothing(gateway):
    tools = use_stand_in(gateway)
    gateway.agent["confine"] = True
    gateway.save()
    if not shutil.which("srt", path=gateway.env["PATH"]):
        for command in ("agents", "shell"):
            result = await in_process(gateway, command)
            assert result.code and "gateway confine setup" in result.stdout + result.stderr

    confine(gateway, read=[tools, str(gateway.root / "absent")], memory="2G")
    gateway.save()
    (gateway.home / "signed-in").touch()  # The account's own login does not count.
    findings = json.loads((await gateway.cli("doctor", "--json")).stdout)["findings"]
    said = "\n".join(f"{f['check']} {f['level']} {f['text']} {f['fix']}" for f in findings)
    assert "agent main ok Its sandbox starts" in said and "sandbox ok The sandbox runtime" in said
    assert f"agent main warning {gateway.root}/absent is listed" in said
    assert "not signed in. Run `gateway shell claude auth login`" in said
    assert said.count("2048 MiB of memory") == 1 and "processes" in said
    assert ("runs as root" in said) == (os.geteuid() == 0)
    assert not sandboxes(gateway) and not leftovers(gateway)

    async with console_running(gateway, "shell") as console:
        modes = termios.tcgetattr(console.slave)
        await console.sees("in a sandbox of main")
        await eventually(lambda: termios.tcgetattr(console.slave) != modes, "raw mode")
        console.type("echo size $(stty size < /dev/tty); claude auth login\r")
        await console.sees("size 30 100")
        await console.sees("Paste code here")
        console.type("\x03")  # Ctrl-C is for the program, and the shell goes on.
        await console.sees("KeyboardInterrupt")
        console.type(f"echo '{stand_in.CODE}' | claude auth login; exit 7\r")
        await console.sees("Login successful")
        assert await console.process.wait() == 7
        assert termios.tcgetattr(console.slave) == modes
    assert not sandboxes(gateway) and not leftovers(gateway)

    async with console_running(gateway, "shell", "claude") as console:
        await console.sees("terminal UI")
        inside = psutil.Process(console.process.pid).children(recursive=True)
        console.process.kill()
    await eventually(lambda: not sandboxes(gateway), "the killed command's sandbox to end")
    assert leftovers(gateway)

    connect = "import urllib.request as r; r.urlopen('https://refused.invalid')"
    line = f'cat > ~/note; claude auth status; {gateway.command[0]} -c "{connect}"'
    piped = await gateway.cli("shell", "sh", "-c", line, input="piped in")
    assert piped.code == 1 and json.loads(piped.stdout)["loggedIn"]
    assert "refused refused.invalid:443" in piped.stderr
    assert (home(gateway) / "note").read_text() == "piped in" and not leftovers(gateway)
    assert not [p for p in inside if p.is_running() and p.status() != psutil.STATUS_ZOMBIE]
    assert not (gateway.root / "ran-outside").exists()


async def test_a_runtime_that_fails_is_quoted_and_nothing_runs(gateway):
    confine(gateway, read=[use_stand_in(gateway)])
    broken = script(gateway.root / "broken" / "srt", "echo 'out of order' >&2; exit 1")
    gateway.env["PATH"] = f"{broken.parent}:{gateway.env['PATH']}"
    gateway.save()
    result = await in_process(gateway, "agents")
    assert result.code == 4 and "out of order" in result.stdout
    assert not leftovers(gateway) and not (gateway.root / "ran-outside").exists()


async def test_shell_says_which_agents_it_is_for(gateway):
    gateway.save()
    assert "No agent is confined" in (await in_process(gateway, "shell")).stderr
    gateway.config["agents"] |= {name: gateway.agent | {"confine": True} for name in ("a", "b")}
    gateway.config["channels"] = {}
    gateway.save()
    assert "one of: a, b" in (await in_process(gateway, "shell", "id")).stderr
    assert "main is not confined" in (await in_process(gateway, "shell", "--agent=main")).stderr
    assert (await in_process(gateway, "shell", "--agent=c")).code == 2


async def test_signing_in_and_opening_a_session_happen_inside(gateway, model, chat):
    confine(gateway, read=[use_stand_in(gateway)])
    model.script("first", Say("the first answer", gate=(gate := asyncio.Event())))
    model.script("second", Say("answer to the second"))
    await gateway.start()
    chat.say("hello")
    await chat.sees("gateway shell claude auth login")
    await gateway.session(state="idle")
    chat.say("/login")
    await chat.offered("Cancel", about="sign-in.example")
    chat.say(stand_in.CODE)
    await chat.sees("is signed in")
    assert (home(gateway) / "signed-in").exists() and not (gateway.home / "signed-in").exists()

    chat.say("first")
    await model.wait_for("first")
    running = sandboxes(gateway)
    assert (await gateway.cli("agents", "--json")).json()[0]["ready"]
    assert sandboxes(gateway) == running
    gate.set()
    await chat.sees("the first answer")
    service = {"name": "up", "program": "sh", "args": ["-c", "echo started; exec sh"]}
    await use(model, chat, Tool("mcp__gateway__service", {"op": "start", **service}))
    await join(gateway, "services", "attach", "up", after="started")
    await gateway.session(state="idle")

    assert "needs a terminal" in (await gateway.cli("sessions", "open")).stderr
    async with console_running(gateway, "sessions", "open") as console:
        await console.sees("--resume=")
        chat.say("second")
        await chat.press(await chat.offered("Take over"), "Take over")
        await console.sees("took this conversation over")
        assert await console.process.wait() == 0
    assert (home(gateway) / "had-its-grace").exists() and not leftovers(gateway)
    await chat.sees("answer to the second")
    assert not (gateway.root / "ran-outside").exists()


async def test_the_operator_joins_a_confined_agents_terminal(gateway, chat):
    gateway.agent |= {"backend": "pty", "command": ["bash", "--norc"], "settle": 0.2}
    confine(gateway)
    await gateway.start()
    chat.say("WORD=from-chat")
    await chat.sees("WORD=from-chat")
    await join(gateway, "pty", "attach", after="WORD=from-chat")
