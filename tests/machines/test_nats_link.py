"""The link through a real broker, its keys, and `gateway join`."""

import asyncio
import json
import shutil
import signal
import subprocess

import nats
import pytest

from gateway.host.tree import is_alive
from gateway.links import extra, keys
from gateway.links.ticket import Ticket
from gateway.testing import eventually
from tests.cli.helpers import in_process, mode
from tests.machines.link_helpers import links_of, reach, refusal
from tests.support.machines import Relay, program


async def test_the_host_outlasts_join_and_the_broker_but_not_ctrl_c(gateway, machines):
    build = await machines.add("build", "nats")
    async with links_of(gateway) as links, links_of(gateway) as of_a_command:
        async with reach(links, "build") as first, reach(of_a_command, "build") as second:
            host = await first.host_pid()
            assert await second.host_pid() == host and build.ticket in first.info.protected
            assert "Connected to the gateway, as build." in build.log
            again = await build.cli("join", str(build.ticket))
            assert again.code == 1 and "already running with this ticket" in again.stderr
            assert await build.kill(signal.SIGTERM) == 0
            assert await first.lost == await second.lost == "the link was closed"

        async def is_missed():  # The broker may take a call before it sees that `join` has gone.
            return "`gateway join` is not connected" in str(await refusal(links, "build"))

        await eventually(is_missed, "the broker to miss `gateway join`")

        await build.start()
        async with reach(links, "build") as reached:
            await machines.broker.kill()
            assert await reached.lost == "the link was closed"
        assert f"no broker listens at {machines.broker.url}" in str(await refusal(links, "build"))
        await machines.broker.start()
        async with reach(links, "build", patiently=True) as reached:
            assert await reached.host_pid() == host
    assert await build.kill(signal.SIGINT) == 0 and not build.processes()


async def test_both_ends_notice_a_broker_that_falls_silent(gateway, machines):
    build = await machines.add("build", "nats")
    await (relay := Relay(machines.broker.port)).open()
    gateway.config["fleet"]["url"] = f"nats://127.0.0.1:{relay.port}"
    async with links_of(gateway) as links:
        stream = await links.open("build")  # With no multiplexer, and so with no heartbeat.
        for each in (relay, build):
            each.cut()
        stream.write(bytes(8 << 20))
        assert await stream.reader.read() == b""
        await build.server.prints("was lost")
        await stream.close()
        for each in (relay, build):
            each.mend()
        async with reach(links, "build", patiently=True) as reached:
            assert reached.info.name == "build"
    await relay.close()


async def test_join_says_that_it_waits_for_the_gateway_only_once_it_would_hear_it(machines):
    build = await machines.add("build", "nats", start=False)
    build.relay.hangs_up_on = b".call "
    await build.start(until="was lost")
    assert "Waiting for the gateway" not in build.log


async def test_a_machine_neither_hears_nor_poses_as_another_or_the_gateway(machines):
    tickets = [Ticket.read((await machines.add(n, "nats", start=False)).ticket) for n in "ab"]
    own, other = (ticket.subjects for ticket in tickets)
    refused = []

    async def note(error):
        refused.append(str(error))

    options = {"error_cb": note, "allow_reconnect": False, "connect_timeout": 60}
    client = await nats.connect(machines.broker.url, nkeys_seed_str=tickets[0].seed, **options)
    await client.subscribe(own.down("call"))
    await client.publish(own.up("here"))
    deaf = [">", other.down("call"), other.up("here"), own.up(">"), "down.*.*.call"]
    mute = [other.up("here"), other.down("call"), own.down("call"), f"up.b.{own.key}.here"]
    for subject in deaf:
        await client.subscribe(subject)
    for subject in mute:
        await client.publish(subject)
    await eventually(lambda: len(refused) >= len(deaf + mute), state=lambda: str(refused))
    await client.close()
    assert [error.split('"')[1] for error in refused] == [s.lower() for s in deaf + mute]
    with pytest.raises(nats.errors.Error, match="Authorization Violation"):
        await nats.connect(machines.broker.url, nkeys_seed_str=keys.new_seed(), **options)


