"""The state of the Slack stand-in's workspace, its JSON shapes, and the events it sends."""

from __future__ import annotations

import itertools
import time
from dataclasses import dataclass, field
from urllib.parse import quote

from .chat_model import Attachment, Json, Message
from .chat_server import ChatServer
from .slack_content import error
from .slack_socket import APP_ID, Envelope, SlackSocket

TEAM_ID = "T0000000001"
APP_BOT_ID = "B0000000001"  # The `bot_id` on the wire, which is not the bot's user id.
# Each `channel_type`, with the first word of its scopes.
SCOPE_PREFIXES = {"channel": "channels", "group": "groups", "im": "im", "mpim": "mpim"}
ALL_SCOPES = frozenset(
    {f"{prefix}:{right}" for prefix in SCOPE_PREFIXES.values() for right in ("history", "read")}
    | {"app_mentions:read", "chat:write", "commands", "im:write", "reactions:write"}
    | {"files:read", "files:write", "users:read"}
)


@dataclass
class Channel:
    id: str
    type: str  # "channel" is public, "group" is private; or "im" or "mpim".
    user_id: str | None = None  # The person in an "im".
    has_bot: bool = True
    archived: bool = False
    blocked: bool = False


@dataclass
class File:
    id: str
    name: str
    user_id: str
    size: int
    data: bytes | None = field(default=None, repr=False)  # None until it is uploaded.
    kind: str = "document"
    mime_type: str = "application/octet-stream"
    title: str = ""
    completed: bool = False
    external: bool = False  # Slack has only a link to it.
    shared_in: Message | None = None

    def attachment(self) -> Attachment:
        return Attachment(self.kind, self.name, self.data or b"", self.mime_type, self.id)


