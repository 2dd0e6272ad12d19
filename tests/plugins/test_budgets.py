"""Daily budgets. Each call to the scripted model uses 110 tokens."""

import asyncio
import time
from datetime import UTC, datetime

import pytest
from aiohttp import ClientSession
from pydantic import ValidationError

from gateway.api import Spending
from gateway.store import spending
from gateway.testing import Say, Tool, eventually
from gateway_budgets import register_extension
from gateway_budgets.settings import BudgetSettings
from tests.support.scripts import bash, exchange, told
from tests.support.stored_sessions import store
from tests.web.client import LIMITED_KEY, MESSAGES, Api, configure

#: It is about noon there, so that no test meets midnight.
ZONE = f"Etc/GMT{datetime.now(UTC).hour - 12:+}"
RESETS = f"Budgets reset at midnight ({ZONE})."


def spend(gateway, person=None, *, agent="main", channel="test", tokens=0, usd=0, hours_ago=0):
    who = {"session": f"earlier-{agent}", "agent": agent, "channel": channel, "person": person}
    with store(gateway) as db:
        used = Spending(**who, turns=1, tokens=tokens, cost_usd=usd)
        spending.add(db, used, time.time() - hours_ago * 3600)


async def all_is_sent(gateway):
    return not (await gateway.call("status"))["outbox"]["pending"]


async def test_a_person_is_warned_once_and_then_refused_by_every_way_in(gateway, model, chat):
    ada = gateway.chat("2")
    http = configure(gateway)
    http["keys"] = {"ci": {"key": LIMITED_KEY, "agents": ["main"]}}
    budgets = {"each_person": {"tokens": 10_000}, "people": {"test:1": {}}, "timezone": ZONE}
    gateway.config["plugins"]["budgets"] = budgets
    await gateway.start()
    spend(gateway, "2", tokens=50_000, hours_ago=14)
    spend(gateway, "2", tokens=7_900, hours_ago=11)
    await exchange(model, ada)
    await ada.sees("is 80% used: 8,010 of 10,000 tokens.")
    await eventually(lambda: all_is_sent(gateway), "the warning to be noted as sent")
    await gateway.kill()
    await gateway.start()
    await exchange(model, ada)

    model.script("cue-work", bash("touch allowed"), Say("Never.", gate=asyncio.Event()))
    ada.say("cue-work")
    card = await ada.offered("Allow")
    spend(gateway, "2", tokens=2000)
    refusal = await told(ada, "cue-refused", "Not run.")
    assert refusal.text.endswith(f"is spent: 10,120 of 10,000 tokens. {RESETS}")
    await told(ada, "cue-refused again", "Not run.")
    await ada.press(card, "Allow")
    await eventually((gateway.workspace / "allowed").exists, "the allowed command to run")
    ada.say("/stop")
    await ada.sees("It allows no new work.")
    await told(ada, "/budget", "is spent")
    assert len(ada.shown("% used")) == 1

    await told(ada, "/schedule cron * * * * * cue-refused every minute", "Scheduled")
    with store(gateway) as db:
        db.execute("UPDATE schedules SET next_at = planned_at - 60")
        await told(ada, "/schedule in 1s cue-refused once", "Scheduled")  # This wakes both.
        query = "SELECT count(*) > 1 FROM inbox WHERE kind = 'prompt' AND outcome = 'refused'"
        await eventually(lambda: db.execute(query).fetchone()[0], "both schedules to be refused")
    await told(ada, "/schedule", "every minute")
    assert len(ada.shown("Not run.")) == 3

    spend(gateway, "key:ci", channel="api", tokens=10_000)
    spend(gateway, "key:(admin)", channel="api", tokens=10_000)
    async with ClientSession() as client:
        limited, admin = Api(client, http["port"], LIMITED_KEY), Api(client, http["port"])
        refused = await limited.post(MESSAGES, {"text": "cue-refused"})
        assert "The daily budget of the key ci is spent" in refused.json["text"]
        assert (await admin.post(MESSAGES, {"text": "Hello"})).json["state"] == "done"
    assert not [call for call in model.calls if "cue-refused" in call.text]
    await told(chat, "/budget", "Neither you nor this agent has a budget.")

    for schedule in await gateway.call("schedules.list"):
        await gateway.call("schedules.delete", id=schedule["id"])
    budgets["people"]["test:2"] = {"tokens": 1_000_000}
    gateway.save()
    await gateway.call("reload")
    await exchange(model, ada)


async def test_a_child_counts_for_its_agent_and_the_person_who_asked(gateway, model, chat):
    gateway.config["agents"]["helper"] = dict(gateway.agent)
    gateway.agent["delegates"] = ["helper"]
    gateway.config["channels"]["test"]["agent"] = "main"
    gateway.config["plugins"]["budgets"] = {
        "agents": {"helper": {"usd": 5, "tokens": 100}},
        "people": {"test:1": {"tokens": 10_000}},
        "timezone": ZONE,
    }
    await gateway.start()
    start = Tool("mcp__gateway__delegate", {"op": "start", "agent": "helper", "task": "cue-child"})
    model.script("cue-start", start, Say("Started."))
    model.script("cue-child", Say("cue-found"))
    model.script("cue-found", Say("It has reported."))
    chat.say("cue-start")
    await chat.press(await chat.offered("Allow"), "Allow for session")
    await chat.sees("The daily budget of the agent helper is spent: $0.00 of $5.00 and 110 of 100")
    await chat.sees("It has reported.")
    await told(chat, "/budget", "4% used: 440 of 10,000 tokens.")

    model.script("cue-again", start, Say("It was refused."))
    await told(chat, "cue-again", "It was refused.")
    assert "the agent helper is spent" in model.calls_for("cue-again")[1].tool_results[0]
    [child] = [s for s in await gateway.call("sessions.list") if s["child_of"]]
    sent = await gateway.call("send", to=child["id"], text="From the operator")
    assert (await gateway.call("outcome", key=sent["key"], wait=30))["outcome"] == "refused"


async def test_a_budget_that_cannot_be_reached_is_reported(gateway):
    gateway.config["agents"]["coder"] = gateway.agent | {"backend": "codex", "command": ["false"]}
    gateway.config["channels"]["test"]["agent"] = "main"
    gateway.config["plugins"]["budgets"] = {
        "agents": {"main": {"usd": 5}, "coder": {"usd": 5}, "mian": {"tokens": 5}},
        "each_person": {"usd": 5, "tokens": 5},
        "people": {"tset:1": {}, "api:key:ci": {"usd": 1}},
    }
    await gateway.start()
    unknown = 'agents.mian: unknown agent; did you mean "main"?'
    assert unknown in (await gateway.call("status"))["plugin_errors"]["budgets"]
    report = (await gateway.cli("doctor")).stdout
    assert unknown in report and 'people."tset:1": unknown channel' in report
    assert 'coder reports no cost, so it escapes agents.coder, people."api:key:ci".' in report
    assert report.count("escapes") == 1


@pytest.mark.parametrize(
    "table",
    [
        {"each_person": {"usd": 0}},
        {"each_person": {"usd": float("nan")}},
        {"each_person": {"tokens": True}},
        {"each_person": {"dollars": 5}},
        {"people": {"1001": {"usd": 5}}},
        {"timezone": "Europe/Nowhere"},
    ],
)
def test_a_mistake_in_the_config_is_refused(table):
    with pytest.raises(ValidationError):
        BudgetSettings(**table)


def test_with_no_budget_it_adds_nothing_to_a_gateway():
    assert register_extension(None, BudgetSettings(timezone="UTC")) is None
