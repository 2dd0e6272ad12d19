"""The `[webhooks]` port. It faces the internet, so it serves webhooks and published files alone."""

import asyncio
import logging
import mimetypes
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from weakref import WeakKeyDictionary

from aiohttp import hdrs, web

from gateway.base.listener import Listener, why_not_listening
from gateway.base.request_limiter import RequestLimiter
from gateway.base.tasks import Tasks, describe
from gateway.channels import published
from gateway.channels.backlog import Backlog
from gateway.channels.published import PublishedFiles
from gateway.config.model import WebhookSettings
from gateway.contract.channel import ChannelError
from gateway.contract.extension import StoreError
from gateway.contract.webhooks import Webhook, WebhookChannel

log = logging.getLogger(__name__)

#: Finds a running channel by its name.
FindChannel = Callable[[str], Awaitable[WebhookChannel | None]]

_MAX_BODY = 2**20
_MAX_READING = 256
_MAX_HANDLING = 256
_READ_TIMEOUT = 5.0
_HANDLE_TIMEOUT = 10.0
_CLOSING_TIMEOUT = 1.0
_REPORT_EVERY = 86400
_WRONG_SECRET = "Every webhook so far had a wrong signature. Check the channel's secret."
_FLOOD = (
    "The channel `{name}` gets over {limit} webhooks a minute, so some messages are being refused. "
    "Block whoever sends them, or raise `requests_per_minute` under `[webhooks]`."
)
_HEADERS = {
    # An agent may have written a published page, so it runs no script and fetches nothing.
    "Content-Security-Policy": (
        "sandbox allow-downloads; default-src 'none'; style-src 'unsafe-inline'; img-src data:"
    ),
    "X-Robots-Tag": "noindex",
}
_SHOWN_AS_THEY_ARE = ("image/gif", "image/jpeg", "image/png", "image/webp", "text/html")
_TEXT_SUFFIXES = (".diff", ".json", ".log", ".md", ".patch", ".toml", ".yaml", ".yml")


