"""The conformance suite with the agent on another machine.

Each case runs once, and the agents and links take turns. ALL_LINKS=1 runs every combination.
"""

import contextlib
import itertools
import os

from gateway.testing import Installation, eventually
from gateway.testing.conformance import Conformance
from tests.conformance import test_claude, test_codex, test_opencode
from tests.support.machines import LINKS, Machines

#: For each case, by words of its name: the agent and the link of the default run.
USUAL = {
    "leaves_no_process": ("Claude", "ssh"),
    "denied_command": ("Claude", "nats"),
    "open_approval": ("Claude", "ssh"),
    "stop_ends": ("Codex", "nats"),
    "turn_outlives": ("Claude", "nats"),
    "resumes": ("Codex", "ssh"),
    "steers": ("Claude", "nats"),
    "gateways_tools": ("Opencode", "nats"),
    "receipt": ("Codex", "ssh"),
}
CASES = [name for name in vars(Conformance) if name.startswith("test_")]


class WithMachine(Installation):
    """The suite finds the machine's files and processes where it would find the gateway's."""

    machine = None

    def processes(self):
        if not self.machine:
            return super().processes()
        # The machine's end of the link names the state directory too, in order to hide it.
        link = self.machine._link_processes()
        return [p for p in super().processes() if p not in link] + self.machine.processes()

    async def stop(self):
        await super().stop()
        await eventually(lambda: not self.machine.processes(), "the machine's host to exit")


class OnAnotherMachine:
    link = None

    @contextlib.asynccontextmanager
    async def _installed(self, model):
        async with WithMachine(model) as gateway, Machines(gateway) as machines:
            machine = await machines.add("build", self.link, start=False)
            gateway.agent["backend"] = self.backend.name
            # Only the machine gets the agent's home and variables.
            home, env = gateway.home, gateway.env
            gateway.home, gateway.env = machine.home, machine.env
            self.configure(gateway)
            machine.env |= gateway.env
            gateway.home, gateway.env = home, {name: env[name] for name in ("HOME", "PATH")}
            await machine.start()
            gateway.agent |= {"machine": "build", "workspace": str(machine.workspace)}
            gateway.machine, gateway.workspace = machine, machine.files
            yield gateway


def suite(agent, link):
    def runs(case):
        (usual,) = (pair for words, pair in USUAL.items() if words in case)
        return os.environ.get("ALL_LINKS") or usual == (agent.__name__.removeprefix("Test"), link)

    members = {"link": link} | {case: None for case in CASES if not runs(case)}
    return type(f"{agent.__name__}Over{link.title()}", (OnAnotherMachine, agent), members)


AGENTS = (test_claude.TestClaude, test_codex.TestCodex, test_opencode.TestOpencode)
globals().update(
    {s.__name__: s for s in itertools.starmap(suite, itertools.product(AGENTS, LINKS))}
)
