"""Asking agents and channels whether they would work, for `doctor` and for `init`."""

import asyncio
from collections.abc import Awaitable, Sequence

from gateway.base.tasks import describe
from gateway.channels import channels
from gateway.config.launches import plain_launch
from gateway.config.model import Config
from gateway.contract.checks import Finding
from gateway.sandboxes import checks as sandbox_checks

_CHECK_TIMEOUT = 45.0


async def run_check(check: Awaitable[Sequence[Finding]], fix: str) -> list[Finding]:
    """A check's findings. One that hangs or raises is a finding too, and every fault has a fix."""
    try:
        findings = await asyncio.wait_for(check, _CHECK_TIMEOUT)
    except TimeoutError:
        findings = [Finding("error", f"The check took more than {_CHECK_TIMEOUT:g} s.")]
    except Exception as error:
        findings = [Finding("error", f"The check failed: {describe(error)}")]
    return [f if f.level == "ok" else Finding(f.level, f.text, f.fix or fix) for f in findings]


async def agent_findings(config: Config, name: str) -> list[Finding]:
    return await run_check(check_agent(config, name), f"See to [agents.{name}] in {config.path}.")


async def check_agent(config: Config, name: str) -> Sequence[Finding]:
    if config.is_confined(name):
        return await sandbox_checks.check_agent(config, name)
    backend, launch = plain_launch(config, name)
    return await backend.check(launch)


async def channel_findings(config: Config, name: str) -> list[Finding]:
    try:
        channel = channels.build(config, name)
    except Exception as error:
        return [Finding("error", f"It cannot be built: {describe(error)}", "Then try this again.")]

    async def check() -> Sequence[Finding]:
        try:
            return await channel.check()
        finally:
            await channel.close()

    setup = config.channel_types[config.channels[name].type].setup
    return await run_check(check(), f"Check the network, and the bot's token. {setup}".strip())


def passed(findings: Sequence[Finding]) -> bool:
    return all(finding.level != "error" for finding in findings)
