"""The processes of an installation are found, and only those, after its files are deleted."""

import os
import resource
import shutil
import subprocess
import sys

import psutil
import pytest

from gateway.host import registry
from gateway.host.tree import is_alive
from gateway.hosts.client import HostClient, stop_everything
from gateway.testing import eventually
from tests.host.hosts import ENV, TIMEOUT, alive, crash_host, shell
from tests.host.services import ServiceClient
from tests.support.machines import in_user_namespace


@pytest.fixture
async def children(gateway):
    """Starts an agent, a service and a detached service, and returns their client and pids."""
    async with HostClient(gateway.state_dir) as client:

        async def start():
            services = ServiceClient(client, gateway.workspace)
            services.environment["SCRATCH_INSTALLATION"] = str(gateway.root)
            started = [
                await services.start("sleep 600", "kept", persist=True, restart="always"),
                await services.start("sleep 600", "detached", detached=True),
            ]
            agent = await client.spawn("a", ["sleep", "600"], cwd="/", env=services.environment)
            return client, [agent, *(service["pid"] for service in started)]

        yield start


@pytest.fixture(autouse=True)
def no_inode_reuse(gateway):
    """A new folder with the old one's inode has its fingerprint, and would need no registry."""
    gateway.state_dir.mkdir(0o700)
    descriptor = os.open(gateway.state_dir, os.O_RDONLY)
    yield
    os.close(descriptor)


async def test_a_gateway_without_its_lock_file_is_found_and_is_the_only_one(gateway, cli):
    gateway.command = ["sh", "-c", 'ulimit -Sn 256; exec "$@"', "sh", *gateway.command]
    await gateway.start()
    (gateway.state_dir / "gateway.lock").unlink()

    pid = (await cli("status", "--json")).json()["pid"]
    if hasattr(psutil.Process, "rlimit"):
        assert psutil.Process(pid).rlimit(resource.RLIMIT_NOFILE)[0] > 256
    second = await gateway.cli("run")
    assert second.code == 1 and f"pid {pid}" in second.stderr
    assert (await gateway.cli("stop", "--json")).json() == {"stopped": True, "pid": pid}
    assert not gateway.processes()


async def test_without_the_folder_status_says_so_and_stop_ends_all_but_another_installation(
    gateway, cli, children, tmp_path
):
    await gateway.start()
    _, pids = await children()
    async with HostClient(tmp_path / "state") as other:
        try:
            bystander = await shell(other, "a", "cat")
            shutil.rmtree(gateway.state_dir)

            status = await cli("status")
            assert status.code == 1 and "deleted" in status.stderr
            assert (await gateway.cli("stop")).stdout == "Stopped.\n"
            assert not gateway.processes() and not any(map(alive, pids))
            assert alive(bystander)
        finally:
            await stop_everything(tmp_path / "state")
    assert "stopping every agent" in gateway.log


@pytest.mark.parametrize("host", ["frozen", "dead"])
async def test_stop_needs_neither_the_folder_nor_a_working_host(gateway, cli, children, host):
    gateway.save()
    client, pids = await children()
    process = psutil.Process(client.info.pid)
    process.suspend() if host == "frozen" else await crash_host(client)
    shutil.rmtree(gateway.state_dir)

    status = await cli("status")
    assert status.code == 3 and (f"pid {process.pid}" in status.stdout) == (host == "frozen")
    assert (await gateway.cli("stop")).code == 0
    assert not is_alive(process) and not any(map(alive, pids))


async def test_an_installation_that_cannot_see_our_processes_does_not_hide_them_from_stop(
    gateway, children, tmp_path
):
    gateway.save()
    client, (agent, _, detached) = await children()
    await crash_host(client)
    shutil.rmtree(gateway.state_dir)

    stop_other = [sys.executable, "-m", "gateway", "stop"]
    (tmp_path / ".local/state/gateway").mkdir(parents=True)
    env = ENV | {"HOME": str(tmp_path)}
    subprocess.run([*in_user_namespace(), *stop_other], env=env, check=True, timeout=TIMEOUT)
    assert alive(agent) and alive(detached)

    assert (await gateway.cli("stop")).code == 0
    assert not alive(agent) and not alive(detached)
    assert not registry.entries(gateway.state_dir)


@pytest.mark.parametrize("deleted", [".", "host"], ids=["folder", "contents"])
async def test_a_new_gateway_ends_what_belongs_to_the_deleted_files(gateway, children, deleted):
    client, pids = await children()
    pids.append(client.info.pid)
    shutil.rmtree(gateway.state_dir / deleted)

    await gateway.start()
    await eventually(lambda: not any(map(alive, pids)), "the old processes to end")


@pytest.mark.parametrize("command", ["stop", "run"])
async def test_a_host_of_the_first_release_is_found_though_it_is_not_listed(
    gateway, cli, children, command
):
    gateway.save()
    client, (agent, service, detached) = await children()
    host = client.info.pid
    psutil.Process(detached).kill()
    for entry in registry.entries(gateway.state_dir):
        entry.path.unlink()
    shutil.rmtree(gateway.state_dir)

    try:
        assert f"pid {host}" in (await cli("status")).stdout
        await (gateway.cli("stop") if command == "stop" else gateway.start())
        assert not any(map(alive, [host, agent, service]))
    finally:
        if alive(host):
            psutil.Process(host).terminate()
