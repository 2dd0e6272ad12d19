"""One Telegram bot, as the gateway drives it."""

import asyncio
import logging
import re
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from telegram import (
    InlineKeyboardButton,
    InlineKeyboardMarkup,
    LinkPreviewOptions,
    Message,
    MessageEntity,
    ReplyParameters,
)
from telegram.constants import ChatAction, FileSizeLimit, ReactionEmoji
from telegram.error import BadRequest

from gateway.api import (
    Attachment,
    Buttons,
    Channel,
    ChannelError,
    Finding,
    Inlet,
    Limits,
    Outgoing,
    Part,
    Rate,
    Refused,
)
from gateway_telegram.chats import Place
from gateway_telegram.client import Bot, Transport, translated
from gateway_telegram.poller import WEBHOOK, WEBHOOK_FIX, Poller
from gateway_telegram.render import REPEAT_MARK, plain, render
from gateway_telegram.settings import TelegramSettings

log = logging.getLogger(__name__)

T = TypeVar("T")

#: With previews on, Telegram would fetch any address that an agent writes.
_NO_PREVIEW = LinkPreviewOptions(is_disabled=True)
_PHOTOS = (".jpg", ".jpeg", ".png", ".webp")
_BAD_MARKUP = re.compile(r"entit|url", re.IGNORECASE)
_BAD_PHOTO = re.compile(r"photo|image", re.IGNORECASE)


