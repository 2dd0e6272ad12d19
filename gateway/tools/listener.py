"""The loopback port at which agents call the gateway's tools, on any machine."""

import errno
import logging
import socket
import uuid
from collections.abc import Awaitable, Callable

from aiohttp import web

from gateway.tools.calls import Answer, Call, proof_of

log = logging.getLogger(__name__)

_MAX_REQUEST = 4 * 2**20


class Listener:
    def __init__(
        self, answer: Callable[[Call], Awaitable[Answer]], *, cancel_on_hang_up: bool = False
    ) -> None:
        self._answer = answer
        app = web.Application(client_max_size=_MAX_REQUEST)
        app.router.add_post("/mcp/{session:[0-9a-f]{10}}", self._handle)
        self._runner = web.AppRunner(
            app, access_log=None, shutdown_timeout=0.1, handler_cancellation=cancel_on_hang_up
        )

    async def serve(self, bound: socket.socket) -> None:
        await self._runner.setup()
        await web.SockSite(self._runner, bound).start()

    async def close(self) -> None:
        await self._runner.cleanup()

    async def _handle(self, request: web.Request) -> web.Response:
        call = Call(
            key=uuid.uuid4().hex,
            session=request.match_info["session"],
            proof=proof_of(request.headers.get("Authorization", "")),
            body=await request.read(),
        )
        answer = await self._answer(call)
        kind = "application/json" if answer.status == 200 else None
        return web.Response(status=answer.status, text=answer.text or None, content_type=kind)


def bind(port: int) -> socket.socket:
    """That port, or any other if it is taken."""
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError as error:
        if error.errno != errno.EADDRINUSE:
            raise
        log.warning("port %d is taken: running agents lose our tools until they restart", port)
        return socket.create_server(("127.0.0.1", 0))
