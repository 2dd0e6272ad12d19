"""Turns and conversations of the real Codex."""

import asyncio
import contextlib

import psutil

from gateway.api import (
    Bound,
    ContextLost,
    Image,
    Interrupt,
    Notice,
    PromptsDropped,
    Ready,
    Retrying,
    Said,
    SetModel,
    StopTask,
    TasksChanged,
    TextDelta,
    ToolEnded,
    ToolStarted,
    ToolUpdated,
    TurnEnded,
    Usage,
)
from gateway.testing import Fail, Say, Stall, Tool, eventually
from gateway_codex.backend import CodexBackend
from tests.agents import PIXEL, codex_shell

BYPASS = {"permissions": "bypass"}


def sleepers(agent):
    found = []
    for process in agent.descendants():
        with contextlib.suppress(psutil.Error):
            found += process.cmdline()[1:] if process.name() == "sleep" else []
    return sorted(found)


async def test_a_turn_streams_shows_its_calls_and_counts_its_tokens(codex, model):
    async with codex(agent=BYPASS) as agent:
        call = Tool("exec_command", {"cmd": "echo 'a b'; false"}, text="Looking.")
        ended = await agent.turn(
            call, Say("All done.", chunks=3), images=(Image("image/png", PIXEL),)
        )
        assert (ended.text, ended.outcome, ended.usage) == ("All done.", "done", Usage(200, 20))
        assert agent.all(Said) == [Said("Looking."), Said("All done.")]
        assert "".join(delta.text for delta in agent.all(TextDelta)) == "Looking.All done."
        assert [(t.name, t.summary) for t in agent.all(ToolStarted)] == [
            ("Shell", "echo 'a b'; false")
        ]
        assert [t.ok for t in agent.all(ToolEnded)] == [False]
        assert "data:image/png" in str(model.calls[-1].body)
        assert agent.all(Ready)[0].models

        for chosen, used in (("another", "another"), (None, "scripted")):
            agent.send(SetModel(chosen))
            assert (await agent.turn(Say("Yes."))).usage == Usage(100, 10)
            assert model.calls[-1].body["model"] == used


async def test_resuming_takes_new_instructions_and_forking_leaves_the_original(
    codex, launch, model
):
    async with codex(agent={"instructions": "Be brief.", "model": "another"}) as agent:
        first = await agent.turn(Say("First answer."))
        thread = agent.all(Bound)[0].resume_id
    assert "Be brief." in str(model.calls[-1].body)

    async with codex(resume_id=thread, fork=True, agent={"instructions": "Be brief."}) as agent:
        await agent.turn(Say("Answer of the fork."))
        fork = agent.all(Bound)[0]
    assert fork.asked_for and fork.resume_id != thread
    assert "First answer." in str(model.calls[-1].body)

    async with codex(resume_id=thread, agent={"instructions": "Be kind."}) as agent:
        assert (await agent.turn(Say("Again."))).usage == Usage(100, 10)
    body = model.calls[-1].body
    assert "Be kind." in str(body) and "Answer of the fork." not in str(body)
    assert body["model"] == "scripted"

    listed = {c.resume_id: c.title for c in await CodexBackend().conversations(launch())}
    assert listed[thread] == first.prompts[0]
    assert not await CodexBackend().conversations(launch(agent={"workspace": "/elsewhere"}))


async def test_a_conversation_that_is_gone_is_reported(codex):
    for unknown in ("01234567-0123-0123-0123-012345678901", "not-an-id"):
        async with codex(resume_id=unknown) as agent:
            assert isinstance(await agent.next(ContextLost | Ready), ContextLost)


async def test_a_refused_login_is_retried_visibly_and_then_explained(codex, gateway):
    with (gateway.home / ".codex" / "config.toml").open("a") as config:
        config.write("stream_max_retries = 1\n")
    async with codex() as agent:
        ended = await agent.turn(Fail(401))
        assert [(r.attempt, r.limit) for r in agent.all(Retrying)] == [(1, 1)]
        assert ended.outcome == "failed" and "codex login" in ended.text
        assert (await agent.turn(Say("Back."))).text == "Back."


async def test_a_message_during_a_compaction_waits_for_it(codex):
    async with codex() as agent:
        await agent.turn(Say("Something to compact."))
        compact = await agent.prompt(text="/compact", command=True)
        later = await agent.prompt(Say("Afterwards."))
        first, second = await agent.next(TurnEnded), await agent.next(TurnEnded)
        assert (first.prompts, first.text) == ((compact,), "Compacted the conversation.")
        assert (second.prompts, second.text) == ((later,), "Afterwards.")
        unknown = await agent.turn(text="/review", command=True)
        assert unknown.outcome == "failed" and "/review" in unknown.text
        assert (await agent.turn(text="/checkout returns 500", command=True)).outcome == "done"


async def test_stop_ends_this_turns_command_and_spares_an_earlier_one(codex):
    async with codex(agent=BYPASS) as agent:
        await agent.turn(
            Tool("exec_command", {"cmd": "sleep 601", "yield_time_ms": 250}), Say("On.")
        )
        (task,) = (await agent.next(TasksChanged)).tasks
        assert (task.kind, task.description) == ("shell", "sleep 601")

        await agent.prompt(codex_shell("sleep 602"), Stall())
        await agent.next(ToolStarted, lambda call: call.summary == "sleep 602")
        await eventually(lambda: sleepers(agent) == ["601", "602"], "both commands")
        unheard = await agent.prompt(Stall())
        agent.send(Interrupt())
        assert (await agent.next(TurnEnded)).outcome == "interrupted"
        await agent.turn(Say("Still here."))
        await eventually(lambda: sleepers(agent) == ["601"], "the later command to end")
        assert agent.all(PromptsDropped) == [PromptsDropped((unheard,))]

        agent.send(StopTask(task.id))
        assert (await agent.next(TasksChanged)).tasks == ()
        assert not agent.all(Notice)


async def test_a_command_that_is_left_running_is_no_sign_of_its_turn(codex, gateway):
    config = gateway.home / ".codex" / "config.toml"
    config.write_text(f"background_terminal_max_timeout = 60000\n{config.read_text()}")
    chatty = "until [ -e go ]; do sleep 0.05; done; echo more; sleep 0.2"
    async with codex(agent=BYPASS) as agent:
        left = Tool("exec_command", {"cmd": chatty, "yield_time_ms": 250, "login": False})
        await agent.prompt(codex_shell("sleep 0.3"), left, Stall())
        updated = await agent.next(ToolUpdated)
        assert (updated.summary, updated.max_wait) == (chatty, 60)
        (gateway.workspace / "go").touch()
        ended = await agent.next(ToolEnded, lambda call: call.id == updated.id)
        assert agent.events[-2:] == [updated, ended]


async def test_a_sub_agent_is_a_task_whose_words_stay_out_of_the_chat(codex, model):
    go = asyncio.Event()
    model.script("background-task", Say("The sub-agent's words.", gate=go))
    async with codex() as agent:
        await agent.turn(
            Tool("multi_agent_v1.spawn_agent", {"message": "background-task"}), Say("Sent off.")
        )
        for description in ("Sub-agent", "background-task"):
            assert [t.description for t in (await agent.next(TasksChanged)).tasks] == [description]
        go.set()
        assert (await agent.next(TasksChanged)).tasks == ()
        assert agent.all(Said) == [Said("Sent off.")]
