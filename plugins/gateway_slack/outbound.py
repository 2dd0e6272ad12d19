"""The gateway's messages, as Slack takes them. Nothing in them can ping anybody."""

import hashlib
import re
from collections.abc import Container, Sequence

from gateway.api import (
    Buttons,
    MarkdownDialect,
    Outgoing,
    Part,
    plain_text,
    shorten,
    split_text,
)
from gateway_slack.client import Json

COMMAND_PREFIX = "!"

_EVENT_TYPE = "gateway_message"
_MAX_LABEL = 75
_MAX_NOTIFICATION = 300
_MAX_SECTION = 3000
_MAX_PLAIN = 12_000
#: A Markdown block takes 12,000, but a message's blocks together little more.
_MAX_UNITS = 10_000
#: Slack does not say whether these ping from within code, so they are broken up everywhere.
_PING = re.compile(
    r"<(?=@[UW]|!(?:channel|everyone|group|here|subteam))"
    r"|(?<![\w/])@(?=(?:channel|everyone|here)\b)",
    re.IGNORECASE,
)
_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;"}
_CODE_OR_ENTITY = re.compile(r"\\.|(?<!`)(`{1,9}+)(?!`).*?\1|(&(?:amp|lt|gt);)", re.DOTALL)
_FENCED = re.compile(r"^```.*?^```", re.DOTALL | re.MULTILINE)
_SLASH_COMMAND = re.compile(r"(?<![^\s`(])/([a-z]+)(?![\w/-]|\.\w)")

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
    # Twice: before, so that a part's length counts the breaks; after, as tables lose their marks.
    texts = (_without_pings(part.text) for part in _dialect.render(_without_pings(markdown)))
    return [Part(text, [{"plain": _plain(text)}]) for text in texts]


def hints(part: Part, buttons: Buttons, commands: Container[str], *, threaded: bool) -> list[str]:
    """What the gateway's words mean here. The words themselves may be the agent's, so they stay."""
    names = dict.fromkeys(_SLASH_COMMAND.findall(_FENCED.sub("", part.text)))
    typed = [COMMAND_PREFIX + name for name in names if name in commands]
    found = [f"In Slack, type {', '.join(typed)}."] if typed else []
    if threaded and any(button.data.startswith("/answer ") for row in buttons for button in row):
        found.append("Your next message in this thread is the reply.")
    return found


def content(
    part: Part, buttons: Buttons, notes: Sequence[str] = (), *, plain: bool = False
) -> Json:
    """The arguments that a post and an update share. The `notes` are small print."""
    words = part.markup[0]["plain"] if part.markup else _plain(part.text)
    blocks: list[Json]
    if plain:
        blocks = [{"type": "section", "text": _label(s)} for s in split_text(words, _MAX_SECTION)]
    else:
        blocks = [{"type": "markdown", "text": part.text}]
    if notes:
        blocks.append({"type": "context", "elements": [_label(" ".join(notes))]})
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
    """The Markdown itself, if its plain form is blank or has grown past what a message holds."""

    def with_backslash(found: re.Match[str]) -> str:
        return f"\\{unescaped(found[2])}" if found[2] else found[0]

    text = plain_text(_CODE_OR_ENTITY.sub(with_backslash, markdown))
    return text if text.strip() and len(text) <= _MAX_PLAIN else markdown


def _label(text: str) -> Json:
    return {"type": "plain_text", "text": text, "emoji": False}
