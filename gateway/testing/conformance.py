"""What every backend owes the chat, as pytest tests. They need pytest and pytest-asyncio.

    class TestMyAgent(Conformance):
        backend = MyBackend

        def configure(self, gateway):
            gateway.agent["command"] = ["my-agent", "--api", gateway.model.url]

        def shell(self, command):
            return Tool("run", {"command": command})

Each test runs a real gateway. One that needs a capability is skipped unless the backend declares
it. An agent with no model behind it, such as a shell, overrides the two `prompt_to_` methods.
"""

import asyncio
import contextlib
import uuid
from collections.abc import AsyncIterator, Mapping
from dataclasses import replace
from typing import Any, ClassVar

import psutil
import pytest

from gateway.api import Backend, Capability, Workspace
from gateway.host.tree import is_alive
from gateway.testing.chat import Chat
from gateway.testing.installation import Installation
from gateway.testing.model_api import ModelAPI, Say, Step, Tool
from gateway.testing.waiting import TIMEOUT, eventually

_QUICK_JOB = "echo ran >> runs\n"
#: The dots keep a terminal's screen changing, as a still screen would end the turn.
_SLOW_JOB = f"until [ -e go ]; do printf .; sleep 0.1; done\n{_QUICK_JOB}"
_EDITING_JOB = "echo new > changed; rm removed; echo new > added; echo the-output; exit 3\n"


