"""The aiohttp connector behind `http_connector`."""

import asyncio
import os
import ssl
from contextlib import suppress
from netrc import NetrcParseError, netrc
from pathlib import Path
from typing import Any, Literal

import aiohttp
import certifi
from aiohttp.connector import Connection
from aiohttp.tracing import Trace
from yarl import URL

from gateway.base import proxies

_PROXY_TIMEOUT = 20.0
_HTTP = ("http", "https")
_SOCKS4 = ("socks4", "socks4a")
_SOCKS5 = ("socks5", "socks5h", "socks")
_SOCKS_PORT = 1080


class NotConnected(aiohttp.ClientConnectorError):
    """Nothing was sent. The text says what the operator can do about it."""

    def __init__(self, request: aiohttp.ClientRequest, text: str) -> None:
        # The key holds the proxy's password, and would show in the error's `repr`.
        super().__init__(request.connection_key._replace(proxy=None), OSError(0, text))

    def __str__(self) -> str:
        return str(self.strerror)


class Connector(aiohttp.BaseConnector):
    """Hands each request to the connector for its route.

    aiohttp's `trust_env` knows neither SOCKS nor ALL_PROXY, and discord.py's session cannot be
    given it. The connector of aiohttp-socks has one proxy for all hosts, so no NO_PROXY.
    """

    def __init__(self) -> None:
        super().__init__()
        self._env = dict(os.environ)
        self._tls: ssl.SSLContext | Literal[True] | None = None
        self._tls_lock = asyncio.Lock()
        #: By SOCKS proxy. The one under None connects directly, or to an HTTP proxy.
        self._routes: dict[URL | None, aiohttp.TCPConnector] = {}

    async def connect(
        self, req: aiohttp.ClientRequest, traces: list[Trace], timeout: aiohttp.ClientTimeout
    ) -> Connection:
        async with self._tls_lock:  # Reading the roots is slow, so a burst of calls does it once.
            self._tls = self._tls or await asyncio.to_thread(_tls_context)
        if self.closed:
            raise aiohttp.ClientConnectionError("Connector is closed.")
        variable = proxies.variable_for(self._env, req.url.scheme, req.host, req.port)
        try:
            if variable:
                return await self._connect_by_proxy(variable, req, traces, timeout)
            return await self._route(None).connect(req, traces, timeout)
        except aiohttp.ClientConnectorCertificateError as error:
            text = (
                f"the certificate of {error.host} is not trusted ({error.certificate_error}). If "
                "your network inspects TLS, name its root certificates in SSL_CERT_FILE."
            )
            raise NotConnected(req, text) from None

    async def close(self, **options: Any) -> None:
        await super().close(**options)
        await asyncio.gather(*(route.close(**options) for route in self._routes.values()))

    async def _connect_by_proxy(
        self,
        variable: str,
        req: aiohttp.ClientRequest,
        traces: list[Trace],
        timeout: aiohttp.ClientTimeout,
    ) -> Connection:
        if not (proxy := _parse(self._env[variable])):
            text = (
                f"{variable} is not the address of a proxy. Write http://HOST:PORT or "
                "socks5://HOST:PORT, with any USER:PASSWORD@ percent-encoded, or unset it."
            )
            raise NotConnected(req, text)
        if proxy.scheme in _HTTP:
            req.proxy = proxy if proxy.user else await asyncio.to_thread(self._with_login, proxy)
        try:
            async with asyncio.timeout(_PROXY_TIMEOUT):
                return await self._route(None if req.proxy else proxy).connect(req, traces, timeout)
        except aiohttp.ClientConnectorCertificateError:
            raise
        except Exception as error:  # The SOCKS library's errors have no base of their own.
            text = (
                f"the proxy in {variable}, {proxy.origin()}, did not connect to {req.host} "
                f"({_cause(error)}). Correct {variable}, or add {req.host} to NO_PROXY."
            )
            raise NotConnected(req, text) from None

    def _with_login(self, proxy: URL) -> URL:
        """With the login that netrc has for it, as aiohttp's own `trust_env` gives."""
        with suppress(OSError, UnicodeError, NetrcParseError):
            if login := netrc(self._env.get("NETRC")).hosts.get(str(proxy.host)):
                return proxy.with_user(login[0]).with_password(login[2])
        return proxy

    def _route(self, socks: URL | None) -> aiohttp.TCPConnector:
        if socks not in self._routes:
            options: dict[str, Any] = {"limit": 0, "ssl": self._tls}
            self._routes[socks] = (
                _socks_connector(socks, **options) if socks else aiohttp.TCPConnector(**options)
            )
        return self._routes[socks]


def _parse(value: str) -> URL | None:
    try:
        proxy = URL(value.strip() if "://" in value else f"http://{value.strip()}")
    except ValueError:
        return None
    # After a bare / or # in a password, the login would be taken for the host and its port.
    whole = proxy.host and "@" not in proxy.path_qs + proxy.fragment
    return proxy if whole and proxy.scheme in (*_HTTP, *_SOCKS4, *_SOCKS5) else None


def _socks_connector(proxy: URL, **options: Any) -> aiohttp.TCPConnector:
    from aiohttp_socks import ProxyConnector, ProxyType  # Few machines need it.

    return ProxyConnector(
        proxy_type=ProxyType.SOCKS4 if proxy.scheme in _SOCKS4 else ProxyType.SOCKS5,
        host=str(proxy.host),
        port=proxy.port or _SOCKS_PORT,
        username=proxy.user,
        password=proxy.password,
        rdns=proxy.scheme != "socks4",  # Where a platform is blocked, its name often is too.
        **options,
    )


def _cause(error: Exception) -> str:
    match error:
        case aiohttp.ClientHttpProxyError():
            return f"it answered {error.status} {error.message}"
        case aiohttp.ClientResponseError():  # Its text would quote a URL.
            return "it does not speak HTTP"
        case aiohttp.ClientConnectorError():
            return str(error.strerror or error.os_error)
        case TimeoutError():
            return "no answer in time"
    return str(error) or type(error).__name__


def _tls_context() -> ssl.SSLContext | Literal[True]:
    """With the roots of the system or of SSL_CERT_FILE. python.org's macOS build has none.

    True stands for aiohttp's own context, which holds the system's roots already.
    """
    paths = ssl.get_default_verify_paths()
    has_roots = paths.cafile or (paths.capath and any(Path(paths.capath).glob("*.0")))
    if has_roots and not os.environ.keys() & {paths.openssl_cafile_env, paths.openssl_capath_env}:
        return True
    context = ssl.create_default_context(cafile=None if has_roots else certifi.where())
    context.set_alpn_protocols(["http/1.1"])
    return context
