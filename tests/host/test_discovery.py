"""Finding the one host of a state directory, or starting it."""

import asyncio
import os
import shutil
import stat
import subprocess
import sys

import psutil
import pytest

from gateway.host import ownership, paths
from gateway.host.identity import PROTOCOL, build_id
from gateway.hosts import connection
from gateway.hosts.client import HostClient, HostInfo, HostUnavailable, stop_everything
from tests.host.hosts import ENV, ROOT, alive, crash_host, gone, shell
from tests.host.services import ServiceClient


def mode(path) -> int:
    return stat.S_IMODE(path.stat().st_mode)


async def test_every_spelling_of_a_deep_directory_reaches_the_same_host(hosts, monkeypatch):
    hosts.state_dir = hosts.directory / ("deep" * 30) / ("é" * 60)
    info = await hosts.client().ping()
    (hosts.directory / "link").symlink_to(hosts.state_dir)
    monkeypatch.chdir(hosts.directory)

    for spelling in ("link", hosts.state_dir / "host" / ".."):
        async with HostClient(spelling, start=False) as client:
            assert await client.ping() == info
    socket = paths.socket_path(hosts.state_dir, "host")
    assert len(os.fsencode(socket)) <= 103
    assert (mode(socket), mode(socket.parent)) == (0o600, 0o700)
    assert socket != paths.socket_path(hosts.state_dir.parent, "host")
    assert socket != paths.socket_path(hosts.state_dir, "control")


async def test_the_socket_and_token_are_private(hosts, client):
    hosts.files.chmod(0o755)
    await client.ping()

    assert (mode(hosts.socket), mode(hosts.files / "token"), mode(hosts.files)) == (
        0o600,
        0o600,
        0o700,
    )


def test_a_link_is_not_accepted_as_a_private_directory(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path)
    with pytest.raises(PermissionError, match="link must be a directory"):
        paths.private_dir(tmp_path / "link")


async def test_a_started_host_is_detached_and_inherits_no_secrets(client, monkeypatch):
    monkeypatch.setenv("BOT_TOKEN", "s3cret")
    info = await client.ping()

    host = psutil.Process(info.pid)
    assert info == client.info == HostInfo(host.pid, PROTOCOL, build_id())
    assert "gateway.host" in host.cmdline()
    assert "BOT_TOKEN" not in host.environ()
    assert host.ppid() != os.getpid()
    assert os.getsid(host.pid) != os.getsid(0)


async def test_a_look_only_client_starts_no_host(hosts):
    with pytest.raises(HostUnavailable, match="no host is running"):
        await hosts.client(start=False).ping()
    await hosts.client().shutdown()
    await stop_everything(hosts.state_dir)

    assert not paths.log_path(hosts.state_dir).exists()


async def test_a_client_gives_up_naming_the_socket_and_the_log(hosts, client, monkeypatch):
    monkeypatch.setattr(connection, "CONNECT_TIMEOUT", 0.5)
    lock = ownership.take_lock(hosts.state_dir)
    try:
        with pytest.raises(HostUnavailable) as failure:
            await client.ping()
    finally:
        os.close(lock)

    assert str(hosts.socket) in str(failure.value)
    assert str(paths.log_path(hosts.state_dir)) in str(failure.value)


async def test_racing_clients_share_one_host_and_one_token(hosts):
    infos = await asyncio.gather(*(hosts.client().ping() for _ in range(4)))

    assert ownership.live_hosts(hosts.state_dir) == list({info.pid for info in infos})
    assert len(bytes.fromhex((hosts.files / "token").read_text())) == 32
    assert "listening again" not in hosts.log


async def test_a_second_host_exits_and_leaves_the_socket_alone(hosts, client):
    await client.ping()
    before = hosts.socket.stat()

    loser = hosts.process(sys.executable, "-m", "gateway.host", str(hosts.state_dir))
    await gone(loser.pid)

    assert loser.wait() == ownership.ALREADY_RUNNING
    assert os.path.samestat(hosts.socket.stat(), before)


async def test_a_dead_hosts_socket_and_lock_are_reclaimed_and_its_token_kept(hosts, client):
    await crash_host(client)
    token = (hosts.files / "token").read_text()
    assert client.info is None
    assert hosts.socket.exists()

    pid = (await client.ping()).pid
    assert [path.name for path in (hosts.files / "claims").iterdir()] == [str(pid)]
    assert (hosts.files / "token").read_text() == token


async def test_a_host_whose_socket_and_token_were_deleted_is_reached_again(hosts, client):
    pid = await shell(client, "a", "cat")
    hosts.socket.unlink()
    (hosts.files / "token").unlink()

    assert await hosts.client().ping() == await client.ping()
    assert alive(pid)
    assert mode(hosts.socket) == 0o600
    assert "already has a host" not in hosts.log


async def test_two_hosts_are_both_named_and_the_older_leaves_the_newer_its_socket(hosts):
    older = await hosts.host()
    (hosts.files / "lock").unlink()
    newer = await hosts.host()

    with pytest.raises(HostUnavailable) as conflict:
        await hosts.client().ping()
    assert str(older.pid) in str(conflict.value)
    assert str(newer.pid) in str(conflict.value)

    older.terminate()
    await gone(older.pid)
    assert (await (await hosts.dial()).ask("ping"))["pid"] == newer.pid


def test_the_build_id_follows_the_hosts_source_and_nothing_else(tmp_path):
    package = tmp_path / "gateway"
    shutil.copytree(ROOT / "gateway", package, ignore=shutil.ignore_patterns("__pycache__"))

    def build_after_changing(name: str) -> str:
        with (package / name).open("a") as source:
            source.write("# changed\n")
        program = "from gateway.host.identity import build_id; print(build_id(), end='')"
        return subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)

    assert build_after_changing("__init__.py") == build_id()
    assert build_after_changing("hosts/client.py") == build_id()
    assert build_after_changing("base/logs.py") == build_id()
    assert (changed := build_after_changing("host/spool.py")) != build_id()
    assert build_after_changing("base/backoff.py") != changed


async def test_the_host_imports_little_and_nothing_once_it_serves(hosts):
    prelude = """
import sys
before = set(sys.modules)
import gateway.host.__main__, atexit
loaded = set(sys.modules) - before
atexit.register(lambda: print("late:", set(sys.modules) - before - loaded, file=sys.stderr))
print("loaded:", *loaded, file=sys.stderr)
"""
    await hosts.host(prelude=prelude)
    client = hosts.client(controller=True)
    await shell(client, "a", "echo hello; cat")
    await client.read("a", 0, wait=30)
    await client.run(["true"], cwd="/", env=ENV, timeout=30)
    await client.forget("a")
    services = ServiceClient(client, hosts.directory)
    async with await asyncio.start_server(lambda _, peer: peer.close(), "127.0.0.1") as server:
        port = server.sockets[0].getsockname()[1]
        await services.start("echo up; cat", ready={"log": "up", "port": port, "host": "localhost"})
    await services.log()
    await client.shutdown()

    loaded = hosts.log.splitlines()[0].split()[1:]
    packages = {name.partition(".")[0] for name in loaded if not name.startswith("_")}
    assert packages - sys.stdlib_module_names == {"gateway", "psutil"}
    assert {name.split(".")[1] for name in loaded if name.startswith("gateway.")} == {
        "host",
        "base",
    }
    assert [name for name in loaded if name.startswith("gateway.base.")] == ["gateway.base.backoff"]
    assert "gateway.hosts.client" not in loaded
    assert "late: set()" in hosts.log
