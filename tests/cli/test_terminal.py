"""`gateway sessions open`, and taking the conversation back from the chat."""

import asyncio
import os
import signal
import termios
from types import SimpleNamespace

import click
import psutil
import pytest

from gateway.cli import sessions
from gateway.testing import Say, claude_binary, eventually
from tests.cli.helpers import script


class TerminalUi:
    """Stands in for the agent's own interface, which leaves its terminal in a mess when ended."""

    def __init__(self, gateway):
        self._gateway = gateway
        self.opened, self.leave = gateway.root / "opened", gateway.root / "leave"
        os.mkfifo(self.leave)
        wrapper = f"""
            case "$*" in *stream-json*|--version) exec {claude_binary()} "$@";; esac
            [ -t 0 ] && stty raw -echo
            sleep 600 > /dev/null 2>&1 &
            echo $PPID $$ $! "$@" > {self.opened}.new; mv {self.opened}.new {self.opened}
            read code < {self.leave}; exit $code
        """
        gateway.agent["command"] = [str(script(gateway.root / "claude", wrapper))]

    async def open(self, *arguments, **streams):
        """The command, and the processes of its agent."""
        self.opened.unlink(missing_ok=True)
        command = await self._gateway._spawn(["sessions", "open", *arguments], **streams)
        await eventually(self.opened.exists, "the terminal UI")
        return command, [psutil.Process(int(pid)) for pid in self.opened.read_text().split()[1:3]]


def alive(processes):
    return [p for p in processes if p.is_running() and p.status() != psutil.STATUS_ZOMBIE]


async def test_a_conversation_has_one_writer_at_a_time(gateway, cli, model):
    ui, chat, other = TerminalUi(gateway), gateway.chat(group="g"), gateway.chat("2")
    model.script("first", Say("one", gate=(gate := asyncio.Event())))
    for cue in ("second", "third", "fourth"):
        model.script(cue, Say(f"answer to the {cue}"))
    await gateway.start()
    assert "No session has" in (await cli("sessions", "open")).stderr
    chat.say("first")
    await model.wait_for("first")
    session = await gateway.session(state="working")
    assert "still at work" in (await gateway.cli("sessions", "open", session["id"])).stderr
    gate.set()
    await gateway.session(state="idle")
    other.say("/status")
    empty = await gateway.session(chat="2")
    listed = (await cli("sessions")).stdout
    assert str(gateway.workspace) in listed and " s ago" in listed and empty["id"] not in listed
    assert empty["id"] in (await cli("sessions", "--json")).stdout

    # Taken over, although the gateway restarted and the command was put aside meanwhile.
    screen, device = os.openpty()
    modes = termios.tcgetattr(device)
    command, agent = await ui.open(stdin=device, stdout=device)
    assert "--resume=" in ui.opened.read_text() and not psutil.pid_exists(session["pid"])
    assert termios.tcgetattr(device) != modes
    chat.say("/status")
    assert "State: open in a terminal" in (await chat.sees("State:")).text
    chat.say("/sessions")
    assert "current · open in a terminal" in (await chat.sees("1. ")).text
    chat.say("second")
    first_card = await chat.offered("Take over", about="open in a terminal on")
    button = dict(first_card.buttons)
    await gateway.kill()
    await gateway.start()
    command.send_signal(signal.SIGSTOP)
    await chat.press(first_card, "Take over", user="2", expect="Only the person")
    assert len(alive(agent)) == 2 and not model.calls_for("second")
    assert len(chat.shown("open in a terminal on")) == 1
    await chat.press(first_card, "Take over")
    await model.wait_for("second")
    assert not alive(agent) and await command.wait() == 0
    assert termios.tcgetattr(device) == modes
    assert b"took this conversation over" in os.read(screen, 4096)
    os.close(screen), os.close(device)
    await chat.sees("answer to the second")
    assert not (await chat.sees("back from the terminal")).buttons
    chat.say("/status")
    await chat.until(lambda: len(chat.shown("State:")) == 2, "the status")
    assert "terminal" not in chat.shown("State:")[-1].text

    # Only the agent is left of the next terminal, which the first button does not reach.
    await gateway.session(id=session["id"], state="idle")
    command, agent = await ui.open(session["id"][:6])
    command.kill()
    await command.wait()
    assert "another terminal" in (await gateway.cli("sessions", "open")).stderr
    chat.say(button["Take over"])
    await chat.sees("That terminal is closed")
    chat.say("third")
    card = await chat.offered("Take over")
    assert len(alive(agent)) == 2 and not model.calls_for("third")
    await chat.press(card, "Take over")
    await chat.sees("answer to the third")
    assert not alive(agent)

    # Left in the usual way.
    await gateway.session(id=session["id"], state="idle")
    command, agent = await ui.open()
    chat.say("fourth")
    await chat.offered("Take over")
    await asyncio.to_thread(ui.leave.write_text, "3\n")
    assert await command.wait() == 3
    await chat.sees("answer to the fourth")


def test_a_session_is_chosen_by_its_last_use_or_the_beginning_of_its_id():
    listed = [
        {"id": "ab11111111", "title": "Pinned", "used_at": 1},
        {"id": "cd33333333", "title": "", "used_at": 3},
        {"id": "ab22222222", "title": "Latest", "used_at": 2},
    ]
    operator = SimpleNamespace(call=lambda _, params: [] if params["archived"] else listed)
    assert sessions._latest(operator)["title"] == "Latest"
    assert sessions._named(operator, "ab1")["title"] == "Pinned"
    with pytest.raises(click.ClickException, match=r"(?s)2 sessions begin .*Pinned.*Latest"):
        sessions._named(operator, "ab")
    for unknown in ("", "../x", "ff"):
        with pytest.raises(click.ClickException, match="No session begins"):
            sessions._named(operator, unknown)
