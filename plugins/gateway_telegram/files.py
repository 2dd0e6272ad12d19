"""Telegram's kinds of file as attachments."""

from collections.abc import Sequence

from telegram import (
    Animation,
    Audio,
    Document,
    ExternalReplyInfo,
    Message,
    PhotoSize,
    Video,
    VideoNote,
    Voice,
)

from gateway.api import Attachment

File = Animation | Audio | Document | Video | VideoNote | Voice

_IMAGES = ("image/jpeg", "image/png", "image/gif", "image/webp")


def of(message: Message | ExternalReplyInfo) -> tuple[Attachment, ...]:
    if sizes := message.photo or (message.live_photo and message.live_photo.photo):
        return (photo(sizes),)
    recording = message.voice or message.video_note
    file = recording or message.document or message.audio or message.video or message.animation
    return (attachment(file),) if file else ()


def photo(sizes: Sequence[PhotoSize]) -> Attachment:
    largest = max(sizes, key=lambda size: size.width * size.height)
    return Attachment(largest.file_id, "photo.jpg", "image", "image/jpeg", largest.file_size)


def attachment(file: File) -> Attachment:
    if isinstance(file, VideoNote):
        return Attachment(file.file_id, "video.mp4", "file", "video/mp4", file.file_size)
    if isinstance(file, Voice):
        media_type = file.mime_type or "audio/ogg"
        return Attachment(file.file_id, "voice.ogg", "voice", media_type, file.file_size)
    media_type = file.mime_type or "application/octet-stream"
    name = file.file_name or type(file).__name__.lower()
    image = media_type in _IMAGES
    return Attachment(file.file_id, name, "image" if image else "file", media_type, file.file_size)
