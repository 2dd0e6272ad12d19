"""Work that outlasts its turn, on the real binary."""

import asyncio
import os
import signal
from datetime import UTC, datetime, timedelta

import pytest

from gateway.api import (
    Answer,
    Asked,
    Bound,
    Heartbeat,
    Interrupt,
    Notice,
    Said,
    StopTask,
    TaskProgress,
    TasksChanged,
    ToolEnded,
    ToolStarted,
    TurnEnded,
)
from gateway.testing.model_api import ModelAPI, Say, Stall, Tool
from tests.plugins.claude.agent import Claude, bash

WORKFLOW = """\
export const meta = {name: 'survey', description: 'survey the code'}
phase('Reading')
return await agent('background-task')
"""


def dispatch(cue: str = "background-task", **arguments: object) -> Tool:
    return Tool("Agent", {"description": "audit the shop", "prompt": cue, **arguments})


def nothing(changed: TasksChanged) -> bool:
    return not changed.tasks


async def test_a_background_agent_asks_survives_an_interrupt_and_reports(
    claude: Claude, model: ModelAPI
):
    gate = asyncio.Event()
    model.script("cue", dispatch(), Say("sent off"))
    model.script("background-task", Tool("Bash", {"command": "touch a"}, gate=gate), Say("private"))
    model.script("cue-stuck", Stall())
    model.on_notification("cue", Say("it has reported"))
    agent = await claude.start()
    await agent.turn(text="cue")
    [task] = (await agent.next(TasksChanged)).tasks
    assert (task.kind, task.description) == ("agent", "audit the shop")

    agent.say("cue-stuck")
    await model.wait_for("cue-stuck")
    agent.send(Interrupt())
    await agent.next(TurnEnded)
    model.script("cue-stuck", Say("it has reported"))  # An unanswered prompt joins the next turn.
    gate.set()
    asked = await agent.next(Asked)
    assert asked.background
    agent.send(Answer(asked.id, "allow"))

    report = await agent.next(TurnEnded)
    assert (report.prompts, report.text) == ((), "it has reported")
    assert report.usage.output_tokens == 30, "the sub-agent's two replies count too"
    assert agent.all(TasksChanged) == [TasksChanged((task,)), TasksChanged(())]
    assert any(step.id == task.id and step.note for step in agent.all(TaskProgress))
    assert Said("private") not in agent.all(Said) and len(agent.all(ToolStarted)) == 1


async def test_a_foreground_agent_only_keeps_the_turn_alive(claude: Claude, model: ModelAPI):
    gate = asyncio.Event()
    model.script("cue", dispatch(run_in_background=False))
    model.script("background-task", Tool("Bash", {"command": "touch a"}, gate=gate))
    agent = await claude.start()
    agent.say("cue")
    await model.wait_for("background-task")
    await agent.next(ToolStarted)
    before = len(agent.all(Heartbeat))
    gate.set()

    await agent.next(Asked)
    assert len(agent.all(Heartbeat)) > before
    assert not agent.all(TasksChanged) and not agent.all(TaskProgress)


async def test_an_agents_own_helper_counts_as_its_progress(claude: Claude, model: ModelAPI):
    gate = asyncio.Event()
    model.script("cue", dispatch(), Say("sent off"))
    model.script("background-task", dispatch("nested-task"))
    model.script("nested-task", Tool("Bash", {"command": "ls -a"}, gate=gate), Stall())
    agent = await claude.start()
    await agent.turn(text="cue")
    gate.set()

    progress = await agent.next(TaskProgress, lambda step: "ls -a" in step.note)
    [changed] = agent.all(TasksChanged)
    assert [task.id for task in changed.tasks] == [progress.id]


async def test_an_agent_waiting_for_its_shell_stays_listed(claude: Claude, model: ModelAPI):
    os.mkfifo(pipe := claude.workspace / "pipe")
    model.script("cue", dispatch(), Say("sent off"))
    model.script("background-task", bash("cat pipe", run_in_background=True), Say("left-running"))
    model.on_notification("background-task", Say("shell-finished"))
    model.on_notification("left-running", Say("halfway"))
    model.on_notification("shell-finished", Say("all over"))
    agent = await claude.start(allowed_tools=("Bash",))
    await agent.turn(text="cue")
    await agent.next(TurnEnded, lambda ended: ended.text == "halfway")
    first, *_, latest = agent.all(TasksChanged)
    assert first.tasks[0] in latest.tasks and len(latest.tasks) == 2

    await asyncio.to_thread(pipe.write_text, "go")
    await agent.next(TurnEnded, lambda ended: ended.text == "all over")
    await agent.next(TasksChanged, nothing)
    assert all(first.tasks[0] in changed.tasks for changed in agent.all(TasksChanged)[:-1])


