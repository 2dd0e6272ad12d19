"""The Slack stand-in's methods that read: history, threads, channels and people."""

from __future__ import annotations

import base64
import re
from collections.abc import Callable
from decimal import Decimal
from typing import TypeVar

from .chat_model import Json, Message
from .slack_chats import SlackChats
from .slack_content import error, is_true
from .slack_wire import APP_BOT_ID, SCOPE_PREFIXES, TEAM_ID

T = TypeVar("T")
_TYPES = {"public_channel": "channel", "private_channel": "group", "im": "im", "mpim": "mpim"}


class SlackReading(SlackChats):
    page_size = 999  # Slack may return fewer items than asked for; lower this to see it.
    replies_in_channels = True  # One page of Slack's documentation denies this to bot tokens.

    def _auth_test(self, params: Json) -> Json:
        team = {"url": f"{self.origin}/", "team": "Workspace", "team_id": TEAM_ID}
        bot = {"user": self._handle_of(self.bot_id), "user_id": self.bot_id, "bot_id": APP_BOT_ID}
        return team | bot | {"is_enterprise_install": False}

    def _history(self, params: Json) -> Json:
        channel = self._channel(params.get("channel"), "history")
        listed = [
            message
            for message in self._by_place[channel.id, None].values()
            if not message.thread_id or message.extra.get("subtype") == "thread_broadcast"
        ]
        found = _in_range(listed, params)
        # With only `oldest`, paging starts there. Each page is still newest first.
        forward = _bound(params, "oldest") and not _bound(params, "latest")
        sign = 1 if forward else -1
        page, paging = self._page(found, lambda m: sign * _time(m), params, 100)
        return self._listing(sorted(page, key=_time, reverse=True), params) | paging

    def _thread(self, params: Json) -> Json:
        channel = self._channel(params.get("channel"), "history")
        if channel.type in ("channel", "group") and not self.replies_in_channels:
            raise error("not_allowed_token_type")
        root = self._root(channel.id, params.get("ts"))
        if root != params["ts"]:
            return self._listing([self._live[channel.id, params["ts"]]], params)
        found = _in_range(self._replies(channel.id, root), params)
        page, paging = self._page(found, _time, params, 1000)
        # The parent leads every page, whatever the range.
        answer = self._listing([self._posted[channel.id, root], *page], params)
        if (channel.id, root) not in self._live:
            deleted = {"subtype": "tombstone", "user": "USLACKBOT", "text": "", "hidden": True}
            answer["messages"][0] = {"type": "message", "ts": root, "thread_ts": root, **deleted}
        return answer | paging

    def _open_conversation(self, params: Json) -> Json:
        if params.get("channel"):
            channel = self._channel(params["channel"])
        elif str(params.get("users")) in self.users:
            channel = self.chats[self.dm(params["users"])]
        else:
            raise error("user_not_found" if params.get("users") else "users_list_not_supplied")
        full = is_true(params.get("return_im"))
        return {"channel": self._channel_json(channel) if full else {"id": channel.id}}

    def _conversation_info(self, params: Json) -> Json:
        channel = self._channel(params.get("channel"), "read", member=False)
        return {"channel": self._channel_json(channel)}

    def _conversations_of_bot(self, params: Json) -> Json:
        types = [_TYPES.get(name) for name in str(params.get("types", "public_channel")).split(",")]
        for kind in types:
            if kind is None:
                raise error("invalid_types")
            self._need(f"{SCOPE_PREFIXES[kind]}:read")
        current_only = is_true(params.get("exclude_archived"))
        found = [
            (position, channel)
            for position, channel in enumerate(self.chats.values())
            if channel.type in types and channel.has_bot and not (current_only and channel.archived)
        ]
        page, paging = self._page(found, lambda item: Decimal(item[0]), params, 100)
        channels = [self._channel_json(channel) for _, channel in page]
        return {"channels": channels, "response_metadata": {"next_cursor": ""}} | paging

    def _user_info(self, params: Json) -> Json:
        user_id = str(params.get("user"))
        if not (name := self.users.get(user_id)):
            raise error("user_not_found")
        user = {"id": user_id, "team_id": TEAM_ID, "name": self._handle_of(user_id)}
        user |= {"real_name": name, "deleted": False, "is_bot": user_id == self.bot_id}
        # The display name is optional, so it is left empty.
        return {"user": user | {"profile": {"real_name": name, "display_name": ""}}}

    def _listing(self, messages: list[Message], params: Json) -> Json:
        metadata = is_true(params.get("include_all_metadata"))
        listed = [self._message_json(message, metadata=metadata) for message in messages]
        return {"messages": listed, "has_more": False}

    def _page(
        self, items: list[T], key: Callable[[T], Decimal], params: Json, default: int
    ) -> tuple[list[T], Json]:
        """A cursor holds the next item's key, so that new messages do not shift the pages."""
        items = sorted(items, key=key)
        if cursor := params.get("cursor"):
            try:
                start = Decimal(base64.b64decode(cursor).decode().removeprefix("next:"))
            except (ValueError, ArithmeticError):
                raise error("invalid_cursor") from None
            items = [item for item in items if key(item) >= start]
        if not str(limit := params.get("limit", default)).isdecimal():
            raise error("invalid_arguments")
        size = min(int(limit) or default, self.page_size)
        if len(items) <= size:
            return items, {}
        cursor = base64.b64encode(f"next:{key(items[size])}".encode()).decode()
        return items[:size], {"has_more": True, "response_metadata": {"next_cursor": cursor}}


def _time(message: Message) -> Decimal:
    return Decimal(message.id)


def _bound(params: Json, name: str) -> Decimal:
    value = str(params.get(name) or 0)
    if not re.fullmatch(r"\d+(\.\d{1,6})?", value):
        raise error(f"invalid_ts_{name}")
    return Decimal(value)


def _in_range(messages: list[Message], params: Json) -> list[Message]:
    oldest, latest = _bound(params, "oldest"), _bound(params, "latest") or Decimal("Infinity")
    ends = (oldest, latest) if is_true(params.get("inclusive")) else ()
    return [m for m in messages if oldest < _time(m) < latest or _time(m) in ends]
