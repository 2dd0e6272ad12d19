"""Discord's messages and interactions, as they come off the wire, in the gateway's terms."""

import re
from collections.abc import Container
from dataclasses import dataclass, field
from datetime import datetime
from typing import Self

from gateway.api import Attachment, Incoming, Press, Quote, Sender
from gateway_discord.cursors import created_at
from gateway_discord.rest import Json

_TEXT_CHANNEL_TYPES = (0, 5)
_THREAD_TYPES = (10, 11, 12)
_WRITTEN_TYPES = (0, 19)  # Plain messages and replies. The other types are Discord's announcements.
_FORWARD = 1
_IMAGES = ("image/jpeg", "image/png", "image/gif", "image/webp")
_MENTION = re.compile(r"<@[!&]?(\d+)>( ?)")
_COMMAND = re.compile(r"/([\w-]+)(?=\s|$)")


@dataclass(frozen=True, slots=True)
class Chat:
    """A channel, a thread or a DM."""

    id: str
    guild: str | None = None
    threaded: bool = False
    holds_threads: bool = False
    newest: int | None = None  #: The id of its last message when we connected, if Discord said.

    @classmethod
    def of(cls, channel: Json, guild: str | None) -> Self:
        kind, known = channel["type"], "last_message_id" in channel
        newest = int(channel["last_message_id"] or 0) if known else None
        return cls(channel["id"], guild, kind in _THREAD_TYPES, kind in _TEXT_CHANNEL_TYPES, newest)


@dataclass(frozen=True)
class BotIdentity:
    user: str
    #: The roles that Discord makes for the bot. They bear its name, so people mention them too.
    roles: set[str] = field(default_factory=set)


def is_from_person(message: Json) -> bool:
    author = message.get("author")
    automated = not author or author.get("bot") or author.get("system") or message.get("webhook_id")
    return not automated and message.get("type") in _WRITTEN_TYPES


def mentions(message: Json, me: BotIdentity) -> bool:
    found = _MENTION.findall(message.get("content") or "")
    return any(target == me.user or target in me.roles for target, _ in found)


def edited_at(message: Json) -> float | None:
    stamp = message.get("edited_timestamp")
    return datetime.fromisoformat(stamp).timestamp() if stamp else None


def incoming(
    message: Json, chat: Chat, me: BotIdentity, commands: Container[str], edited: bool = False
) -> Incoming | None:
    """None if it holds nothing to pass on."""
    forward = (message.get("message_reference") or {}).get("type") == _FORWARD
    snapshots = message.get("message_snapshots") if forward else None
    body = snapshots[0]["message"] if snapshots else message
    text, attachments = _text(body, me), tuple(map(_attachment, body.get("attachments") or ()))
    replied = None if forward else message.get("referenced_message")
    command = None if forward else _COMMAND.match(text)
    addressed = (
        mentions(message, me)
        or bool(replied and replied["author"]["id"] == me.user)
        or bool(command and command[1].lower() in commands)
    )
    if not (text or attachments or addressed):
        return None
    return Incoming(
        id=message["id"],
        chat=chat.id,
        sender=_sender(message["author"], message.get("member")),
        text=text,
        sent_at=(edited_at(message) if edited else None) or created_at(message["id"]),
        private=chat.guild is None,
        addressed=addressed,
        threaded=chat.threaded,
        attachments=attachments,
        quote=_quote(replied, me) if replied else None,
        forwarded_from="someone" if forward else None,  # Discord does not say who.
        revision=message["edited_timestamp"] if edited else None,
    )


def command(interaction: Json) -> Incoming:
    data = interaction["data"]
    words = (str(option.get("value", "")) for option in data.get("options") or ())
    return Incoming(
        id=interaction["id"],
        chat=interaction["channel"]["id"],
        sender=_actor(interaction),
        text=" ".join([f"/{data['name']}", *words]),
        sent_at=created_at(interaction["id"]),
        private="guild_id" not in interaction,
        addressed=True,
        threaded=interaction["channel"]["type"] in _THREAD_TYPES,
        quotable=False,
    )


def press(interaction: Json) -> Press:
    return Press(
        id=interaction["id"],
        chat=interaction["channel"]["id"],
        sender=_actor(interaction),
        data=re.sub(r"^\d+\|", "", interaction["data"]["custom_id"]),  # See `outbound.components`.
        private="guild_id" not in interaction,
    )


def _actor(interaction: Json) -> Sender:
    member = interaction.get("member")
    return _sender(member["user"] if member else interaction["user"], member)


def _sender(user: Json, member: Json | None) -> Sender:
    member = member or {}
    return Sender(user["id"], member.get("nick") or _name(user), tuple(member.get("roles", ())))


def _name(user: Json) -> str:
    return str(user.get("global_name") or user["username"])


def _text(message: Json, me: BotIdentity) -> str:
    """The text less mentions of us, with other people named, and words for stickers and polls."""
    names = {user["id"]: _name(user) for user in message.get("mentions") or ()}

    def replace_mention(mention: re.Match[str]) -> str:
        target, space = mention.groups()
        if target == me.user or target in me.roles:
            return ""
        return f"@{names[target]}{space}" if target in names else mention[0]

    lines = [_MENTION.sub(replace_mention, message.get("content") or "")]
    lines += (f"[Sticker: {sticker['name']}]" for sticker in message.get("sticker_items") or ())
    if poll := message.get("poll"):
        answers = " / ".join(answer["poll_media"].get("text", "") for answer in poll["answers"])
        lines.append(f"[Poll: {poll['question'].get('text', '')} ({answers})]")
    return "\n".join(lines).strip()


def _quote(message: Json, me: BotIdentity) -> Quote | None:
    files = " ".join(f"[{file['filename']}]" for file in message.get("attachments") or ())
    embeds = message.get("embeds") or ()
    cards = "\n".join(e[key] for e in embeds for key in ("title", "description") if e.get(key))
    text = _text(message, me) or cards or files
    return Quote(_name(message["author"]), text) if text else None


def _attachment(file: Json) -> Attachment:
    media_type = (file.get("content_type") or "application/octet-stream").partition(";")[0]
    return Attachment(
        file["url"],
        file["filename"],
        "voice" if file.get("waveform") else "image" if media_type in _IMAGES else "file",
        media_type,
        file.get("size"),
    )
