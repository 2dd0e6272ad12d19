"""Getting a machine ready to build sandboxes, and asking another whether it is."""

from collections.abc import Sequence

from gateway.cli.output import say
from gateway.config.model import Config, LiveConfig
from gateway.contract.backend import LaunchError
from gateway.contract.checks import Finding
from gateway.hosts.remote import RemoteClient
from gateway.sandboxes.checks import check_runtime
from gateway.sandboxes.command import runtime_of
from gateway.sandboxes.remote_system import RemoteSystem


async def set_up(config: Config) -> Sequence[Finding]:
    """Install the runtime, unless the machine already has one that works."""
    findings = await check_runtime(config)
    if len(config.sandbox_runtimes) != 1 or all(f.level != "error" for f in findings):
        return findings
    say("Setting up the sandbox runtime…", err=True)
    return await runtime_of(config).set_up(config.state_dir)


async def check_on_machine(config: Config, host: RemoteClient, name: str) -> Sequence[Finding]:
    """The runtime and the agent, as a machine's host finds them. `config` is the one there."""
    try:
        return await RemoteSystem(LiveConfig(config), host).check(name)
    except LaunchError as error:
        return [Finding("error", f"Its sandbox could not be built: {error}")]
