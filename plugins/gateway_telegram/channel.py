"""One Telegram bot, as the gateway drives it."""

import logging
import re
import zlib
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TypedDict, TypeVar

from telegram import (
    InlineKeyboardButton,
    InlineKeyboardMarkup,
    LinkPreviewOptions,
    Message,
    MessageEntity,
    ReplyParameters,
)
from telegram.constants import ChatAction, FileSizeLimit, ReactionEmoji
from telegram.error import BadRequest, InvalidToken

from gateway.api import (
    POSSIBLE_REPEAT,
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
    read_upload,
)
from gateway_telegram.chats import TelegramChat
from gateway_telegram.client import Bot, Transport, as_channel_errors
from gateway_telegram.menus import Menus
from gateway_telegram.poller import WEBHOOK_FIX, WEBHOOK_SET, Poller
from gateway_telegram.render import plain, render
from gateway_telegram.settings import TelegramSettings

log = logging.getLogger(__name__)

T = TypeVar("T")

#: With previews on, Telegram would fetch any address that an agent writes.
_NO_PREVIEW = LinkPreviewOptions(is_disabled=True)
_PHOTO_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp")
_NOT_ABOUT_MARKUP = re.compile(r"not modified|not found|rights", re.IGNORECASE)
_BAD_PHOTO = re.compile(r"photo|image", re.IGNORECASE)


