"""The HTTP server: it follows the config, checks each request and hands it to its route."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from aiohttp import web

from gateway.base.listener import Listener, why_not_listening
from gateway.base.redaction import Redactor
from gateway.base.tasks import Tasks, describe
from gateway.config.model import HttpSettings
from gateway.contract.extension import NoParams, NotFound, StoreError, UserError
from gateway.hosts.client import HostError
from gateway.plugins.extensions import Extensions
from gateway.web import openapi, routes, static
from gateway.web.auth import Authenticator, Caller, refuse_other_names, unauthorized
from gateway.web.operations import Operations
from gateway.web.responses import HttpError, json_reply
from gateway.web.routes import API, Call, Route

log = logging.getLogger(__name__)

_MAX_OPEN_CALLS = 1000
_RETIRING_TIMEOUT = 5.0  # The reload that moves the port may itself have come in through it.
_CLOSING_TIMEOUT = 0.2
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "font-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; "
        "frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
}


class WebServer:
    def __init__(
        self,
        settings: HttpSettings,
        own_routes: Sequence[Route],
        operations: Operations,
        extensions: Extensions,
        redact: Redactor,
        started: asyncio.Event,
    ) -> None:
        """Requests are held until the gateway has `started`."""
        self._operations, self._extensions = operations, extensions
        self._redact, self._started = redact, started
        self._auth = Authenticator(settings)
        self._tasks = Tasks()
        self._listener: Listener | None = None
        self._calls: dict[Caller, set[Call]] = defaultdict(set)
        self._own_routes = [
            *own_routes,
            Route(
                name="openapi",
                description="This document, with the routes that the key may call",
                method="GET",
                path=f"{API}/openapi.json",
                params=NoParams,
                handle=self._document,
                admin_only=False,
            ),
        ]

    @property
    def url(self) -> str | None:
        return self._listener.url if self._listener else None

    def listener(self, host: str, port: int) -> Listener:
        return Listener(host, port, self._respond, _HEADERS)

    async def apply(self, settings: HttpSettings | None) -> None:
        """Raises `OSError` if it cannot have the new port. It then keeps the old, on new keys."""
        try:
            if not settings:
                return await self._replace(None)
            self._auth.apply(settings)
            old = self._listener
            if not old or (old.host, old.port) != (settings.host, settings.port):
                await self._move(self.listener(settings.host, settings.port))
        finally:
            self._wake_callers()

    async def close(self) -> None:
        if listener := self._listener:
            listener.retired = True
            self._wake_callers()
            await listener.close(_CLOSING_TIMEOUT)
        await self._tasks.close()

    async def _move(self, new: Listener) -> None:
        same_port = self._listener if self._listener and self._listener.port == new.port else None
        if same_port:
            await same_port.stop_listening()
        try:
            await new.listen()
        except (OSError, ValueError) as error:  # The latter is for a name that cannot be encoded.
            await new.close(0)
            if same_port:
                try:
                    await same_port.listen()
                except OSError:
                    await self._replace(None)
            reason = why_not_listening(error)
            raise OSError(f"The HTTP API cannot listen on {new.url}: {reason}.") from None
        await self._replace(new)
        log.info("the HTTP API is at %s", new.url)

    async def _replace(self, new: Listener | None) -> None:
        old, self._listener = self._listener, new
        if old:
            old.retired = True
            await old.stop_listening()
            self._tasks.spawn(old.close(_RETIRING_TIMEOUT), "closing an HTTP port")

    def _wake_callers(self) -> None:
        for calls in self._calls.values():
            for call in calls:
                call.woken.set()

    def _routes(self) -> list[Route]:
        return [*self._own_routes, *self._operations.routes()]

    async def _document(self, call: Call, _: NoParams) -> object:
        usable = [route for route in self._routes() if call.caller.admin or not route.admin_only]
        return await asyncio.to_thread(openapi.document, usable)

    async def _respond(self, listener: Listener, request: web.Request) -> web.StreamResponse:
        """Answer one request. Whatever goes wrong becomes a JSON error."""
        await self._started.wait()
        try:
            result = await self._serve(listener, request)
            if isinstance(result, web.StreamResponse):
                return result
            return await asyncio.to_thread(json_reply, result, self._redact)  # It may be large.
        except HttpError as refusal:
            problem = refusal
        except UserError as error:
            problem = HttpError(404 if isinstance(error, NotFound) else 400, str(error))
        except (StoreError, HostError) as error:
            problem = HttpError(503, str(error))
        except Exception as error:
            log.exception("%s %r failed", request.method, request.path)
            problem = HttpError(500, f"That went wrong: {describe(error)}")
        return json_reply(problem.body, self._redact, problem.status, problem.headers)

    async def _serve(self, listener: Listener, request: web.Request) -> object:
        if listener.retired:
            raise _closing()
        if listener.loopback:
            refuse_other_names(request, listener.host)
        if request.method in ("GET", "HEAD") and not request.path.startswith(f"{API}/"):
            if request.path == "/health":
                return {"status": "ok"}
            if request.path != "/metrics":
                return await static.serve(self._extensions, request)
        caller = self._auth.admit(request)
        route, in_path = routes.find(self._routes(), request)
        if route.admin_only and not caller.admin:
            raise HttpError(403, "This needs the admin key.")
        call = Call(request, caller, partial(self._verify, listener, request, caller), self._tasks)
        with self._counting(call):
            params = await routes.arguments(route, request, in_path)
            call.verify()
            return await route.handle(call, params)

    def _verify(self, listener: Listener, request: web.Request, caller: Caller) -> None:
        if self._auth.identify(request) != caller:
            raise unauthorized("The key has been changed or withdrawn.")
        if listener.retired:
            raise _closing()

    @contextmanager
    def _counting(self, call: Call) -> Iterator[None]:
        calls = self._calls[call.caller]
        if len(calls) >= _MAX_OPEN_CALLS:
            message = f"This key already has {_MAX_OPEN_CALLS:,} requests open."
            raise HttpError(429, message, {"Retry-After": "1"})
        calls.add(call)
        try:
            yield
        finally:
            calls.remove(call)


def _closing() -> HttpError:
    return HttpError(503, "The gateway is restarting, stopping or moving.", {"Retry-After": "1"})
