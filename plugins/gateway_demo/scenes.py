"""The demo's scenes. Only the model's words and the user's part are scripted."""

import asyncio
import os
import signal
import textwrap

import click

from gateway.api import Workspace
from gateway.testing import Chat, ChatMessage, Installation, ModelAPI, Say, Tool

_CART = "def total(prices):\n    return sum(prices)\n"


async def play(claude: str) -> None:
    task = asyncio.current_task()
    assert task
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
    async with (
        ModelAPI("(The script has no line for this.)") as model,
        Installation(model) as gateway,
    ):
        gateway.agent["command"] = [claude]
        gateway.env["PATH"] = os.environ.get("PATH", os.defpath)  # `claude` may need node.
        click.secho("SCRIPTED DEMO", bold=True, fg="yellow")
        _narrate("The gateway and Claude Code are real. The model is a script on this machine, and")
        _narrate(
            f"so is the user. Everything happens in {gateway.root}, which is removed afterwards."
        )
        await _set_up_project(gateway)
        chat = gateway.chat("you")
        await gateway.start()
        scenes = (_a_turn, _an_approval, _a_review, _a_background_agent, _a_crash)
        for number, scene in enumerate(scenes, 1):
            click.secho(f"\n{number}. {scene.__doc__}", bold=True)
            await scene(gateway, chat)
        await gateway.stop()
        click.echo()
        _narrate(f"`gateway stop` left {len(gateway.processes())} processes behind.")


async def _set_up_project(gateway: Installation) -> None:
    shop = Workspace(gateway.root / "shop", gateway.env)
    await shop.write("cart.py", _CART.encode())
    await shop.run(["git", "init"], timeout=30)
    gateway.agent["workspace"] = str(shop.root)


async def _a_turn(gateway: Installation, chat: Chat) -> None:
    """A turn"""
    gateway.model.script("Hello", Say("Hello! A shop with a cart. What shall we build?"))
    _say(chat, "Hello, what do we have here?")
    _show(await chat.sees("What shall we build"))


async def _an_approval(gateway: Installation, chat: Chat) -> None:
    """An approval"""
    cart = str(gateway.root / "shop" / "cart.py")
    change = {"old_string": "sum(prices)", "new_string": "round(sum(prices), 2)"}
    gateway.model.script(
        "to cents",
        Tool("Bash", {"command": "grep -n sum cart.py"}),
        Tool("Read", {"file_path": cart}),
        Tool("Edit", {"file_path": cart, **change}, text="Old invoices will be a cent off."),
        Say("Totals are now rounded."),
    )
    _say(chat, "Round the totals to cents.")
    await _press(chat, await chat.offered("Allow"), "Allow", show=True)
    _show(await chat.sees("Totals are now rounded"))


async def _a_review(gateway: Installation, chat: Chat) -> None:
    """The turn is reviewed, and undone"""
    await _press(chat, receipt := await chat.offered("Undo"), "Steps", show=True)
    _show(await chat.sees("a cent off"))
    await _press(chat, receipt, "Diff")
    _show(await chat.sees("@@"))
    await _press(chat, receipt, "Undo")
    await _press(chat, await chat.offered("Restore"), "Restore", show=True)
    _show(await chat.offered("Redo"))
    same = await Workspace(gateway.root / "shop", {}).read("cart.py", limit=1000) == _CART.encode()
    _narrate(f"cart.py is {'as it was before the turn' if same else 'still changed'}.")


async def _a_background_agent(gateway: Installation, chat: Chat) -> None:
    """A background agent"""
    model, finish = gateway.model, asyncio.Event()
    review = Tool("Agent", {"description": "Review the cart", "prompt": "Read cart.py closely."})
    model.script("reviewed", review, Say("A reviewer is on it."))
    model.script("closely", Say("It has no tests.", gate=finish))
    model.on_notification("It has no tests", Say("The reviewer is back: the cart has no tests."))
    _say(chat, "Have the cart reviewed.")
    _show(await chat.sees("A reviewer is on it"))
    _show(await chat.offered("Tasks"))
    _narrate("The turn is over, but the gateway holds off any restart until the task reports.")
    finish.set()
    _show(await chat.sees("The reviewer is back"))


async def _a_crash(gateway: Installation, chat: Chat) -> None:
    """The gateway is killed mid-turn"""
    finish = asyncio.Event()
    gateway.model.script("long think", Say("Done thinking, and not a word was lost.", gate=finish))
    _say(chat, "Have a long think.")
    call = await gateway.model.wait_for("long think")
    _narrate(f"The agent is at work, as pid {(await gateway.session(state='working'))['pid']}.")
    await gateway.kill()
    _narrate("The gateway has been killed with SIGKILL. The agent finishes with nobody listening.")
    finish.set()
    await call.done.wait()
    await gateway.start()
    _narrate("A new gateway has started.")
    _show(await chat.sees("not a word was lost"))
    pid, asked = (await gateway.session())["pid"], len(gateway.model.calls_for("long think"))
    _narrate(f"The agent is still pid {pid}. Requests to the model for that turn: {asked}.")


def _say(chat: Chat, text: str) -> None:
    click.echo(click.style("  you  ", fg="green") + text)
    chat.say(text)


async def _press(chat: Chat, message: ChatMessage, label: str, *, show: bool = False) -> None:
    if show:
        _show(message)
    _narrate(f"You press {label}.")
    await chat.press(message, label)


def _show(message: ChatMessage) -> None:
    lines = [line for line in message.text.splitlines() if line and not line.startswith("```")]
    lines += ["  ".join(f"[{label}]" for label in message.buttons)] if message.buttons else []
    text = textwrap.indent("\n".join(lines).replace("**", ""), " " * 7).lstrip()
    click.echo(click.style("  bot  ", fg="cyan") + text)


def _narrate(text: str) -> None:
    click.secho(f"  {text}", dim=True)