class _SendOptions(TypedDict):
    """The arguments that are the same for sending text, a photo and a document."""

    chat_id: int
    message_thread_id: int | None
    disable_notification: bool
    reply_markup: InlineKeyboardMarkup | None
    reply_parameters: ReplyParameters | None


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
        self._menus = Menus(self._bot, self.account)
        self._drafts = settings.drafts

    async def run(self, inlet: Inlet) -> None:
        await Poller(self._bot, inlet, self._menus).run()

    def render(self, markdown: str) -> Sequence[Part]:
        return render(markdown)

    def rates(self, chat: str) -> Sequence[Rate]:
        chat_id = chat.partition("_")[0]
        rates = [Rate("all", 30, 1), Rate(f"chat:{chat_id}", 3, 3)]
        if chat_id.startswith("-"):
            rates.append(Rate(f"group:{chat_id}", 20, 60))
        return rates

    async def send(self, chat: str, message: Outgoing) -> str:
        to = TelegramChat.parse(chat)
        mark = "" if message.unsure_since is None else POSSIBLE_REPEAT
        options: _SendOptions = {
            "chat_id": to.id,
            "message_thread_id": to.thread_id,
            "disable_notification": message.silent,
            "reply_markup": _keyboard(message.buttons),
            "reply_parameters": _reply_parameters(message.reply_to),
        }

        def send_text(part: Part) -> Awaitable[Message]:
            return self._bot.send_message(
                text=f"{part.text}\n\n{mark}" if mark else part.text,
                entities=_entities(part),
                link_preview_options=_NO_PREVIEW,
                **options,
            )

        with as_channel_errors(upload=bool(message.file)):
            if message.file:
                sent = await self._send_file(message.file, mark or None, options)
            else:
                sent = await _formatted_or_plain(send_text, message.part)
        self._menus.check(chat)  # Whatever changes a chat's skills also says something there.
        return str(sent.id)

    async def _send_file(self, path: Path, caption: str | None, options: _SendOptions) -> Message:
        name, data = await read_upload(path)
        if not data:
            raise Refused(f"{name} is empty, and Telegram takes no empty file")
        if path.suffix.lower() in _PHOTO_SUFFIXES and len(data) <= FileSizeLimit.PHOTOSIZE_UPLOAD:
            with _ignoring(_BAD_PHOTO):  # It is long and thin, no picture, or photos are forbidden.
                return await self._bot.send_photo(
                    photo=data, filename=name, caption=caption, **options
                )
        return await self._bot.send_document(
            document=data, filename=name, caption=caption, **options
        )

    async def edit(self, chat: str, message_id: str, part: Part, buttons: Buttons) -> None:
        def edit_text(part: Part) -> Awaitable[object]:
            return self._bot.edit_message_text(
                part.text,
                TelegramChat.parse(chat).id,
                _message_number(message_id),
                entities=_entities(part),
                link_preview_options=_NO_PREVIEW,
                reply_markup=_keyboard(buttons),
            )

        with as_channel_errors(), _ignoring("not modified"):
            await _formatted_or_plain(edit_text, part)

    async def delete(self, chat: str, message_id: str) -> None:
        with as_channel_errors(), _ignoring("to delete not found"):
            await self._bot.delete_message(TelegramChat.parse(chat).id, _message_number(message_id))

    def draft_rates(self, chat: str) -> Sequence[Rate]:
        chat_id = chat.partition("_")[0]
        if not self._drafts or chat_id.startswith("-"):
            return ()
        return [Rate(f"drafts:{chat_id}", 5, 6)]  # Drafts and typing share 40 calls in 30 s.

    async def draft(self, chat: str, key: str, part: Part) -> None:
        to, number = TelegramChat.parse(chat), zlib.crc32(key.encode()) >> 1 or 1

        def send_draft(part: Part) -> Awaitable[bool]:
            return self._bot.send_message_draft(
                to.id, number, part.text, message_thread_id=to.thread_id, entities=_entities(part)
            )

        with as_channel_errors():
            try:
                await _formatted_or_plain(send_draft, part)
            except InvalidToken:  # The library's error for any 404, as for an unknown method.
                raise Refused("this Bot API server has no drafts") from None

    async def typing(self, chat: str) -> None:
        chat_id, topic = TelegramChat.parse(chat)  # Unlike a send, typing names General too.
        with as_channel_errors():
            await self._bot.send_chat_action(chat_id, ChatAction.TYPING, topic)

    async def react(self, chat: str, message_id: str, emoji: str) -> None:
        allowed = {known.replace("\ufe0f", ""): known for known in ReactionEmoji}
        if not (reaction := allowed.get(emoji.replace("\ufe0f", ""))):
            raise Refused(f"Telegram allows only these reactions: {' '.join(allowed)}")
        chat_id = TelegramChat.parse(chat).id
        with as_channel_errors():
            await self._bot.set_message_reaction(chat_id, _message_number(message_id), reaction)

    async def download(self, attachment: Attachment, target: Path) -> None:
        with as_channel_errors():
            file = await self._bot.get_file(attachment.ref)
        if not file.file_path:
            raise Refused(f"Telegram no longer has {attachment.name}")
        await self._transport.download(file.file_path, target, self.limits.download_bytes)

    async def direct_chat(self, user: str) -> str:
        return user

    async def check(self) -> Sequence[Finding]:
        try:
            with as_channel_errors():
                me = await self._bot.get_me()
                webhook = await self._bot.get_webhook_info()
        except ChannelError as error:
            return [Finding("error", str(error))]
        findings = [Finding("ok", f"The token belongs to @{me.username}: {me.link}")]
        if webhook.url:
            findings.append(Finding("error", WEBHOOK_SET, WEBHOOK_FIX))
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
def _ignoring(reason: str | re.Pattern[str]) -> Iterator[None]:
    """Suppress a `BadRequest` whose message matches `reason`."""
    try:
        yield
    except BadRequest as error:
        if not re.search(reason, error.message):
            raise


async def _formatted_or_plain(call: Callable[[Part], Awaitable[T]], part: Part) -> T:
    try:
        return await call(part)
    except BadRequest as error:
        if not part.markup or _NOT_ABOUT_MARKUP.search(error.message):
            raise
        log.warning("Telegram refused a message's formatting, so it goes without: %s", error)
    return await call(plain(part))


def _entities(part: Part) -> list[MessageEntity] | None:
    return [MessageEntity(**entity) for entity in part.markup] or None


def _keyboard(buttons: Buttons) -> InlineKeyboardMarkup | None:
    rows = [[InlineKeyboardButton(b.label, callback_data=b.data) for b in row] for row in buttons]
    return InlineKeyboardMarkup(rows) if rows else None


def _reply_parameters(message_id: str | None) -> ReplyParameters | None:
    if message_id and message_id.isdecimal():
        return ReplyParameters(int(message_id), allow_sending_without_reply=True)
    return None


def _message_number(message_id: str) -> int:
    if not message_id.isdecimal():
        raise Refused(f"{message_id!r} is not the id of a Telegram message")
    return int(message_id)
