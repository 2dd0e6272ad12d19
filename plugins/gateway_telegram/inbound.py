"""Telegram's updates as the gateway's messages and presses."""

import logging
import re
import zlib
from collections.abc import Container
from contextlib import suppress
from datetime import timedelta
from typing import Any

import telegram
from telegram import CallbackQuery, Chat, Message, Update, User

from gateway.api import Incoming, Press, Quote, Sender, utf16_length
from gateway_telegram import content
from gateway_telegram.chats import TelegramChat
from gateway_telegram.client import RawUpdate
from gateway_telegram.content import Content

log = logging.getLogger(__name__)

#: Telegram's apps cut a long paste at a line break somewhere before 4096.
_SPLIT_PASTE_LENGTH = 3500
_COMMAND = re.compile(r"(//?)(\w+)(?:@(\w+))?(?=\s|$)")
_ESSENTIAL_KEYS = ("message_id", "date", "chat", "from")
_UNKNOWN_ORIGIN = {"type": "hidden_user", "date": 0, "sender_user_name": "someone"}
_EDITABLE_FOR = timedelta(hours=48)
_UNAVAILABLE = "[A message that the bot cannot read]"


def read(raw: RawUpdate, me: User, commands: Container[str]) -> tuple[Update, Incoming | None]:
    """An update, and its message. One that cannot be read whole keeps each field that can."""
    kind = "message" if "message" in raw else "edited_message"

    def read_with(fields: dict[str, Any]) -> tuple[Update, Incoming | None]:
        update = Update.de_json(raw | fields)
        message = update.message or update.edited_message
        return update, incoming(message, me, commands, kind != "message") if message else None

    try:
        return read_with({})
    except Exception:
        if not (whole := raw.get(kind)):
            raise
        log.warning("Update %s is readable only in part", raw["update_id"], exc_info=True)
    kept = {key: whole[key] for key in _ESSENTIAL_KEYS if key in whole} | {content.DAMAGED: True}
    if "forward_origin" in whole:
        kept["forward_origin"] = _UNKNOWN_ORIGIN
    for key, value in whole.items():
        with suppress(Exception):
            read_with({kind: kept | {key: value}})
            kept[key] = value
    return read_with({kind: kept})


def migration(message: Message) -> tuple[str, str] | None:
    """The old and the new id, if this announces that a group has become a supergroup."""
    if message.migrate_to_chat_id:
        return str(message.chat.id), str(message.migrate_to_chat_id)
    if message.migrate_from_chat_id:
        return str(message.migrate_from_chat_id), str(message.chat.id)
    return None


def press(query: CallbackQuery) -> Press | None:
    """None if there is no telling which conversation the button was in."""
    if not (query.message and query.data):
        return None
    chat = query.message.chat
    if isinstance(query.message, Message):
        where = TelegramChat.of(query.message)
    elif chat.is_forum:
        return None
    else:
        where = TelegramChat(chat.id)
    return Press(
        id=query.id,
        chat=str(where),
        sender=_sender(query.from_user),
        data=query.data,
        private=chat.type == Chat.PRIVATE,
    )


def incoming(message: Message, me: User, commands: Container[str], edited: bool) -> Incoming | None:
    """None for what needs no answer: bots, service messages, and other bots' commands."""
    if not (sender := _author(message)) or content.is_service(message):
        return None
    origin, private = message.forward_origin, message.chat.type == Chat.PRIVATE
    body = content.read_card(message, me) if origin else content.read(message, me)
    written = message.text or message.caption or ""
    editable = written or body.attachments or "rich_message" in message.api_kwargs
    if edited and not (editable and message.edit_date):  # A live location moving, or a reaction.
        return None
    text, addressed = body.text, body.mentioned
    if not origin and (command := _COMMAND.match(text)):
        slashes, name, bot = command.groups()
        if not bot or bot.lower() == (me.username or "").lower():
            text = f"{slashes}{name}{text[command.end() :]}"
            addressed = addressed or bool(bot) or name.lower() in commands
        elif not (private or addressed):
            return None
    chat, replied = TelegramChat.of(message), _replied_to(message)
    return Incoming(
        id=str(message.id),
        chat=str(chat),
        sender=sender,
        text=text,
        sent_at=_sent_at(message, edited),
        private=private,
        addressed=addressed or bool(replied and replied.from_user == me),
        threaded=chat.topic is not None,
        attachments=body.attachments,
        quote=_quote(message, me),
        forwarded_from=_origin(origin) if origin else None,
        revision=_revision(message, body) if edited else None,
        album=message.media_group_id,
        continues=not edited and utf16_length(written) >= _SPLIT_PASTE_LENGTH,
        unreadable=body.unreadable,
    )


def _author(message: Message) -> Sender | None:
    """None unless a person wrote it. One who writes as a group or a channel has no id."""
    if message.is_automatic_forward:
        return None
    if message.sender_chat:
        return Sender("", _writer(message))
    author = message.from_user
    return _sender(author) if author and not author.is_bot else None


def _writer(message: Message) -> str:
    if message.sender_chat:
        return message.sender_chat.effective_name or "a chat"
    return message.from_user.full_name if message.from_user else "someone"


def _sent_at(message: Message, edited: bool) -> float:
    """A late edit keeps its message's date, so it asks first: there may be no copy to compare."""
    edit_date = message.edit_date if edited else None
    if edit_date and edit_date - message.date <= _EDITABLE_FOR:
        return edit_date.timestamp()
    return message.date.timestamp()


def _sender(user: User) -> Sender:
    return Sender(str(user.id), user.full_name)


def _revision(message: Message, body: Content) -> str:
    """Dates are whole seconds, so the content tells two quick edits apart."""
    digest = zlib.crc32("".join([body.text, *(file.ref for file in body.attachments)]).encode())
    return f"{(message.edit_date or message.date).timestamp():.0f}-{digest:x}"


def _replied_to(message: Message) -> Message | None:
    """Every message in a topic is, on the wire, a reply to the topic's creation."""
    replied = message.reply_to_message
    return None if replied and replied.forum_topic_created else replied


def _quote(message: Message, me: User) -> Quote | None:
    if replied := _replied_to(message):
        body = content.read_card(replied, me)
        author = _origin(replied.forward_origin) if replied.forward_origin else _writer(replied)
    elif external := message.external_reply:
        body, author = content.read_external(external), _origin(external.origin)
    elif story := message.reply_to_story:
        return Quote(story.chat.effective_name or "someone", _UNAVAILABLE)
    else:
        return None
    text = message.quote.text if message.quote else body.text
    text = text or ("" if body.attachments else _UNAVAILABLE)
    return Quote(author, text, body.attachments, str(replied.id) if replied else None)


def _origin(origin: telegram.MessageOrigin) -> str:
    match origin:
        case telegram.MessageOriginUser(sender_user=user):
            return user.full_name
        case telegram.MessageOriginHiddenUser(sender_user_name=name):
            return name
        case (
            telegram.MessageOriginChat(sender_chat=chat) | telegram.MessageOriginChannel(chat=chat)
        ):
            return chat.effective_name or "a chat"
    return "someone"
