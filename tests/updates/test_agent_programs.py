"""The claude backend's declaration, on scripts that stand in for `claude` and `npm`."""

import asyncio
import os
import signal
from importlib import metadata
from unittest.mock import patch

import psutil
import pytest

from gateway.api import UserError
from gateway.builtin.updates import agents, self_update, updater
from gateway.builtin.updates.origins import Checkout
from gateway.builtin.updates.results import Check, Outcome
from gateway.builtin.updates.runner import CommandRunner
from gateway.builtin.updates.self_update import GatewayPackage
from gateway.builtin.updates.updater import Updater
from gateway.config.checking import check
from gateway.host.tree import is_alive
from gateway.plugins.loader import Plugins
from gateway.testing import claude_binary, eventually
from tests.cli.helpers import script


class Tools:
    """Each of `version`, `latest` and `update` is a shell script that a test may replace."""

    def __init__(self, gateway):
        self._gateway, self.root = gateway, gateway.root / "tools"
        self.package = self.root / "node_modules" / "@maker" / "claude-code"
        log = f'cd {self.root}; echo "$*" >> calls; '
        claude = script(self.package / "cli", log + '. "./${1#--}"')
        script(self.root / "bin" / "npm", log + ". ./latest")
        (self.root / "bin" / "claude").symlink_to(claude)
        self.set(version="echo 1.0.0", latest="echo 1.1.0", update="echo 'echo 1.1.0' > version")
        gateway.agent["env"] = {"PATH": f"{self.root}/bin:/usr/bin:/bin"}
        gateway.agent["command"] = ["claude"]

    def set(self, **scripts):
        for name, body in scripts.items():
            (self.root / name).write_text(body)

    def hold_updates(self):
        os.mkfifo(self.root / "gate")
        self.set(update="echo $$ > pid; read _ < gate; echo 'echo 1.1.0' > version")

    async def updating(self) -> psutil.Process:
        file = self.root / "pid"
        return psutil.Process(
            int(await eventually(lambda: file.exists() and file.read_text(), "it"))
        )

    async def release(self):
        await asyncio.to_thread((self.root / "gate").write_text, "\n")

    @property
    def calls(self) -> list[str]:
        return file.read_text().splitlines() if (file := self.root / "calls").exists() else []

    def config(self):
        source = self._gateway.config | {"channels": {}}
        return check(self._gateway.config_path, source, Plugins())

    def updater(self) -> Updater:
        config = self.config()
        return Updater(lambda: config)


@pytest.fixture
def tools(gateway, model):
    with patch.dict(os.environ, gateway.env, clear=True):
        yield Tools(gateway)


async def test_a_check_is_cached_until_it_expires_or_an_update_succeeds(tools, monkeypatch):
    updates = tools.updater()
    assert await updates.check("claude") == [Check("claude", "1.0.0", "1.1.0", True, None)]
    await updates.check("claude")
    assert sorted(tools.calls) == ["--version", "view @anthropic-ai/claude-code version"]
    assert await updates.update("claude") == Outcome("claude", "1.0.0", "1.1.0", True)
    assert await updates.check("claude") == [Check("claude", "1.1.0", "1.1.0", False, None)]
    tools.set(latest="echo 1.2.0")
    monkeypatch.setattr(updater, "CACHED_FOR", 0)
    assert (await updates.check("claude"))[0].available


@pytest.mark.parametrize("version", ["echo 1.0.0; exit 1", "echo needs Node 20.1.0", "sleep 600"])
async def test_a_failing_garbled_or_hung_program_has_no_version(tools, version, monkeypatch):
    tools.set(version=version)
    if "sleep" in version:
        monkeypatch.setattr(agents, "VERSION_TIMEOUT", 0.1)
    (found,) = await tools.updater().check("claude")
    assert (found.installed, found.available) == (None, False) and found.problem
    with pytest.raises(UserError, match="unknown"):
        await tools.updater().update("claude")
    assert "update" not in tools.calls


