"""The `System` of another machine, where a command does each piece of work."""

import asyncio
import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from pydantic import TypeAdapter, ValidationError

from gateway.base import serial
from gateway.base.markdown import shorten
from gateway.config import confined
from gateway.config.model import Config, LiveConfig
from gateway.contract.backend import LaunchError
from gateway.contract.checks import Finding
from gateway.contract.programs import Program
from gateway.contract.sandbox import SandboxCommand
from gateway.hosts import sandboxed
from gateway.hosts.client import HostError, HostUnavailable
from gateway.hosts.remote import RemoteClient
from gateway.sandboxes import command, jobs, records
from gateway.sandboxes.jobs import Job
from gateway.sandboxes.plan import Plan
from gateway.sandboxes.system import System

T = TypeVar("T")

_TIMEOUT = 120.0
_LOOK_EVERY = 0.5


class RemoteSystem(System):
    host: RemoteClient

    def __init__(self, config: LiveConfig, host: RemoteClient) -> None:
        """`config` is the one on that machine."""
        self.host, self._config = host, config

    def socket(self, sandbox: str) -> sandboxed.RemoteSocket:
        return sandboxed.RemoteSocket(self.host, sandbox)

    async def wait_until_in_reach(self) -> None:
        while True:
            with suppress(HostUnavailable):
                return await self.host.connect()
            await asyncio.sleep(_LOOK_EVERY)

    async def real_path(self, path: Path) -> Path:
        fields = {"path": "/", "paths": [str(path)]}
        reply, _ = await self.host.file_request("file.resolve", fields, b"")
        return Path(reply.get("paths", [path])[0])

    async def build(self, plan: Plan) -> SandboxCommand:
        config = await self._config_in_reach()
        command.require_here(config, plan.agent)
        # By this folder an agent that leaves the config is known to have been confined.
        mark = confined.folder(config.own_state_dir, plan.agent)
        await asyncio.to_thread(mark.mkdir, parents=True, exist_ok=True)
        return await self._do(SandboxCommand, jobs.with_agents("build", config, plan))

    async def check(self, agent: str) -> list[Finding]:
        """Whether the machine can build sandboxes, and whether the agent would work in its own."""
        config = await self._config_in_reach()
        plan = Plan("check", agent, config.agents[agent].workspace)
        return await self._do(list[Finding], jobs.with_agents("check", config, plan))

    async def safe_program(self, agent: str) -> tuple[Program | None, str]:
        """As `trust.safe_program`, on that machine."""
        config = await self._config_in_reach()
        job = jobs.with_agents("program", config, Plan("program", agent, Path("/")))
        return await self._do(tuple[Program | None, str], job)

    async def clear(self, plan: Plan, *, with_host_files: bool) -> None:
        config = await self._config_in_reach()
        recorded = await asyncio.to_thread(records.load, config.own_state_dir, config.machine_name)
        job = Job(
            op="clear",
            machine=jobs.machine_of(config),
            plan=plan,
            with_host_files=with_host_files,
            recorded=[record.plan.name for record in recorded],
        )
        with suppress(LaunchError):  # What stays is only a few files, which the next start clears.
            await self._do(type(None), job)

    async def outer_pids(self, root: int) -> dict[int, int]:
        try:
            return await self._run(dict[int, int], ["gateway.sandboxes.pids", str(root)])
        except LaunchError as error:
            raise HostError(str(error)) from None

    async def shut_down(self) -> None:
        await sandboxed.shut_down_all(self.host, self.socket)

    async def _config_in_reach(self) -> Config:
        await self.host.connect()
        return self._config.current

    async def _do(self, result: type[T], job: Job) -> T:
        return await self._run(result, ["gateway.sandboxes.worker"], serial.dump(job).encode())

    async def _run(self, result: type[T], module: Sequence[str], stdin: bytes = b"") -> T:
        """Its last line is the JSON of a `result`, or with the exit code 1 that of a reason."""
        env = (await self._config_in_reach()).environment(None)
        argv = [self.host.python, "-P", "-m", *module]
        done = await self.host.run(argv, cwd="/", env=env, timeout=_TIMEOUT, stdin=stdin)
        if done.timed_out:
            raise LaunchError(f"{module[0]} took more than {_TIMEOUT:g} s.")
        line = done.stdout.rstrip().rpartition("\n")[2]
        with suppress(ValidationError, ValueError):
            if done.code == 0:
                return TypeAdapter(result).validate_json(line)
            raise LaunchError(str(json.loads(line)))
        said = shorten(done.stderr.strip().rpartition("\n")[2], 300) or "it gave no reason"
        raise LaunchError(f"{module[0]} failed: {said}. Is the gateway there of this version?")
