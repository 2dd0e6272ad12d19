import asyncio

import pytest
from aiohttp import web

from gateway.api import (
    ChannelError,
    ChannelSettings,
    HttpClient,
    Names,
    OutcomeUnknown,
    RecentValues,
    Refused,
)
from gateway.kit import names
from tests.support.chat_inlet import RecordingInlet


async def test_recent_values_keep_the_newest_across_a_restart():
    inlet = RecordingInlet(ChannelSettings(type="any"))
    values = RecentValues(inlet, "key", 3)
    await values.put({"a": "1", "b": "2", "c": "3"})
    await values.put({"a": "4", "c": None, "d": "5", "e": "6"})
    assert list((await RecentValues(inlet, "key", 3).all()).items()) == [
        ("a", "4"),
        ("d", "5"),
        ("e", "6"),
    ]


async def test_a_name_is_asked_for_once_and_its_askers_go_on_in_order():
    cache, answer, asked, order = Names(), asyncio.Event(), [], []

    async def look_up():
        asked.append(True)
        await answer.wait()
        return "User 1"

    async def ask(number):
        order.append((number, await cache.of("U1", look_up)))

    asyncio.get_running_loop().call_soon(answer.set)
    await asyncio.gather(*map(ask, range(3)))
    assert (order, len(asked)) == ([(number, "User 1") for number in range(3)], 1)


async def test_a_slow_or_failing_look_up_gives_the_id_and_is_not_repeated_at_once(monkeypatch):
    monkeypatch.setattr(names, "_TIMEOUT", 0.01)

    async def failing():
        raise ChannelError("down")

    cache = Names()
    assert await cache.of("U1", asyncio.Event().wait) == "U1"
    assert await cache.of("U2", failing) == "U2"
    assert await cache.of("U2", pytest.fail) == "U2"


async def test_a_download_stops_at_its_limit_and_a_server_error_may_have_had_an_effect(
    aiohttp_raw_server, tmp_path
):
    async def answer(request):
        response = web.StreamResponse(status=int(request.path[1:]))
        await response.prepare(request)
        await response.write(b"x" * 11)
        return response

    server, http = await aiohttp_raw_server(answer), HttpClient("Platform")

    async def download(status, limit):
        async with http.request("GET", str(server.make_url(f"/{status}"))) as response:
            await http.save(response, tmp_path / "file", limit)

    await download(200, 11)
    assert (tmp_path / "file").read_bytes() == b"x" * 11
    with pytest.raises(Refused, match="larger than"):
        await download(200, 10)
    with pytest.raises(OutcomeUnknown, match="Platform answered with status 500"):
        await download(500, 11)
    await http.close()