async def test_a_ticket_serves_one_computer_and_only_until_it_is_replaced(gateway, machines):
    build, other = await machines.add("build", "nats"), await machines.add("other", "nats")
    async with links_of(gateway) as links, reach(links, "other") as bystander:
        async with reach(links, "build") as reached:
            second = await other.cli("join", str(build.ticket))
            assert second.code == 1 and "belongs to the computer that used it" in second.stderr
            assert await reached.host_pid()
        await build.stop()
        assert (await other.cli("join", str(build.ticket))).code == 1
        assert "belongs to the computer that used it" in str(await refusal(links, "build"))

        await build.start()
        async with reach(links, "build") as reached:
            new = gateway.root / "new"
            added = await in_process(gateway, "machines", "add", "build", "--ticket", new, "--json")
            assert added.json()["replaced"]
            assert await reached.lost == "the link was closed"
        assert await build.server.process.wait() == 1 and "revoked or replaced" in build.log
        assert "revoked or replaced" in (await build.cli("join", str(build.ticket))).stderr

        shutil.copy(new, build.ticket)
        await build.start(until="refuses the key")
        await machines.broker.reload()
        async with reach(links, "build", patiently=True) as reached:
            assert machines.broker.keys.revoke("build")
            await reached.lost
        assert "gateway machines add build" in str(await refusal(links, "build"))
        assert await bystander.host_pid()


def certificates(folder):
    """A private authority in ca.pem, with its key, and a server's cert.pem and key.pem."""

    def make(name, key, out, *more):
        common = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2".split()  # noqa: SIM905
        argv = [program("openssl"), *common, "-subj", f"/CN={name}", "-keyout", key, "-out", out]
        subprocess.run([*argv, *more], cwd=folder, check=True, capture_output=True)

    make("authority", "ca.key", "ca.crt", "-addext", "keyUsage=keyCertSign")
    signed = ("-CA", "ca.crt", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE")
    make("broker", "key.pem", "cert.pem", *signed, "-addext", "subjectAltName=IP:127.0.0.1")
    (folder / "ca.pem").write_text("".join((folder / n).read_text() for n in ("ca.key", "ca.crt")))


async def test_the_commands_set_up_tls_with_a_private_authority(gateway, machines):
    build, broker = await machines.add("build", "nats", start=False), machines.broker
    certificates(folder := machines.folder)
    fleet = gateway.config["fleet"]
    fleet |= {"url": f"tls://127.0.0.1:{broker.port}", "ca": str(folder / "ca.pem")}
    async with links_of(gateway) as links:  # This broker offers no TLS.
        assert "secure connection" in str(await refusal(links, "build"))
    await broker.kill()

    await in_process(gateway, "machines", "add", "build", "--ticket", build.ticket)
    ticket = build.ticket.read_text()
    assert mode(build.ticket) == 0o600 and "CERTIFICATE" in ticket and "PRIVATE" not in ticket
    paths = ("--tls-cert", folder / "cert.pem", "--tls-key", folder / "key.pem")
    printed = (await in_process(gateway, "machines", "broker-config", *paths)).stdout
    kept = "".join(file.read_text() for file in (gateway.state_dir / keys.FOLDER).iterdir())
    assert json.loads(ticket)["seed"] not in printed + kept
    assert broker.keys.gateway_seed() not in printed + ticket
    broker.config_path.write_text(printed)
    await broker.run([program("nats-server"), "-c", broker.config_path], "Server is ready")
    build.url = fleet["url"]
    await build.start()
    async with links_of(gateway) as links, reach(links, "build") as reached:
        assert await reached.host_pid()
    del fleet["ca"]
    async with links_of(gateway) as links:
        assert "is not trusted" in str(await refusal(links, "build"))


async def test_stop_on_a_machine_ends_join_and_its_hosts_wherever_their_state_is(gateway, machines):
    build = await machines.add("build", "nats", start=False)
    build.root = build.home / "elsewhere"
    await build.start("--state-dir", build.root)
    async with links_of(gateway) as links, reach(links, "build") as reached:
        assert await reached.host_pid() and reached.info.state_dir.parent == build.root
        running = [*build.processes(), *build.bridges()]
        assert (await build.cli("stop")).stdout == "Stopped.\n"
        assert not any(map(is_alive, running))
    assert await asyncio.wait_for(build.server.process.wait(), 60) == 0


async def test_a_missing_extra_is_named(gateway, monkeypatch):
    gateway.config |= {"fleet": {"url": "nats://127.0.0.1:1"}, "machines": {"build": {}}}
    monkeypatch.setattr(extra, "find_spec", lambda name: None)
    async with links_of(gateway) as links:
        assert "pip install 'coding-agent-gateway[nats]'" in str(await refusal(links, "build"))
    assert "[nats]" in (await in_process(gateway, "machines", "broker-config")).stderr
