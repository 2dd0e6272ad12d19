"""`python -m gateway.sandboxes.worker`: does the `Job` on its stdin, for a gateway elsewhere.

It prints a line of JSON: the result, or with the exit code 1 why there is none.
"""

import asyncio
import json
import os
import sys
import time
from dataclasses import replace
from typing import Any

from pydantic import ValidationError
from pydantic_core import to_json

from gateway.base import serial
from gateway.config import places
from gateway.config.launches import unconfined_launch
from gateway.config.model import Config, LimitSettings, SessionSettings
from gateway.contract.backend import Backend, LaunchError
from gateway.contract.settings import ELSEWHERE, AgentSettings
from gateway.plugins.loader import Plugins
from gateway.sandboxes import checks, command, records, trust
from gateway.sandboxes.jobs import Job

_KEPT_FOR = 30 * 86400


async def _perform(job: Job) -> object:
    match job.op:
        case "build":
            return await command.for_host(_config(job), job.plan)
        case "check":
            config = _config(job)
            runtime = await checks.check_runtime(config)
            if any(finding.level == "error" for finding in runtime):
                return runtime
            return [*runtime, *await checks.check_agent(config, job.plan.agent)]
        case "program":
            config = _config(job)
            return await trust.safe_program(config, *unconfined_launch(config, job.plan.agent))
        case "clear":
            state_dir = job.machine.state_dir
            command.clear(state_dir, job.plan, with_host_files=job.with_host_files)
            records.prune_except(state_dir, job.recorded, time.time() - _KEPT_FOR)
            return None


def _config(job: Job) -> Config:
    plugins = Plugins().load()
    backends = {name: backend for plugin in plugins for name, backend in plugin.backends.items()}
    runtimes = {p.name: p.sandbox_runtime for p in plugins if p.sandbox_runtime}
    if missing := set(job.runtimes) - runtimes.keys():
        raise LaunchError(f"the plugin {min(missing)} is not installed there.")
    return Config(
        path=places.default_config(),
        source={},
        state_dir=job.machine.state_dir,
        sessions=SessionSettings(),
        limits=LimitSettings(),
        http=None,
        agents={name: _agent(name, table, backends) for name, table in job.agents.items()},
        channels={},
        plugins={},
        backends=backends,
        channel_types={},
        sandbox_runtimes={name: runtimes[name] for name in job.runtimes},
        machine=replace(job.machine, environment=dict(os.environ)),
    )


def _agent(name: str, table: dict[str, Any], backends: dict[str, Backend]) -> AgentSettings:
    """Without another agent's settings, its folders could not be hidden."""
    if not (backend := backends.get(table["backend"])):
        raise LaunchError(f"the backend {table['backend']} of {name} is not installed there.")
    try:
        return backend.settings.model_validate(table, context=ELSEWHERE)
    except ValidationError as error:
        why = serial.explain(error)
        raise LaunchError(f"the version there refuses the settings of {name}: {why}") from None


def main() -> int:
    try:
        result = asyncio.run(_perform(serial.load(Job, sys.stdin.buffer.read().decode())))
    except (LaunchError, OSError) as error:
        print(f"\n{json.dumps(str(error))}")
        return 1
    sys.stdout.flush()
    sys.stdout.buffer.write(b"\n" + to_json(result))
    return 0


if __name__ == "__main__":
    sys.exit(main())
