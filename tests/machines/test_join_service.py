"""`gateway install --join`, under the stand-in for service managers."""

import sys
from pathlib import Path

import pytest

from tests.cli.helpers import mode, script
from tests.machines.link_helpers import links_of, reach
from tests.support.machines import Machines

STAND_IN = Path(__file__).parents[1] / "deploy" / "service_manager.py"


@pytest.mark.parametrize("manager", ["systemd", "launchd"])
async def test_the_service_takes_over_the_host_and_has_the_shells_keys(gateway, manager):
    async with Machines(gateway) as machines:
        build = await machines.add("build", "nats")
        for name in ("systemctl", "loginctl", "launchctl"):
            script(build.home / "bin" / name, f'exec {sys.executable} {STAND_IN} {name} "$@"')
        build.env |= {"PATH": f"{build.home}/bin:{build.env['PATH']}", "MINE": "m", "OLDPWD": "/"}
        async with links_of(gateway) as links:
            async with reach(links, "build") as reached:
                host = await reached.host_pid()
            options = ("--join", str(build.ticket), "--manager", manager, "--env", "MINE")
            installed = await build.cli("install", *options)
            assert installed.code == 0 and await build.server.process.wait() == 0, installed
            build.ticket.unlink()
            async with reach(links, "build", patiently=True) as reached:
                assert await reached.host_pid() == host
        variables, key = reached.info.environment, build.env["ANTHROPIC_API_KEY"]
        assert (variables["ANTHROPIC_API_KEY"], variables["MINE"]) == (key, "m")
        assert "OLDPWD" not in variables and key not in installed.stdout
        for private in (build.root / "ticket", build.root / "service.env"):
            assert mode(private) == 0o600 and private in reached.info.protected

        removed = (await build.cli("uninstall", "--manager", manager, "--json")).json()["files"]
        assert removed and not any(Path(file).exists() for file in removed)
        assert not build.processes() and not build.bridges()
