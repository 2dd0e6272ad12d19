"""The socket: losing it, leaving it, wrong tokens and proxies."""

import asyncio
import gc

import pytest

from gateway.api import Button, WrongToken
from gateway.testing import eventually
from gateway_slack import connection
from gateway_slack.channel import SlackChannel
from tests.support.chat_inlet import outgoing, running
from tests.support.proxy import Proxy, use_variables
from tests.support.slack_bot import closed, post, settings_for


@pytest.fixture(autouse=True)
async def nothing_is_left_behind(monkeypatch, caplog):
    monkeypatch.setattr(connection, "_CHECK_EVERY", 0.02)
    yield
    gc.collect(1)
    assert not [r for r in caplog.get_records("call") + caplog.records if "Unclosed" in r.message]


async def no_tasks_of_the_channel():
    def left():
        files = (task.get_coro().cr_code.co_filename for task in asyncio.all_tasks())
        return [file for file in files if "slack_sdk" in file or "gateway_slack" in file]

    await eventually(lambda: not left(), "the tasks to end", state=left)


@pytest.mark.parametrize("asked", [False, True])
async def test_a_lost_socket_is_replaced_and_costs_nothing(api, channel, inlet, monkeypatch, asked):
    envelopes, ended = connection.Connection.envelopes, asyncio.Event()

    async def noting_the_end(self, heard):
        try:
            async for envelope in envelopes(self, heard):
                yield envelope
        finally:
            ended.set()

    monkeypatch.setattr(connection.Connection, "envelopes", noting_the_end)
    card = await post(channel, api.dm(), "Run it?", buttons=((Button("Deny", "/deny"),),))
    async with running(channel, inlet):
        inlet.gate.clear()
        inlet.toast = "Denied."
        api.press(api.message(api.dm(), card), "Deny")
        await eventually(lambda: inlet.presses, "the press", changed=inlet.changed)
        api.send_disconnect() if asked else api.disconnect()
        await ended.wait()
        inlet.gate.set()  # A press is in no history, so this one must still be finished.
        await closed(api)
        api.user_says(api.dm(), "between sockets")
        await inlet.got("between sockets")
        assert (api.socket.opened, api.socket.open_count) == (2, 1)
    assert [message.text for message in api.ephemerals] == ["Denied."]
    assert inlet.troubles == ([] if asked else ["the connection to Slack was lost"])
    await closed(api)
    await no_tasks_of_the_channel()


async def test_a_cancellation_at_any_step_leaves_nothing(api, channel, inlet):
    """The steps are turns of the event loop, while a message arrives and the socket closes."""
    for steps in range(40):
        inlet.healthy = False
        task = asyncio.create_task(channel.run(inlet))
        await eventually(lambda: inlet.healthy, "a healthy channel", changed=inlet.changed)
        api.user_says(api.group(), "talk", user_id=api.person(1))
        if steps % 2:
            api.send_disconnect()
        for _ in range(steps // 2):
            await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task], timeout=10)
        assert task.cancelled()
        await closed(api)
    await no_tasks_of_the_channel()


@pytest.mark.parametrize(
    ("wrong", "advice"),
    [({"token": "xoxb-old"}, "OAuth & Permissions"), ({"app_token": "xapp-old"}, "app-level")],
)
async def test_a_wrong_token_is_named(api, inlet, wrong, advice):
    channel = SlackChannel(settings_for(api, **wrong))
    with pytest.raises(WrongToken, match=advice):
        await channel.run(inlet)
    [finding] = await channel.check()
    await channel.close()
    assert finding.level == "error" and advice in finding.text


async def test_a_token_that_was_revoked_meanwhile_is_reported_on_reconnecting(api, channel, inlet):
    task = asyncio.create_task(channel.run(inlet))
    await api.wait_until_connected()
    api.token = "xoxb-new"
    api.send_disconnect()
    with pytest.raises(WrongToken, match="bot token"):
        await task


async def test_an_outage_is_reported_and_outlived(api, channel, inlet):
    async with running(channel, inlet):
        api.outage(600, 503)
        await eventually(lambda: "503" in str(inlet.troubles), "a report", changed=inlet.changed)
        api.user_says(api.dm(), "meanwhile")
        api.outage(0)
        await inlet.got("meanwhile")
    assert inlet.healthy


@pytest.mark.parametrize("scheme", ["http", "socks5"])
async def test_every_connection_takes_the_proxy(api, channel, inlet, scheme, monkeypatch, tmp_path):
    loop, ports = asyncio.get_running_loop(), []
    connect = loop.sock_connect
    monkeypatch.setattr(loop, "sock_connect", lambda s, to: ports.append(to[1]) or connect(s, to))
    async with Proxy(api.url) as proxy:
        use_variables(monkeypatch, ALL_PROXY=f"{scheme}://{proxy.address}")
        async with running(channel, inlet):
            api.user_sends_file(api.dm(), "a.txt", b"words", caption="look")
            [file] = (await inlet.got("look")).attachments
            await channel.download(file, tmp_path / "copy")
            await channel.send(api.dm(), outgoing(file=tmp_path / "copy"))
    assert [file.data for file in api.files.values()] == [b"words"] * 2
    # Only the proxy itself has connected to the platform.
    assert 0 < sum(f":{port}/" in api.url for port in ports) <= len(proxy.requests)


async def test_the_library_does_not_take_a_proxy_that_is_ruled_out(
    api, channel, inlet, monkeypatch
):
    async with Proxy(api.url) as proxy:
        use_variables(monkeypatch, HTTPS_PROXY=f"http://{proxy.address}", NO_PROXY="127.0.0.1")
        async with running(channel, inlet):
            await post(channel, api.dm(), "hello")
    assert proxy.requests == []
