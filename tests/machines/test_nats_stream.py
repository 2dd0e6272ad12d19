"""Two ends of a stream, with a broker that the test plays."""

import asyncio
import random

import pytest

from gateway.links.nats_stream import NatsStream
from gateway.testing import eventually


class Ends:
    def __init__(self):
        self.sent, self.drop = [], set()
        self.near, self.far = NatsStream(self._to_far), NatsStream(self._to_near)

    async def _to_far(self, message):
        self.sent.append(message)
        if len(self.sent) not in self.drop:
            self.far.receive(message)

    async def _to_near(self, message):
        self.near.receive(message)


@pytest.fixture
async def ends():
    ends = Ends()
    tasks = [asyncio.create_task(end.send_all()) for end in (ends.near, ends.far)]
    yield ends
    await asyncio.gather(ends.near.close(), ends.far.close(), *tasks)


async def test_the_writes_of_one_pass_are_one_message_and_closing_delivers_them(ends):
    for word in (b"one ", b"two ", b"three"):
        ends.near.write(word)
    await ends.near.close()
    ends.near.write(b"too late")
    assert await ends.far.reader.read() == b"one two three"
    assert sum(b"t" in message for message in ends.sent) == 1
    with pytest.raises(ConnectionError):
        await ends.far.drain()


async def test_nothing_after_a_gap_is_read_and_both_ends_close(ends):
    ends.drop = {2}
    for count, word in enumerate((b"one", b"two", b"three"), 1):
        ends.near.write(word)
        await eventually(lambda count=count: len(ends.sent) >= count)
    assert await ends.far.reader.read() == b"one"
    assert await ends.near.reader.read() == b""


async def test_a_reader_that_lags_holds_the_writer_back_and_loses_nothing(ends):
    data = random.Random(1).randbytes(16 << 20)
    ends.near.write(data)
    draining = asyncio.create_task(ends.near.drain())
    for _ in range(200):
        await asyncio.sleep(0)
    assert not draining.done() and sum(map(len, ends.sent)) < 4 << 20
    assert await ends.far.reader.readexactly(len(data)) == data
    await draining
    assert max(map(len, ends.sent)) <= 512 << 10
