"""Whether sandboxes can be built, and whether a confined agent would work in its own."""

import asyncio
import os
from collections.abc import Sequence
from dataclasses import replace

from gateway.config.launches import plain_launch
from gateway.config.model import Config
from gateway.contract.backend import LaunchError
from gateway.contract.checks import Finding
from gateway.contract.sandbox import SandboxCommand
from gateway.sandboxes.command import runtime_of, runtime_state_dir
from gateway.sandboxes.paths import Resolver
from gateway.sandboxes.temporary import temporary_sandbox


async def check_runtime(config: Config) -> Sequence[Finding]:
    """With no confined agent, nothing is needed."""
    if not any(map(config.is_confined, config.agents_here)):
        return []
    try:
        runtime = runtime_of(config)
    except LaunchError as error:
        return [Finding("error", f"No sandbox can be built: {error}")]
    path = os.environ.get("PATH", os.defpath)
    search = await asyncio.to_thread(lambda: Resolver(config).search_path(path))
    return await runtime.check(runtime_state_dir(config), search)


async def check_agent(config: Config, name: str) -> Sequence[Finding]:
    """The agent writes its own home, so its backend's check runs in a sandbox too."""
    backend, launch = plain_launch(config, name)
    try:
        async with temporary_sandbox(config, name, launch.agent.workspace) as sandbox:
            return [
                Finding("ok", f"Its sandbox starts. Its home is {launch.env['HOME']}."),
                *_limits(sandbox.built),
                *await backend.check(replace(launch, link=sandbox)),
            ]
    except LaunchError as error:
        return [await why_no_sandbox(config, error)]


async def why_no_sandbox(config: Config, error: LaunchError) -> Finding:
    """What the machine lacks says more than how the runtime then failed."""
    for cause in await check_runtime(config):
        if cause.level == "error" and cause.fix:
            return replace(cause, text=f"Its sandbox could not be built. {cause.text}")
    return Finding("error", f"Its sandbox could not be built: {error}")


def _limits(built: SandboxCommand) -> list[Finding]:
    """A cap that was asked for and does not hold is among the warnings too."""
    told = tuple(cap.text for cap in built.caps)
    others = [Finding("warning", text) for text in built.warnings if not text.startswith(told)]
    return [*built.caps, *others]
