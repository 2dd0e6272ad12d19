"""Slack's Web API through slack-sdk, with its errors in the gateway's terms."""

from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property, partial
from http import HTTPStatus
from pathlib import Path
from typing import Any

import aiohttp
from slack_sdk.errors import SlackApiError
from slack_sdk.web.async_client import AsyncWebClient
from slack_sdk.web.async_slack_response import AsyncSlackResponse
from yarl import URL

from gateway.api import (
    Attachment,
    ChannelError,
    HttpClient,
    OutcomeUnknown,
    Refused,
    RetryLater,
    Unreachable,
    WrongToken,
    http_failure,
    with_retries,
)
from gateway_slack.chats import SlackChat
from gateway_slack.settings import SlackSettings

Json = dict[str, Any]  #: An object of Slack's API, as it is on the wire.
#: What comes of reading an object that has not the expected shape.
MALFORMED = (AttributeError, LookupError, TypeError, ValueError)

_PAGE_SIZE = 200
_WRONG_BOT_TOKEN = "Slack rejected the bot token. Copy it again from OAuth & Permissions."
_WRONG_APP_TOKEN = (
    "Slack rejected the app-level token. Under Basic Information, generate one with the scope "
    "connections:write."
)
_TOKEN_ERRORS = ("account_inactive", "invalid_auth", "not_authed", "token_expired", "token_revoked")
_SERVER_ERRORS = ("fatal_error", "internal_error", "request_timeout", "service_unavailable")
_UNREACHABLE_REASONS = {
    "channel_not_found": "the bot cannot see this conversation; invite it there",
    "not_in_channel": "the bot is not in this channel; invite it there",
    "is_archived": "the channel is archived",
    "is_inactive": "the channel is archived",
    "restricted_action": "the workspace does not let the bot post here",
    "restricted_action_read_only_channel": "the channel is read-only",
    "restricted_action_thread_locked": "the thread is locked",
}


class ApiRefusal(Refused):
    """A refusal, with Slack's own error code."""

    def __init__(self, code: str, needed_scope: str | None) -> None:
        advice = f": add the scope {needed_scope}, and reinstall the app" if needed_scope else ""
        super().__init__(f"Slack: {code}{advice}")
        self.code = code


@contextmanager
def ignoring(*codes: str) -> Iterator[None]:
    try:
        yield
    except ApiRefusal as error:
        if error.code not in codes:
            raise


class Client:
    def __init__(self, settings: SlackSettings) -> None:
        self.http = HttpClient("Slack")
        self._api_url, self._token = settings.api_url, settings.token.get_secret_value()
        self.app_token = settings.app_token.get_secret_value()

    @cached_property
    def web(self) -> AsyncWebClient:
        """Without the library's retries, which send a post again after a dropped connection."""
        web = AsyncWebClient(
            self._token, self._api_url, session=self.http.session, retry_handlers=[]
        )
        web.proxy = None  # The session has its own, and knows NO_PROXY.
        return web

    async def call(self, method: str, **arguments: Any) -> AsyncSlackResponse:
        """Only methods that write take JSON, and only they need it, for their blocks."""
        given = {name: value for name, value in arguments.items() if value is not None}
        with _as_channel_errors(_WRONG_BOT_TOKEN):
            if any(isinstance(value, list | dict) for value in given.values()):
                return await self.web.api_call(method, json=given)
            return await self.web.api_call(method, params=given)

    async def socket_url(self) -> str:
        try:
            with _as_channel_errors(_WRONG_APP_TOKEN):
                return str((await self.web.apps_connections_open(app_token=self.app_token))["url"])
        except ApiRefusal as error:
            raise WrongToken(f"{_WRONG_APP_TOKEN} Socket Mode must be on. ({error.code})") from None

    async def pages(self, method: str, field: str, **arguments: Any) -> AsyncIterator[list[Json]]:
        """Each page's `field`. A later page is tried again, so as not to start over."""
        cursor = None
        while cursor != "":
            call = partial(self.call, method, cursor=cursor, limit=_PAGE_SIZE, **arguments)
            page = await (with_retries(call) if cursor else call())
            yield page[field]
            cursor = (page.get("response_metadata") or {}).get("next_cursor") or ""

    async def messages(self, chat: SlackChat, after: str) -> list[Json]:
        """Oldest first. A thread's always begin with the message that it was opened on."""
        pages = self.pages(
            "conversations.replies" if chat.thread_ts else "conversations.history",
            "messages",
            channel=chat.channel,
            ts=chat.thread_ts,
            oldest=after,
            include_all_metadata=True,
        )
        by_ts = {message["ts"]: message async for page in pages for message in page}
        return [by_ts[ts] for ts in sorted(by_ts)]

    async def upload(self, url: str, data: bytes) -> None:
        async with self.http.request("POST", url, data=data) as response:
            if not response.ok:
                raise _status_failure(response.status, response.headers)

    async def download(self, file: Attachment, target: Path, limit: int) -> None:
        url, api = URL(file.ref), URL(self._api_url)
        same_site = f".{url.host}".endswith(f".{api.host}")
        if not (same_site and (url.scheme, url.port) == (api.scheme, api.port)):
            raise Refused("it is not kept by Slack")  # The request would carry the token.
        headers = {"Authorization": f"Bearer {self._token}"}
        async with self.http.request("GET", file.ref, headers=headers) as response:
            if not response.ok:
                raise _status_failure(response.status, response.headers)
            is_page = response.content_type == "text/html" and not response.content_disposition
            if is_page and (response.content_length or -1) != file.size:
                raise Refused("Slack gave its login page: the app lacks the scope files:read")
            await self.http.save(response, target, limit)


@contextmanager
def _as_channel_errors(wrong_token: str) -> Iterator[None]:
    try:
        yield
    except SlackApiError as error:
        raise _failure(error.response, wrong_token) from None
    except (aiohttp.ClientError, OSError) as error:
        message = f"no answer from Slack: {str(error) or type(error).__name__}"
        raise http_failure(message, error) from None


def _failure(response: object, wrong_token: str) -> ChannelError:
    if not isinstance(response, AsyncSlackResponse):
        return OutcomeUnknown("Slack's answer cannot be read")
    body = response.data if isinstance(response.data, dict) else {}
    code = str(body.get("error", ""))
    if response.status_code != HTTPStatus.OK or not code:
        failure = _status_failure(response.status_code, response.headers)
        # Slack refuses with the status 200. Any other is a proxy's or a firewall's, and may end.
        return ChannelError(str(failure)) if isinstance(failure, Refused) else failure
    if code in _TOKEN_ERRORS:
        return WrongToken(wrong_token)
    if code in _SERVER_ERRORS:
        return OutcomeUnknown(f"Slack: {code}")
    if code in ("ratelimited", "rate_limited"):
        return _status_failure(HTTPStatus.TOO_MANY_REQUESTS, response.headers)
    if reason := _UNREACHABLE_REASONS.get(code):
        return Unreachable(f"Slack: {reason}")
    return ApiRefusal(code, body.get("needed"))


def _status_failure(status: int, headers: Mapping[str, str]) -> ChannelError:
    message = f"Slack answered with status {status}"
    if status == HTTPStatus.TOO_MANY_REQUESTS:
        seconds = headers.get("Retry-After", "")
        return RetryLater(float(seconds) if seconds.isdecimal() else 5)
    return Refused(message) if 400 <= status < 500 else http_failure(message, status)
