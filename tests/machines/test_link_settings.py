"""The keys and commands of links, where no link is needed."""

import json

import pytest
from pydantic import ValidationError

from gateway.api import AgentSettings, Executable, Launch, LaunchError
from gateway.config.machines import FleetSettings, MachineSettings
from gateway.links import keys, ssh
from gateway.links.ticket import Ticket
from tests.cli.helpers import in_process


@pytest.mark.parametrize(
    "url",
    [
        *("nats://example.org", "nats://10.0.0.1:4222", "nats://localhost.example.org"),
        *("nats://127.0.0.1@example.org", "tls://me:secret@example.org", "ws://localhost"),
        *("example.org:4222", "tls://", "tls://example.org:99999", "tls://example.org/path"),
    ],
)
def test_a_broker_is_on_loopback_or_behind_tls(url):
    with pytest.raises(ValidationError, match="tls://"):
        FleetSettings(url=url)


@pytest.mark.parametrize("value", ["-v", " -v", "-p 22 me@host", [], ["ssh", "host"], ["-4"], 22])
def test_a_destination_is_never_an_option(value):
    with pytest.raises(ValidationError, match="destination"):
        MachineSettings(ssh=value)


def test_options_come_before_the_end_of_options():
    argv = ssh.command(MachineSettings(ssh=["-p", "2222", "me@host"]))
    assert argv[-5:-1] == ["-p", "2222", "--", "me@host"]


@pytest.mark.parametrize("damaged", ["seed", "ca"])
def test_a_damaged_ticket_is_not_taken_for_a_fault_of_the_broker(tmp_path, damaged):
    seed, file = keys.new_seed(), tmp_path / "ticket"
    damage = {
        "seed": seed[:20] + ("B" if seed[20] == "A" else "A") + seed[21:],
        "ca": "-----BEGIN CERTIFICATE-----\nMIIB\n",
    }
    ticket = {"machine": "build", "url": "tls://example.org", "seed": seed, "ca": ""}
    file.write_text(json.dumps(ticket))
    assert Ticket.read(file).seed == seed
    file.write_text(json.dumps(ticket | {damaged: damage[damaged]}))
    with pytest.raises(ValueError, match="damaged"):
        Ticket.read(file)


async def test_a_missing_program_is_said_to_be_missing_there(tmp_path):
    agent = AgentSettings(backend="any", workspace=tmp_path, machine="build")
    with pytest.raises(LaunchError, match=r"`absent` on its machine \(build\)\. Install it\."):
        await Executable(command=["absent"], install="Install it.").find(
            Launch(agent=agent, env={})
        )


async def test_bad_input_changes_no_key_and_no_file(gateway):
    async def error(*arguments):
        result = await in_process(gateway, *arguments)
        assert result.code, result
        return result.stderr

    gateway.config["channels"] = {}
    gateway.save()
    ticket, add = gateway.root / "ticket", ("machines", "add")
    assert "[fleet]" in await error(*add, "build", "--ticket", ticket)
    gateway.config |= {"fleet": {"url": "tls://example.org"}, "machines": {"far": {"ssh": "far"}}}
    gateway.save()
    assert "reached by ssh" in await error(*add, "far", "--ticket", ticket)
    assert "letters" in await error(*add, "../up", "--ticket", ticket)
    assert "no folder" in await error(*add, "build", "--ticket", ticket / "below")
    assert "is no ticket" in await error(*add, "build", "--ticket", gateway.config_path)
    assert not keys.Keys(gateway.state_dir).all() and not ticket.exists()

    printed = (await in_process(gateway, "machines", "broker-config")).stdout
    assert 'host: "0.0.0.0"\nport: 4222\n' in printed and "tls {" in printed
    await in_process(gateway, *add, "build", "--ticket", ticket)
    assert "is no ticket" in (await gateway.cli("join", str(gateway.config_path))).stderr
    plain = await gateway.cli("join", str(ticket), "--url", "nats://0.0.0.0:1")
    assert plain.code == 2 and "loopback only" in plain.stderr
