"""The typed client, on a real host."""

import json
from dataclasses import asdict
from types import SimpleNamespace

import pytest

from gateway.api import ServiceClient, ServiceSpec
from tests.host.hosts import ENV


@pytest.fixture
def replies():
    """What the host has answered, with each status moved to the top."""
    return []


@pytest.fixture
def services(client, replies):
    async def host(op, **fields):
        reply = await client.request(op, **fields)
        replies.append(reply.get("service", {}) | reply)
        replies[-1].pop("service", None)
        return reply

    def environment(agent):
        return ENV | {"AGENT": str(agent)}

    return ServiceClient(SimpleNamespace(host=host, environment=environment))


def spec(script, **fields):
    return ServiceSpec(name="s", program="sh", args=["-c", script], cwd="/", **fields)


async def test_every_result_holds_all_that_the_host_answered(services, replies, client):
    def whole(result):
        fields = json.loads(json.dumps(asdict(result)))
        assert fields.pop("terminal", None) is None
        assert fields == replies[-1]
        return result

    echo = spec("echo up $AGENT; cat", pty=False, ready={"log": "up .*"})
    assert whole(await services.start("w", echo, agent="main")).ready_match == "up main"
    assert await client.attached_services() == 1
    assert whole(await services.describe(None, "s")).spec.args == echo.args
    cursor = whole(await services.send("w", "s", text="hello", keys=("enter",))).cursor
    assert whole(await services.wait("w", "s", pattern="h.*o", cursor=cursor)).match == "hello"
    assert whole(await services.logs("w", "s", head=True, lines=1)).text == "up main\n"
    assert whole(await services.restart("w", "s")).ready_match == "up None"
    assert [status.live for status in await services.list("w")] == [True]
    assert not whole(await services.stop("w", "s")).live
    assert await client.attached_services() == 0


async def test_a_terminals_output_comes_as_bytes_and_an_end_as_a_completion(services):
    await services.start("w", spec(r"printf '\033[1mbold'; exit 3"), owner={"session": "a"})
    (completion,) = await services.completions(30)
    assert (completion.service.owner, completion.service.exit_code) == ({"session": "a"}, 3)
    await services.acknowledge(completion.id)
    assert not await services.completions(0)

    terminal = (await services.logs("w", "s", raw=True)).terminal
    assert (terminal.output, terminal.columns, terminal.rows) == (b"\x1b[1mbold", 120, 40)
