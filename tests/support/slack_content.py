"""Slack's limits on what a message holds: text, Markdown, blocks, buttons and metadata."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Any

from .chat_model import Button, Json
from .chat_server import Refusal
from .slack_text import Reading, read_markdown, read_mrkdwn, translated_blocks

MAX_POSTED_TEXT = 40_000  # The rest is cut off without an error.
MAX_UPDATED_TEXT = 4_000
MAX_MARKDOWN = 12_000  # For all of a message's Markdown together.
MAX_BLOCK_TEXT = 13_000  # For all blocks together. Undocumented; reports put it near 13,200.
MAX_BLOCKS = 50


def error(code: str, **details: object) -> Refusal:
    """Slack reports an error with the status 200."""
    return Refusal(200, code, **details)


def is_true(value: object) -> bool:
    return str(value).lower() in ("1", "true")


@dataclass
class Content:
    text: str = ""  # As sent. Beside blocks it appears only in notifications.
    blocks: list[Json] = field(default_factory=list)  # As stored, with Markdown translated.
    shown: list[str] = field(default_factory=list)
    pinged: frozenset[str] = frozenset()
    actions: dict[Button, Json] = field(default_factory=dict)  # What a press of each reports.
    buttons: tuple[Button, ...] = ()

    def add(self, reading: Reading) -> None:
        self.shown.append(reading.text)
        self.pinged |= reading.pinged


def read_content(params: Json) -> Content:
    """Check the `text`, `markdown_text` and `blocks` of a call."""
    text, markdown, blocks = (params.get(key) for key in ("text", "markdown_text", "blocks"))
    if not all(isinstance(value, str | None) for value in (text, markdown)):
        raise error("invalid_arguments")
    if markdown and (text or blocks):
        raise error("markdown_text_conflict")
    if not isinstance(blocks, list | None):
        raise error("invalid_blocks_format")
    if markdown and markdown.strip():
        blocks = [{"type": "markdown", "text": markdown}]
    content = Content((text or "")[:MAX_POSTED_TEXT])
    bare = is_true(params.get("link_names")) or params.get("parse") == "full"
    reading = read_mrkdwn(content.text, bare_mentions=bare)
    if blocks:
        content.pinged = reading.pinged
        _add_blocks(content, blocks)
    elif content.text.strip():
        content.add(reading)
    else:
        raise error("no_text")
    if markdown:
        content.text = markdown
    return content


def read_metadata(metadata: object) -> Json | None:
    """Return None for metadata that Slack drops with a warning."""
    if not isinstance(metadata, dict):
        raise error("invalid_metadata_format")
    named = re.fullmatch(r"[A-Za-z0-9_-]+", str(metadata.get("event_type") or ""))
    return metadata if named and isinstance(metadata.get("event_payload"), dict) else None


def _require(condition: object, problem: str) -> None:
    if not condition:
        raise error("invalid_blocks", errors=[problem])


def _string(value: Any, limit: int, what: str) -> str:
    fits = isinstance(value, str) and 0 < len(value) <= limit
    _require(fits, f"{what} must have 1 to {limit} characters")
    return value


def _items(value: Any, limit: int, what: str) -> list[Json]:
    fits = isinstance(value, list) and 0 < len(value) <= limit
    _require(fits and all(isinstance(v, dict) for v in value), f"{what} must be 1 to {limit} items")
    return value


def _text_object(value: Any, limit: int, *, plain: bool = False) -> Reading:
    types = ("plain_text",) if plain else ("plain_text", "mrkdwn")
    _require(isinstance(value, dict) and value.get("type") in types, f"text must be of {types}")
    text = _string(value.get("text"), limit, "text")
    if value["type"] == "plain_text":
        return Reading(text)
    return read_mrkdwn(text, bare_mentions=not value.get("verbatim"))


def _add_blocks(content: Content, blocks: list[Json]) -> None:
    markdown = 0
    for block in _items(blocks, MAX_BLOCKS, "blocks"):
        if block.get("type") == "markdown":
            text = block.get("text")
            _require(isinstance(text, str) and text.strip(), "a markdown block needs text")
            markdown += len(text)
            if markdown > MAX_MARKDOWN:
                raise error("msg_too_long")
            content.add(read_markdown(text))
            content.blocks += [_translated(*part) for part in translated_blocks(text)]
        else:
            _add_block(content, {"block_id": f"auto{len(content.blocks)}", **block})
    _items(content.blocks, MAX_BLOCKS, "blocks, once Markdown is translated,")
    ids = [block["block_id"] for block in content.blocks if "block_id" in block]
    _require(len(ids) == len(set(ids)), "block_id must be unique in a message")
    if sum(map(len, content.shown)) > MAX_BLOCK_TEXT:
        raise error("msg_blocks_too_long")


def _add_block(content: Content, block: Json) -> None:
    _string(block["block_id"], 255, "block_id")
    match block.get("type"):
        case "section":
            if "text" in block or "fields" not in block:
                content.add(_text_object(block.get("text"), 3000))
            for item in _items(block["fields"], 10, "fields") if "fields" in block else ():
                content.add(_text_object(item, 2000))
            if "accessory" in block:
                _add_buttons(content, block, [block["accessory"]])
        case "header":
            content.add(_text_object(block.get("text"), 150, plain=True))
        case "context":
            for item in _items(block.get("elements"), 10, "context elements"):
                content.add(_text_object(item, 3000))
        case "actions":
            _add_buttons(content, block, block.get("elements"))
        case kind:
            _require(kind == "divider", f"the stand-in has no block of type {kind!r}")
    content.blocks.append(block)


def _add_buttons(content: Content, block: Json, elements: object) -> None:
    ids: set[str] = set()
    for element in _items(elements, 25, "elements"):
        _require(element.get("type") == "button", "the stand-in has only buttons")
        _require(element.get("style", "primary") in ("primary", "danger"), "unknown style")
        action = {"action_id": f"auto{len(ids)}", **element, "block_id": block["block_id"]}
        for key, limit in (("action_id", 255), ("value", 2000), ("url", 3000)):
            if key in action:
                _string(action[key], limit, key)
        _require(action["action_id"] not in ids, "action_id must be unique in a block")
        ids.add(action["action_id"])
        label = _text_object(element.get("text"), 75, plain=True).text
        button = Button(label, element.get("value"), element.get("url"))
        content.buttons += (button,)
        content.actions[button] = action


def _translated(kind: str, source: str) -> Json:
    """Only the type and the words follow Slack: styles and table cells are not worked out."""
    text = read_markdown(source).text.strip()
    if kind == "header":
        return {"type": kind, "text": {"type": "plain_text", "text": text.lstrip("# ")}}
    if kind != "rich_text":
        return {"type": kind}
    section = {"type": "rich_text_section", "elements": [{"type": "text", "text": text}]}
    return {"type": kind, "elements": [section]}
