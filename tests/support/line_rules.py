"""LINE's limits on a message object, and what a person sees of one that keeps to them."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass, field

from .chat_model import Button, Json
from .line_schema import invalid

MAX_TEXT = 5000
MAX_ALT_TEXT = 1500
MAX_BUBBLE_BYTES = 30_000
MAX_CAROUSEL_BYTES = 50_000
_BOX_CHILDREN = {
    "baseline": {"icon", "text", "filler"},
    "horizontal": {"box", "button", "image", "text", "separator", "filler"},
    "vertical": {"box", "button", "image", "text", "separator", "filler"},
}


@dataclass
class Reading:
    """What one message object shows."""

    lines: list[str] = field(default_factory=list)
    buttons: list[Button] = field(default_factory=list)
    quick_replies: list[Button] = field(default_factory=list)
    mentions: list[str] = field(default_factory=list)  # User ids, or "all".
    display_texts: dict[str, str] = field(default_factory=dict)  # By postback data.


def units(text: str) -> int:
    return len(text.encode("utf-16-le", "surrogatepass")) // 2


def is_https(address: str, limit: int) -> bool:
    """Whether this is an HTTPS address that is percent-encoded and short enough."""
    return len(address) <= limit and bool(re.fullmatch(r"https://[\w.:-]+[!-~]*", address, re.A))


def read(message: Json, where: str) -> Reading:
    """Raise a Refusal for a message over a limit. Its shape has already passed the schema."""
    reading, kind = Reading(), message["type"]
    if kind in ("text", "textV2"):
        text = _text(message, "text", MAX_TEXT, where)
        if not text.strip():
            raise invalid(f"{where}.text", "May not be empty")
        reading.lines.append(text if kind == "text" else _substitute(message, reading, where))
    elif kind in ("image", "video", "audio"):
        for key in ("originalContentUrl", "previewImageUrl"):
            _address(message, key, where)
    elif kind == "flex":
        _text(message, "altText", MAX_ALT_TEXT, where)
        _container(message["contents"], reading, f"{where}.contents")
    elif kind == "template":
        _text(message, "altText", MAX_ALT_TEXT, where)
        _template(message["template"], reading, f"{where}.template")
    if "quickReply" in message:
        for item in _items(message["quickReply"], "items", 1, 13, f"{where}.quickReply"):
            button = _action(item.get("action", {}), 20, reading, f"{where}.quickReply")
            reading.quick_replies.append(button)
    return reading


def _text(owner: Json, key: str, limit: int, where: str, *, graphemes: bool = False) -> str:
    """Where LINE counts graphemes this counts code points, of which there are never fewer."""
    text = owner.get(key)
    if not text:
        raise invalid(f"{where}.{key}", "May not be empty")
    if (len(text) if graphemes else units(text)) > limit:
        raise invalid(f"{where}.{key}", f"Length must be between 0 and {limit}")
    return text


def _items(owner: Json, key: str, least: int, most: int, where: str) -> list[Json]:
    items = owner.get(key, [])
    if not least <= len(items) <= most:
        raise invalid(f"{where}.{key}", f"Size must be between {least} and {most}")
    return items


def _address(owner: Json, key: str, where: str) -> None:
    if key in owner and not is_https(owner[key], 2000):
        raise invalid(f"{where}.{key}", "Must be a valid HTTPS URL")


def _substitute(message: Json, reading: Reading, where: str) -> str:
    substitutions = message.get("substitution", {})

    def fill(found: re.Match[str]) -> str:
        if found[0] in ("{{", "}}"):
            return found[0][0]
        if found[1] not in substitutions:
            raise invalid(f"{where}.text", f"No substitution for {found[0]}")
        if not (mentionee := substitutions[found[1]].get("mentionee")):
            return "(emoji)"
        reading.mentions.append(mentionee.get("userId", "all"))
        return f"@{reading.mentions[-1]}"

    text = re.sub(r"\{\{|\}\}|\{([0-9a-zA-Z_]{1,20})\}|[{}]", fill, message["text"])
    if len(reading.mentions) > 20 or len(substitutions) > 100:
        raise invalid(f"{where}.substitution", "Too many substitutions")
    return text


def _action(action: Json, label_limit: int, reading: Reading, where: str) -> Button:
    where = f"{where}.action"
    label = _text(action, "label", label_limit, where, graphemes=True)
    for key in action.keys() & {"displayText", "text", "fillInText"}:
        _text(action, key, 300, where, graphemes=True)
    if action["type"] == "uri":
        if not re.fullmatch(r"(https?|line|tel):[!-~]+", _text(action, "uri", 1000, where)):
            raise invalid(f"{where}.uri", "Invalid action URI")
        return Button(label, url=action["uri"])
    if action["type"] != "postback":
        return Button(label)
    data = _text(action, "data", 300, where)
    if "displayText" in action:
        if "text" in action:
            raise invalid(where, "displayText and text cannot both be used")
        reading.display_texts[data] = action["displayText"]
    return Button(label, data)


def _container(container: Json, reading: Reading, where: str) -> None:
    carousel = container["type"] == "carousel"
    limit = MAX_CAROUSEL_BYTES if carousel else MAX_BUBBLE_BYTES
    compact = json.dumps(container, ensure_ascii=False, separators=(",", ":"))
    if len(compact.encode(errors="surrogatepass")) > limit:
        raise invalid(where, f"Too large flex message. The maximum size is {limit} bytes")
    if carousel:
        for index, bubble in enumerate(_items(container, "contents", 1, 12, where)):
            _container(bubble, reading, f"{where}.contents[{index}]")
        return
    blocks = [name for name in ("header", "hero", "body", "footer") if name in container]
    if not blocks:
        raise invalid(where, "At least one block must be specified")
    for name in blocks:
        _component(container[name], reading, f"{where}.{name}")


def _component(component: Json, reading: Reading, where: str) -> None:
    kind = component["type"]
    for key, value in component.items():
        if key.lower().endswith("color") and not re.fullmatch(r"#([0-9a-fA-F]{2}){3,4}", value):
            raise invalid(f"{where}.{key}", "Invalid color")
    _address(component, "url", where)
    if kind == "box":
        for index, child in enumerate(component["contents"]):
            if child["type"] not in _BOX_CHILDREN[component["layout"]]:
                raise invalid(f"{where}.contents[{index}]", "Not allowed in this layout")
            _component(child, reading, f"{where}.contents[{index}]")
    elif kind == "text":
        spans = component.get("contents") or [component]
        reading.lines.append("".join(_text(s, "text", MAX_BUBBLE_BYTES, where) for s in spans))
    if action := component.get("action"):
        # Only a button needs a label.
        labelled = action if kind == "button" else {"label": kind, **action}
        reading.buttons.append(_action(labelled, 40, reading, where))


def _template(template: Json, reading: Reading, where: str) -> None:
    kind = template["type"]
    if kind == "image_carousel":
        for column in _items(template, "columns", 1, 10, where):
            _address(column, "imageUrl", where)
            labelled = {"label": "image", **column["action"]}
            reading.buttons.append(_action(labelled, 12, reading, where))
        return
    cards = _items(template, "columns", 1, 10, where) if kind == "carousel" else [template]
    limits = {"buttons": (160, 1, 4), "confirm": (240, 2, 2), "carousel": (120, 1, 3)}
    length, least, most = limits[kind]
    for card in cards:
        _address(card, "thumbnailImageUrl", where)
        if "title" in card:
            reading.lines.append(_text(card, "title", 40, where, graphemes=True))
        limit = 60 if card.keys() & {"title", "thumbnailImageUrl"} else length
        reading.lines.append(_text(card, "text", limit, where, graphemes=True))
        for action in _items(card, "actions", least, most, where):
            reading.buttons.append(_action(action, 20, reading, where))
