"""What a person reads in Slack's two text formats, and whom a text notifies.

Formatting marks such as `**` are left in. Where Slack's behaviour is undocumented, the choice here
is the one that is worse for the bot: code keeps its entities, and a mention in code notifies.
"""

from __future__ import annotations

import html
import re
from collections.abc import Iterator
from dataclasses import dataclass

_TOKEN = r"<(?P<target>(?:[@#!]|https?://|mailto:)[^<>|\s]+)(?:\|(?P<label>[^<>\n]*))?>"
_MRKDWN = re.compile(rf"{_TOKEN}|(?P<entity>&(?:amp|lt|gt);)")
_MARKDOWN = re.compile(
    rf"{_TOKEN}|(?P<entity>&#?\w+;)|\\(?P<escaped>[\\`*_{{}}\[\]()#+\-.!&])"
    r"|\]\([^\s()<>]*\)"  # A link's destination is matched so that its entities stay.
)
_SPAN = re.compile(r"(?s)\\.|(?<!`)(`+)(?!`)(?:(?!\n[ \t]*\n).)+?(?<!`)\1(?!`)")
_FENCE = re.compile(r"[ \t>]*(?:(?:[-*+]|\d+[.)]) +)?(`{3,}(?=[^`]*$)|~{3,})")
_BARE_MENTION = re.compile(r"(?<![\w/])@(?:here|channel|everyone)\b")
_HEADING = re.compile(r" {0,3}#{1,6} +(\S.*)")
_RULE = re.compile(r" {0,3}([-*_])(?: *\1){2,}\s*$")
_BROADCASTS = ("!here", "!channel", "!everyone")


@dataclass(frozen=True)
class Reading:
    text: str
    pinged: frozenset[str] = frozenset()


def read_mrkdwn(text: str, *, bare_mentions: bool = False) -> Reading:
    """With `bare_mentions`, as with `link_names`, a plain @here notifies too."""
    return Reading(_MRKDWN.sub(_displayed, text), _pinged(text, text if bare_mentions else ""))


def read_markdown(text: str) -> Reading:
    parts = [
        part
        for run, fenced in _split_at_fences(text)
        for part in ([(run, True)] if fenced else _split_at_spans(run))
    ]
    shown = "".join(part if code else _MARKDOWN.sub(_displayed, part) for part, code in parts)
    return Reading(shown, _pinged(text, " ".join(part for part, code in parts if not code)))


def translated_blocks(markdown: str) -> list[tuple[str, str]]:
    """The type and the source of each block that Slack makes of one Markdown text."""
    blocks: list[tuple[str, str]] = []
    for run, fenced in _split_at_fences(markdown):
        for line in run.splitlines(keepends=True):
            kind = "rich_text" if fenced else _kind_of_line(line)
            if blocks and blocks[-1][0] == kind and kind in ("rich_text", "table"):
                blocks[-1] = (kind, blocks[-1][1] + line)
            else:
                blocks.append((kind, line))
    return [(kind, source) for kind, source in blocks if source.strip()]


def _kind_of_line(line: str) -> str:
    if _HEADING.match(line):
        return "header"
    if _RULE.match(line):
        return "divider"
    return "table" if line.lstrip().startswith("|") else "rich_text"


def _split_at_fences(text: str) -> Iterator[tuple[str, bool]]:
    run, fence = "", ""
    for line in text.splitlines(keepends=True):
        if fence:
            run += line
            mark = line.strip(" \t>\r\n")
            if mark.startswith(fence) and not mark.strip(fence[0]):
                yield run, True
                run, fence = "", ""
        elif opening := _FENCE.match(line):
            yield run, False
            run, fence = line, opening[1]
        else:
            run += line
    yield run, bool(fence)


def _split_at_spans(text: str) -> Iterator[tuple[str, bool]]:
    start = 0
    for span in _SPAN.finditer(text):
        if span[1]:
            yield text[start : span.start()], False
            yield span[0], True
            start = span.end()
    yield text[start:], False


def _displayed(match: re.Match[str]) -> str:
    found = match.groupdict()
    if found["entity"]:
        return html.unescape(found["entity"])
    if not (target := found["target"]):
        return found.get("escaped") or match[0]
    if target in _BROADCASTS:
        return f"@{target[1:]}"
    return html.unescape(found["label"]) if found["label"] else target.replace("&amp;", "&")


def _pinged(text: str, prose: str) -> frozenset[str]:
    pinged = {"everyone"} if _BARE_MENTION.search(prose) else set()
    for target, _ in re.findall(_TOKEN, text):
        if target in _BROADCASTS:
            pinged.add("everyone")
        elif target.startswith("@"):
            pinged.add(f"user:{target[1:]}")
        elif target.startswith("!subteam^"):
            pinged.add(f"role:{target.partition('^')[2]}")
    return frozenset(pinged)
