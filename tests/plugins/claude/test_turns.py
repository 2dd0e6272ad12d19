"""Prompts, answers, failures and the conversation's identity, on the real binary."""

import asyncio
import json
import uuid

from gateway.api import (
    Activity,
    Bound,
    ContextLost,
    Heartbeat,
    Image,
    Interrupt,
    McpRequest,
    Notice,
    Prompt,
    PromptsDropped,
    Ready,
    Retrying,
    Said,
    SetModel,
    TextDelta,
    ToolEnded,
    ToolStarted,
    TurnEnded,
    TurnStarted,
)
from gateway.testing.model_api import Fail, ModelAPI, Say, Stall, Tool
from tests.agents import PIXEL
from tests.plugins.claude.agent import Claude, bash


async def test_a_turn_with_tools(claude: Claude, model: ModelAPI):
    missing = Tool("Read", {"file_path": str(claude.workspace / "src/gone.py")}, text="Looking.")
    echo = Tool("mcp__gateway__echo", {"text": "from-the-gateway"})
    model.script("cue", missing, echo, Say("All done.", chunks=3))
    agent = await claude.start()
    [ready] = agent.all(Ready)
    assert "compact" in ready.commands and "opus" in ready.models
    assert not agent.all(Bound)

    ended = await agent.turn(text="cue")
    await agent.next(Activity, lambda activity: not activity.busy)

    assert (ended.text, ended.outcome) == ("All done.", "done")
    assert agent.all(Said) == [Said("Looking."), Said("All done.")]
    assert "".join(delta.text for delta in agent.all(TextDelta)) == "Looking.All done."
    assert agent.all(Activity)[0].busy and agent.all(Heartbeat) and len(agent.all(Bound)) == 1
    read, call = agent.all(ToolStarted)
    assert (read.name, read.summary) == ("Read", "src/gone.py")
    failed, worked = agent.all(ToolEnded)
    assert (failed.id, failed.ok, worked) == (read.id, False, ToolEnded(call.id))
    assert "does not exist" in failed.output
    assert echo.name in model.calls_for("cue")[0].tools
    assert "from-the-gateway" in claude.results("cue")[1]
    assert [request.call_id for request in agent.all(McpRequest) if request.call_id] == [call.id]


async def test_text_is_only_text_and_images_arrive(claude: Claude, model: ModelAPI):
    (claude.workspace / "diary.txt").write_text("private-thoughts")
    agent = await claude.start(instructions="--version\nSpeak like a beekeeper.")

    assert (await agent.turn(text="/clear @diary.txt")).text == "OK"
    body = json.dumps(model.calls[-1].body)
    assert "/clear @diary.txt" in body and "private-thoughts" not in body and "beekeeper" in body

    assert (await agent.turn(text="", images=(Image("image/png", PIXEL),))).text == "OK"
    assert '"media_type": "image/png"' in json.dumps(model.calls[-1].body)


async def test_a_prompt_joins_the_running_turn(claude: Claude, model: ModelAPI):
    gate = asyncio.Event()
    model.script("cue-first", Tool("Bash", {"command": "ls"}, gate=gate))
    model.script("cue-second", Say("both"))
    agent = await claude.start()
    first = agent.say("cue-first")
    await model.wait_for("cue-first")
    second = agent.say("cue-second")
    gate.set()

    assert (await agent.next(TurnEnded)).prompts == (first, second)
    assert agent.all(TurnStarted) == [TurnStarted((first,)), TurnStarted((second,))]


async def test_an_interrupt_ends_the_turn_and_drops_the_queue(claude: Claude, model: ModelAPI):
    model.script("cue-long", Say("never finished", chunks=2, hold=asyncio.Event()))
    agent = await claude.start()
    running = agent.say("cue-long")
    await agent.next(TextDelta)
    waiting = agent.say("afterwards")
    agent.send(Interrupt())

    ended = await agent.next(TurnEnded)
    assert (ended.prompts, ended.outcome) == ((running,), "interrupted")
    assert await agent.next(PromptsDropped) == PromptsDropped((waiting,))

    hasty = agent.say("cue-long")
    agent.send(Interrupt())
    await agent.next(TurnEnded | PromptsDropped, lambda event: event.prompts == (hasty,))
    model.script("cue-again", Say("still here"))
    assert (await agent.turn(text="cue-again")).text == "still here"


