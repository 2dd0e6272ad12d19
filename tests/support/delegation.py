"""Agents that may delegate, and scripts for a parent and its child."""

import asyncio

from gateway.testing import Say, Tool
from tests.agents import use_codex, use_opencode
from tests.support.scripts import agent_calls


def add_worker(gateway, name="worker", **settings):
    """Another Claude Code, which "main" may start."""
    worker = {key: gateway.agent[key] for key in ("backend", "command", "workspace")} | settings
    gateway.config["agents"][name] = worker
    gateway.agent["delegates"] = [*gateway.agent.get("delegates", ()), name]
    gateway.config["channels"]["test"]["agent"] = "main"
    return worker


def add_codex(gateway, **settings):
    return _add_other(gateway, "codex", use_codex, settings)


def add_opencode(gateway, **settings):
    return _add_other(gateway, "opencode", use_opencode, settings)


def _add_other(gateway, name, use, settings):
    main, env = dict(gateway.agent), gateway.env
    use(gateway)
    other = {key: gateway.agent[key] for key in ("backend", "command")}
    gateway.agent |= main
    # With no root certificates, Codex cannot reach even the gateway's tools.
    gateway.env = {k: v for k, v in env.items() if k != "SSL_CERT_FILE"} | gateway.env
    return add_worker(gateway, name, **other | settings)


def start_unasked(gateway):
    gateway.agent["allowed_tools"] = ["mcp__gateway__delegate"]


def delegate(op="start", **arguments):
    return Tool("mcp__gateway__delegate", {"op": op, **arguments})


async def tool_result(model, chat, step, **options):
    """Have the agent make one call, and return what it is told."""
    cue = f"cue-call-{len(model.calls)}x"
    model.script(cue, step, Say(f"after-{cue}"))
    chat.say(cue, **options)
    await chat.sees(f"after-{cue}")
    return model.calls_for(cue)[-1].tool_results[0]


class Child:
    """It takes its `steps`, and gives its `answer` once `gate` is set. The parent says `report`."""

    def __init__(self, model, name, *steps, agent="worker", **options):
        self.model, self.name, self.gate = model, name, asyncio.Event()
        self.cue, self.answer, self.report = f"task-{name}", f"found-{name}", f"report-on-{name}"
        self.call = delegate(agent=agent, task=self.cue, name=name, **options)
        model.script(self.cue, *steps, Say(self.answer, gate=self.gate))
        model.script(self.answer, Say(self.report))

    async def start(self, chat):
        """Have the agent start it, and wait for the end of that turn."""
        assert "Started the child" in await tool_result(self.model, chat, self.call)
        return self


def wakes(model):
    """The texts with which parents have been woken."""
    calls = agent_calls(model)
    return [call.text for call in calls if not call.position and "Your child " in call.text]
