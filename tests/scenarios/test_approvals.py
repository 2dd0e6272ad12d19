import asyncio
import re

from gateway.testing import Say, Tool
from tests.support.rooms import bash, exchange


def question(text, *options, several=False):
    listed = [{"label": option, "description": f"about {option}"} for option in options]
    return {"question": text, "header": "Pick", "options": listed, "multiSelect": several}


async def test_only_the_requester_or_an_admin_answers_and_only_once(gateway, model, platform):
    admin, asker, bystander = platform.group(), platform.group(1), platform.group(2)
    model.script("cue-run", bash("echo once >> ran"), Say("it-ran"))
    await gateway.start()
    asker.say("cue-run")
    card = await asker.offered("Allow", about="echo once >> ran")

    await bystander.is_answered(await bystander.press(card, "Allow"), "Only the person who asked")
    await admin.press(card, "Allow")
    await asker.sees("it-ran")
    assert not asker.shown("echo once")[0].buttons
    await asker.is_answered(await asker.press(card, "Allow", stale=True), "expired")
    assert (gateway.workspace / "ran").read_text() == "once\n"


async def test_allow_for_session_outlasts_the_process_and_writes_nothing(gateway, model, room):
    gateway.config["sessions"]["idle_timeout"] = 0.3
    model.script("cue-one", bash("python3 -V"), Say("first-done"))
    model.script("cue-two", bash("python3 -V"), Say("second-done"))
    model.script("cue-three", bash("python3 -V"), Say("third-done"))
    await gateway.start()
    room.say("cue-one")
    await room.press(await room.offered("Allow for session", about="covers"), "Allow for session")
    await room.sees("first-done")
    await gateway.session(state="stopped")

    room.say("cue-two")
    await room.sees("second-done")
    room.say("/new")
    room.say("cue-three")
    await room.press(await room.offered("Deny"), "Deny")
    await room.sees("third-done")
    assert list(gateway.workspace.iterdir()) == []


async def test_questions_take_one_choice_several_or_typed_words(gateway, model, room):
    questions = [
        question("Which drink?", "Tea", "Juice"),
        question("Which extras?", "Milk", "Sugar", "Lemon", several=True),
        question("Which cup?", "Small", "Large"),
    ]
    model.script("cue-ask", Tool("AskUserQuestion", {"questions": questions}), Say("noted"))
    await gateway.start()
    room.say("cue-ask")
    await room.press(await room.offered("Juice"), "Juice")
    for extra in ("Milk", "Lemon"):
        await room.press(await room.offered(extra), extra)
        await room.offered(f"✓ {extra}")
    await room.press(await room.offered("Done"), "Done")
    await room.offered("Small")
    room.say("the chipped one")

    await room.sees("noted")
    (result,) = model.calls_for("cue-ask")[1].tool_results
    assert all(answer in result for answer in ("Juice", "Milk, Lemon", "the chipped one"))


async def test_a_plan_is_shown_and_approved(gateway, model, room):
    await gateway.start()
    room.say("/mode plan")
    plan_file = re.search(r"/[\w/.-]+/plans/[\w-]+\.md", str((await exchange(model, room)).body))[0]
    write = Tool("Write", {"file_path": plan_file, "content": "Boil the water first."})
    model.script("cue-plan", write, Tool("ExitPlanMode", {}), Say("under-way"))
    room.say("cue-plan")
    await room.press(await room.offered("Approve"), "Approve")
    await room.sees("under-way")
    assert room.shown("Boil the water first.")
    session = await gateway.session()
    assert (await gateway.call("sessions.get", session=session["id"]))["permissions"] == "ask"


async def test_a_sub_agent_asks_between_turns(gateway, model, room):
    gate = asyncio.Event()
    dispatch = Tool("Agent", {"description": "tidy up", "prompt": "errand-tidy"})
    model.script("cue-go", dispatch, Say("dispatched"))
    model.script("errand-tidy", bash("touch tidied", gate=gate), Say("all-tidy"))
    model.on_notification("all-tidy", Say("follow-up"))
    await gateway.start()
    room.say("cue-go")
    await room.sees("dispatched")
    gate.set()
    await room.press(await room.offered("Allow", about="sub-agent"), "Allow")
    await room.sees("follow-up")
    assert (gateway.workspace / "tidied").exists()