class WebhookServer:
    def __init__(self, settings: WebhookSettings, files: PublishedFiles, find: FindChannel) -> None:
        self.settings, self._files, self._find = settings, files, find
        self._listener = Listener(settings.host, settings.port, self._respond, _HEADERS)
        self._limiter, self._tasks = RequestLimiter(), Tasks()
        self._opening, self._was_opened = asyncio.Lock(), False
        self._reading = asyncio.Semaphore(_MAX_READING)
        self._backlogs: defaultdict[str, Backlog] = defaultdict(Backlog)
        #: For each channel that has had a webhook, whether any was signed rightly.
        self._was_signed: WeakKeyDictionary[WebhookChannel, bool] = WeakKeyDictionary()
        self._floods_reported: dict[str, int] = {}  # The day, by channel.
        self._handling: set[asyncio.Task[Exception | None]] = set()

    def is_at(self, settings: WebhookSettings) -> bool:
        return (self._listener.host, self._listener.port) == (settings.host, settings.port)

    async def open(self) -> None:
        """Listen, unless it does already. Raises `ChannelError`."""
        async with self._opening:
            if self._was_opened:
                return
            try:
                await self._listener.listen()
            except (OSError, ValueError) as error:
                raise ChannelError(
                    f"Webhooks cannot be received at {self._listener.url}: "
                    f"{why_not_listening(error)}. Free it, or change `port` under [webhooks]."
                ) from None
            self._was_opened = True
            log.info("webhooks are received at %s", self._listener.url)

    async def close(self) -> None:
        async with self._opening:
            self._was_opened = True  # A channel that is about to be replaced may yet ask.
        await self._listener.close(_CLOSING_TIMEOUT)
        await self._tasks.close()

    async def _respond(self, _: Listener, request: web.Request) -> web.StreamResponse:
        match request.method, request.url.parts[1:]:
            case "POST", [name] if await self._find(name):
                return await self._receive(name, request)
            case "GET" | "HEAD", [published.ROUTE, token, name]:
                return await self._serve_file(token, name)
        self._count("unknown")
        raise web.HTTPNotFound(text="There is nothing here.")

    async def _receive(self, name: str, request: web.Request) -> web.Response:
        webhook = Webhook(await self._read(request), request.headers)
        if not ((channel := await self._find(name)) and self._verify(channel, webhook)):
            # Behind a tunnel all come from one address, so these must not count against the rest.
            self._count("unknown")
            raise web.HTTPUnauthorized(text="The signature is wrong.")
        try:
            self._count(("channel", name))
        except web.HTTPTooManyRequests:
            await self._report_flood(name, channel)
            raise
        if len(self._handling) >= _MAX_HANDLING:
            raise _not_stored()
        # The work outlives the request, since a platform may never send a webhook again.
        task = self._tasks.spawn(self._handle(name, webhook), f"webhook of {name}")
        self._handling.add(task)
        task.add_done_callback(self._handling.discard)
        await asyncio.wait([task], timeout=_HANDLE_TIMEOUT)
        if not task.done() or task.cancelled():
            raise _not_stored()
        if isinstance(error := task.result(), ValueError):
            raise web.HTTPBadRequest(text="The body cannot be read.")
        if error:
            raise _not_stored()
        return web.json_response({})

    def _verify(self, channel: WebhookChannel, webhook: Webhook) -> bool:
        """Anybody can send a wrong signature, so it is trouble only until there is a right one."""
        is_signed, before = channel.verify(webhook), self._was_signed.get(channel)
        self._was_signed[channel] = is_signed or bool(before)
        if not (is_signed or before):
            channel.inlet.trouble(_WRONG_SECRET)
        elif before is False:
            channel.inlet.heard()
        return is_signed

    async def _report_flood(self, name: str, channel: WebhookChannel) -> None:
        """A platform signs strangers' messages too, so these may crowd out everybody's."""
        if self._floods_reported.get(name) != (day := int(time.time() // _REPORT_EVERY)):
            self._floods_reported[name] = day
            text = _FLOOD.format(name=name, limit=self.settings.requests_per_minute)
            log.error("%s", text)
            with suppress(StoreError):
                await channel.inlet.alert(f"⚠️ {text}", f"flood:{day}")

    async def _read(self, request: web.Request) -> bytes:
        if (request.content_length or 0) > _MAX_BODY:
            raise web.HTTPRequestEntityTooLarge(_MAX_BODY, request.content_length or 0)
        try:
            async with asyncio.timeout(_READ_TIMEOUT), self._reading:
                return await request.clone(client_max_size=_MAX_BODY + 1).read()
        except TimeoutError:
            raise web.HTTPRequestTimeout from None

    async def _handle(self, name: str, webhook: Webhook) -> Exception | None:
        try:
            await self._backlogs[name].run(partial(self._pass_on, name, webhook))
        except Exception as error:
            unexpected = not isinstance(error, ValueError | ChannelError)
            log.error("a webhook for %s failed: %s", name, describe(error), exc_info=unexpected)
            return error
        return None

    async def _pass_on(self, name: str, webhook: Webhook) -> None:
        if not (channel := await self._find(name)):  # A reload may have replaced it.
            raise ChannelError("the channel is not running")
        await channel.handle(webhook)

    async def _serve_file(self, token: str, name: str) -> web.StreamResponse:
        file = await asyncio.to_thread(self._files.find, token, name)
        self._count(("file", token) if file else "unknown")
        if not file:
            raise web.HTTPNotFound(text="This link has expired. Ask for the file again.")
        return web.FileResponse(file, headers=await asyncio.to_thread(_file_headers, name))

    def _count(self, client: object) -> None:
        per_minute = self.settings.requests_per_minute
        if seconds := self._limiter.delay(client, per_minute):
            raise web.HTTPTooManyRequests(headers={hdrs.RETRY_AFTER: str(seconds)})
        self._limiter.record(client, per_minute)


def _not_stored() -> web.HTTPException:
    return web.HTTPServiceUnavailable(text="It has not been stored.")


def _file_headers(name: str) -> dict[str, str]:
    """A phone shows pictures, pages and text in its browser. Anything else is downloaded."""
    kind, encoding = mimetypes.guess_type(name)
    if kind in _SHOWN_AS_THEY_ARE and not encoding:
        return {hdrs.CONTENT_TYPE: f"{kind}; charset=utf-8" if kind == "text/html" else kind}
    if name.endswith(_TEXT_SUFFIXES) or (kind and kind.startswith("text/") and not encoding):
        return {hdrs.CONTENT_TYPE: "text/plain; charset=utf-8"}
    return {hdrs.CONTENT_TYPE: "application/octet-stream", hdrs.CONTENT_DISPOSITION: "attachment"}
