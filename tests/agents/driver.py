"""A real agent behind its codec, with no gateway. The codec is rebuilt after every step."""

import asyncio
import contextlib
import json
import os
import signal
import uuid
from asyncio.subprocess import DEVNULL, PIPE

import psutil

from gateway.api import Answer, Asked, Launch, Prompt, Ready, TurnEnded, Write
from gateway.testing import Say


def launch_of(backend, gateway, *, agent=None, **fields) -> Launch:
    settings = backend.settings.model_validate(gateway.agent | (agent or {}))
    return Launch(agent=settings, env=gateway.env, **fields)


class Conversation:
    """A codec, and all that it has put out."""

    def __init__(self, backend, launch):
        self.backend, self.launch, self.codec = backend, launch, backend.codec(launch)
        self.events, self.written = [], []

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
            self.write(output.line) if isinstance(output, Write) else events.append(output)
        snapshot = json.dumps(self.codec.snapshot())
        assert not self.launch.tools_token or self.launch.tools_token not in snapshot
        self.codec = self.backend.restore(json.loads(snapshot))
        self.events += events
        return events


class Driver(Conversation):
    def __init__(self, backend, launch, model):
        super().__init__(backend, launch)
        self.model, self._seen = model, 0

    async def __aenter__(self):
        command = self.backend.command(self.launch)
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
        return self

    async def __aexit__(self, *exc_info):
        family = self.descendants()
        os.killpg(self.process.pid, signal.SIGKILL)
        for process in family:
            with contextlib.suppress(psutil.Error):
                process.kill()
        await self.process.communicate()
        assert not [request for request in self.model.unhandled if "CONNECT" in request]

    def descendants(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def write(self, line):
        super().write(line)
        self.process.stdin.write(line + b"\n")

    async def next(self, *kinds):
        """The next event of one of these kinds."""
        async with asyncio.timeout(60):
            while True:
                while self._seen < len(self.events):
                    self._seen += 1
                    if isinstance(event := self.events[self._seen - 1], kinds):
                        return event
                line = await self.process.stdout.readline()
                assert line, f"the agent ended after {self.events[-5:]}"
                self.hear(line)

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
        ask = await self.next(Asked, TurnEnded)
        assert isinstance(ask, Asked), ask
        self.send(Answer(ask.id, decision))
        assert (await self.next(TurnEnded)).text == "Done."
        return ask

    async def turn(self, *steps, **fields):
        """A turn in which nobody is asked anything."""
        await self.prompt(*steps, **fields)
        ended = await self.next(TurnEnded, Asked)
        assert isinstance(ended, TurnEnded), ended
        return ended
