"""The tool `delegate`, and a child as background work."""

from gateway.testing import Fail, Say, Tool, eventually
from tests.support.delegation import Child, add_worker, delegate, start_unasked, tool_result, wakes
from tests.support.scripts import bash, told, transcript
from tests.support.shop import QUESTIONS
from tests.support.stored_sessions import store


async def test_it_is_closed_until_the_config_opens_it_and_a_person_allows(gateway, model, chat):
    add_worker(gateway)
    add_worker(gateway, "other")
    del gateway.agent["delegates"]
    await gateway.start()
    start = delegate(agent="other", task="cue-never")
    assert "until `delegates` in [agents.main] lists one" in await tool_result(model, chat, start)

    gateway.agent["delegates"] = ["wroker"]
    gateway.save()
    assert "agents.main.delegates" in (await gateway.cli("reload")).stderr
    gateway.agent["delegates"] = ["worker"]
    gateway.save()
    await chat.sees("agents.main.delegates gained worker")
    for step, refusal in [
        (start, "You may start: worker."),
        (delegate(agent="worker"), "Say in `task`"),
        (delegate(agent="worker", task="x", project="blog"), "unknown project"),
        (delegate("stop", child=(await gateway.session())["id"]), "You have no child"),
    ]:
        assert refusal in await tool_result(model, chat, step)
    assert not chat.shown("Start ")

    model.script("cue-ask", delegate(agent="worker", task="cue-never"), Say("as-you-wish"))
    chat.say("cue-ask")
    await chat.press(await chat.offered("Deny", about="cue-never"), "Deny")
    await chat.sees("as-you-wish")
    assert [session["agent"] for session in await gateway.call("sessions.list")] == ["main"]


async def test_a_child_is_background_work_that_can_be_continued_and_stopped(gateway, model, chat):
    add_worker(gateway)
    start_unasked(gateway)
    await gateway.start()
    aside = Tool("mcp__gateway__reply", {"text": "small-talk"})
    child = await Child(model, "audit", aside).start(chat)
    parent = await gateway.session(agent="main", state="waiting")
    session = await gateway.session(child_of=parent["id"])
    sentinel = gateway.state_dir / "typing/test/1.processing"
    await eventually(sentinel.exists, "typing")
    assert "`worker: audit` (child," in (await told(chat, "/tasks", "of grace")).text
    again = await tool_result(model, chat, child.call)
    assert f"already, as {session['id']}" in again
    assert "at work" in await tool_result(model, chat, delegate("list"))

    gateway.agent["instructions"] = "Be brief."
    gateway.save()
    await gateway.cli("reload")
    await gateway.session(pid=parent["pid"], state="waiting", restart_pending=True)
    child.gate.set()
    await chat.sees(child.report)
    assert "> small-talk\n> \n> found-audit" in wakes(model)[0]
    assert not chat.shown("small-talk")
    await gateway.session(agent="main", restart_pending=False)
    await eventually(lambda: not sentinel.exists(), "the end of typing")
    assert child.answer in await tool_result(model, chat, delegate("result", child="audit"))
    assert "audit" not in (await told(chat, "/sessions", "current")).text

    more = Child(model, "more")
    await tool_result(model, chat, delegate("send", child=session["id"], task=more.cue))
    assert child.answer in transcript(await model.wait_for(more.cue))
    model.script("The user stopped it.", Say("so-be-it"))
    await chat.press(await chat.offered("Stop worker: audit"), "Stop worker: audit")
    await chat.sees("so-be-it")
    assert "was interrupted" in wakes(model)[1]
    await gateway.session(agent="main", state="idle", background=[])
    assert len((await gateway.call("status"))["sessions"]) == 1
    assert len(wakes(model)) == 2


async def test_a_childs_asks_are_answered_in_the_parents_chat(gateway, model, chat):
    add_worker(gateway)
    start_unasked(gateway)
    await gateway.start()
    asks = Tool("AskUserQuestion", {"questions": QUESTIONS[1:]})
    child = await Child(model, "export", bash("touch old"), asks).start(chat)
    parent = await gateway.session(agent="main")

    card = await chat.offered("Deny", about="touch old")
    assert card.text.startswith("🤖 *worker: export*")
    await told(chat, "/tasks", "grace paused")
    await eventually(lambda: not list(gateway.state_dir.glob("typing/*/*")), "the end of typing")
    chat.say("leave that file", reply_to=card)
    await chat.offered("Nightly")
    chat.say("every Sunday")
    child.gate.set()
    await chat.sees(child.report)

    heard = transcript(model.calls_for(child.cue)[-1])
    assert "leave that file" in heard and "every Sunday" in heard
    assert "every Sunday" not in transcript(model.calls_for(child.answer)[0])
    await gateway.session(id=parent["id"], current=True)


async def test_a_failure_wakes_the_parent_once_though_its_end_was_not_stored(gateway, model, chat):
    add_worker(gateway)
    start_unasked(gateway)
    await gateway.start()
    child = Child(model, "doomed")
    model.script(child.cue, Fail(400, "out-of-luck", gate=child.gate))
    model.script("out-of-luck", Say("bad-news"))
    await child.start(chat)
    with store(gateway) as db:
        db.execute(
            "CREATE TRIGGER no_acknowledging BEFORE UPDATE ON session_states"
            """ WHEN instr(old.state, '"reports"') AND NOT instr(new.state, '"reports"')"""
            " BEGIN SELECT RAISE(ABORT, 'not now'); END"
        )
        child.gate.set()
        await chat.sees("bad-news")
        assert (await gateway.session(agent="main"))["background"]
        await gateway.kill()
        db.execute("DROP TRIGGER no_acknowledging")
    await gateway.start()
    await gateway.session(agent="main", state="idle", background=[])
    [wake] = wakes(model)
    assert "has failed" in wake
    assert chat.shown("out-of-luck")[0].text.startswith("🤖 *worker: doomed*\n\n⚠️")


async def test_children_with_like_tasks_that_end_together(gateway, model, chat):
    add_worker(gateway)
    start_unasked(gateway)
    await gateway.start()
    pair = Child(model, "one"), Child(model, "two")
    for child in pair:
        child.call = delegate(agent="worker", task=f"{'The same preamble. ' * 5}{child.cue}")
        await child.start(chat)
        await model.wait_for(child.cue)
    await gateway.kill()
    for child in pair:
        child.gate.set()
        await model.calls_for(child.cue)[0].done.wait()
    await gateway.start()
    for child in pair:
        await chat.sees(child.report)
    assert ["Yet to report" in wake for wake in wakes(model)] == [True, False]
