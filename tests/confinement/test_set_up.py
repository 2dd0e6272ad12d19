"""`gateway confine setup` and `gateway init`, with a registry on loopback."""

import io
import json
import shutil
import tarfile
import tomllib
from pathlib import Path

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as Server

from gateway_confine import checks, installation
from gateway_confine.installation import PACKAGE, VERSION
from tests.cli.helpers import in_process, script
from tests.cli.test_init import Terminal
from tests.support.confinement import SRT, require_runtime
from tests.support.telegram_api import TelegramAPI


def tarball(marker):
    """A package of the runtime's name that starts the real one, and has an install script."""
    manifest = {"name": PACKAGE, "version": VERSION, "bin": {"srt": "dist/cli.js"}}
    manifest["scripts"] = {"postinstall": f"touch {marker}"}
    program = f"#!/usr/bin/env node\nimport({json.dumps(str(SRT.resolve()))})\n"
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as tar:
        for name, text in (("package.json", json.dumps(manifest)), ("dist/cli.js", program)):
            header = tarfile.TarInfo(f"package/{name}")
            header.size = len(text)
            tar.addfile(header, io.BytesIO(text.encode()))
    return manifest, packed.getvalue()


@pytest.fixture
async def registry(gateway):
    require_runtime()
    manifest, packed = tarball(gateway.root / "script-ran")

    async def answer(request):
        if server.closed_for_business:
            raise web.HTTPForbidden
        if request.path.endswith(".tgz"):
            return web.Response(body=packed)
        release = manifest | {"dist": {"tarball": str(server.make_url("/srt.tgz"))}}
        return web.json_response({"name": PACKAGE, "versions": {VERSION: release}})

    app = web.Application()
    app.router.add_get("/{path:.*}", answer)
    async with Server(app) as server:
        server.closed_for_business = False
        gateway.env["npm_config_registry"] = str(server.make_url("/"))
        gateway.env["PATH"] += f":{Path(shutil.which('npm')).parent}"
        yield server


def test_the_tests_run_the_version_that_is_installed_for_users():
    listed = json.loads((SRT.parents[2] / "package.json").read_text())["dependencies"]
    assert listed[PACKAGE] == VERSION


async def test_set_up_installs_the_pin_once_and_runs_no_script(gateway, registry):
    gateway.save()
    folder = installation.folder(gateway.state_dir)
    manifest = folder / "node_modules" / PACKAGE / "package.json"
    first = await in_process(gateway, "confine", "setup")
    assert first.code == 0 and f"Installed the sandbox runtime {VERSION}" in first.stdout
    assert "`confine = true`" in first.stdout and not (gateway.root / "script-ran").exists()
    files = [file for file in folder.rglob("*") if file.is_file()]
    assert not [file for file in files if f":{registry.port}" in file.read_text()]

    registry.closed_for_business = True
    assert (await in_process(gateway, "confine", "setup", "--json")).json()["ok"]

    manifest.write_text(manifest.read_text().replace(VERSION, "0.0.1"))
    outdated = checks.check(gateway.state_dir, gateway.env["PATH"])[0]
    assert outdated.level == "warning" and "version 0.0.1" in outdated.text
    failed = await in_process(gateway, "confine", "setup")
    assert failed.code == 1 and "403" in failed.stdout
    assert [*folder.iterdir()] == [folder / "node_modules"] and installation.own(gateway.state_dir)

    registry.closed_for_business = False
    assert (await in_process(gateway, "confine", "setup")).code == 0
    assert checks.version_of(installation.own(gateway.state_dir)) == VERSION


@pytest.mark.skipif(not Path("/proc/sys").exists(), reason="these packages are Linux's")
async def test_set_up_names_what_the_system_lacks(gateway, monkeypatch):
    programs = gateway.root / "bin"
    script(programs / "apt-get", "exit 1")
    gateway.env["PATH"] = str(programs)
    gateway.save()
    bare = await in_process(gateway, "confine", "setup")
    assert bare.code == 1 and "apt-get install bubblewrap nodejs npm ripgrep socat`" in bare.stdout

    script(programs / "node", "echo v20.10.0")
    script(programs / "bwrap", "echo 'bwrap: setting up uid map: Permission denied' >&2; exit 1")
    mark, switch = gateway.root / ".dockerenv", gateway.root / "restrict"
    monkeypatch.setattr(checks, "_CONTAINER_MARKS", [mark])
    monkeypatch.setattr(checks, "_APPARMOR_SWITCH", switch)
    for file, fix in (
        (None, "max_user_namespaces"),
        (switch, "apparmor_parser"),
        (mark, "seccomp"),
    ):
        if file:
            file.write_text("1\n")
        said = (await in_process(gateway, "confine", "setup")).stdout
        assert "is v20.10.0" in said and "uid map: Permission denied" in said and fix in said


async def test_init_offers_confinement_sets_it_up_and_checks_the_agent_inside(gateway, registry):
    async with TelegramAPI() as telegram:
        gateway.env["TELEGRAM_BOT_TOKEN"] = telegram.token
        gateway.env["GATEWAY_STATE_DIR"] = str(gateway.state_dir)
        flags = ("--channel=telegram", f"--set=channel.api_url={telegram.url}", "--user=5")
        terminal = Terminal(gateway, "init", *flags)
        await terminal.answer("The folder")
        await terminal.answer("Confine the agent?", "y")
        await terminal.answer("without asking for approvals? [Y/n]")
        await terminal.answer("[claude]")
        for said in ("Installed the sandbox runtime", "Its sandbox starts", "is signed in"):
            await terminal.shows(said)
        await terminal.shows("gateway run")
        assert await terminal.exit_code() == 0
    agent = tomllib.loads(gateway.config_path.read_text())["agents"]["main"]
    assert (agent["confine"], agent["permissions"]) == (True, "bypass")


async def test_init_leaves_signing_in_for_the_end_when_its_command_works(gateway):
    require_runtime()
    async with TelegramAPI() as telegram:
        del gateway.env["ANTHROPIC_API_KEY"]
        gateway.env["TELEGRAM_BOT_TOKEN"] = telegram.token
        gateway.env["GATEWAY_STATE_DIR"] = str(gateway.state_dir)
        gateway.env["PATH"] = f"{SRT.parent}:{gateway.env['PATH']}"
        flags = ("--channel=telegram", f"--set=channel.api_url={telegram.url}", "--user=5")
        agent = ("--backend=claude", "--workspace=.", "--set=agent.confine=true")
        terminal = Terminal(gateway, "init", *flags, *agent)
        await terminal.shows("Then start it")
        assert await terminal.exit_code() == 0
    before, after = terminal.shown.split("The agent is not ready yet")
    assert "Its sandbox starts" in before and "not signed in" not in before
    assert "gateway shell claude auth login" in after
