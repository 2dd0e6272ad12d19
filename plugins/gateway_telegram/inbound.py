"""Telegram's updates as the gateway's messages and presses."""

import logging
import re
import zlib
from collections.abc import Container

import telegram
from telegram import CallbackQuery, Chat, Message, MessageEntity, Update, User

from gateway.api import Attachment, Incoming, Press, Quote, Sender, code, code_block, utf16_length
from gateway_telegram.chats import TelegramChat
from gateway_telegram.client import RawUpdate

log = logging.getLogger(__name__)

#: Telegram's apps cut a long paste at a line break somewhere before 4096.
_SPLIT_PASTE_LENGTH = 3500
_COMMAND = re.compile(r"/(\w+)(?:@(\w+))?(?=\s|$)")
_ESSENTIAL_KEYS = ("message_id", "date", "chat", "from", "message_thread_id", "is_topic_message")


def parse(raw: RawUpdate) -> Update:
    """Read an update. A message that the library cannot read still keeps its words."""
    try:
        return Update.de_json(raw)
    except Exception:
        if not (message := raw.get("message")):
            raise
        log.warning("Update %s is readable only in part", raw["update_id"], exc_info=True)
    words = message.get("text") or message.get("caption") or ""
    text = f"[Part of this message could not be read]\n{words}".strip()
    readable = {key: message[key] for key in _ESSENTIAL_KEYS if key in message} | {"text": text}
    return Update.de_json({"update_id": raw["update_id"], "message": readable})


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
    author = message.from_user
    if not author or author.is_bot or message.is_automatic_forward:
        return None
    written = message.text or message.caption or ""
    if edited and not (written and message.edit_date):  # A live location moving, or a reaction.
        return None
    text, addressed = _text(message, me)
    if not message.forward_origin and (command := _COMMAND.match(text)):
        name, bot = command.groups()
        if bot and bot.lower() != (me.username or "").lower():
            return None
        text = f"/{name}{text[command.end() :]}"
        addressed = addressed or bool(bot) or name.lower() in commands
    text, attachments = text or _describe(message), _attachments(message)
    if not (text or attachments or addressed):
        return None
    chat, replied = TelegramChat.of(message), _replied_to(message)
    return Incoming(
        id=str(message.id),
        chat=str(chat),
        sender=_sender(author),
        text=text,
        sent_at=((message.edit_date if edited else None) or message.date).timestamp(),
        private=message.chat.type == Chat.PRIVATE,
        addressed=addressed or bool(replied and replied.from_user == me),
        threaded=chat.topic is not None,
        attachments=attachments,
        quote=_quote(message, me),
        forwarded_from=_origin(message.forward_origin) if message.forward_origin else None,
        revision=_revision(message, text) if edited else None,
        album=message.media_group_id,
        continues=not edited and utf16_length(written) >= _SPLIT_PASTE_LENGTH,
    )


def _sender(user: User) -> Sender:
    return Sender(str(user.id), user.full_name)


def _revision(message: Message, text: str) -> str:
    """Dates are whole seconds, so the text tells two quick edits apart."""
    return f"{(message.edit_date or message.date).timestamp():.0f}-{zlib.crc32(text.encode()):x}"


def _text(message: Message, me: User) -> tuple[str, bool]:
    """The text with links and code as Markdown, less mentions of us; and whether it had any."""
    units = (message.text or message.caption or "").encode("utf-16-le", "replace")

    def between(start: int, end: int) -> str:
        return units[2 * start : 2 * end].decode("utf-16-le", "replace")

    text, done, mentioned = "", 0, False
    for entity in sorted(message.entities or message.caption_entities, key=lambda e: e.offset):
        end = entity.offset + entity.length
        markdown = _as_markdown(entity, between(entity.offset, end), me)
        if markdown is None or entity.offset < done:
            continue
        text, done = text + between(done, entity.offset), end
        if entity.type == MessageEntity.PRE and text and not text.endswith("\n"):
            text += "\n"
        if entity.type == MessageEntity.PRE and between(end, end + 1) not in ("", "\n"):
            markdown += "\n"
        if not markdown:
            mentioned = True
            done += between(end, end + 1) == " "
        text += markdown
    text += between(done, len(units))
    return text.strip() if mentioned else text, mentioned


def _as_markdown(entity: MessageEntity, text: str, me: User) -> str | None:
    """What replaces an entity's text: nothing for our own mention, None to leave it as it is."""
    match entity.type:
        case MessageEntity.MENTION if text.lower() == f"@{me.username}".lower():
            return ""
        case MessageEntity.TEXT_MENTION if entity.user == me:
            return ""
        case MessageEntity.TEXT_LINK:
            return f"[{text}]({entity.url})"
        case MessageEntity.CODE if "\n" not in text:
            return code(text)
        case MessageEntity.PRE:
            return code_block(text, entity.language or "")
    return None


def _replied_to(message: Message) -> Message | None:
    """Every message in a topic is, on the wire, a reply to the topic's creation."""
    replied = message.reply_to_message
    return None if replied and replied.forum_topic_created else replied


def _quote(message: Message, me: User) -> Quote | None:
    selected = message.quote.text if message.quote else ""
    if replied := _replied_to(message):
        files = " ".join(f"[{file.name}]" for file in _attachments(replied))
        text = selected or _text(replied, me)[0] or _describe(replied) or files
        author = replied.from_user.full_name if replied.from_user else "someone"
        return Quote(author, text) if text else None
    if message.external_reply and selected:
        return Quote(_origin(message.external_reply.origin), selected)
    return None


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


def _attachments(message: Message) -> tuple[Attachment, ...]:
    if message.photo:
        photo = max(message.photo, key=lambda size: size.width * size.height)
        return (Attachment(photo.file_id, "photo.jpg", "image", "image/jpeg", photo.file_size),)
    if voice := message.voice:
        media_type = voice.mime_type or "audio/ogg"
        return (Attachment(voice.file_id, "voice.ogg", "voice", media_type, voice.file_size),)
    if note := message.video_note:
        return (Attachment(note.file_id, "video.mp4", "file", "video/mp4", note.file_size),)
    if file := message.document or message.audio or message.video or message.animation:
        media_type = file.mime_type or "application/octet-stream"
        name = file.file_name or type(file).__name__.lower()
        image = media_type in ("image/jpeg", "image/png", "image/gif", "image/webp")
        size = file.file_size
        return (Attachment(file.file_id, name, "image" if image else "file", media_type, size),)
    return ()


def _describe(message: Message) -> str:
    """A short description of content that an agent cannot be given, such as a sticker."""
    if sticker := message.sticker:
        return f"[Sticker {sticker.emoji}]" if sticker.emoji else "[Sticker]"
    if venue := message.venue:
        return f"[Place: {venue.title}, {venue.address}]"
    if location := message.location:
        return f"[Location: {location.latitude}, {location.longitude}]"
    if contact := message.contact:
        return f"[Contact: {contact.first_name}, {contact.phone_number}]"
    if poll := message.poll:
        return f"[Poll: {poll.question} ({' / '.join(option.text for option in poll.options)})]"
    if dice := message.dice:
        return f"[Dice {dice.emoji}: {dice.value}]"
    for kind in ("story", "game", "checklist", "paid_media", "invoice", "giveaway", "live_photo"):
        if getattr(message, kind, None):
            return f"[{kind.replace('_', ' ').capitalize()}, which the bot cannot open]"
    return ""
