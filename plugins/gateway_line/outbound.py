"""The gateway's messages, as LINE's message objects. A request takes five, and costs as one."""

import re
from collections.abc import Iterator, Sequence

from gateway.api import (
    POSSIBLE_REPEAT,
    Button,
    Buttons,
    Outgoing,
    Part,
    WebhookPort,
    format_duration,
    plain_text,
    read_upload,
    shorten,
    split_text,
)
from gateway_line.client import Json

#: The postback of a button whose only use is the reply token that a press brings.
FETCH = "fetch"

MAX_UNITS = 5000
_TEXTS_IN_A_PART = 3  # The buttons may need an object, and so may the mark of a repeat.
_MAX_CARD_TEXT = 1500
_MAX_LABEL = 40
_SHARED_ROW_LABELS = 26  # So many bytes fit side by side. A wide character has more of them.
_MAX_PREVIEW = 1_000_000
_PICTURES = (b"\x89PNG", b"\xff\xd8\xff")


def render(markdown: str) -> list[Part]:
    texts = [text.strip("\n") for text in split_text(plain_text(markdown), MAX_UNITS)]
    groups = (texts[i : i + _TEXTS_IN_A_PART] for i in range(0, len(texts), _TEXTS_IN_A_PART))
    return [Part("\n".join(group), [text(each) for each in group]) for group in groups]


def text(words: str) -> Json:
    return {"type": "text", "text": words}


async def objects(message: Outgoing, port: WebhookPort) -> list[Json]:
    if message.file:
        name, data = await read_upload(message.file)
        url = await port.publish(message.file, message.key)
        # A larger picture would need a preview of its own. Its link shows it too.
        if data.startswith(_PICTURES) and len(data) <= _MAX_PREVIEW and url.startswith("https:"):
            return [{"type": "image", "originalContentUrl": url, "previewImageUrl": url}]
        return [
            text(f"📎 {name}\n{url}\nThe link works for {format_duration(port.link_lifetime)}.")
        ]
    words = message.part.text
    texts = message.part.markup or [text(words)]
    if not any(message.buttons):
        return texts
    # In a card, text cannot be copied and an address cannot be opened.
    if len(words) <= _MAX_CARD_TEXT and not re.search("https?://", words):
        return [_card(words, message.buttons)]
    title = re.search(r".*\w.*", words[:_MAX_CARD_TEXT])  # Not the line above a block of code.
    return [*texts, _card(shorten(title[0].strip(), 100) if title else "…", message.buttons)]


def marked(objects: list[Json]) -> list[Json]:
    """With the mark of a possible repeat, on the last text if that has room."""
    *others, last = objects
    if last["type"] == "text" and len(last["text"]) < MAX_UNITS // 2 - 100:
        return [*others, text(f"{last['text']}\n\n{POSSIBLE_REPEAT}")]
    return [*objects, text(POSSIBLE_REPEAT)]


def with_fetch_button(objects: list[Json]) -> list[Json]:
    action = {"type": "postback", "label": "Get waiting messages", "data": FETCH}
    return [
        *objects[:-1],
        objects[-1] | {"quickReply": {"items": [{"type": "action", "action": action}]}},
    ]


def _card(words: str, buttons: Buttons) -> Json:
    """Flex, since quick replies vanish at the next message, and a template holds four buttons."""
    rows = [_box("horizontal", [_button(each) for each in row]) for row in _rows(buttons)]
    body = _box("vertical", [{"type": "text", "text": words, "wrap": True, "size": "sm"}])
    bubble = {"type": "bubble", "size": "giga", "body": body, "footer": _box("vertical", rows)}
    return {"type": "flex", "altText": shorten(words, 300), "contents": bubble}


def _rows(buttons: Buttons) -> Iterator[Sequence[Button]]:
    """LINE cuts off a label that does not fit, so a crowded row is broken up."""
    for row in filter(None, buttons):
        fits = (
            len(row) * max(len(button.label.encode(errors="replace")) for button in row)
            <= _SHARED_ROW_LABELS
        )
        yield from [row] if fits else ([button] for button in row)


def _box(layout: str, contents: list[Json]) -> Json:
    return {"type": "box", "layout": layout, "spacing": "sm", "contents": contents}


def _button(button: Button) -> Json:
    """A card cannot be edited, so `displayText` leaves the choice in the chat."""
    label = shorten(button.label, _MAX_LABEL)
    action = {"type": "postback", "label": label, "data": button.data, "displayText": label}
    return {"type": "button", "style": "secondary", "height": "sm", "action": action}
