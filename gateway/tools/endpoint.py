"""The gateway's tools over loopback HTTP, for agents that have no other way to reach them."""

import errno
import hmac
import json
import logging
import socket

from aiohttp import web

from gateway.sessions.manager import SessionManager
from gateway.store import values
from gateway.store.database import Database
from gateway.tools.server import ToolServer

log = logging.getLogger(__name__)

_MAX_REQUEST = 4 * 2**20


class ToolEndpoint:
    """The port is stored, so agents that outlive the gateway find the next one."""

    def __init__(self, db: Database, sessions: SessionManager, tools: ToolServer) -> None:
        self._db, self._sessions, self._tools = db, sessions, tools
        app = web.Application(client_max_size=_MAX_REQUEST)
        app.router.add_post("/mcp/{session:[0-9a-f]{10}}", self._handle)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)

    async def open(self) -> str:
        """Start listening, and return the URL to which a session's id is appended."""
        stored = await self._db.read(values.get, "tools", "port")
        listener = _listen(stored or 0)
        port = listener.getsockname()[1]
        try:
            if port != stored:
                await self._db.write(values.put, "tools", "port", port)
            await self._runner.setup()
            # Last, since a session that a call loads before the URL is known would look outdated.
            await web.SockSite(self._runner, listener).start()
        except BaseException:
            listener.close()
            raise
        return f"http://127.0.0.1:{port}/mcp"

    async def close(self) -> None:
        await self._runner.cleanup()

    async def _handle(self, request: web.Request) -> web.Response:
        session = await self._sessions.find(request.match_info["session"])
        token = session and session.tools.token
        offered = request.headers.get("Authorization", "").encode(errors="replace")
        if not (session and token and hmac.compare_digest(offered, f"Bearer {token}".encode())):
            raise web.HTTPUnauthorized(text="This needs the session's own token.")
        try:
            message = json.loads(await request.read())
        except (ValueError, RecursionError):
            message = None
        if not isinstance(message, dict):
            raise web.HTTPBadRequest(text="Expected one JSON-RPC message.")
        async with session.tools.serving_http_call():
            reply = await self._tools.handle(session, message, None)
        return web.json_response(reply) if reply else web.Response(status=202)


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError as error:
        if error.errno != errno.EADDRINUSE:
            raise
        log.warning("port %d is taken: running agents lose our tools until they restart", port)
        return socket.create_server(("127.0.0.1", 0))
