"""A real agent's transcript gives the same result if everything is rebuilt after every line."""

import asyncio

from gateway.api import AgentSettings, Launch, McpReply
from gateway.base import serial
from gateway.sessions.machine import asks, prompts
from gateway.sessions.machine.state import Process, SessionState
from gateway.sessions.machine.step import Step
from gateway.sessions.machine.transition import Transition, reply_to_tool
from gateway.sessions.message import Message
from gateway.store.outbox import OutboxMessage
from gateway.testing import Say, claude_binary
from gateway_claude.backend import ClaudeBackend
from tests.sessions.simulation import FIRST, Simulation
from tests.support.scripts import BackgroundTask, bash

BACKEND = ClaudeBackend()


class Reader:
    """Takes lines in, and presses Allow whenever it is asked."""

    def __init__(self, launch, forgetful):
        self.forgetful, self.blank = forgetful, Simulation()
        self.session, self.state, self.codec = self.blank.session, SessionState(), None
        self.effects, self.writes = [], []
        process = Process(
            launch_id="one",
            pid=1,
            backend="claude",
            home="",
            fingerprint="",
            model=None,
            permissions="ask",
            started_at=0,
        )
        self.step(lambda t: prompts.submit(t.step, Message(key="k", text="cue-work"), "first"))
        self.step(lambda t: t.begin(process, BACKEND.codec(launch)))

    def step(self, change):
        step = Step(record=self.session, state=self.state, policy=self.blank.policy, now=1.0)
        change(transition := Transition(step, self.codec))
        for ask in list(self.state.asks.values()):
            asks.pressed(step, ask.token, "allow", FIRST, True)
        for call in list(self.state.tool_requests.values()):
            error = {
                "jsonrpc": "2.0",
                "id": call.message.get("id"),
                "error": {"code": -32601, "message": "none"},
            }
            reply_to_tool(step, McpReply(call.id, error))
        transition.finish()
        self.session, self.codec = step.record, transition.codec
        self.effects += step.effects
        self.writes += [line for _, line in transition.writes]
        if self.forgetful and self.codec:
            self.state.process.codec = self.codec.snapshot()
            self.state = serial.load(SessionState, serial.dump(self.state))
            self.codec = BACKEND.restore(self.state.process.codec)

    def read(self, line):
        self.step(lambda transition: transition.read([line], 0))

    def told(self, text):
        return any(
            isinstance(effect, OutboxMessage) and text in effect.text for effect in self.effects
        )


async def test_rebuilding_after_every_line_changes_nothing(model, tmp_path):
    task = BackgroundTask(model)
    steps = bash("touch made"), task.dispatch, Say("sent-off", chunks=4)
    model.script("cue-work", *steps)
    settings = AgentSettings(backend="claude", workspace=tmp_path, command=(str(claude_binary()),))
    launch = Launch(agent=settings, env=model.claude_env(tmp_path))
    command = await BACKEND.command(launch)
    pipes = {"stdin": asyncio.subprocess.PIPE, "stdout": asyncio.subprocess.PIPE, "limit": 2**24}
    env = {**launch.env, **command.env}
    agent = await asyncio.create_subprocess_exec(*command.argv, cwd=tmp_path, env=env, **pipes)
    forgetful, steady, written = Reader(launch, True), Reader(launch, False), 0
    try:
        while not (forgetful.told(task.report) and not forgetful.state.process.busy):
            agent.stdin.writelines(forgetful.writes[written:])
            written = len(forgetful.writes)
            line = await asyncio.wait_for(agent.stdout.readline(), 60)
            assert line, "the agent ended"
            forgetful.read(line)
            steady.read(line)
            if forgetful.told("sent-off"):
                task.gate.set()
    finally:
        agent.kill()
        await agent.communicate()

    assert (tmp_path / "made").exists() and not forgetful.state.messages
    assert (forgetful.effects, forgetful.writes) == (steady.effects, steady.writes)
