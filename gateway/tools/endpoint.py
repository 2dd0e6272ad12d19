"""The gateway's tools over loopback HTTP, for agents that have no other way to reach them."""

from functools import partial

from gateway.config.machines import tools_url
from gateway.sessions.manager import SessionManager
from gateway.store import values
from gateway.store.database import Database
from gateway.tools.answering import answer
from gateway.tools.listener import Listener, bind
from gateway.tools.server import ToolServer


class ToolEndpoint:
    """The port is stored, so agents that outlive the gateway find the next one."""

    def __init__(self, db: Database, sessions: SessionManager, tools: ToolServer) -> None:
        self._db, self._listener = db, Listener(partial(answer, sessions, tools, None))

    async def open(self) -> str:
        """Start listening, and return the URL to which a session's id is appended."""
        stored = await self._db.read(values.get, "tools", "port")
        bound = bind(stored or 0)
        port = bound.getsockname()[1]
        try:
            if port != stored:
                await self._db.write(values.put, "tools", "port", port)
            # Last, since a session that a call loads before the URL is known would look outdated.
            await self._listener.serve(bound)
        except BaseException:
            bound.close()
            raise
        return tools_url(port)

    async def close(self) -> None:
        await self._listener.close()