class TelegramChannel(Channel):
    limits = Limits(
        upload_bytes=int(FileSizeLimit.FILESIZE_UPLOAD),
        download_bytes=20 * 2**20,
        typing_every=4,
        edits=True,
    )

    def __init__(self, settings: TelegramSettings) -> None:
        self.account = settings.token.get_secret_value().partition(":")[0]
        self._transport = Transport(settings)
        self._bot = Bot(self._transport)

    async def run(self, inlet: Inlet) -> None:
        await Poller(self._bot, inlet).run()

    def render(self, markdown: str) -> Sequence[Part]:
        return render(markdown)

    def rates(self, chat: str) -> Sequence[Rate]:
        """Telegram's figures, over slightly longer windows because calls bunch up on the way."""
        chat_id = chat.partition("_")[0]
        rates = [Rate("all", 30, 1.2), Rate(f"chat:{chat_id}", 3, 3.2)]
        if chat_id.startswith("-"):
            rates.append(Rate(f"group:{chat_id}", 20, 61))
        return rates

    async def send(self, chat: str, message: Outgoing) -> str:
        place = Place.parse(chat)
        mark = "" if message.unsure_since is None else REPEAT_MARK
        options: dict[str, Any] = {
            "chat_id": place.chat_id,
            "message_thread_id": place.thread_id,
            "disable_notification": message.silent,
            "reply_markup": _keyboard(message.buttons),
            "reply_parameters": _reply(message.reply_to),
        }

        def send_text(part: Part) -> Awaitable[Message]:
            return self._bot.send_message(
                text=f"{part.text}\n\n{mark}" if mark else part.text,
                entities=_entities(part),
                link_preview_options=_NO_PREVIEW,
                **options,
            )

        with translated():
            if message.file:
                sent = await self._send_file(message.file, caption=mark or None, **options)
            else:
                sent = await _formatted_or_plain(send_text, message.part)
        return str(sent.id)

    async def _send_file(self, path: Path, **options: Any) -> Message:
        try:
            data = await asyncio.to_thread(path.read_bytes)
        except OSError as error:
            raise Refused(f"cannot read {path.name}: {error.strerror}") from None
        if not data:
            raise Refused(f"{path.name} is empty, and Telegram takes no empty file")
        options["filename"] = "".join(c if c.isprintable() else "_" for c in path.name)
        if path.suffix.lower() in _PHOTOS and len(data) <= FileSizeLimit.PHOTOSIZE_UPLOAD:
            with _tolerating(_BAD_PHOTO):  # Too long and thin, or no picture at all.
                return await self._bot.send_photo(photo=data, **options)
        return await self._bot.send_document(document=data, **options)

    async def edit(self, chat: str, message_id: str, part: Part, buttons: Buttons) -> None:
        def edit_text(part: Part) -> Awaitable[object]:
            return self._bot.edit_message_text(
                part.text,
                Place.parse(chat).chat_id,
                _number(message_id),
                entities=_entities(part),
                link_preview_options=_NO_PREVIEW,
                reply_markup=_keyboard(buttons),
            )

        with translated(), _tolerating("not modified"):
            await _formatted_or_plain(edit_text, part)

    async def delete(self, chat: str, message_id: str) -> None:
        with translated(), _tolerating("to delete not found"):
            await self._bot.delete_message(Place.parse(chat).chat_id, _number(message_id))

    async def typing(self, chat: str) -> None:
        chat_id, topic = Place.parse(chat)  # Unlike a send, this does name the General topic.
        with translated():
            await self._bot.send_chat_action(chat_id, ChatAction.TYPING, topic)

    async def react(self, chat: str, message_id: str, emoji: str) -> None:
        allowed = {known.replace("\ufe0f", ""): known for known in ReactionEmoji}
        if not (reaction := allowed.get(emoji.replace("\ufe0f", ""))):
            raise Refused(f"Telegram allows only these reactions: {' '.join(allowed)}")
        chat_id = Place.parse(chat).chat_id
        with translated():
            await self._bot.set_message_reaction(chat_id, _number(message_id), reaction)

    async def download(self, attachment: Attachment, target: Path) -> None:
        with translated():
            file = await self._bot.get_file(attachment.ref)
        if not file.file_path:
            raise Refused(f"Telegram no longer has {attachment.name}")
        await self._transport.download(file.file_path, target)

    async def direct_chat(self, user: str) -> str:
        return user

    async def check(self) -> Sequence[Finding]:
        try:
            with translated():
                me = await self._bot.get_me()
                webhook = await self._bot.get_webhook_info()
        except ChannelError as error:
            return [Finding("error", str(error))]
        findings = [Finding("ok", f"The token belongs to @{me.username}: {me.link}")]
        if webhook.url:
            findings.append(Finding("error", WEBHOOK, WEBHOOK_FIX))
        if not me.can_read_all_group_messages:
            findings.append(
                Finding(
                    "warning",
                    "Privacy mode is on: in groups, the bot may see only commands and replies.",
                    "To use groups, make it an admin there, or send /setprivacy to @BotFather, "
                    "choose Disable, and add the bot to the group again.",
                )
            )
        return findings

    async def close(self) -> None:
        await self._transport.shutdown()


@contextmanager
def _tolerating(complaint: str | re.Pattern[str]) -> Iterator[None]:
    try:
        yield
    except BadRequest as error:
        if not re.search(complaint, error.message):
            raise


async def _formatted_or_plain(call: Callable[[Part], Awaitable[T]], part: Part) -> T:
    try:
        return await call(part)
    except BadRequest as error:
        if not (part.markup and _BAD_MARKUP.search(error.message)):
            raise
        log.warning("Telegram refused a message's formatting, so it goes without: %s", error)
    return await call(plain(part))


def _entities(part: Part) -> list[MessageEntity] | None:
    return [MessageEntity(**entity) for entity in part.markup] or None


def _keyboard(buttons: Buttons) -> InlineKeyboardMarkup | None:
    rows = [[InlineKeyboardButton(b.label, callback_data=b.data) for b in row] for row in buttons]
    return InlineKeyboardMarkup(rows) if rows else None


def _reply(message_id: str | None) -> ReplyParameters | None:
    if message_id and message_id.isdecimal():
        return ReplyParameters(int(message_id), allow_sending_without_reply=True)
    return None


def _number(message_id: str) -> int:
    if not message_id.isdecimal():
        raise Refused(f"{message_id!r} is not the id of a Telegram message")
    return int(message_id)
