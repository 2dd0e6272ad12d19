"""The link through the real ssh and sshd."""

import asyncio
import sys

import psutil
import pytest

from gateway.host.tree import is_alive
from gateway.testing import eventually
from tests.cli.helpers import script
from tests.machines.link_helpers import links_of, reach, refusal
from tests.support.machines import Machines, program


@pytest.fixture
async def build(gateway):
    async with Machines(gateway) as machines:
        yield await machines.add("build", "ssh")


def clients(build):
    found = psutil.process_iter(["name", "cmdline"])
    ours = [p for p in found if str(build.ssh_config) in (p.info["cmdline"] or ())]
    return [p for p in ours if p.info["name"] == "ssh" and is_alive(p)]


async def test_a_plain_destination_gives_a_logins_path_despite_its_chatter(
    gateway, build, monkeypatch
):
    wrapper = gateway.root / "bin" / "ssh"
    script(wrapper, f'exec {program("ssh")} -F {build.ssh_config} "$@"')
    monkeypatch.setenv("PATH", f"{wrapper.parent}:/usr/bin:/bin")
    monkeypatch.setenv("OURS", "the-admin-key")
    for name in (sent_by_default := {"LANG", "LC_TIME"}):
        monkeypatch.setenv(name, "C")
    gateway.config["http"] = {"admin_key": "the-admin-key"}
    build.settings["ssh"] = "build"
    (build.home / ".profile").write_text("echo Hello; printf 'no end of line'; PATH=/mine:$PATH\n")
    async with links_of(gateway) as links:
        async with reach(links, "build") as first, reach(links, "build") as second:
            assert await first.host_pid() == await second.host_pid()
            variables = first.info.environment
            assert variables["PATH"].startswith("/mine:") and variables["HOME"] == str(build.home)
            assert not [name for name in variables if "GATEWAY" in name]
            withheld = {"OURS", *sent_by_default}
            assert [withheld & ssh.environ().keys() for ssh in clients(build)] == [set(), set()]
        assert not clients(build)
        await eventually(lambda: not build.bridges(), "the bridges to end")
    assert build.processes()
    assert (await build.cli("stop")).stdout == "Stopped.\n" and not build.processes()


async def test_each_of_a_newcomers_mistakes_is_named(gateway, build):
    async def why():
        async with links_of(gateway) as links:
            return await refusal(links, "build")

    build.program.rename(moved := build.home / "it's here")
    build.settings["program"] = "no-such-gateway"
    assert "no-such-gateway" in str(error := await why()) and "`program`" in str(error)
    build.settings["program"] = f"~/{moved.name}"
    async with links_of(gateway) as links, reach(links, "build") as reached:
        assert reached.info.home == build.home

    (build.folder / "user_key.pub").write_text("")
    assert "Permission denied" in str(error := await why()) and error.retry_after >= 60
    (build.folder / "known_hosts").write_text("")
    assert "Host key verification failed. Run `ssh -F" in str(await why())
    await build.kill()
    assert "onnection" in str(error := await why()) and not error.retry_after
    assert not clients(build)


async def test_no_ssh_outlives_a_killed_gateway_even_across_a_partition(gateway, build):
    holder = f"""
import asyncio, os
from gateway.config.machines import MachineSettings
from gateway.links import ssh
async def main():
    stream = await ssh.open_stream(MachineSettings(**{build.settings!r}), os.environ)
    print("open", flush=True)
    await stream.reader.read()
asyncio.run(main())
"""
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-c", holder, stdout=asyncio.subprocess.PIPE
    )
    assert await process.stdout.readline() == b"open\n" and clients(build)
    build.cut()
    process.kill()
    await process.wait()
    await eventually(lambda: not clients(build), "ssh to end")
