"""A strict local stand-in for Slack: the Web API and Socket Mode, over real connections.

Give slack-sdk `AsyncWebClient(api.token, base_url=api.url)`. The addresses of the socket, of files
and of responses come from this server. Ids are Slack's strings, and a message's id is its `ts`.

This module is routing, tokens and rate limits. `slack_writing`, `slack_reading` and `slack_files`
hold the methods, `slack_chats` the people's side, `slack_socket` the WebSocket, `slack_content`
the limits on a message, and `chat_server` observation and faults.
"""

from __future__ import annotations

import contextlib
import json
import math
import time
from collections import defaultdict
from collections.abc import Callable

from aiohttp import web

from .chat_model import Attachment, Call, Json
from .chat_server import Refusal, hang_up, read_form
from .slack_content import error
from .slack_files import SlackFiles
from .slack_reading import SlackReading
from .slack_socket import Envelope

OPEN_SOCKET = "apps.connections.open"
# The handler, the scope unless the channel's type decides it, and the calls allowed in a minute.
# Besides these names, `calls` and fault injection know "upload", "download" and "response_url".
METHODS = {
    OPEN_SOCKET: ("_open_socket", None, 5),  # One a minute, "with bursts" of unstated size.
    "auth.test": ("_auth_test", None, 600),
    "assistant.threads.setStatus": ("_set_status", "chat:write", 600),
    "chat.postMessage": ("_post_message", "chat:write", 300),
    "chat.postEphemeral": ("_post_ephemeral", "chat:write", 100),
    "chat.update": ("_update", "chat:write", 50),
    "chat.delete": ("_delete_message", "chat:write", 50),
    "conversations.history": ("_history", None, 50),
    "conversations.replies": ("_thread", None, 50),
    "conversations.info": ("_conversation_info", None, 50),
    "conversations.open": ("_open_conversation", "im:write", 50),
    "users.conversations": ("_conversations_of_bot", None, 50),
    "users.info": ("_user_info", "users:read", 100),
    "reactions.add": ("_add_reaction", "reactions:write", 50),
    "files.getUploadURLExternal": ("_get_upload_url", "files:write", 100),
    "files.completeUploadExternal": ("_complete_upload", "files:write", 100),
    "files.info": ("_file_info", "files:read", 100),
}
_ERRORS = {401: "invalid_auth", 403: "restricted_action", 404: "channel_not_found"}