async def test_a_missing_program_has_no_version(gateway, tools):
    gateway.agent["command"] = ["absent"]
    (found,) = await tools.updater().check("claude")
    assert found.installed is None and "absent" in found.problem


async def test_the_gateways_version_is_that_of_its_package(tools):
    version = await GatewayPackage(tools.config()).installed(CommandRunner(None, 0))
    assert version == metadata.version("coding-agent-gateway")


async def test_being_ahead_of_the_index_installs_nothing(tools):
    tools.set(version="echo 1.2.0-beta.1")
    assert not (await tools.updater().update("claude")).changed
    assert "update" not in tools.calls


@pytest.mark.parametrize("latest", ["true", "echo offline >&2; exit 1"])
async def test_an_index_that_gives_no_version_installs_nothing(tools, latest):
    tools.set(latest=latest)
    assert (await tools.updater().check("claude"))[0].latest is None
    with pytest.raises(UserError, match=r"index .* is unavailable"):
        await tools.updater().update("claude")
    assert "update" not in tools.calls


async def test_without_npm_the_programs_own_updater_decides(gateway, tools):
    (tools.root / "bin" / "npm").unlink()
    gateway.agent["env"]["PATH"] = f"{tools.root}/bin"
    tools.set(update="true")
    assert await tools.updater().update("claude") == Outcome("claude", "1.0.0", "1.0.0", False)
    assert tools.calls == ["--version", "update", "--version"]


async def test_an_unknown_name_or_a_missing_updater_runs_nothing(gateway, tools):
    with pytest.raises(UserError, match="unknown program"):
        await tools.updater().update("claude; touch x")
    gateway.agent["command"] = [str(claude_binary())]
    with pytest.raises(UserError, match="no updater"):
        await tools.updater().update("claude")
    assert not tools.calls
    assert (await tools.updater().check("claude"))[0].installed.startswith("2.")


async def test_a_shared_program_is_listed_once_and_a_second_copy_by_its_agent(gateway, tools):
    other = gateway.agent | {"command": [str(tools.package / "cli")]}
    gateway.config["agents"] |= {"same": gateway.agent, "other": other}
    assert list(await agents.programs(tools.config())) == ["claude", "claude.other"]


@pytest.mark.parametrize(
    ("update", "reason"), [("echo a; echo no room >&2; exit 1", "no room"), ("exit 7", "status 7")]
)
async def test_a_failure_gives_the_updaters_stderr_or_a_plain_reason(tools, update, reason):
    tools.set(update=update)
    with pytest.raises(UserError, match=f"claude failed: .*{reason}"):
        await tools.updater().update("claude")


async def test_an_updater_is_ended_with_its_children_at_the_deadline(tools):
    shell = CommandRunner(None, 1)
    with pytest.raises(UserError, match="did not finish within 1 s"):
        await shell.output(
            ["sh", "-c", f"sleep 600 & echo $! > {tools.root}/pid; wait"], os.environ
        )
    try:
        child = await tools.updating()
    except psutil.NoSuchProcess:
        pass
    else:
        await eventually(lambda: not is_alive(child), "the child to end")
    with pytest.raises(UserError, match="did not finish"):
        await shell.output(["true"], os.environ)


async def test_debris_is_cleared_and_nothing_else(tools):
    scope = tools.package.parent
    kept = {".claude-code-notes", ".another-AbCd1234", "claude-code-AbCd1234"}
    for name in (*kept, ".claude-code-AbCd1234"):
        (scope / name / "lib").mkdir(parents=True)
    await tools.updater().update("claude")
    assert {path.name for path in scope.iterdir()} == kept | {"claude-code"}


