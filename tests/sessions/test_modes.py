"""Modes that are looser than the config's: who gets them, and for how long."""

from gateway.testing import Say, Tool
from tests.support.scripts import bash, exchange


async def mode_of(gateway):
    [session] = [s for s in await gateway.call("sessions.list") if s["current"]]
    return (await gateway.call("sessions.get", session=session["id"]))["permissions"]


async def test_looser_modes_are_chosen_by_an_admin_and_end_with_their_session(gateway, model, chat):
    gateway.config["agents"]["other"] = {**gateway.agent, "backend": "codex"}
    for channel in gateway.config["channels"].values():
        channel["agent"] = "main"
    write = Tool("Write", {"file_path": str(gateway.workspace / "tea"), "content": "hot"})
    model.script("cue-plan", Tool("ExitPlanMode", {}), write, Say("brewed"))
    model.script("cue-auto", bash("python3 -c 1"), Say("tried"))
    await gateway.start()

    chat.say("/mode plan")
    chat.say("cue-plan")
    await chat.press(await chat.offered("Approve and accept edits"), "Approve and accept edits")
    await chat.sees("brewed")
    assert (gateway.workspace / "tea").exists() and await mode_of(gateway) == "accept-edits"
    chat.say("/new")
    await exchange(model, chat)
    assert await mode_of(gateway) == "ask"

    chat.say("/mode")
    await chat.press(await chat.offered("auto"), "auto")
    chat.say("cue-auto")  # The scripted model has no check, so Claude Code refuses the command.
    await chat.sees("tried")
    model.script("cue-again", bash("python3 -c 2"), Say("gave-up"))
    chat.say("cue-again")
    await chat.sees("gave-up")
    assert len(chat.shown("Auto mode c")) == 2 and len(chat.shown("tried")) == 1
    assert await mode_of(gateway) == "auto"
    chat.say("/new")
    await exchange(model, chat)
    assert await mode_of(gateway) == "ask"

    chat.say("/agent other")
    chat.say("/mode auto")
    await chat.sees("This agent has no auto mode")
    chat.say("/mode")
    await chat.until(lambda: chat.messages[-1].buttons, "the modes")
    assert list(chat.messages[-1].buttons) == ["ask", "accept-edits", "plan", "bypass"]
