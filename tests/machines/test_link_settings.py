"""The keys and commands of links, where no link is needed."""

import pytest
from pydantic import ValidationError

from gateway.config.machines import FleetSettings, MachineSettings
from gateway.links import keys, ssh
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