async def test_one_update_at_a_time_also_with_no_gateway(gateway, tools):
    tools.hold_updates()
    gateway.save()
    # A script's background job starts with Ctrl-C ignored.
    gateway.command = ["sh", "-c", 'trap "" INT; exec "$@"', "sh", *gateway.command]
    first = asyncio.create_task(gateway.cli("update", "claude"))
    process = await tools.updating()
    with pytest.raises(UserError, match="under way"):
        await tools.updater().update("claude")
    process.parent().terminate()
    assert (await first).code == 1 and not gateway.processes()
    tools.set(update="echo 'echo 1.1.0' > version")
    assert (await tools.updater().update("claude")).changed


async def test_chat_and_command_line_share_one_path_that_is_for_admins(gateway, tools, chat, cli):
    guest = gateway.chat("2")
    tools.hold_updates()
    await gateway.start()
    guest.say("/update claude")
    await guest.sees("Only an admin")
    assert "1.1.0 is available" in (await cli("update", "claude", "--check")).stdout
    chat.say("/update claude \N{EM DASH}check")
    await chat.press(await chat.offered("Update claude"), "Update claude")
    await tools.updating()
    assert tools.calls.count("--version") == 2  # The chat's check was the command line's.
    chat.say("/help")
    await chat.sees("/update")
    second = await cli("update", "claude")
    assert second.code == 1 and "under way" in second.stderr
    await tools.release()
    await chat.sees("Updated claude from 1.0.0 to 1.1.0")
    chat.say("/update *x*")
    await chat.sees(r"'\*x\*': unknown program")


async def test_a_crash_neither_cuts_an_updater_short_nor_leaves_the_chat_waiting(
    gateway, tools, chat
):
    tools.hold_updates()
    await gateway.start()
    chat.say("/update claude")
    await tools.updating()
    await gateway.kill(signal.SIGKILL)
    await gateway.start()
    await chat.sees("ended during the update")
    chat.say("/update claude")
    await chat.sees("Another update is under way")
    await tools.release()
    await eventually(lambda: "1.1.0" in (tools.root / "version").read_text(), "the update")


async def test_an_updater_that_installs_nothing_is_quoted(gateway, tools, chat):
    tools.set(update="echo 'Managed by *brew*.'; echo 'Run: brew upgrade' >&2")
    await gateway.start()
    chat.say("/update claude")
    assert (await chat.sees("stays at")).text.endswith(
        "Its updater said:\n```\nManaged by *brew*.\nRun: brew upgrade\n```"
    )
    assert "Managed by *brew*.\nRun: brew upgrade" in (await gateway.cli("update", "claude")).stdout


@pytest.mark.parametrize("how", ["path", "relative", "link", "argument", "interpreter", "PATH"])
async def test_nothing_that_a_confined_agent_can_write_is_run(gateway, tools, how):
    ran = gateway.root / "ran"
    own = script(gateway.workspace / "bin" / "claude", f"touch {ran}; echo 1.0.0")
    (link := gateway.root / "link").symlink_to(own)
    outer = script(gateway.root / "outer", "", interpreter=str(own))
    commands = {"path": [own], "relative": ["bin/claude"], "link": [link], "interpreter": [outer]}
    commands |= {"argument": ["sh", own], "PATH": ["claude"]}
    gateway.agent |= {"confine": True, "command": list(map(str, commands[how]))}
    os.environ["PATH"] = f"{own.parent}:{tools.root}/bin:/usr/bin:/bin"
    (found,) = await tools.updater().check("claude")
    assert not ran.exists()
    if how == "PATH":
        assert (found.installed, found.latest) == ("1.0.0", "1.1.0")
    else:
        assert "a confined agent can change" in found.problem


async def test_the_gateway_is_not_updated_from_a_folder_of_a_confined_agent(gateway, tools):
    (gateway.workspace / "pyproject.toml").write_text('[project]\nversion = "99.0"')
    gateway.agent["confine"] = True
    with patch.object(self_update, "origin_in", lambda _: Checkout(gateway.workspace, True)):
        package = GatewayPackage(tools.config())
    with pytest.raises(UserError, match="A confined agent can change"):
        await package.latest(CommandRunner(None, 10))
    assert "A confined agent can change" in package.unavailable_because