class SlackWire(ChatServer):
    """In a message's `extra` are `text`, `blocks` and `metadata` as Slack stores them."""

    def __init__(self, token: str, app_token: str) -> None:
        super().__init__()
        self.token, self.app_token = token, app_token
        self.scopes = set(ALL_SCOPES)
        self.bot_id = "U0BOT000001"
        self.users = {self.bot_id: "Gateway"}  # Names by id.
        self.user_id = self.person(0)
        self.chats: dict[str, Channel] = {}
        self.files: dict[str, File] = {}
        self.socket = SlackSocket(self.changed)
        self._posted: dict[tuple[str, str], Message] = {}  # Deleted ones too.
        self._events: dict[tuple[str, str], list[Json]] = {}  # Those that announced a message.
        self._numbers = itertools.count(1)
        self._last_ts = 0

    @property
    def mention(self) -> str:
        return f"<@{self.bot_id}>"

    def person(self, number: int) -> str:
        user_id = f"U{number + 1:010}"
        self.users.setdefault(user_id, f"User {number + 1}")
        return user_id

    def _new_id(self, letter: str) -> str:
        return f"{letter}{next(self._numbers):010}"

    def _new_ts(self) -> str:
        self._last_ts = max(self._last_ts + 1, time.time_ns() // 1000)
        return f"{self._last_ts // 10**6}.{self._last_ts % 10**6:06}"

    # Lookups for the bot's calls

    def _need(self, scope: str) -> None:
        if scope not in self.scopes:
            raise error("missing_scope", needed=scope, provided=",".join(sorted(self.scopes)))

    def _channel(self, channel_id: object, right: str = "", *, member: bool = True) -> Channel:
        channel = self.chats.get(str(channel_id))
        if not channel or (not channel.has_bot and channel.type != "channel"):
            raise error("channel_not_found")
        if right:
            self._need(f"{SCOPE_PREFIXES[channel.type]}:{right}")
        if member and not channel.has_bot:
            raise error("not_in_channel")
        return channel

    def _writable(self, channel_id: object) -> Channel:
        channel = self._channel(channel_id)
        if channel.archived:
            raise error("is_archived")
        if channel.blocked:
            raise error("restricted_action")
        return channel

    def _root(self, chat_id: str, ts: object, code: str = "thread_not_found") -> str:
        """The ts of the parent, given that of the parent or of a reply."""
        if not isinstance(ts, str):
            raise error(code)
        if message := self._live.get((chat_id, ts)):
            return message.thread_id or message.id
        if self._replies(chat_id, ts):
            return ts
        raise error(code)

    def _replies(self, chat_id: str, ts: str) -> list[Message]:
        return list(self._by_place.get((chat_id, ts), {}).values())

    # Shapes

    def _message_json(self, message: Message, *, metadata: bool = True) -> Json:
        extra = message.extra
        data = {"type": "message", "user": message.sender_id, "ts": message.id, "team": TEAM_ID}
        data["text"] = extra.get("text", "")
        keys = ["subtype", "blocks", "attachments", "edited", "client_msg_id"]
        data |= {key: extra[key] for key in keys + ["metadata"] * metadata if extra.get(key)}
        if message.attachments:
            data["files"] = [self._file_json(self.files[file.id]) for file in message.attachments]
        elif message.from_bot:
            data |= {"bot_id": APP_BOT_ID, "app_id": APP_ID}
        if message.thread_id:
            parent = self._posted[message.chat_id, message.thread_id]
            data |= {"thread_ts": parent.id, "parent_user_id": parent.sender_id}
            if extra.get("subtype") == "thread_broadcast":
                data["root"] = self._message_json(parent, metadata=metadata)
        elif replies := self._replies(message.chat_id, message.id):
            data |= {"thread_ts": message.id, "reply_count": len(replies)}
            data["latest_reply"] = replies[-1].id
            users = list(dict.fromkeys(reply.sender_id for reply in replies))
            data |= {"reply_users": users[:5], "reply_users_count": len(users)}
        if message.reactions:
            by_bot = {"users": [self.bot_id], "count": 1}
            data["reactions"] = [{"name": name, **by_bot} for name in message.reactions]
        return data

    def _file_json(self, file: File) -> Json:
        base, name = f"{self.origin}/files-pri/{TEAM_ID}-{file.id}", quote(file.name, safe="")
        data = {"id": file.id, "name": file.name, "title": file.title or file.name}
        data |= {"user": file.user_id, "size": file.size, "mimetype": file.mime_type}
        data |= {"mode": "external" if file.external else "hosted", "is_external": file.external}
        data |= {"url_private": f"{base}/{name}", "url_private_download": f"{base}/download/{name}"}
        return data | ({"subtype": "slack_audio"} if file.kind == "voice" else {})

    def _channel_json(self, channel: Channel) -> Json:
        data = {"id": channel.id, "is_archived": channel.archived, "is_im": channel.type == "im"}
        if channel.type == "im":
            return data | {"user": channel.user_id}
        data |= {"name": f"channel-{channel.id.lower()}", "is_member": channel.has_bot}
        data |= {"is_channel": True, "is_mpim": channel.type == "mpim"}
        return data | {"is_private": channel.type != "channel"}

    # Changes, each with its events

    def _publish(self, message: Message) -> Message:
        key = message.chat_id, message.id
        self._posted[key] = message
        snapshot = self._show(message)
        data = self._message_json(message)
        events = self._emit(message.chat_id, data)
        in_dm = self.chats[message.chat_id].type == "im"
        if self.mention in data["text"] and not in_dm:
            mention = {key: value for key, value in data.items() if key != "subtype"}
            events += self._emit(message.chat_id, mention | {"type": "app_mention"})
        self._events[key] = events
        # The parent's reply count has changed, and Slack reports that like an edit.
        if parent := self._live.get((message.chat_id, message.thread_id)):
            self._emit_change(parent, self._message_json(parent))
        return snapshot

    def _emit_change(self, message: Message, before: Json) -> None:
        event = {"type": "message", "subtype": "message_changed", "hidden": True}
        event |= {"message": self._message_json(message), "previous_message": before}
        self._emit(message.chat_id, event | {"ts": self._new_ts()})

    def _remove(self, message: Message) -> None:
        event = {"type": "message", "subtype": "message_deleted", "hidden": True}
        event |= {"deleted_ts": message.id, "previous_message": self._message_json(message)}
        self._delete(message)
        self._emit(message.chat_id, event | {"ts": self._new_ts()})

    def _emit(self, chat_id: str, event: Json) -> list[Json]:
        """Send an event if the bot is entitled to it, and return the payloads sent."""
        channel = self.chats[chat_id]
        event = event | {"channel": chat_id, "event_ts": event["ts"]}
        scope = "app_mentions:read"
        if event["type"] == "message":
            event["channel_type"] = channel.type
            scope = f"{SCOPE_PREFIXES[channel.type]}:history"
        if not channel.has_bot or scope not in self.scopes:
            return []
        payload = {"type": "event_callback", "team_id": TEAM_ID, "api_app_id": APP_ID}
        payload |= {"event": event, "event_id": self._new_id("Ev"), "event_time": int(time.time())}
        payload["authorizations"] = [{"team_id": TEAM_ID, "user_id": self.bot_id, "is_bot": True}]
        self.socket.send(Envelope("events_api", payload))
        return [payload]
