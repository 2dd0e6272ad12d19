"""The words and files of one of Slack's messages."""

import html
import re
from collections.abc import Iterator, Mapping

from gateway.api import Attachment
from gateway_slack.client import Json
from gateway_slack.outbound import COMMAND_PREFIX, unescaped

_REFERENCE = re.compile(r"<([^<>|]*)(?:\|([^<>]*))?>")
_MENTION = re.compile(r"<@(\w+)[|>]")
_COMMAND = re.compile(rf"{COMMAND_PREFIX}{{1,2}}(?=[A-Za-z][\w:-]*(\s|$))")


def mentioned(text: str) -> list[str]:
    return list(dict.fromkeys(_MENTION.findall(text)))


def words(text: str, names: Mapping[str, str]) -> str:
    """As it was typed. A mention shows the name from `names`, or is dropped if that is empty."""

    def spell_out(found: re.Match[str]) -> str:
        target, label = found[1], found[2]
        match target[:1]:
            case "@":
                name = names.get(target[1:], label or target[1:])
                return name and f"@{name}"
            case "#":
                return f"#{label or target[1:]}"
            case "!":
                return label or f"@{target[1:]}"
        # Slack makes a link of whatever looks like an address, such as setup.py.
        was_typed = target in (label, f"http://{label}", f"mailto:{label}", f"tel:{label}")
        return label if was_typed else f"{label} ({target})" if label else target

    return unescaped(_REFERENCE.sub(spell_out, text)).strip()


def with_slash(text: str) -> str:
    """Slack keeps a leading slash for its own commands, and has none in threads."""
    found = _COMMAND.match(text)
    return "/" * found.end() + text[found.end() :] if found else text


def shown_text(message: Json) -> str:
    """A bot's `text` is only what its notification says. What people see is in its blocks."""
    return (message.get("bot_id") and "".join(_texts(message.get("blocks")))) or message.get(
        "text", ""
    )


def _texts(node: object) -> Iterator[str]:
    match node:
        case [*children]:
            for child in children:
                yield from _texts(child)
        case {"type": "actions"}:
            return
        case {"type": "text" | "link", "text": str(text)} | {"type": "link", "url": str(text)}:
            yield html.escape(text, quote=False)  # Unlike other text, this comes as it was typed.
        case {"text": str(text)}:
            yield f"{text}\n"
        case {**fields}:
            yield from _texts([*fields.values()])
            yield "\n" if str(fields.get("type")).startswith("rich_text_") else ""


def files(message: Json) -> tuple[Attachment, ...]:
    """Those that Slack itself keeps. Any other is unreadable."""
    return tuple(
        _attachment(file)
        for file in message.get("files", ())
        if file.get("url_private") and not file.get("is_external")
    )


def _attachment(file: Json) -> Attachment:
    url, name = file.get("url_private_download") or file["url_private"], file.get("name") or "file"
    media_type, size = file.get("mimetype") or "application/octet-stream", file.get("size")
    if file.get("subtype") == "slack_audio":
        return Attachment(url, name, "voice", media_type, size)
    is_image = media_type.startswith("image/")
    return Attachment(url, name, "image" if is_image else "file", media_type, size)
