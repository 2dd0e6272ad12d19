"""The user's hooks and servers, limits and policies, and errors that have a way out."""

import json

import pytest

from gateway.api import (
    Answer,
    Asked,
    Bound,
    Image,
    Launch,
    ModeChanged,
    Notice,
    Prompt,
    Quota,
    Ready,
    TurnEnded,
    TurnExtended,
    UsageWarning,
    jsonrpc,
)
from gateway.testing import Fail, Say, Tool, eventually
from gateway_codex.backend import CodexBackend
from gateway_codex.settings import CodexSettings
from tests.agents import PIXEL, codex_shell
from tests.agents.driver import Conversation
from tests.agents.extras import ASKING_SERVER, FORM, STOP, hooks, printing

BYPASS = {"permissions": "bypass"}


def configure(gateway, table, **values):
    with (gateway.home / ".codex" / "config.toml").open("a") as config:
        config.write(f"[{table}]\n")
        config.writelines(f"{key} = {json.dumps(value)}\n" for key, value in values.items())


async def trust_hooks(codex, gateway):
    """Codex runs only the hooks whose hashes are in its config file."""
    async with codex() as agent:
        await agent.next(Ready)
        lines = []
        agent.hear = lambda line: lines.append(json.loads(line))
        agent.write(jsonrpc.request("hooks/list", cwds=[str(gateway.workspace)]).line)
        [listed] = await eventually(lambda: [x for x in lines if "id" in x], "the list of hooks")
    for hook in listed["result"]["data"][0]["hooks"]:
        configure(
            gateway, f"hooks.state.{json.dumps(hook['key'])}", trusted_hash=hook["currentHash"]
        )


async def test_a_hook_that_says_stop_gives_its_reason_and_message_once(codex, gateway):
    outcomes = {"UserPromptSubmit": "failed", "PostToolUse": "done", "Stop": "done"}
    table = hooks(**{e: f"[ ! -f {e} ] || . ./{e}" for e in outcomes})
    (gateway.home / ".codex" / "hooks.json").write_text(json.dumps({"hooks": table}))
    await trust_hooks(codex, gateway)
    async with codex(agent=BYPASS) as agent:
        for event, outcome in outcomes.items():
            (hook := gateway.workspace / event).write_text(printing(STOP))
            before = len(agent.all(Notice))
            ended = await agent.turn(codex_shell("true"), Say("the-answer"))
            told = " ".join([ended.text, *(notice.text for notice in agent.all(Notice)[before:])])
            assert (ended.outcome, told.count("the-reason"), told.count("the-message")) == (
                outcome,
                1,
                1,
            )
            hook.unlink()
        assert all(notice.silent for notice in agent.all(Notice))

        hook.write_text("rm Stop; echo more >&2; exit 2")
        assert (await agent.turn(Say("the-answer"))).outcome == "done" and agent.all(TurnExtended)

        hook.write_text("exit 1")
        for _ in range(2):
            assert (await agent.turn(Say("the-answer"))).outcome == "done"
        assert len([n for n in agent.all(Notice) if "Stop hook failed: " in n.text]) == 1


@pytest.mark.parametrize("permissions", ["ask", "bypass"])
async def test_a_servers_form_is_asked_and_the_answers_reach_it(codex, gateway, model, permissions):
    configure(gateway, "mcp_servers.port", **ASKING_SERVER)
    async with codex(agent={"permissions": permissions, "allowed_tools": ["mcp__port"]}) as agent:
        cue = await agent.prompt(Tool("mcp__port.ask", FORM), Say("Done."))
        for text in ("4", "Yes"):
            agent.send(Answer((await agent.next(Asked | TurnEnded)).id, "allow", (text,)))
        await agent.next(TurnEnded)
    assert "accept 4 True" in model.calls_for(cue)[-1].tool_results[0]


async def test_a_refusal_by_the_model_is_put_in_words_and_names_any_way_out(codex):
    no_image = Fail(400, "The image data you provided does not represent a valid image.")
    async with codex() as agent:
        assert (await agent.turn(Fail(400, "Not today."))).text == "Not today."
        assert "/new" in (await agent.turn(no_image, images=(Image("image/png", PIXEL),))).text


def opened(**policy):
    settings = CodexSettings(backend="codex", workspace="/work", **BYPASS)
    codex = Conversation(CodexBackend(), Launch(agent=settings, env={}))
    codex.start()
    for method, result in {
        "thread/start": {"thread": {"id": "t"}, "model": "m"},
        "config/read": {},
        "model/list": {},
        "skills/list": {},
        "configRequirements/read": {"requirements": policy},
    }.items():
        codex.hear(json.dumps({"id": f"{method} ", "result": result}).encode())
    return codex


@pytest.mark.parametrize(
    "policy", [{"allowedApprovalPolicies": ["untrusted"]}, {"allowedSandboxModes": ["read-only"]}]
)
def test_bypass_that_a_policy_forbids_is_reported_before_the_first_prompt(policy):
    notice, *rest = opened(**policy).events
    assert "forbids `bypass`" in notice.text and rest == [ModeChanged("ask"), Ready(("compact",))]


def refusal(request, why):
    return json.dumps({"id": request, "error": {"message": why}}).encode()


def test_a_policy_that_refuses_every_turn_names_the_way_out():
    codex = opened()
    codex.send(Prompt("p", "Hello"))
    why = "`sandbox_mode`: `DangerFullAccess` is not in the allowed set [ReadOnly]"
    ended = codex.hear(refusal("turn/start p", why))[-1]
    assert why in ended.text and "`sandbox = true`" in ended.text and ended.explained


def test_a_conversation_that_will_not_open_names_the_way_out():
    settings = CodexSettings(backend="codex", workspace="/work")
    codec = CodexBackend().codec(Launch(agent=settings, env={}, resume_id="t"))
    for request in ("config/read ", "model/list ", "skills/list ", "thread/resume "):
        codec.decode(refusal(request, "damaged"))
    list(codec.encode(Prompt("p", "Hello")))
    assert "/new" in codec.decode(refusal("thread/resume ", "damaged"))[-1].text


def test_bypass_keeps_to_the_approval_policies_that_are_listed():
    codex = opened(allowedApprovalPolicies=["never"])
    codex.send(Prompt("p", "Hello"))
    assert codex.all(Bound) and codex.written[-1]["params"]["approvalPolicy"] == "never"


@pytest.mark.parametrize(
    ("percent", "expected"),
    [
        (50, []),
        (92, [UsageWarning("weekly limit", 0.92, 9)]),
        (100, [UsageWarning("weekly limit", 1, 9, paid=True)]),
    ],
)
def test_a_near_limit_and_paid_usage_are_reported(percent, expected):
    window = {"usedPercent": percent, "windowDurationMins": 10080, "resetsAt": 9}
    limits = {"primary": None, "secondary": window, "credits": {"hasCredits": True}}
    line = {"method": "account/rateLimits/updated", "params": {"rateLimits": limits}}
    assert (codex := opened()).hear(json.dumps(line).encode()) == expected
    assert codex.status.quotas == (Quota("weekly limit", percent / 100, 9),)
