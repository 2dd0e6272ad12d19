"""The user's hooks and servers, and errors that have a way out, with the real Claude Code."""

import json

import pytest

from gateway.api import (
    Answer,
    Asked,
    AskWithdrawn,
    Interrupt,
    ModeChanged,
    Notice,
    Quota,
    Ready,
    TurnEnded,
    TurnExtended,
    UsageWarning,
)
from gateway.testing import Fail, Say, Tool
from tests.agents.extras import ASKING_SERVER, FORM, PAGE, STOP, hooks, printing
from tests.plugins.claude.agent import BACKEND, bash

BLOCK = "echo the-reason >&2; exit 2"
DENY = {"behavior": "deny", "message": "the-reason", "interrupt": True}


async def test_a_turn_that_a_hook_ends_gives_its_reason_and_message_once(claude):
    events = ["UserPromptSubmit", "PreToolUse", "PostToolUse", "PostToolBatch", "Stop"]
    claude.configure(hooks=hooks(**{e: f"[ ! -f {e} ] || . ./{e}" for e in events}))
    agent = await claude.start(allowed_tools=("Bash(echo:*)",))
    cases = [(e, printing(STOP)) for e in events] + [(events[0], BLOCK), (events[3], BLOCK)]
    for event, script in cases:
        (hook := claude.workspace / event).write_text(script)
        before = len(agent.all(Notice))
        ended = await agent.turn(bash("echo hello"), Say("the-answer"))
        told = " ".join([ended.text, *(notice.text for notice in agent.all(Notice)[before:])])
        assert ended.outcome == ("done" if event == "Stop" else "failed"), event
        assert (told.count("the-reason"), told.count("the-message")) == (1, script != BLOCK), told
        assert ("the-answer" in told) == (event == "Stop")
        hook.unlink()


async def test_a_hook_that_keeps_failing_is_told_of_once(claude):
    claude.configure(hooks=hooks(UserPromptSubmit="echo no-linter >&2; exit 1"))
    agent = await claude.start()
    for _ in range(2):
        assert (await agent.turn(Say("the-answer"))).outcome == "done"
    told = Notice("⚠️ The UserPromptSubmit hook failed: no-linter", silent=True)
    assert agent.all(Notice) == [told]


async def test_hooks_that_speak_extend_a_turn_or_refuse(claude):
    denial = {"hookSpecificOutput": {"hookEventName": "PermissionRequest", "decision": DENY}}
    claude.configure(
        hooks=hooks(
            SessionStart=printing({"systemMessage": "welcome"}),
            PostToolUse=printing({"systemMessage": "two\nlines"}),
            Stop="[ -f stopped ] || { touch stopped; exit 2; }",
            PermissionRequest=printing(denial),
            PreCompact=BLOCK,
        )
    )
    agent = await claude.start(allowed_tools=("Bash(echo:*)",))
    ended = await agent.turn(bash("echo 1"), bash("echo 2"), Say("the-answer"))
    assert ended.outcome == "done" and agent.all(TurnExtended)
    assert agent.all(Notice) == [
        Notice("The SessionStart:startup hook says: welcome", silent=True),
        Notice("The PostToolUse:Bash hook says: two\nlines", silent=True),
    ]

    assert "the-reason" in (await agent.turn(text="/compact", command=True)).text

    await agent.prompt(bash("touch file"))  # Claude Code may ask while the hook still runs.
    ended = await agent.next(TurnEnded)
    assert ended.outcome == "failed" and "the-reason" in ended.text


async def test_a_servers_page_is_asked_about_and_its_form_withdrawn_with_the_turn(claude):
    (claude.home / ".claude.json").write_text(json.dumps({"mcpServers": {"port": ASKING_SERVER}}))
    agent = await claude.start(allowed_tools=("mcp__port",))
    for decision, action in (("allow", "accept"), ("deny", "decline")):
        cue = await agent.prompt(Tool("mcp__port__ask", PAGE), Say("Done."))
        agent.send(Answer((await agent.next(Asked)).id, decision))
        await agent.next(TurnEnded)
        assert action in claude.results(cue)[0]

    await agent.prompt(Tool("mcp__port__ask", FORM))
    ask = await agent.next(Asked)
    agent.send(Interrupt())
    assert await agent.next(AskWithdrawn) == AskWithdrawn(ask.id)


async def test_an_error_that_will_come_again_names_the_way_out(claude):
    agent = await claude.start()
    too_long = Fail(400, "prompt is too long: 208467 tokens > 200000 maximum")
    assert "/new" in (await agent.turn(too_long)).text
    assert "/model" in (await agent.turn(Fail(404, "model: gone"))).text


async def test_bypass_that_a_policy_forbids_is_reported_before_the_first_prompt(claude):
    claude.configure(permissions={"disableBypassPermissionsMode": "disable"})
    claude.env["IS_SANDBOX"] = "1"  # Lets root ask for bypass.
    agent = await claude.start(permissions="bypass")
    notice, changed, _ = agent.all(Notice | ModeChanged | Ready)
    assert "forbids `bypass`" in notice.text and changed == ModeChanged("ask")


@pytest.mark.parametrize(
    ("info", "expected"),
    [
        ({"status": "allowed"}, []),
        ({"status": "rejected", "isUsingOverage": False}, []),
        ({"status": "allowed_warning", "utilization": 0.9}, [UsageWarning("5-hour limit", 0.9, 9)]),
        (
            {"status": "rejected", "isUsingOverage": True},
            [UsageWarning("5-hour limit", None, 9, True)],
        ),
        (
            {"status": "rejected", "isUsingOverage": True, "rateLimitType": "overage"},
            [UsageWarning("usage limit", None, 9, True)],
        ),
    ],
)
def test_a_near_limit_and_paid_usage_are_reported(info, expected):
    info = {"rateLimitType": "five_hour", "resetsAt": 9} | info
    line = json.dumps({"type": "rate_limit_event", "rate_limit_info": info})
    events = BACKEND.restore({}).decode(line.encode())
    assert [event for event in events if isinstance(event, UsageWarning)] == expected


def test_every_quota_is_reported_while_none_is_near():
    windows = {"five_hour": {"utilization": 0.2, "resetsAt": 9}, "seven_day": {"utilization": 0}}
    info = {"status": "allowed", "rateLimitType": "five_hour", "unifiedWindows": windows}
    line = json.dumps({"type": "rate_limit_event", "rate_limit_info": info})
    [status] = BACKEND.restore({}).decode(line.encode())
    assert status.quotas == (Quota("5-hour limit", 0.2, 9), Quota("weekly limit", 0))
