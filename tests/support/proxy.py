"""A proxy that speaks HTTP and SOCKS5, and reaches one server on this machine."""

import asyncio
import base64
import contextlib
import os
from urllib.parse import urlsplit


def use_variables(monkeypatch, **values: str) -> None:
    """These, in place of this machine's own proxies and certificates."""
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name.startswith("SSL_CERT_"):
            monkeypatch.delenv(name)
    for name, value in values.items():
        monkeypatch.setenv(name, value)


class Proxy:
    """`requests` has the first line of each connection, or for SOCKS its port."""

    def __init__(self, reaches: str, login: str = "") -> None:
        self.requests: list[str] = []
        self._port, self._login = urlsplit(reaches).port, login.encode()
        self._connections: list[asyncio.Task] = []

    async def __aenter__(self):
        def accept(reader, writer):
            self._connections.append(asyncio.create_task(self._serve(reader, writer)))

        self._server = await asyncio.start_server(accept, "127.0.0.1", 0)
        self.address = f"127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        return self

    async def __aexit__(self, *exc_info):
        self._server.close()
        for task in self._connections:
            task.cancel()
        await asyncio.gather(*self._connections, return_exceptions=True)

    async def _serve(self, reader, writer):
        with contextlib.closing(writer):
            first = await reader.readexactly(1)
            greet = self._socks if first == b"\x05" else self._http
            if (head := await greet(first, reader, writer)) is not None:
                far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self._port)
                far_writer.write(head)
                await asyncio.gather(_copy(reader, far_writer), _copy(far_reader, writer))

    async def _http(self, first, reader, writer) -> bytes | None:
        head = first + await reader.readuntil(b"\r\n\r\n")
        self.requests.append(line := head.partition(b"\r\n")[0].decode())
        if base64.b64encode(self._login) not in head:
            return writer.write(b"HTTP/1.1 407 Proxy Authentication Required\r\n\r\n")
        if f"127.0.0.1:{self._port}" not in line:
            return writer.write(b"HTTP/1.1 502 Bad Gateway\r\n\r\n")
        if line.startswith("CONNECT"):
            writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
            return b""
        return head

    async def _socks(self, first, reader, writer) -> bytes | None:
        async def counted() -> bytes:
            return await reader.readexactly((await reader.readexactly(1))[0])

        await counted()
        writer.write(b"\x05\x02" if self._login else b"\x05\x00")
        if self._login:
            await reader.readexactly(1)
            if await counted() + b":" + await counted() != self._login:
                return writer.write(b"\x01\x01")
            writer.write(b"\x01\x00")
        port = int.from_bytes((await reader.readexactly(10))[-2:])  # After an IPv4 address.
        self.requests.append(f"SOCKS {port}")
        writer.write(bytes([5, port != self._port, 0, 1]) + bytes(6))
        return b"" if port == self._port else None


async def _copy(source, sink):
    with contextlib.suppress(OSError), contextlib.closing(sink):
        while data := await source.read(2**16):
            sink.write(data)
