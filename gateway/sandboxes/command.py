"""The command that builds a sandbox, as the plugin for that writes it."""

import asyncio
import shutil
from dataclasses import replace
from pathlib import Path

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


async def for_host(config: Config, plan: Plan, *host_options: str) -> SandboxCommand:
    """A sandbox with a host in it, which serves at `sandboxed.socket_path`.

    Raises `LaunchError`. `clear` follows the sandbox's end.
    """
    host = [*sandboxed.host_command(plan.host_folder(config.state_dir)), *host_options]
    runtime = runtime_of(config)
    backend, launch = plain_launch(config, plan.agent)
    needs = await backend.needs(launch)

    def build() -> tuple[SandboxSpec, list[str]]:
        builder, scratch = SpecBuilder(config, plan), _scratch(config.state_dir, plan)
        shutil.rmtree(scratch, ignore_errors=True)
        return builder.build(needs, paths.private_dir(scratch)), builder.warnings

    try:
        spec, warnings = await asyncio.to_thread(build)
        command = await runtime.wrap(spec, host)
    except OSError as error:
        raise LaunchError(str(error)) from error
    argv = sandboxed.listening(sandboxed.socket_path(config.state_dir, plan.name), command.argv)
    return replace(command, argv=argv, warnings=[*warnings, *command.warnings])


def clear(state_dir: Path, plan: Plan, *, with_host_files: bool) -> None:
    """Delete what a sandbox that has ended leaves. Blocks."""
    sandboxed.socket_path(state_dir, plan.name).unlink(missing_ok=True)
    shutil.rmtree(_scratch(state_dir, plan), ignore_errors=True)
    if with_host_files:  # This follows no link.
        shutil.rmtree(plan.host_folder(state_dir), ignore_errors=True)


def _scratch(state_dir: Path, plan: Plan) -> Path:
    return paths.runtime_dir() / f"{paths.fingerprint(state_dir)}-{plan.name}"
