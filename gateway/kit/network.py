"""Reaching the internet from this machine."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import aiohttp


def http_connector() -> "aiohttp.BaseConnector":
    """A connector for one aiohttp session, with no limit on its connections.

    Each request and WebSocket takes the HTTP or SOCKS proxy that `HTTPS_PROXY`, `HTTP_PROXY`,
    `ALL_PROXY` and `NO_PROXY` give it. A proxy's failure is a `ClientConnectorError` that names the
    variable, and never the password. A system without root certificates gets certifi's.
    """
    from gateway.kit.connector import Connector  # aiohttp is slow to import.

    return Connector()
