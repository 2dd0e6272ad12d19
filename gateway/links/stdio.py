"""A machine's end of a link through ssh: this process's standard input and output."""

import asyncio
import os
from typing import Self

from gateway.links.stream import PipeStream

READY = b"\0gateway-bridge\n"
#: The PATH that sshd gave, on its way through the login shell.
SSH_PATH = "_GATEWAY_SSH_PATH"


class StdioStream(PipeStream):
    def __init__(
        self,
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
        source: asyncio.ReadTransport,
    ) -> None:
        super().__init__(reader, writer)
        self._source = source

    @classmethod
    async def open(cls) -> Self:
        """From here on, nothing else in this process or its children can write to the link."""
        os.environ.pop(SSH_PATH, None)
        os.environ["PATH"] = os.pathsep.join(dict.fromkeys(filter(None, os.get_exec_path())))
        incoming, outgoing = os.fdopen(os.dup(0), "rb", 0), os.fdopen(os.dup(1), "wb", 0)
        os.dup2(nothing := os.open(os.devnull, os.O_RDONLY), 0)
        os.close(nothing)
        os.dup2(2, 1)
        loop, reader = asyncio.get_running_loop(), asyncio.StreamReader(1 << 20)
        source, _ = await loop.connect_read_pipe(
            lambda: asyncio.StreamReaderProtocol(reader), incoming
        )
        sink, protocol = await loop.connect_write_pipe(
            lambda: asyncio.StreamReaderProtocol(asyncio.StreamReader()), outgoing
        )
        stream = cls(reader, asyncio.StreamWriter(sink, protocol, None, loop), source)
        stream.write(READY)
        return stream

    async def close(self) -> None:
        self._source.close()
        self._writer.close()