async def test_a_workflow(claude: Claude, model: ModelAPI):
    gate = asyncio.Event()
    model.script("cue", Tool("Workflow", {"script": WORKFLOW}), Say("launched"))
    model.script(
        "background-task", Tool("Bash", {"command": "touch a"}, gate=gate), Say("surveyed")
    )
    agent = await claude.start(allowed_tools=("Workflow",))
    await agent.turn(text="cue")

    [task] = (await agent.next(TasksChanged)).tasks
    assert (task.kind, task.description) == ("workflow", "survey the code")
    progress = await agent.next(TaskProgress, lambda step: "agents" in step.note)
    assert progress == TaskProgress(task.id, "Reading: 0 of 1 agents finished")
    gate.set()
    asked = await agent.next(Asked)
    assert asked.background
    agent.send(Answer(asked.id, "allow"))
    await agent.next(TasksChanged, nothing)


async def test_shells_and_monitors(claude: Claude, model: ModelAPI):
    monitor = Tool("Monitor", {"command": "sleep 99", "description": "watch", "timeout_ms": 90_000})
    model.script("cue", bash("sleep 98", description="serve", run_in_background=True), monitor)
    agent = await claude.start(allowed_tools=("Bash", "Monitor"))
    await agent.turn(text="cue")

    shell, watch = agent.all(TasksChanged)[1].tasks
    assert (shell.kind, shell.description, shell.lasts) == ("shell", "serve", 0)
    assert (watch.kind, watch.description, watch.lasts) == ("monitor", "watch", 90)
    agent.send(StopTask(shell.id))
    await agent.next(TasksChanged, lambda changed: changed.tasks == (watch,))


async def test_wakeups(claude: Claude, model: ModelAPI):
    later = datetime.now(UTC) + timedelta(hours=2)
    once = {"cron": f"{later.minute} {later.hour} * * *", "prompt": "once", "recurring": False}
    model.script(
        "cue-set",
        Tool("CronCreate", once),
        Tool("CronCreate", {"cron": f"7 {later.hour} * * *", "prompt": "daily"}),
        Tool("ScheduleWakeup", {"delaySeconds": 600, "reason": "CI", "prompt": "soon"}),
    )
    claude.env["TZ"] = "UTC"
    agent = await claude.start(instructions="Speak like a beekeeper.")
    await agent.turn(text="cue-set")

    tasks = (await agent.next(TasksChanged, lambda changed: len(changed.tasks) == 3)).tasks
    assert {task.kind for task in tasks} == {"wakeup"}
    lasts = {task.description: task.lasts for task in tasks}
    assert lasts == pytest.approx({"once": 7200, "daily": 86400, "soon": 600}, abs=200)
    agent.send(StopTask(tasks[0].id))
    assert "Ask it to" in (await agent.next(Notice)).text

    stop = Tool("ScheduleWakeup", {"stop": True})
    model.script("cue-unset", Tool("CronDelete", {"id": tasks[0].id}), stop)
    await agent.turn(text="cue-unset")
    await agent.next(TasksChanged, lambda changed: changed.tasks == (tasks[1],))
    assert all(call.ok for call in agent.all(ToolEnded))
    # Listing the wake-ups repeats the handshake, which must cost the agent nothing.
    latest = model.calls[-1]
    assert "beekeeper" in str(latest.body["system"]) and "mcp__gateway__echo" in latest.tools

    await agent.stop()
    resumed = await claude.start(resume_id=agent.all(Bound)[0].resume_id)
    await resumed.turn(text="hello again")
    assert (await resumed.next(TasksChanged)).tasks == (tasks[1],)


async def test_tasks_lost_in_a_crash_do_not_take_the_next_answer(claude: Claude, model: ModelAPI):
    model.script("cue-send", dispatch(), Say("sent off"))
    model.script("background-task", Stall())
    model.script("cue-after", Say("the answer"))
    agent = await claude.start()
    await agent.turn(text="cue-send")
    await agent.turn(text="so that the dispatch is on record")
    await agent.stop(signal.SIGKILL)

    resumed = await claude.start(resume_id=agent.all(Bound)[0].resume_id)
    assert (await resumed.turn(text="cue-after")).text == "the answer"
    assert [ended.text for ended in resumed.all(TurnEnded)] == ["", "the answer"]
