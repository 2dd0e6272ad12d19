"""The command that builds a sandbox, as the plugin for that writes it."""

import asyncio
import shutil
from dataclasses import replace
from pathlib import Path

from gateway.config import places
from gateway.config.launches import plain_launch
from gateway.config.model import Config
from gateway.contract.backend import LaunchError
from gateway.contract.sandbox import SandboxCommand, SandboxRuntime, SandboxSpec
from gateway.host import paths
from gateway.hosts import sandboxed
from gateway.sandboxes.plan import Plan
from gateway.sandboxes.spec import SpecBuilder


def runtime_of(config: Config) -> SandboxRuntime:
    match list(config.sandbox_runtimes.values()):
        case [runtime]:
            return runtime
        case []:
            raise LaunchError("no plugin that builds sandboxes is switched on.")
    names = " and ".join(config.sandbox_runtimes)
    raise LaunchError(f"the plugins {names} each build sandboxes. Leave only one switched on.")


def runtime_state_dir(config: Config) -> Path:
    """Another machine has one runtime for all gateways, set up there with no config file."""
    return places.default_state_dir() if config.machine else config.state_dir


def require_here(config: Config, agent: str) -> None:
    if agent in config.agents and agent not in config.agents_here:
        raise LaunchError(f"the config has {agent} run on another machine.")


async def for_host(config: Config, plan: Plan, *host_options: str) -> SandboxCommand:
    """A sandbox with a host in it, which serves at `sandboxed.socket_path`.

    Raises `LaunchError`. `clear` follows the sandbox's end.
    """
    require_here(config, plan.agent)
    host = [*sandboxed.host_command(plan.host_folder(config.state_dir)), *host_options]
    runtime = runtime_of(config)
    backend, launch = plain_launch(config, plan.agent)
    needs = await backend.needs(launch)

    def build() -> tuple[SandboxSpec, list[str]]:
        builder, scratch = SpecBuilder(config, plan), sandboxed.scratch(config.state_dir, plan.name)
        shutil.rmtree(scratch, ignore_errors=True)
        return builder.build(needs, paths.private_dir(scratch)), builder.warnings

    try:
        spec, warnings = await asyncio.to_thread(build)
        command = await runtime.wrap(replace(spec, state_dir=runtime_state_dir(config)), host)
    except OSError as error:
        raise LaunchError(str(error)) from error
    argv = sandboxed.listening(sandboxed.socket_path(config.state_dir, plan.name), command.argv)
    return replace(command, argv=argv, warnings=[*warnings, *command.warnings])


def clear(state_dir: Path, plan: Plan, *, with_host_files: bool) -> None:
    """Delete what a sandbox that has ended leaves. Blocks."""
    sandboxed.clear(state_dir, plan.name)
    if with_host_files:  # This follows no link.
        shutil.rmtree(plan.host_folder(state_dir), ignore_errors=True)
