"""The gateway's messages, as Slack takes them. Nothing in them can ping anybody."""

import hashlib
import re
from dataclasses import replace

from gateway.api import (
    POSSIBLE_REPEAT,
    Buttons,
    MarkdownDialect,
    Outgoing,
    Part,
    plain_text,
    shorten,
)
from gateway_slack.client import Json

_EVENT_TYPE = "gateway_message"
_MAX_LABEL = 75
_MAX_NOTIFICATION = 300
#: A Markdown block takes 12,000, but a message's blocks together little more.
_MAX_UNITS = 10_000
#: Slack does not say whether these ping from within code, so they are broken up everywhere.
_PING = re.compile(
    r"<(?=@[UW]|!(?:channel|everyone|group|here|subteam))|(?<!\w)@(?=(?:channel|everyone|here)\b)",
    re.IGNORECASE,
)
_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;"}

_dialect = MarkdownDialect(
    _MAX_UNITS,
    {
        r"<https?://[^\s<>|]+>": str,
        # Slack reads <...> as a mention or a link, and takes no backslash before these.
        r"\\?<|\\[>&]|&(?=#?\w+;)": lambda found: _ENTITIES[found[-1]],
    },
)


def render(markdown: str) -> list[Part]:
    """`markup` holds the plain form, for notifications and for blocks that Slack refuses."""
    parts = _dialect.render(_without_pings(markdown))
    return [replace(part, markup=[{"plain": _plain(part.text)}]) for part in parts]


def content(part: Part, buttons: Buttons, *, repeat: bool = False, plain: bool = False) -> Json:
    """The arguments that a post and an update share."""
    words = part.markup[0]["plain"] if part.markup else _plain(part.text)
    blocks: list[Json]
    if plain:
        pieces = (words[start : start + 3000] for start in range(0, len(words), 3000))
        blocks = [{"type": "section", "text": _label(piece)} for piece in pieces]
    else:
        blocks = [{"type": "markdown", "text": part.text}]
    if repeat:
        blocks.append({"type": "context", "elements": [_label(POSSIBLE_REPEAT)]})
    for row in filter(None, buttons):
        elements = [
            {
                "type": "button",
                "action_id": f"{len(blocks)}.{number}",
                "text": _label(shorten(button.label, _MAX_LABEL)),
                "value": button.data,
            }
            for number, button in enumerate(row)
        ]
        blocks.append({"type": "actions", "elements": elements})
    return {"blocks": blocks, "text": escaped(shorten(words, _MAX_NOTIFICATION))}


def metadata(message: Outgoing) -> Json:
    """By this a message is found again, and a card is known after its buttons have gone."""
    key = hashlib.sha256(message.key.encode()).hexdigest()[:32]
    return {"event_type": _EVENT_TYPE, "event_payload": {"key": key, "card": any(message.buttons)}}


def payload_of(message: Json) -> Json:
    """What `metadata` put on a message that was read back, if anything."""
    found = message.get("metadata") or {}
    return dict(found["event_payload"]) if found.get("event_type") == _EVENT_TYPE else {}


def escaped(text: str) -> str:
    """For an argument `text`, which Slack reads in its older markup."""
    return re.sub("[&<>]", lambda found: _ENTITIES[found[0]], _without_pings(text))


def unescaped(text: str) -> str:
    for character, entity in reversed(_ENTITIES.items()):
        text = text.replace(entity, character)
    return text


def _without_pings(text: str) -> str:
    return _PING.sub("\\g<0>\u200b", text)


def _plain(markdown: str) -> str:
    return unescaped(plain_text(markdown))


def _label(text: str) -> Json:
    return {"type": "plain_text", "text": text, "emoji": False}
