"""Discord's messages and interactions, as they come off the wire, in the gateway's terms."""

import logging
import re
from collections.abc import Container
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Self

import discord

from gateway.api import Incoming, Press, Quote, Sender
from gateway_discord import menu
from gateway_discord.content import Content
from gateway_discord.rest import Json
from gateway_discord.snowflakes import created_at

log = logging.getLogger(__name__)

UNAVAILABLE = Quote("someone", "[A message that is deleted, or that the bot cannot read]")

_TEXT_CHANNEL_TYPES = (0, 5)
_THREAD_TYPES = (10, 11, 12)
_PLAIN, _REPLY = 0, 19
#: What Discord writes in a person's name, such as a join or a pin. A new type may be their own.
_ANNOUNCEMENTS = {kind.value for kind in discord.MessageType} - {_PLAIN, _REPLY}
_MALFORMED = (AttributeError, LookupError, TypeError, ValueError)
_ESSENTIAL_KEYS = ("id", "type", "author", "member", "content", "edited_timestamp")
_FORWARD = 1
_MENTION = re.compile(r"<@[!&]?(\d+)>( ?)")
_COMMAND = re.compile(r"//?([\w-]+)(?=\s|$)")


@dataclass(frozen=True, slots=True)
class Chat:
    """A channel, a thread or a DM."""

    id: str
    guild: str | None = None
    threaded: bool = False
    holds_threads: bool = False
    newest: int | None = None  #: The id of its last message when we connected, if Discord said.
    parent: str | None = None  #: The channel that a thread is in.
    owner: str | None = None  #: Who opened a thread.

    @classmethod
    def of(cls, channel: Json, guild: str | None) -> Self:
        kind, known = channel["type"], "last_message_id" in channel
        newest = int(channel["last_message_id"] or 0) if known else None
        if kind not in _THREAD_TYPES:
            return cls(channel["id"], guild, False, kind in _TEXT_CHANNEL_TYPES, newest)
        parent, owner = channel.get("parent_id"), channel.get("owner_id")
        return cls(channel["id"], guild, True, False, newest, parent, owner)


@dataclass(frozen=True)
class BotIdentity:
    user: str
    #: The roles that Discord makes for the bot. They bear its name, so people mention them too.
    roles: set[str] = field(default_factory=set)


def is_from_person(message: Json) -> bool:
    author = message.get("author")
    automated = not author or author.get("bot") or author.get("system") or message.get("webhook_id")
    return not automated and message.get("type") not in _ANNOUNCEMENTS


def mentions(message: Json, me: BotIdentity) -> bool:
    found = _MENTION.findall(message.get("content") or "")
    return any(target == me.user or target in me.roles for target, _ in found)


def edited_at(message: Json) -> float | None:
    stamp = message.get("edited_timestamp")
    return datetime.fromisoformat(stamp).timestamp() if stamp else None


def incoming(
    message: Json, chat: Chat, me: BotIdentity, commands: Container[str], edited: bool = False
) -> Incoming:
    """A message with a field of some new shape still keeps its sender's own words."""
    try:
        return _incoming(message, chat, me, commands, edited)
    except _MALFORMED:
        log.warning("Message %s is readable only in part", message["id"], exc_info=True)
    bare = {key: message[key] for key in _ESSENTIAL_KEYS if key in message}
    return replace(_incoming(bare, chat, me, commands, edited), unreadable=True)