async def test_resuming_and_forking(claude: Claude, model: ModelAPI):
    first = await claude.start(instructions="Speak like a lighthouse keeper.")
    before = await first.turn(text="remember the marmalade")
    [bound] = first.all(Bound)
    await first.stop()

    second = await claude.start(resume_id=bound.resume_id, instructions="Speak like a beekeeper.")
    second.send(Prompt(before.prompts[0], "remember the marmalade"))
    assert await second.next(PromptsDropped) == PromptsDropped(before.prompts)
    after = await second.turn(text="and the toast")
    body = json.dumps(model.calls[-1].body)
    assert "marmalade" in body and "beekeeper" in body and "lighthouse" not in body
    assert not bound.asked_for and not second.all(Bound)
    assert after.usage == before.usage, "usage is per turn, although the agent's total carries on"
    assert (after.usage.input_tokens, after.usage.output_tokens) == (100, 10)
    assert after.usage.cost_usd > 0

    fork = await claude.start(resume_id=bound.resume_id, fork=True)
    await fork.turn(text="and the tea")
    [branch] = fork.all(Bound)
    assert branch.resume_id != bound.resume_id and branch.asked_for
    assert "marmalade" in json.dumps(model.calls[-1].body)


async def test_a_conversation_can_be_resumed_before_its_first_answer(
    claude: Claude, model: ModelAPI
):
    model.script("cue-unanswered", Stall())
    first = await claude.start()
    first.say("cue-unanswered")
    bound = await first.next(Bound)
    await model.wait_for("cue-unanswered")
    await first.stop()

    model.script("cue-again", Say("resumed"))
    second = await claude.start(resume_id=bound.resume_id)
    assert (await second.turn(text="cue-again")).text == "resumed"
    assert "cue-unanswered" in json.dumps(model.calls[-1].body)


async def test_a_missing_conversation(claude: Claude):
    agent = await claude.spawn(resume_id=str(uuid.uuid4()))
    assert "No conversation found" in (await agent.next(ContextLost)).reason
    assert not agent.all(TurnEnded)


async def test_the_agents_own_commands(claude: Claude):
    agent = await claude.start()
    await agent.turn(text="hello")
    assert "cost" in (await agent.turn(text="/usage", command=True)).text
    assert (await agent.turn(text="/compact", command=True)).text == "Compacted the conversation."
    assert (await agent.turn(text="/clear", command=True)).text == "Began a new conversation."
    old, new = agent.all(Bound)
    assert new.asked_for and new.resume_id != old.resume_id
    assert agent.all(Said) == [Said("OK")], "a summary or a command's output is not speech"


async def test_a_compaction_that_was_stopped_is_not_called_done(claude: Claude, model: ModelAPI):
    model.script("cue-summary", Stall())
    agent = await claude.start()
    await agent.turn(text="hello")
    agent.say("/compact cue-summary", command=True)
    await model.wait_for("cue-summary")
    agent.send(Interrupt())
    assert (await agent.next(TurnEnded)).text == "Compaction canceled."


async def test_changing_the_model(claude: Claude, model: ModelAPI):
    agent = await claude.start(model="haiku")
    await agent.turn(text="one")
    assert "haiku" in model.calls[-1].body["model"]
    for choice, family in [("sonnet", "sonnet"), (None, "opus")]:
        agent.send(SetModel(choice))
        await agent.turn(text="another")
        assert family in model.calls[-1].body["model"]


async def test_retries_and_a_failure(claude: Claude, model: ModelAPI):
    model.script("cue-busy", Fail(429, retry_after=0.01), bash("ls"), Fail(400, "model-objects"))
    agent = await claude.start()
    ended = await agent.turn(text="cue-busy")

    assert agent.all(Retrying) == [Retrying(1, 10, "rate limit (HTTP 429)")]
    assert ended.outcome == "failed" and "model-objects" in ended.text
    assert "login" not in ended.text and not agent.all(Said) and not agent.all(Notice)


async def test_an_expired_login_is_named_at_once(claude: Claude, model: ModelAPI):
    gate = asyncio.Event()
    model.script("cue", Fail(401), Fail(401, gate=gate))
    claude.env["CLAUDE_CODE_MAX_RETRIES"] = "2"
    agent = await claude.start()
    agent.say("cue")
    assert "claude auth login" in (await agent.next(Notice)).text
    gate.set()

    ended = await agent.next(TurnEnded)
    assert ended.outcome == "failed" and "claude auth login" in ended.text
    assert len(agent.all(Notice)) == 1 and len(agent.all(Retrying)) == 2


async def test_a_missing_login_is_named(claude: Claude):
    del claude.env["ANTHROPIC_API_KEY"]
    ended = await (await claude.start()).turn(text="hello")
    assert ended.outcome == "failed" and "claude auth login" in ended.text
