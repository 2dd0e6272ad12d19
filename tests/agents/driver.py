"""A codec with no gateway, alone or with its real agent. It is rebuilt after every step."""

import asyncio
import contextlib
import json
import os
import signal
import uuid
from asyncio.subprocess import DEVNULL, PIPE
from dataclasses import asdict, replace

import psutil

from gateway.api import (
    AgentStatus,
    Answer,
    Asked,
    Launch,
    Prompt,
    PromptsDropped,
    Ready,
    TurnEnded,
    TurnStarted,
    Write,
)
from gateway.testing import Say, eventually

_EVENT_TIMEOUT = 60


def launch_of(backend, gateway, *, agent=None, **fields) -> Launch:
    settings = backend.settings.model_validate(gateway.agent | (agent or {}))
    return Launch(agent=settings, env=gateway.env, **fields)


class Conversation:
    """A codec, and all that it has put out. The test plays the agent."""

    def __init__(self, backend, launch):
        self.backend, self.launch, self.codec = backend, launch, backend.codec(launch)
        self.events, self.written = [], []
        self.status = AgentStatus()  # The sum of those events, which are not in `events`.

    def start(self):
        return self._take(self.codec.start())

    def send(self, request):
        return self._take(self.codec.encode(request))

    def hear(self, line):
        return self._take(self.codec.decode(line))

    def all(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    def write(self, line):
        self.written.append(json.loads(line))

    def _take(self, outputs):
        events = []
        for output in outputs:
            if isinstance(output, Write):
                self.write(output.line)
            elif isinstance(output, AgentStatus):
                given = {key: getattr(output, key) for key in asdict(output)}
                self.status = replace(
                    self.status, **{k: v for k, v in given.items() if v is not None}
                )
            else:
                events.append(output)
        snapshot = json.dumps(self.codec.snapshot())
        assert not self.launch.tools_token or self.launch.tools_token not in snapshot
        self.codec = self.backend.restore(json.loads(snapshot))
        assert json.loads(json.dumps(self.codec.snapshot())) == json.loads(snapshot)
        self.events += events
        return events


class Driver(Conversation):
    """A conversation with the real agent, which runs for the length of an `async with` block."""

    def __init__(self, backend, launch, model):
        super().__init__(backend, launch)
        self.model = model
        self._heard, self._returned = asyncio.Event(), set()

    async def __aenter__(self):
        command = await self.backend.command(self.launch)
        self.process = await asyncio.create_subprocess_exec(
            *command.argv,
            cwd=self.launch.agent.workspace,
            env={**self.launch.env, **command.env},
            stdin=PIPE,
            stdout=PIPE,
            stderr=DEVNULL,
            limit=2**24,
            start_new_session=True,
        )
        self.start()
        self._reader = asyncio.create_task(self._read())
        return self

    async def __aexit__(self, *exc_info):
        await self.stop(signal.SIGKILL)
        self._check_turns()
        assert not [request for request in self.model.unhandled if "CONNECT" in request]

    async def stop(self, how=signal.SIGTERM):
        """Signal the agent, and kill whatever it started."""
        if self.process.returncode is None:
            with contextlib.suppress(psutil.NoSuchProcess, ProcessLookupError):
                descendants = self.descendants()
                os.killpg(self.process.pid, how)
                for process in descendants:
                    with contextlib.suppress(psutil.Error):
                        process.kill()
        async with asyncio.timeout(_EVENT_TIMEOUT):
            await self.process.wait()
            await self._reader

    def descendants(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def write(self, line):
        super().write(line)
        self.process.stdin.write(line + b"\n")

    async def next(self, kind, where=lambda event: True):
        """The earliest such event that has not been returned before."""

        def state():
            return "the events are:\n" + "\n".join(map(str, self.events))

        def earliest():
            for index, event in enumerate(self.events):
                if index not in self._returned and isinstance(event, kind) and where(event):
                    self._returned.add(index)
                    return event
            assert not self._reader.done(), f"the output ended with no such {kind}; {state()}"
            return None

        return await eventually(
            earliest, f"such a {kind}", timeout=_EVENT_TIMEOUT, changed=self._heard, state=state
        )

    def say(self, text, **fields):
        """Send a prompt, and return its id."""
        self.send(prompt := Prompt(str(uuid.uuid4()), text, **fields))
        return prompt.id

    async def prompt(self, *steps, **fields):
        """Send a prompt for which the model plays these steps, and return its id."""
        if not self.all(Ready):
            await self.next(Ready)
        self.model.script(cue := str(uuid.uuid4()), *steps)
        self.send(Prompt(cue, **{"text": cue} | fields))
        return cue

    async def asked(self, call, decision):
        """A turn with one call, which has to be asked about. Returns the request."""
        await self.prompt(call, Say("Done."))
        ask = await self.next(Asked | TurnEnded)
        assert isinstance(ask, Asked), ask
        self.send(Answer(ask.id, decision))
        assert (await self.next(TurnEnded)).text == "Done."
        return ask

    async def unasked(self, calls):
        """The names of the calls that ran without asking. The others are denied."""
        names = []
        for name, call in calls.items():
            await self.prompt(call, Say("Done."))
            if isinstance(ask := await self.next(Asked | TurnEnded), Asked):
                self.send(Answer(ask.id, "deny"))
                await self.next(TurnEnded)
            else:
                names.append(name)
        return names

    async def turn(self, *steps, **fields):
        """A turn in which nobody is asked anything."""
        prompt = await self.prompt(*steps, **fields)
        ended = await self.next(
            TurnEnded | Asked, lambda event: isinstance(event, Asked) or prompt in event.prompts
        )
        assert isinstance(ended, TurnEnded), ended
        return ended

    async def _read(self):
        try:
            while line := await self.process.stdout.readline():
                self.hear(line.rstrip(b"\n"))
                self._heard.set()
        finally:
            self._heard.set()

    def _check_turns(self):
        """What the contract promises of turns, whatever the test did."""
        joined, finished = None, []
        for event in self.events:
            if isinstance(event, TurnStarted):
                joined = [*(joined or ()), *event.prompts]
            elif isinstance(event, TurnEnded):
                assert list(event.prompts) == joined
                joined = None
            if isinstance(event, TurnEnded | PromptsDropped):
                finished += event.prompts
        assert len(finished) == len(set(finished))