def _incoming(
    message: Json, chat: Chat, me: BotIdentity, commands: Container[str], edited: bool
) -> Incoming:
    forward = _is_forward(message)
    # The cards under a person's own words are only previews of their links.
    body = _read(message, cards=forward or not message.get("content"))
    text = _with_names(body.text, message, me)
    replied = None if forward else message.get("referenced_message")
    command = None if forward else _COMMAND.match(text)
    addressed = (
        mentions(message, me)
        or bool(replied and (replied.get("author") or {}).get("id") == me.user)
        or bool(command and command[1].lower() in commands)
    )
    return Incoming(
        id=message["id"],
        chat=chat.id,
        sender=_sender(message["author"], message.get("member")),
        text=text,
        sent_at=(edited_at(message) if edited else None) or created_at(message["id"]),
        private=chat.guild is None,
        addressed=addressed,
        threaded=chat.threaded,
        attachments=tuple(body.files),
        quote=_replied_to(message, me) if replied or message["type"] == _REPLY else None,
        forwarded_from="someone" if forward else None,  # Discord does not say who.
        revision=message["edited_timestamp"] if edited else None,
        unreadable=body.unreadable,
    )


def _replied_to(reply: Json, me: BotIdentity) -> Quote:
    """The reference has the id even where Discord leaves the message itself out."""
    replied, reference = reply.get("referenced_message"), reply.get("message_reference") or {}
    return replace(quote(replied, me), id=reference.get("message_id"))


def quote(message: Json | None, me: BotIdentity) -> Quote:
    """The whole of a message that a person points at."""
    # The first entry of a thread only refers to the message that it was opened on.
    if message and message.get("type") == discord.MessageType.thread_starter_message.value:
        message = message.get("referenced_message")
    if not message or not message.get("author"):
        return UNAVAILABLE
    try:
        body = _read(message, cards=True)
        lines = [_with_names(body.text, message, me)]
        author = "someone" if _is_forward(message) else _name(message["author"])
    except _MALFORMED:
        log.warning("The quoted message %s cannot be read", message.get("id"), exc_info=True)
        return UNAVAILABLE
    if body.unreadable:
        lines.append("[Something that the bot cannot read]")
    return Quote(author, "\n".join(lines).strip(), tuple(body.files))


def command(interaction: Json) -> Incoming:
    return Incoming(
        id=interaction["id"],
        chat=interaction["channel"]["id"],
        sender=_actor(interaction),
        text=menu.as_typed(interaction["data"]),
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


def typist(event: Json) -> Sender | None:
    """Who is typing, unless it is a bot. In a DM, Discord gives only the id."""
    member = event.get("member") or {}
    if not (user := member.get("user")):
        return Sender(event["user_id"], "")
    return None if user.get("bot") else _sender(user, member)


def _actor(interaction: Json) -> Sender:
    member = interaction.get("member")
    return _sender(member["user"] if member else interaction["user"], member)


def _sender(user: Json, member: Json | None) -> Sender:
    member = member or {}
    return Sender(user["id"], member.get("nick") or _name(user), tuple(member.get("roles", ())))


def _name(user: Json) -> str:
    return str(user.get("global_name") or user["username"])


def _is_forward(message: Json) -> bool:
    return bool((message.get("message_reference") or {}).get("type") == _FORWARD)


def _bodies(message: Json) -> list[Json]:
    """A forward holds its content in snapshots."""
    return [
        message,
        *(item.get("message") or {} for item in message.get("message_snapshots") or ()),
    ]


def _read(message: Json, *, cards: bool) -> Content:
    content = Content()
    for body in _bodies(message):
        try:
            content.add_message(body)
            if cards:
                content.add_cards(body)
        except _MALFORMED:
            log.warning("Message %s is readable only in part", message.get("id"), exc_info=True)
            content.unreadable = True
    content.unreadable |= not (content.text or content.files)
    return content


def _with_names(text: str, message: Json, me: BotIdentity) -> str:
    """The text less mentions of us, and with other people named."""
    users = (user for body in _bodies(message) for user in body.get("mentions") or ())
    names = {user["id"]: _name(user) for user in users}

    def replace_mention(mention: re.Match[str]) -> str:
        target, space = mention.groups()
        if target == me.user or target in me.roles:
            return ""
        return f"@{names[target]}{space}" if target in names else mention[0]

    return _MENTION.sub(replace_mention, text).strip()