class SlackAPI(SlackFiles, SlackReading):
    """One app's view of a workspace, and the server that offers it."""

    SEND, EDIT = "chat.postMessage", "chat.update"

    def __init__(
        self,
        token: str = "xoxb-stand-in-for-local-tests",
        *,
        app_token: str = "xapp-stand-in-for-local-tests",
        flood_control: bool = False,
    ) -> None:
        super().__init__(token, app_token)
        self.flood_control = flood_control  # Whether rate limits apply.
        self.rate_limits = {name: (most, 60.0) for name, (_, _, most) in METHODS.items()}
        self.post_interval, self.post_burst = 1.0, 3  # In each channel, threads included.
        self.files_moved_to = ""  # An origin to which downloads are redirected.
        self._recent: defaultdict[str, list[float]] = defaultdict(list)
        self._rested_at: dict[str, float] = {}  # When a channel has its whole burst again.

    async def __aexit__(self, *exc_info: object) -> None:
        await super().__aexit__(*exc_info)
        self.socket.stop_retrying()
        for timer in self._shares:
            timer.cancel()

    @property
    def url(self) -> str:
        """What stands in for `https://slack.com/api/`."""
        return f"{self.origin}/api/"

    @property
    def connected(self) -> bool:
        return self.socket.open_count > 0

    @property
    def rejected(self) -> list[Call]:
        """Every call answered with `ok: false` or a 4xx status."""
        return [call for call in self.calls if call.error and 0 < (call.status or 0) < 500]

    @property
    def unacknowledged(self) -> list[Envelope]:
        return [envelope for envelope in self.socket.sent if not envelope.acknowledged]

    def disconnect(self) -> None:
        self.socket.cut()

    def heal(self) -> None:
        """Call off the faults that are still due."""
        self._faults.clear()

    def send_disconnect(self, reason: str = "refresh_requested") -> None:
        """Ask the bot to reconnect. Its socket stays open until the bot closes it."""
        self.socket.ask_to_leave(reason)

    def _add_routes(self, router: web.UrlDispatcher) -> None:
        router.add_get("/link/", self._handle_socket)
        router.add_route("*", "/api/{method}", self._handle_method)
        router.add_post("/upload/v1/{id}", self._handle_upload)
        router.add_get("/files-pri/{team}-{id}/{name:.*}", self._handle_download)
        router.add_post("/actions/{id}", self._handle_response)

    def _render_refusal(self, refusal: Refusal) -> web.Response:
        details = dict(refusal.details)
        headers = details.pop("headers", {})
        body = {"ok": False, "error": refusal.description, **details}
        return web.json_response(body, status=refusal.status, headers=headers)

    def _stock_refusal(self, status: int, text: str | None, retry_after: float) -> Refusal:
        if status == 429:
            return _too_many(retry_after)
        if status >= 500:
            return Refusal(status, text or "internal_error")
        return error(text or _ERRORS.get(status, "invalid_arguments"))

    async def _handle_socket(self, request: web.Request) -> web.StreamResponse:
        until, fault = self._outage
        if time.monotonic() >= until:
            return await self.socket.handle(request)
        if fault.refusal:
            return self._render_refusal(fault.refusal)
        hang_up(request)
        return web.Response()

    async def _handle_method(self, request: web.Request) -> web.Response:
        name, body = request.match_info["method"], await _read_body(request)
        token = (body or {}).pop("token", "")
        token = _bearer(request) or token
        params = _decoded({**request.query, **(body or {})})

        def run() -> web.Response:
            if name not in METHODS:
                raise error("unknown_method")
            if body is None:
                raise error("invalid_json")
            handler, scope, _ = METHODS[name]
            self._check_token(name, token)
            if scope:
                self._need(scope)
            if self.flood_control:
                self._count(name, str(params.get("channel")))
            return web.json_response({"ok": True, **getattr(self, handler)(params)})

        response = await self._run(request, Call(name, params), run)
        if token == self.token:
            response.headers["x-oauth-scopes"] = ",".join(sorted(self.scopes))
        return response

    async def _handle_upload(self, request: web.Request) -> web.Response:
        file_id, data = request.match_info["id"], await request.read()
        if request.content_type == "multipart/form-data":
            parts = (await read_form(request)).values()
            data = next((part.data for part in parts if isinstance(part, Attachment)), b"")
        call = Call("upload", {"file": file_id, "length": len(data)})
        return await self._run(request, call, lambda: self._upload(file_id, data), web_api=False)

    async def _handle_download(self, request: web.Request) -> web.Response:
        if self.files_moved_to:
            raise web.HTTPFound(self.files_moved_to + request.raw_path)
        file_id, token = request.match_info["id"], _bearer(request)
        call = Call("download", {"file": file_id})
        return await self._run(request, call, lambda: self._download(file_id, token), web_api=False)

    async def _handle_response(self, request: web.Request) -> web.Response:
        params = await _read_body(request) or {}

        def run() -> web.Response:
            return web.json_response(
                {"ok": True, **self._respond(request.match_info["id"], params)}
            )

        return await self._run(request, Call("response_url", params), run, web_api=False)

    async def _run(
        self,
        request: web.Request,
        call: Call,
        run: Callable[[], web.Response],
        *,
        web_api: bool = True,
    ) -> web.Response:
        async def action() -> web.Response:
            return run()

        response = await self._serve(request, call, action)
        if not web_api and call.error and call.status == 200:
            # Only the Web API reports errors with the status 200.
            response.set_status(400)
            call.status = 400
        return response

    def _open_socket(self, params: Json) -> Json:
        address = self.origin.replace("http", "ws", 1)
        return {"url": f"{address}/link/?ticket={self.socket.new_ticket()}"}

    def _check_token(self, method: str, token: str) -> None:
        if not token:
            raise error("not_authed")
        if token not in (self.token, self.app_token):
            raise error("invalid_auth")
        if (token == self.app_token) != (method == OPEN_SOCKET):
            raise error("not_allowed_token_type")

    def _count(self, method: str, channel: str) -> None:
        now, (most, period) = time.monotonic(), self.rate_limits[method]
        recent = self._recent[method] = [at for at in self._recent[method] if at > now - period]
        if len(recent) >= most:
            raise _too_many(recent[0] + period - now)
        if method == self.SEND:
            rested_at = max(now, self._rested_at.get(channel, now))
            wait = rested_at - now - (self.post_burst - 1) * self.post_interval
            if wait > 0:
                raise _too_many(wait)
            self._rested_at[channel] = rested_at + self.post_interval
        recent.append(now)


def _too_many(wait: float) -> Refusal:
    return Refusal(429, "ratelimited", headers={"Retry-After": str(math.ceil(wait))})


def _bearer(request: web.Request) -> str:
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    return token if scheme == "Bearer" else ""


async def _read_body(request: web.Request) -> Json | None:
    """Return None for a body that should be a JSON object and is not."""
    if request.content_type != "application/json":
        return dict(await read_form(request))
    try:
        body = json.loads(await request.read() or "{}")
    except ValueError:
        return None
    return body if isinstance(body, dict) else None


def _decoded(params: Json) -> Json:
    """Structured arguments may come as JSON inside a string."""
    for key in ("blocks", "metadata", "files"):
        if isinstance(params.get(key), str):
            with contextlib.suppress(ValueError):  # The method refuses what stays a string.
                params[key] = json.loads(params[key])
    return {key: value for key, value in params.items() if value is not None}
