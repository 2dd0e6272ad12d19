"""What a child may not do, and how far a tree may grow."""

from gateway.testing import Say, Tool
from tests.support.delegation import Child, add_worker, delegate, start_unasked, tool_result, wakes
from tests.support.repositories import repository
from tests.support.scripts import bash, told


async def test_a_tree_gets_through_one_slot_and_no_deeper_than_allowed(gateway, model, chat):
    add_worker(gateway, delegates=["worker"], allowed_tools=["mcp__gateway__delegate"])
    start_unasked(gateway)
    gateway.config["sessions"]["max_live"] = 1
    await gateway.start()
    third = Child(model, "third")
    second = Child(model, "second", third.call)
    first = Child(model, "first", second.call)
    model.script(second.report, Say("all-the-way-up"))
    for child in first, second:
        child.gate.set()
    await first.start(chat)
    await chat.sees("all-the-way-up")

    assert "may be 2 deep at most (max_depth" in model.calls_for(second.cue)[-1].tool_results[0]
    middle, top = wakes(model)
    assert second.answer in middle and second.report in top
    assert not chat.shown("places for agents")


async def test_number_steps_and_turns_are_bounded(gateway, model, chat):
    add_worker(gateway)
    start_unasked(gateway)
    gateway.config["plugins"]["delegation"] = {"max_children": 1, "max_steps": 2, "max_turns": 3}
    await gateway.start()
    one, two = await Child(model, "one").start(chat), Child(model, "two")
    await model.wait_for(one.cue)
    assert "(max_children" in await tool_result(model, chat, two.call)

    model.script(
        "task-loop",
        *[Tool("mcp__gateway__memory_search", {"query": "x"})] * 3,
        Say("", gate=two.gate),
    )
    model.script("max_steps", Say("it-ran-away"))
    model.script("You stopped it.", Say("stopped-one"))
    await tool_result(model, chat, delegate("stop", child="one"))
    await chat.sees("stopped-one")
    await tool_result(model, chat, delegate(agent="worker", task="task-loop"))
    await chat.sees("it-ran-away")

    one.gate.set()
    await tool_result(model, chat, delegate("send", child="one", task=one.cue))
    await chat.sees(one.report)
    assert "used 3 of 3 turns (max_turns" in await tool_result(model, chat, two.call)


async def test_a_child_may_do_no_more_than_its_parent_or_the_person(gateway, model, chat):
    guest = gateway.chat("2")
    add_worker(gateway, permissions="bypass", allowed_tools=["Bash(touch:*)"])
    start_unasked(gateway)
    await gateway.start()
    schedule = Tool("mcp__gateway__schedule_create", {"prompt": "later", "cron": "0 7 * * *"})
    forget = Tool("mcp__gateway__schedule_delete", {"id": "any"})
    service = Tool("mcp__gateway__service", {"op": "start", "name": "web", "program": "cat"})
    child = Child(model, "bold", schedule, forget, service, bash("touch made"))
    assert "only an admin may choose it" in await tool_result(model, guest, child.call)

    await child.start(chat)
    card = await chat.offered("Allow", about="touch made")
    assert "Always allow" not in card.buttons
    refusals = [call.tool_results[0] for call in model.calls_for(child.cue)[1:]]
    assert ["You work for another agent" in refusal for refusal in refusals] == [True] * 3
    session = (await gateway.session(agent="worker"))["id"]
    assert (await gateway.call("sessions.get", session=session))["permissions"] == "ask"

    await told(chat, "/mode plan", "Permissions: `plan`")
    await told(chat, f"/resume {session}", "Now in")
    await told(chat, "/mode ask", "may have no looser mode than plan")
    assert not (gateway.workspace / "made").exists()


async def test_a_parent_that_cannot_give_up_the_only_slot_lends_it(gateway, model, chat):
    add_worker(gateway)
    start_unasked(gateway)
    gateway.config["sessions"] |= {"max_live": 1, "background_grace": 1}
    await gateway.start()
    child = Child(model, "starved")
    child.gate.set()
    server = Tool("Bash", {"command": "sleep 600", "run_in_background": True})
    model.script("cue-go", server, child.call, Say("under-way"))
    chat.say("cue-go")
    await chat.sees(child.report)


async def test_a_spent_budget_loses_no_result_and_starts_nothing(gateway, model, chat):
    repository(gateway.workspace)
    add_worker(gateway, delegates=["worker"], allowed_tools=["mcp__gateway__delegate"])
    start_unasked(gateway)
    gateway.config["plugins"]["budgets"] = {"agents": {"worker": {"tokens": 1}}}
    await gateway.start()
    below = Child(model, "below")
    middle = Child(model, "middle", below.call)
    await middle.start(chat)
    await model.wait_for(below.cue)
    middle.gate.set()
    await chat.sees("is spent")
    below.gate.set()
    await chat.sees(below.report)
    [wake] = wakes(model)
    assert "has failed" in wake and "budget" in wake

    assert "is spent" in await tool_result(model, chat, Child(model, "late", worktree=True).call)
    assert not list(gateway.state_dir.glob("worktrees/*/*"))
