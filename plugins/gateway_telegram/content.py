"""What a Telegram message holds, as text and files."""

import re
from typing import NamedTuple

from telegram import ExternalReplyInfo, Message, MessageEntity, User
from telegram.constants import MessageAttachmentType, MessageType

from gateway.api import Attachment, code, code_block
from gateway_telegram import files
from gateway_telegram.rich import RichMessage

#: The key with which `inbound.read` marks a message that it had to leave something out of.
DAMAGED = "damaged"

#: The characters that Telegram's apps take out of a typed text, and send as formatting.
_TYPED_MARKS: dict[str, str] = {
    MessageEntity.BOLD: "**",
    MessageEntity.ITALIC: "__",
    MessageEntity.STRIKETHROUGH: "~~",
    MessageEntity.SPOILER: "||",
}
_COMMAND = re.compile(r"\s*/[\w@]+\s")
_CLOSED_KINDS = ("story", "game", "paid_media", "invoice", "giveaway", "giveaway_winners")
_CONTENT_KINDS = {*MessageAttachmentType, *_CLOSED_KINDS, "text", "checklist"}
_DETAILS = {
    *("business_connection_id", "effect_id", "reply_to_story"),
    *("sender_boost_count", "sender_business_bot", "suggested_post_info"),
}
#: The library lists service messages along with content and mere details, and misses a few.
_SERVICE_KINDS = (set(MessageType) - _CONTENT_KINDS - _DETAILS) | {
    *("migrate_from_chat_id", "successful_payment", "passport_data"),
    *("community_chat_added", "community_chat_removed", "community_chat_joined"),
}


class Content(NamedTuple):
    text: str
    attachments: tuple[Attachment, ...]
    mentioned: bool = False  #: It mentions the bot, which `text` leaves out.
    unreadable: bool = False


def is_service(message: Message) -> bool:
    """Whether Telegram wrote it, to announce a join, a pin or the like."""
    return any(getattr(message, key, None) or key in message.api_kwargs for key in _SERVICE_KINDS)


def read(message: Message, me: User) -> Content:
    damaged = DAMAGED in message.api_kwargs
    text, mentioned = _text(message, me)
    attachments = files.of(message)
    if isinstance(blocks := message.api_kwargs.get("rich_message"), dict) and not text:
        rich = RichMessage(blocks, me)
        text, mentioned, damaged = rich.text, rich.mentioned, damaged or rich.unreadable
        attachments += tuple(rich.attachments)
    description = _describe(message)
    # A caption belongs to something, so it does not show that the message has been read.
    known = attachments or description or (not message.caption and (text or mentioned))
    text = "\n".join(filter(None, [text, description]))
    return Content(text, attachments, mentioned, damaged or not known)


def read_card(message: Message, me: User) -> Content:
    """Somebody else's message, with the links that it has as buttons."""
    content = read(message, me)
    rows = message.reply_markup.inline_keyboard if message.reply_markup else ()
    links = (f"[{button.text}]({button.url})" for row in rows for button in row if button.url)
    return content._replace(text="\n".join(filter(None, [content.text, *links])))


def read_external(reply: ExternalReplyInfo) -> Content:
    """A message in another chat, of which Telegram passes on no words."""
    return Content(_describe(reply), files.of(reply))


def _text(message: Message, me: User) -> tuple[str, bool]:
    """The text with links and code as Markdown, less mentions of us; and whether it had any."""
    units = (message.text or message.caption or "").encode("utf-16-le", "replace")

    def between(start: int, end: int) -> str:
        return units[2 * start : 2 * end].decode("utf-16-le", "replace")

    text, done, mentioned = "", 0, False
    for entity in sorted(message.entities or message.caption_entities, key=lambda e: e.offset):
        end = entity.offset + entity.length
        inside, mark = between(entity.offset, end), _TYPED_MARKS.get(entity.type)
        markdown = _as_markdown(entity, inside, me)
        # A command's argument needs its marks: `__init__.py` is not `init.py`.
        if mark and _COMMAND.match(text + between(done, entity.offset)):
            markdown = f"{mark}{inside}{mark}"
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


def _describe(message: Message | ExternalReplyInfo) -> str:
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
    if checklist := message.checklist:
        boxes = (f"- [{'x' if t.completion_date else ' '}] {t.text}" for t in checklist.tasks)
        return "\n".join([f"[Checklist: {checklist.title}]", *boxes])
    for kind in _CLOSED_KINDS:
        if getattr(message, kind, None):
            return f"[{kind.replace('_', ' ').capitalize()}, which the bot cannot open]"
    return ""