class Conformance:
    """Subclass this under a name that starts with `Test`."""

    pytestmark = pytest.mark.asyncio

    #: The backend under test. Its plugin must be installed.
    backend: ClassVar[type[Backend]]
    #: Whether it reports tool calls, with a command's exit code and output. Receipts need that.
    reports_tool_calls: ClassVar[bool] = False

    # What a subclass says about its agent

    def configure(self, gateway: Installation) -> None:
        """Set `gateway.agent` and `gateway.env` so that the agent runs on `gateway.model`."""

    def shell(self, command: str) -> Tool:
        """The model's call that runs a command, and waits for it to end."""
        return Tool("Bash", {"command": command})

    def gateway_tool(self, name: str, arguments: Mapping[str, Any]) -> Tool:
        """The model's call to one of the gateway's tools."""
        return Tool(f"mcp__gateway__{name}", arguments)

    def prompt_to_say(self, model: ModelAPI, answer: str) -> str:
        """A message that makes the agent show `answer`, and does not itself contain it."""
        return _scripted(model, Say(answer))

    def prompt_to_run(self, model: ModelAPI, command: str, answer: str) -> str:
        """As `prompt_to_say`, but the agent first runs a shell command in its workspace."""
        return _scripted(model, self.shell(command), Say(answer))

    # The tests

    async def test_it_answers_runs_a_command_and_leaves_no_process_behind(self) -> None:
        """Two turns are answered once each, and `gateway stop` ends the agent."""
        async with self._running() as (gateway, chat):
            await self._converse(gateway, chat, "first-answer")
            await self._begin_job(gateway, chat, _QUICK_JOB)
            await chat.sees("job-answer")
            await gateway.session(state="idle")
            assert (_runs(gateway), _count(chat, "job-answer")) == (1, 1)
            if Capability.USAGE in self.backend.capabilities:
                chat.say("/usage")
                await chat.sees("2 turns")
            await gateway.stop()
            assert gateway.processes() == []

    async def test_a_denied_command_does_not_run_and_the_turn_ends(self) -> None:
        """The card shows the command, and the conversation goes on after a denial."""
        async with self._running(Capability.APPROVALS) as (gateway, chat):
            self._ask_for_job(gateway, chat, _QUICK_JOB)
            card = await chat.offered("Deny")
            assert "sh job.sh" in card.text
            await chat.press(card, "Deny")
            await chat.until(lambda: not card.buttons, "the buttons to go")
            await gateway.session(state="idle")
            await self._converse(gateway, chat, "later-answer")
            assert _runs(gateway) == 0

    async def test_an_open_approval_outlives_a_killed_gateway(self) -> None:
        """A card from before the kill still works, and is not shown again."""
        async with self._running(Capability.APPROVALS) as (gateway, chat):
            self._ask_for_job(gateway, chat, _QUICK_JOB)
            card = await chat.offered("Allow")
            await gateway.kill()
            await gateway.start()
            assert _runs(gateway) == 0
            await chat.press(card, "Allow")
            await chat.sees("job-answer")
            assert (_runs(gateway), _count(chat, "sh job.sh")) == (1, 1)

    async def test_stop_ends_the_turn_and_its_command_but_not_the_agent(self) -> None:
        """After `/stop`, the same process answers the next message."""
        async with self._running() as (gateway, chat):
            await self._begin_job(gateway, chat, _SLOW_JOB)
            job, agent = await _job(gateway), (await gateway.session())["pid"]
            chat.say("/stop")
            await chat.sees("Stopped")
            await eventually(lambda: not is_alive(job), "the command to end")
            await self._converse(gateway, chat, "later-answer")
            assert (await gateway.session())["pid"] == agent

    async def test_a_turn_outlives_a_killed_gateway(self) -> None:
        """An answer that the agent gives while no gateway runs is delivered once."""
        async with self._running() as (gateway, chat):
            await self._begin_job(gateway, chat, _SLOW_JOB)
            job, agent = await _job(gateway), (await gateway.session())["pid"]
            await gateway.kill()
            (gateway.workspace / "go").touch()
            await eventually(lambda: not is_alive(job), "the command to end")
            await gateway.start()
            await chat.sees("job-answer")
            await gateway.session(state="idle", pid=agent, restart_pending=False)
            assert (_runs(gateway), _count(chat, "job-answer")) == (1, 1)
            await self._converse(gateway, chat, "later-answer")

    async def test_a_new_process_resumes_the_conversation_without_repeating_it(self) -> None:
        """The model gets the earlier turn again, and the chat does not."""
        async with self._running(Capability.RESUME) as (gateway, chat):
            await self._converse(gateway, chat, "first-answer")
            await gateway.stop()
            await gateway.start()
            cue = await self._converse(gateway, chat, "second-answer")
            assert "first-answer" in str((await gateway.model.wait_for(cue)).body)
            assert (_count(chat, "first-answer"), _count(chat, "context is lost")) == (1, 0)

    async def test_a_message_during_a_turn_steers_it(self) -> None:
        """The message goes to the running turn, and is not queued."""
        async with self._running(Capability.STEER) as (gateway, chat):
            await self._begin_job(gateway, chat, _SLOW_JOB)
            await _job(gateway)
            chat.say(self.prompt_to_say(gateway.model, "steered-answer"))
            chat.say("/status")  # A chat's messages are taken in order.
            await chat.sees("working")
            (gateway.workspace / "go").touch()
            await chat.sees("steered-answer")
            await gateway.session(state="idle")
            assert not any("Queued" in message.text for message in chat.messages)

    async def test_the_gateways_tools_work_before_and_after_a_killed_gateway(self) -> None:
        """A call made while no gateway runs waits, except over HTTP on the gateway's machine."""
        ways = (Capability.TOOLS_INLINE, Capability.TOOLS_HTTP)
        async with self._running(*ways) as (gateway, chat):
            away, back = asyncio.Event(), asyncio.Event()
            calls = (
                replace(self.gateway_tool("reply", {"text": f"news-{when}"}), gate=gate)
                for when, gate in (("before", None), ("meanwhile", away), ("after", back))
            )
            chat.say(cue := _scripted(gateway.model, *calls, Say("last-answer")))
            await chat.sees("news-before")
            await gateway.model.wait_for(cue, 2, timeout=TIMEOUT)
            await gateway.kill()
            away.set()
            inline = Capability.TOOLS_INLINE in self.backend.capabilities
            if not (waits := inline or "machine" in gateway.agent):  # The turn goes on.
                failed = await gateway.model.wait_for(cue, 3, timeout=TIMEOUT)
                assert "Sent." not in failed.tool_results[0]
            await gateway.start()
            back.set()
            await chat.sees("last-answer")
            assert (_count(chat, "news-meanwhile"), _count(chat, "news-after")) == (waits, 1)
            assert "Sent." in gateway.model.calls_for(cue)[-1].tool_results[0]

    async def test_a_turn_leaves_a_receipt_and_can_be_undone(self) -> None:
        """The receipt leads to the steps and the diff. An undo is told to the agent."""
        if not self.reports_tool_calls:
            pytest.skip("`reports_tool_calls` is not set")
        async with self._running() as (gateway, chat):
            files = {name: gateway.workspace / name for name in ("added", "changed", "removed")}
            await Workspace(gateway.workspace, gateway.env).run(["git", "init"], timeout=TIMEOUT)
            files["changed"].write_text("old\n")
            files["removed"].write_text("old\n")
            await self._begin_job(gateway, chat, _EDITING_JOB)
            await chat.sees("job-answer")
            receipt = await chat.offered("Undo")
            assert receipt.silent
            assert "1 step" in receipt.text
            assert "3 files +2 \N{MINUS SIGN}2" in receipt.text

            await chat.press(receipt, "Steps")
            steps = (await chat.sees("**1 step**")).text
            assert all(words in steps for words in ("sh job.sh", "exit 3", "the-output")), steps
            await chat.press(receipt, "Diff")
            assert "+new" in (await chat.sees("-old")).text
            await chat.press(receipt, "Undo")
            await chat.press(await chat.offered("Restore"), "Restore")
            await chat.offered("Redo")
            now = {name: file.read_text() for name, file in files.items() if file.exists()}
            assert now == {"changed": "old\n", "removed": "old\n"}
            cue = await self._converse(gateway, chat, "later-answer")
            assert "[gateway]" in (await gateway.model.wait_for(cue)).text
            assert len([m for m in chat.messages if "Steps" in m.buttons]) == 1

    @contextlib.asynccontextmanager
    async def _running(self, *any_of: Capability) -> AsyncIterator[tuple[Installation, Chat]]:
        if any_of and self.backend.capabilities.isdisjoint(any_of):
            pytest.skip(f"the {self.backend.name} backend does not declare {' or '.join(any_of)}")
        async with ModelAPI("unscripted") as model, self._installed(model) as gateway:
            chat = gateway.chat()
            try:
                await gateway.start()
                yield gateway, chat
                assert not [request for request in model.unhandled if "CONNECT" in request]
                assert not _count(chat, "The sandbox refused")
            finally:
                print(gateway.log)  # pytest shows this if the test has failed.

    @contextlib.asynccontextmanager
    async def _installed(self, model: ModelAPI) -> AsyncIterator[Installation]:
        async with Installation(model) as gateway:
            gateway.agent["backend"] = self.backend.name
            self.configure(gateway)
            yield gateway

    async def _converse(self, gateway: Installation, chat: Chat, answer: str) -> str:
        chat.say(prompt := self.prompt_to_say(gateway.model, answer))
        await chat.sees(answer)
        await gateway.session(state="idle")
        return prompt

    def _ask_for_job(self, gateway: Installation, chat: Chat, script: str) -> None:
        (gateway.workspace / "job.sh").write_text(script)
        chat.say(self.prompt_to_run(gateway.model, "sh job.sh", "job-answer"))

    async def _begin_job(self, gateway: Installation, chat: Chat, script: str) -> None:
        self._ask_for_job(gateway, chat, script)
        if Capability.APPROVALS in self.backend.capabilities:
            await chat.press(await chat.offered("Allow"), "Allow")


def _scripted(model: ModelAPI, *steps: Step) -> str:
    model.script(cue := f"cue-{uuid.uuid4().hex[:8]}", *steps)
    return cue


def _count(chat: Chat, text: str) -> int:
    return sum(text in message.text for message in chat.messages if not message.silent)


def _runs(gateway: Installation) -> int:
    runs = gateway.workspace / "runs"
    return len(runs.read_text().splitlines()) if runs.exists() else 0


async def _job(gateway: Installation) -> psutil.Process:
    """The slow job, once it has begun."""
    job = ["sh", "job.sh"]

    def running() -> psutil.Process | None:
        for process in gateway.processes():
            with contextlib.suppress(psutil.Error):
                # For an instant, each of its children has the same command line.
                if process.cmdline() == job and psutil.Process(process.ppid()).cmdline() != job:
                    return process
        return None

    found: psutil.Process = await eventually(running, "the command to begin")
    return found
