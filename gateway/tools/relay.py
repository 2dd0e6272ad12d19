"""`python -m gateway.tools.relay PORT`: the gateway's tools, on another machine's loopback.

It prints each call, and reads the answers from stdin. The machine's host runs it, so a call waits
here for as long as the link or the gateway is away.
"""

import asyncio
import sys

from gateway.tools.calls import MAX_LINE, MAX_OPEN, TO_RELAY, Answer, Call, Hello, Report
from gateway.tools.listener import Listener, bind

_MAX_BYTES = 32 * 2**20  # Of open calls, and of output that the host has not taken.


class Relay:
    def __init__(self, port: int, output: asyncio.WriteTransport) -> None:
        self._port, self._output = port, output
        self._reading = 0
        self._open: dict[str, tuple[Call, asyncio.Future[Answer]]] = {}

    async def pass_on(self, call: Call) -> Answer:
        held = sum(len(each.body) for each, _ in self._open.values())
        if len(self._open) >= MAX_OPEN or held + self._output.get_write_buffer_size() > _MAX_BYTES:
            return Answer(key=call.key, status=503, text="Too many calls wait for the gateway.")
        answer: asyncio.Future[Answer] = asyncio.get_running_loop().create_future()
        self._open[call.key] = call, answer
        self._output.write(call.encode())
        try:
            return await answer
        finally:
            if self._open.pop(call.key, None):  # The caller has hung up.
                self._report()

    def take(self, line: Answer | Hello) -> None:
        if isinstance(line, Hello):
            self._reading = line.reading
            self._report()
            self._output.writelines(call.encode() for call, _ in self._open.values())
        elif (waiting := self._open.pop(line.key, None)) and not waiting[1].done():
            waiting[1].set_result(line)

    def _report(self) -> None:
        report = Report(reading=self._reading, port=self._port, open=frozenset(self._open))
        self._output.write(report.encode())


async def serve(port: int) -> None:
    """Until stdin is closed, as it is when the host dies."""
    loop, lines = asyncio.get_running_loop(), asyncio.StreamReader(MAX_LINE)
    await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(lines), sys.stdin)
    output, _ = await loop.connect_write_pipe(asyncio.Protocol, sys.stdout)
    with bind(port) as bound:
        relay = Relay(bound.getsockname()[1], output)
        listener = Listener(relay.pass_on, cancel_on_hang_up=True)
        await listener.serve(bound)
        async for line in lines:
            relay.take(TO_RELAY.validate_json(line))
        await listener.close()


if __name__ == "__main__":
    asyncio.run(serve(int(sys.argv[1])))
