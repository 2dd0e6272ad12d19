"""LINE's events, as the gateway's messages."""

import re
from dataclasses import replace
from mimetypes import guess_type

from gateway.api import Attachment, Incoming, Press, Sender
from gateway_line.client import Json

_COMMAND = re.compile(r"//?[A-Za-z][\w:-]*(\s|$)")
_RECORDINGS = {
    "image": Attachment("", "photo.jpg", "image", "image/jpeg"),
    "audio": Attachment("", "voice.m4a", "voice", "audio/mp4"),
    "video": Attachment("", "video.mp4", "file", "video/mp4"),
}


def chat_of(source: Json) -> str:
    return str(source.get("groupId") or source.get("roomId") or source["userId"])


def incoming(event: Json, sender: Sender) -> Incoming:
    content = event["message"]
    message = Incoming(
        id=content["id"],
        chat=chat_of(event["source"]),
        sender=sender,
        text="",
        sent_at=event["timestamp"] / 1000,
        private=event["source"]["type"] == "user",
        revision=str(event["timestamp"]) if event["type"] == "messageEdited" else None,
    )
    try:
        return _with_content(message, content)
    except (AttributeError, LookupError, TypeError, ValueError):
        return replace(message, unreadable=True)


def press(event: Json, sender: Sender) -> Press:
    return Press(
        id=event["webhookEventId"],
        chat=chat_of(event["source"]),
        sender=sender,
        data=event["postback"]["data"],
        private=event["source"]["type"] == "user",
    )


def _with_content(message: Incoming, content: Json) -> Incoming:
    match kind := content["type"]:
        case "text":
            text, mentioned = _without_own_mention(content)
            # A group holds one bot at most, so every command is for this one.
            return replace(message, text=text, addressed=mentioned or bool(_COMMAND.match(text)))
        case "sticker":
            words = content.get("text") or ", ".join(content.get("keywords", ())[:5])
            return replace(message, text=f"[A sticker: {words}]" if words else "[A sticker]")
        case "location":
            place = (content.get("title"), content.get("address"))
            position = f"{content['latitude']}, {content['longitude']}"
            return replace(
                message, text=f"[A location: {'; '.join(filter(None, (*place, position)))}]"
            )
        case "file":
            name = content["fileName"]
            media_type = guess_type(name)[0] or "application/octet-stream"
            file = Attachment(message.id, name, "file", media_type, content.get("fileSize"))
            return replace(message, attachments=(file,))
    file = replace(_RECORDINGS[kind], ref=message.id)
    # A file on somebody else's server is not fetched: the agent can ask to do that.
    if elsewhere := content.get("contentProvider", {}).get("originalContentUrl"):
        return replace(message, text=f"[A link to {file.name}: {elsewhere}]")
    album = content.get("imageSet", {})
    if "index" in album:  # They come in any order.
        file = replace(file, name=f"photo-{album['index']}.jpg")
    return replace(message, attachments=(file,), album=album.get("id"))


def _without_own_mention(content: Json) -> tuple[str, bool]:
    """LINE counts positions in UTF-16 code units."""
    units = content["text"].encode("utf-16-le", "replace")
    own = [each for each in content.get("mention", {}).get("mentionees", ()) if each.get("isSelf")]
    for mention in sorted(own, key=lambda each: each["index"], reverse=True):
        start, end = 2 * mention["index"], 2 * (mention["index"] + mention["length"])
        units = units[:start] + units[end:].removeprefix(b" \0")
    return units.decode("utf-16-le", "replace").strip(), bool(own)
