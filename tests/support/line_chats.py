"""One LINE bot's chats, and what people do in them."""

from __future__ import annotations

import itertools
import mimetypes
import re
import secrets
import time
from dataclasses import dataclass, field
from typing import Any

from .chat_model import Attachment, Interaction, Json, Message
from .line_rules import units
from .line_schema import check_event
from .line_webhooks import LineWebhooks, redelivered

QUOTABLE = {"text", "textV2", "sticker", "image", "video", "template", "flex"}
_ANSWERABLE = {"message", "messageEdited", "postback", "follow", "join", "memberJoined"}


@dataclass
class ReplyToken:
    chat_id: str
    delivered_at: float = field(default_factory=time.monotonic)
    used: bool = False
    expired: bool = False


@dataclass
class Content:
    """A file that a person sent."""

    type: str
    file: Attachment
    not_ready: int  # How many more requests find it still being prepared.
    gone: bool = False


class LineChats(LineWebhooks):
    """The people's side of `LineAPI`. A direct chat's id is its person's id."""

    user_id = f"U{0xA1001:032x}"  # Who speaks in a group unless a test says otherwise.
    bot_name = "Gateway Bot"
    mention = f"@{bot_name}"

    def __init__(self) -> None:
        super().__init__()
        self.names = {self.user_id: "User 0"}  # Everyone who exists.
        self.friends = {self.user_id}  # Those whom a push reaches.
        self.members: dict[str, set[str]] = {}  # The people of each group or room the bot is in.
        self.reply_token_seconds = 60.0
        self._blockers: set[str] = set()
        self._left: set[str] = set()
        self._ids = itertools.count(590_000_000_000_000_001)
        self._reply_tokens: dict[str, ReplyToken] = {}
        self._quote_tokens: dict[str, tuple[str, str]] = {}  # To a chat's and a message's id.
        self._contents: dict[str, Content] = {}
        self._events: dict[str, Json] = {}  # By the id of the message or press.
        self._presses: dict[str, Interaction] = {}
        self._with_quick_replies: dict[str, Message] = {}  # By chat.

    def person(self, number: int) -> str:
        user = f"U{0xA1001 + number:032x}"
        self.names.setdefault(user, f"User {number}")
        return user

    def dm(self, user_id: str | None = None) -> str:
        """Return the id of a person's direct chat. They are then the bot's friend."""
        user = user_id or self.user_id
        self.names.setdefault(user, "User")
        if user not in self._blockers:
            self.friends.add(user)
        return user

    def group(self, number: int = 0) -> str:
        return self._joined(f"C{0xC1001 + number:032x}")

    def room(self) -> str:
        """Return the id of a multi-person chat, the older kind of group."""
        return self._joined(f"R{0xD1001:032x}")

    def is_group(self, chat_id: str) -> bool:
        return not chat_id.startswith("U")

    def user_says(
        self,
        chat_id: str,
        text: str,
        *,
        user_id: str | None = None,
        thread_id: None = None,
        reply_to: Message | str | None = None,
        anonymous: bool = False,
    ) -> Message:
        assert thread_id is None, "LINE has no threads"
        content = self._text_content(text)
        if reply_to:
            content["quotedMessageId"] = reply_to.id if isinstance(reply_to, Message) else reply_to
        return self.user_sends(chat_id, content, user_id=user_id, anonymous=anonymous)

    def user_sends_file(
        self,
        chat_id: str,
        name: str,
        data: bytes,
        *,
        kind: str = "document",
        caption: str = "",
        user_id: str | None = None,
        thread_id: None = None,
        reply_to: Message | str | None = None,
        not_ready: int = 0,
    ) -> Message:
        """Send a "document", "photo" or "voice", then any caption as a text; return the last.

        A file cannot quote, so `reply_to` goes with the caption.
        """
        assert thread_id is None, "LINE has no threads"
        content = {
            "document": {"type": "file", "fileName": name, "fileSize": len(data)},
            "photo": {"type": "image"},
            "voice": {"type": "audio", "duration": 1000},
        }[kind]
        sent = self.user_sends(chat_id, content, user_id=user_id, data=data, not_ready=not_ready)
        if caption:
            return self.user_says(chat_id, caption, user_id=user_id, reply_to=reply_to)
        return sent

    def user_sends(
        self,
        chat_id: str,
        content: Json,
        *,
        user_id: str | None = None,
        data: bytes | None = None,
        not_ready: int = 0,
        anonymous: bool = False,
        mode: str = "active",
    ) -> Message:
        """Send a message in its wire format, less the id and tokens. `data` is its file."""
        sender, kind = self._speaker(chat_id, user_id), content["type"]
        message = Message(str(next(self._ids)), chat_id, sender, False, content.get("text", ""))
        message.reply_to = content.get("quotedMessageId")
        content = {"id": message.id, **self._quote_token(message, kind), **content}
        if kind in ("image", "video", "audio"):
            content.setdefault("contentProvider", {"type": "line"})
        if data is not None:
            message.attachments = (_attachment(content, data),)
            self._contents[message.id] = Content(kind, message.attachments[0], not_ready)
        message.extra["object"] = content
        self._events[message.id] = self.send_event(
            chat_id, "message", user_id=None if anonymous else sender, message=content, mode=mode
        )
        return self._add(message)

    def user_edits(self, message: Message, text: str) -> Message:
        if not self.is_group(message.chat_id):
            raise ValueError("LINE has no editing in a direct chat with a bot")
        live = self._live[message.chat_id, message.id]
        kept = {key: value for key, value in live.extra["object"].items() if key != "mention"}
        live.text, live.edits = text, live.edits + 1
        live.extra["object"] = content = kept | self._text_content(text)
        self.send_event(live.chat_id, "messageEdited", user_id=live.sender_id, message=content)
        return self._show(live)

    def user_unsends(self, message: Message) -> None:
        if content := self._contents.get(message.id):
            content.gone = True
        unsend = {"messageId": message.id}
        self.send_event(message.chat_id, "unsend", user_id=message.sender_id, unsend=unsend)
        self._delete(self._live[message.chat_id, message.id])

    def press(
        self,
        message: Message,
        label: str,
        *,
        user_id: str | None = None,
        stale: bool = False,
        anonymous: bool = False,
    ) -> Interaction:
        """Tap a button now on screen or, with `stale`, as it was in the snapshot passed in.

        With `anonymous`, a press in a group does not say whose it is.
        """
        chat_id, live = message.chat_id, self._live.get((message.chat_id, message.id))
        buttons = message.buttons if stale else live.buttons if live else ()
        data = next((button.data for button in buttons if button.text == label), None)
        if data is None:
            raise LookupError(f"no postback button {label!r} among {buttons}")
        sender = self._speaker(chat_id, user_id)
        event = self.send_event(
            chat_id, "postback", user_id=None if anonymous else sender, postback={"data": data}
        )
        press = Interaction(event["webhookEventId"], chat_id, sender)
        self._presses[press.id], self._events[press.id] = press, event
        if text := live and live.extra.get("display_texts", {}).get(data):
            self._add(Message(str(next(self._ids)), chat_id, sender, False, text))
        return press

    def send_event(
        self, chat_id: str, kind: str, *, user_id: str | None = None, **fields: Any
    ) -> Json:
        """Send any event and return it. A group's source names a person only with `user_id`."""
        source_type = {"U": "user", "C": "group", "R": "room"}[chat_id[0]]
        source = {"userId": user_id} if user_id else {}
        event = {
            "type": kind,
            "mode": "active",
            "timestamp": int(time.time() * 1000),
            "source": source | {"type": source_type, f"{source_type}Id": chat_id},
            "webhookEventId": f"01{secrets.token_hex(12).upper()}",
            "deliveryContext": {"isRedelivery": False},
            **fields,
        }
        if kind in _ANSWERABLE and event["mode"] == "active":
            event["replyToken"] = token = secrets.token_hex(16)
            self._reply_tokens[token] = ReplyToken(chat_id)
        check_event(event)
        self._enqueue(event)
        return event

    def redeliver(self, message_id: str) -> None:
        """Send the event of a message or press again. That renews its token, if it is unused."""
        event = self._events[message_id]
        if token := self._reply_tokens.get(event.get("replyToken", "")):
            token.expired = False
        self._enqueue(redelivered(event))

    def expire_reply_tokens(self) -> None:
        for token in self._reply_tokens.values():
            token.expired = True

    def block(self, user_id: str, blocked: bool = True) -> None:
        if blocked:
            self._blockers.add(user_id)
            self.friends.discard(user_id)
            self.send_event(user_id, "unfollow")
        else:
            self._blockers.discard(user_id)
            self.send_event(self.dm(user_id), "follow", follow={"isUnblocked": True})

    def leave(self, chat_id: str) -> None:
        """Remove the bot from a group or room."""
        del self.members[chat_id]
        self._left.add(chat_id)
        self.send_event(chat_id, "leave")

    def _on_posting(self, event: Json) -> None:
        if token := self._reply_tokens.get(event.get("replyToken", "")):
            token.delivered_at = time.monotonic()

    def _on_received(self, event: Json) -> None:
        if press := self._presses.pop(event["webhookEventId"], None):
            self._acknowledge(press, "")

    def _joined(self, chat_id: str) -> str:
        if chat_id not in self._left:
            self.members.setdefault(chat_id, {self.user_id})
        return chat_id

    def _speaker(self, chat_id: str, user_id: str | None) -> str:
        if not self.is_group(chat_id):
            return self.dm(chat_id)
        user = user_id or self.user_id
        self.names.setdefault(user, "User")
        self.members[self._joined(chat_id)].add(user)
        return user

    def _text_content(self, text: str) -> Json:
        own = {"type": "user", "userId": self.bot_id, "isSelf": True}
        mentionees = [
            {"index": units(text[: found.start()]), "length": units(found[0]), **own}
            for found in re.finditer(re.escape(self.mention), text)
        ]
        mention = {"mention": {"mentionees": mentionees}} if mentionees else {}
        return {"type": "text", "text": text, **mention}

    def _quote_token(self, message: Message, kind: str) -> Json:
        if kind not in QUOTABLE:
            return {}
        token = secrets.token_urlsafe(110)
        self._quote_tokens[token] = message.chat_id, message.id
        return {"quoteToken": token}

    def _add(self, message: Message) -> Message:
        """Show a new message, which takes away the quick replies of the one before."""
        if earlier := self._with_quick_replies.pop(message.chat_id, None):
            earlier.buttons = earlier.buttons[: -earlier.extra["quick_replies"]]
            self._show(earlier)
        if message.extra.get("quick_replies"):
            self._with_quick_replies[message.chat_id] = message
        return self._show(message)


def _attachment(content: Json, data: bytes) -> Attachment:
    name = content.get("fileName", "")
    kind, mime_type = {
        "image": ("photo", "image/png" if data.startswith(b"\x89PNG") else "image/jpeg"),
        "audio": ("voice", "audio/x-m4a"),
        "video": ("document", "video/mp4"),
        "file": ("document", mimetypes.guess_type(name)[0] or "application/octet-stream"),
    }[content["type"]]
    return Attachment(kind, name, data, mime_type, content["id"])
