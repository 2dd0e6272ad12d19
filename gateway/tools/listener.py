"""The loopback port at which agents call the gateway's tools, on any machine."""

import asyncio
import errno
import json
import logging
import socket
import uuid
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from aiohttp import web

from gateway.kit import jsonrpc
from gateway.tools.calls import Answer, Call, proof_of

log = logging.getLogger(__name__)

_MAX_REQUEST = 4 * 2**20
_KEEP_ALIVE_EVERY = 60.0
_JSON = "application/json"
_SERVER_ERROR = -32000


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

    async def _handle(self, request: web.Request) -> web.StreamResponse:
        call = Call(
            key=uuid.uuid4().hex,
            session=request.match_info["session"],
            proof=proof_of(request.headers.get("Authorization", "")),
            body=await request.read(),
        )
        slow = web.StreamResponse(headers={"Content-Type": _JSON})
        waiting = asyncio.create_task(_keep_alive(request, slow, call))
        try:
            answer = await self._answer(call)
        finally:
            waiting.cancel()
        if not slow.prepared:
            kind = _JSON if answer.status == 200 else None
            return web.Response(status=answer.status, text=answer.text or None, content_type=kind)
        text = answer.text
        if answer.status != 200:  # The status has gone out already.
            text = json.dumps(jsonrpc.error(_id_of(call), _SERVER_ERROR, text))
        with suppress(ConnectionError):
            await slow.write(text.encode())
        return slow


async def _keep_alive(request: web.Request, response: web.StreamResponse, call: Call) -> None:
    """Some clients drop a connection after five silent minutes. JSON may begin with blanks."""
    await asyncio.sleep(_KEEP_ALIVE_EVERY)
    if _id_of(call) is None:  # A notification's response has no body.
        return
    with suppress(ConnectionError):
        await response.prepare(request)
        while True:
            await response.write(b" ")
            await asyncio.sleep(_KEEP_ALIVE_EVERY)


def _id_of(call: Call) -> Any:
    with suppress(ValueError, RecursionError, AttributeError):
        return json.loads(call.body).get("id")
    return None


def bind(port: int) -> socket.socket:
    """That port, or any other if it is taken."""
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError as error:
        if error.errno != errno.EADDRINUSE:
            raise
        log.warning("port %d is taken: running agents lose our tools until they restart", port)
        return socket.create_server(("127.0.0.1", 0))
