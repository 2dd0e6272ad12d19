"""The gateway's messages, as Discord takes them."""

import hashlib
import time

from gateway.api import Buttons, Outgoing, Part, shorten
from gateway_discord.render import REPEAT_MARK
from gateway_discord.rest import Json

NO_PINGS = {"parse": [], "replied_user": False}

#: With previews on, Discord would fetch any address that an agent writes.
_NO_PREVIEWS = 1 << 2
_SILENT = 1 << 12
_ROW, _BUTTON, _GREY = 1, 2, 2
#: Discord remembers a nonce for "a few minutes".
_NONCE_LIFETIME = 120


def content(part: Part, buttons: Buttons) -> Json:
    return {"content": part.text, "components": components(buttons), "allowed_mentions": NO_PINGS}


def new_message(chat: str, message: Outgoing) -> Json:
    body = content(message.part, message.buttons) | {
        "flags": _flags(message),
        "nonce": hashlib.blake2s(f"{chat} {message.key}".encode(), digest_size=12).hexdigest(),
        "enforce_nonce": True,
    }
    if message.unsure_since is not None and time.time() - message.unsure_since > _NONCE_LIFETIME:
        body["content"] = _marked(message)
    if message.reply_to and message.reply_to.isdecimal():
        body["message_reference"] = {"message_id": message.reply_to, "fail_if_not_exists": False}
    return body


def follow_up(message: Outgoing) -> Json:
    """The message as the follow-up to an interaction, which has no nonce and replies to nothing."""
    body = content(message.part, message.buttons) | {"flags": _flags(message)}
    return body if message.unsure_since is None else body | {"content": _marked(message)}


def _flags(message: Outgoing) -> int:
    return _NO_PREVIEWS | (_SILENT if message.silent else 0)


def _marked(message: Outgoing) -> str:
    return f"{message.part.text}\n{REPEAT_MARK}".lstrip("\n")


def components(buttons: Buttons) -> list[Json]:
    """Discord refuses two buttons with one id, so a repeat gets a number in front."""
    seen: set[str] = set()

    def button(label: str, data: str) -> Json:
        custom_id = f"{len(seen)}|{data}" if data in seen else data
        seen.add(custom_id)
        label = shorten(label, 80)
        return {"type": _BUTTON, "style": _GREY, "label": label, "custom_id": custom_id}

    return [
        {"type": _ROW, "components": [button(b.label, b.data) for b in row]}
        for row in buttons
        if row
    ]
