"""A strict local stand-in for LINE's Messaging API, with the API and data hosts on one origin.

It follows LINE's reference and the models of line-bot-sdk, and was not compared with the live
service. The reference gives few of the texts in an error's `details`, so a bot must not read them.
"""

from __future__ import annotations

import inspect
import json
import time
import uuid
from collections import defaultdict, deque
from datetime import UTC, datetime

from aiohttp import web
from yarl import URL

from .chat_model import Call, Json
from .chat_server import Refusal, _Fault
from .line_chats import Content
from .line_rules import is_https
from .line_schema import check_request, invalid
from .line_sending import LineSending, Routine

SEND = "send"  # As a fault's method: whichever of "reply" and "push" comes next.
RATE_LIMIT = "The API rate limit has been exceeded. Try again later."
MAX_BODY_BYTES = 2_000_000
_BAD_TOKEN = (
    "Authentication failed. Confirm that the access token in the authorization header is valid."
)
# The name in `calls`, which is also the handler's; the route; and the SDK's model of the body.
_CALLS = (
    ("info", "GET", "info", None),
    ("reply", "POST", "message/reply", "ReplyMessageRequest"),
    ("push", "POST", "message/push", "PushMessageRequest"),
    ("loading", "POST", "chat/loading/start", "ShowLoadingAnimationRequest"),
    ("quota", "GET", "message/quota", None),
    ("consumption", "GET", "message/quota/consumption", None),
    ("content", "GET", "message/{message_id}/content", None),
    ("transcoding", "GET", "message/{message_id}/content/transcoding", None),
    ("profile", "GET", "profile/{user_id}", None),
    ("member", "GET", "group/{chat_id:C[^/]*}/member/{user_id}", None),
    ("member", "GET", "room/{chat_id:R[^/]*}/member/{user_id}", None),
    ("get_endpoint", "GET", "channel/webhook/endpoint", None),
    ("set_endpoint", "PUT", "channel/webhook/endpoint", "SetWebhookEndpointRequest"),
    ("test_endpoint", "POST", "channel/webhook/test", "TestWebhookEndpointRequest"),
)


class LineAPI(LineSending):
    SEND = SEND
    token = "c3RhbmQtaW4/" + "line+token" * 15 + "lFU="

    def __init__(self) -> None:
        super().__init__()
        self.chat_mode = "bot"
        #: How many calls of a name are allowed in how many seconds. Any other has 2,000 a second.
        self.rate_limits = {"loading": (100, 1.0), "test_endpoint": (60, 3600.0)}
        self._recent: defaultdict[str, deque[float]] = defaultdict(deque)
        self._endpoint: str | None = None
        self._routine: set[int] = set()  # The `id` of each call that got a `Routine` refusal.

    @property
    def url(self) -> str:
        return self.origin

    @property
    def endpoint(self) -> str:
        """The console's webhook URL. Until it is set, `webhook_url` as seen through the tunnel."""
        if self._endpoint is None:
            return self.webhook_url and self.public_url + URL(self.webhook_url).raw_path
        return self._endpoint

    @endpoint.setter
    def endpoint(self, address: str | None) -> None:
        self._endpoint = address or ""

    @property
    def connected(self) -> bool:
        """LINE has no connection: this says that events have an address and the bot has called."""
        return bool(self.webhook_url) and any(call.status == 200 for call in self.calls)

    @property
    def rejected(self) -> list[Call]:
        return [call for call in super().rejected if id(call) not in self._routine]

    # ChatServer

    def _add_routes(self, router: web.UrlDispatcher) -> None:
        for name, verb, path, model in _CALLS:
            router.add_route(verb, f"/v2/bot/{path}", self._handler(name, model))
        router.add_route("*", "/{path:.*}", self._handler("unknown", None))

    def _render_refusal(self, refusal: Refusal) -> web.Response:
        body = {"message": refusal.description, **refusal.details}
        if "errors" in body:
            body["details"] = body.pop("errors")
        return web.json_response(body, status=refusal.status)

    def _stock_refusal(self, status: int, text: str | None, retry_after: float) -> Refusal:
        """LINE sends no Retry-After."""
        if status == 400 and not text:
            return invalid("messages[0]", "Invalid message")
        usual = {401: _BAD_TOKEN, 404: "Not found", 429: RATE_LIMIT}
        return Refusal(status, text or usual.get(status, "Internal server error"))

    def _take_fault(self, method: str) -> _Fault | None:
        if method in ("reply", "push") and time.monotonic() >= self._outage[0]:
            for fault in self._faults:
                if fault.times > 0 and fault.method in ("*", SEND, method):
                    fault.times -= 1
                    return fault
        return super()._take_fault(method)

    # What every call goes through

    def _handler(self, name: str, model: str | None):
        async def handle(request: web.Request) -> web.Response:
            raw = await request.read()
            body, arguments = _parse(raw), dict(request.match_info)
            if "X-Line-Retry-Key" in request.headers:
                arguments["retry_key"] = request.headers["X-Line-Retry-Key"]
            call = Call(name, (body or {}) | arguments)

            async def act() -> web.Response:
                self._admit(request, name)
                if model:
                    _check_body(request, len(raw), body, model)
                    arguments["body"] = body
                try:
                    result = getattr(self, f"_{name}")(**arguments)
                    result = await result if inspect.isawaitable(result) else result
                except Routine:
                    self._routine.add(id(call))
                    raise
                return web.json_response(result) if isinstance(result, dict) else result

            response = await self._serve(request, call, act)
            response.headers["X-Line-Request-Id"] = str(uuid.uuid4())
            return response

        return handle

    def _admit(self, request: web.Request, name: str) -> None:
        if request.headers.get("Authorization") != f"Bearer {self.token}":
            raise Refusal(401, _BAD_TOKEN)
        limit, seconds = self.rate_limits.get(name, (2000, 1.0))
        recent, now = self._recent[name], time.monotonic()
        while recent and now - recent[0] >= seconds:
            recent.popleft()
        if len(recent) >= limit:
            raise Refusal(429, RATE_LIMIT)
        recent.append(now)
        if "X-Line-Retry-Key" in request.headers and name != "push":
            raise Refusal(400, "The retry key is not supported by this API")

    # The calls, other than "reply" and "push"

    def _unknown(self, path: str) -> Json:
        raise Refusal(404, "Not found")

    def _info(self) -> Json:
        return {
            "userId": self.bot_id,
            "basicId": "@123abcde",
            "displayName": self.bot_name,
            "chatMode": self.chat_mode,
            "markAsReadMode": "auto" if self.chat_mode == "bot" else "manual",
        }

    def _loading(self, body: Json) -> web.Response:
        chat_id, seconds = body["chatId"], body.get("loadingSeconds", 20)
        if seconds % 5:
            raise invalid("loadingSeconds", "must be a multiple of five")
        if chat_id not in self.names:
            raise invalid("chatId", "Only user id is acceptable")
        if chat_id in self.friends:
            self._typing[chat_id, None] = time.monotonic() + seconds
        return web.json_response({}, status=202)

    def _quota(self) -> Json:
        return {"type": "none"} if self.quota is None else {"type": "limited", "value": self.quota}

    def _consumption(self) -> Json:
        return {"totalUsage": self.used}

    def _content(self, message_id: str) -> web.Response:
        content = self._stored(message_id)
        if _still_preparing(content):
            return web.Response(status=202)
        return web.Response(body=content.file.data, content_type=content.file.mime_type)

    def _transcoding(self, message_id: str) -> Json:
        content = self._stored(message_id)
        if content.type not in ("video", "audio"):
            raise Refusal(400, "Transcoding status doesn't support this type of content")
        return {"status": "processing" if _still_preparing(content) else "succeeded"}

    def _stored(self, message_id: str) -> Content:
        if message_id not in self._contents:
            raise Refusal(404, "not found")
        if self._contents[message_id].gone:
            raise Routine(410, "The content is gone")
        return self._contents[message_id]

    def _profile(self, user_id: str) -> Json:
        if user_id not in self.friends:
            raise Refusal(404, "Not found")
        return {"userId": user_id, "displayName": self.names[user_id], "language": "en"}

    def _member(self, chat_id: str, user_id: str) -> Json:
        if user_id not in self.members.get(chat_id, ()):
            raise Refusal(404, "Not found")
        return {"userId": user_id, "displayName": self.names[user_id]}

    def _get_endpoint(self) -> Json:
        if not self.endpoint:
            raise Routine(404, "Webhook endpoint not found")
        return {"endpoint": self.endpoint, "active": self.webhook_active}

    def _set_endpoint(self, body: Json) -> Json:
        self.endpoint = _valid_endpoint(body["endpoint"])
        return {}

    async def _test_endpoint(self, body: Json) -> Json:
        """Whichever address is named, the POST goes to `webhook_url`."""
        if "endpoint" in body:
            _valid_endpoint(body["endpoint"])
        else:
            self._get_endpoint()
        delivery = await self._post([])
        details = {"COULD_NOT_CONNECT": "Failure to connect", "REQUEST_TIMEOUT": "Request timeout"}
        return {
            "success": delivery.ok,
            "timestamp": datetime.now(UTC).isoformat().replace("+00:00", "Z"),
            "statusCode": delivery.status,
            "reason": delivery.reason,
            "detail": details.get(delivery.reason, str(delivery.status)),
        }


def _parse(raw: bytes) -> Json | None:
    try:
        body = json.loads(raw)
    except ValueError:
        return None
    return body if isinstance(body, dict) else None


def _check_body(request: web.Request, size: int, body: Json | None, model: str) -> None:
    if size > MAX_BODY_BYTES:
        raise Refusal(413, "Request entity too large")
    if request.content_type != "application/json":
        raise Refusal(400, f"The content type, {request.content_type}, is not supported")
    if body is None:
        raise Refusal(400, "The request body could not be parsed as JSON (line: 1, column: 1)")
    check_request(model, body)


def _valid_endpoint(address: str) -> str:
    if not is_https(address, 500):
        raise Refusal(400, "Invalid webhook endpoint URL")
    return address


def _still_preparing(content: Content) -> bool:
    content.not_ready -= 1
    return content.not_ready >= 0
