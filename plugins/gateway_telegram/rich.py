"""Rich messages, which hold nested blocks in place of `text`, as Markdown and files.

The library does not know them, so they are read as they are on the wire. A kind of block or text
that is new is read through the keys that it shares with the known ones.
"""

from typing import Any

import telegram

from gateway.api import Attachment, code, code_block
from gateway_telegram import files

Json = dict[str, Any]
RichText = str | list["RichText"] | Json | None

_MARKS = {"bold": "**", "italic": "*", "strikethrough": "~~", "marked": "=="}
_SCRIPTS = {"subscript": "_", "superscript": "^"}
_TARGETS = ("url", "email_address", "phone_number")
_MEDIA: dict[str, type[files.File]] = {
    "animation": telegram.Animation,
    "audio": telegram.Audio,
    "document": telegram.Document,
    "video": telegram.Video,
    "voice_note": telegram.Voice,
}


class RichMessage:
    """`text` is less mentions of the bot, and `mentioned` says whether there were any."""

    def __init__(self, message: Json, me: telegram.User) -> None:
        self._me = me
        self.attachments: list[Attachment] = []
        self.mentioned = False
        self.unreadable = False
        self.text = self._blocks(message.get("blocks") or []).strip()

    def _blocks(self, blocks: list[Json], separator: str = "\n\n") -> str:
        return separator.join(filter(None, map(self._captioned, blocks)))

    def _captioned(self, block: Json) -> str:
        try:
            return _lines(self._block(block), self._inline(block.get("caption")))
        except (AttributeError, LookupError, TypeError, ValueError):
            self.unreadable = True
            return ""

    def _block(self, block: Json) -> str:
        match kind := block["type"]:
            case "anchor":
                return ""
            case "divider":
                return "---"
            case "heading":
                return f"{'#' * block.get('size', 1)} {self._inline(block['text']).strip()}"
            case "pre":
                return code_block(_plain(block["text"]), block.get("language") or "")
            case "mathematical_expression":
                return f"$${block['expression']}$$"
            case "list":
                return _lines(*map(self._item, block["items"]))
            case "table":
                return self._table(block["cells"])
            case "buttons":
                return " ".join(map(self._button, block["buttons"]))
            case "map":
                return "[Location: {latitude}, {longitude}]".format_map(block["location"])
            case "blockquote" | "expandable_blockquote" | "pullquote":
                return "\n".join(f"> {line}" for line in self._contents(block).splitlines())
            case "photo":
                sizes = telegram.PhotoSize.de_list(block["photo"])
                return self._attach(files.photo(sizes))
        if kind in _MEDIA:
            return self._attach(files.attachment(_MEDIA[kind].de_json(block[kind])))
        self.unreadable |= not block.keys() & {"text", "blocks"}
        return self._contents(block)

    def _contents(self, block: Json) -> str:
        summary = self._inline(block.get("summary"))
        return _lines(summary, self._blocks(block.get("blocks") or []), self._words(block))

    def _words(self, holder: Json) -> str:
        text, credit = self._inline(holder.get("text")), self._inline(holder.get("credit"))
        return _lines(text, credit and f"— {credit}")

    def _item(self, item: Json) -> str:
        label = item["label"] if item.get("value") is not None else "-"
        box = ("[x] " if item.get("is_checked") else "[ ] ") if item.get("has_checkbox") else ""
        body = self._blocks(item["blocks"], "\n").replace("\n", "\n" + " " * (len(label) + 1))
        return f"{label} {box}{body}"

    def _table(self, cells: list[list[Json]]) -> str:
        """A cell that spans others is followed by blanks, which keeps the columns in line."""
        rows: list[list[str]] = []
        covered: set[tuple[int, int]] = set()
        for y, cells_of_row in enumerate(cells):
            row: list[str] = []
            rows.append(row)
            for cell in cells_of_row:
                while (y, len(row)) in covered:
                    row.append("")
                down, across = range(cell.get("rowspan") or 1), range(cell.get("colspan") or 1)
                covered |= {(y + dy, len(row) + dx) for dy in down for dx in across}
                row.append(self._inline(cell.get("text")).replace("|", r"\|").replace("\n", " "))
        rows.insert(1, ["---"] * max(map(len, rows)))
        return "\n".join(f"| {' | '.join(row)} |" for row in rows)

    def _attach(self, file: Attachment) -> str:
        self.attachments.append(file)
        return f"[{file.name}]"

    def _button(self, button: Json) -> str:
        label = f"[{self._inline(button['text'])}]"
        return f"{label}({button['url']})" if button.get("url") else label

    def _inline(self, text: RichText) -> str:
        if isinstance(text, list):
            return "".join(map(self._inline, text))
        if not isinstance(text, dict):
            return text or ""
        match kind := text.get("type", ""):
            case "mention" | "text_mention" if self._is_me(text):
                self.mentioned = True
                return ""
            case "anchor":
                return ""
            case "code":
                return code(_plain(text["text"]))
            case "custom_emoji":
                return str(text["alternative_text"])
            case "mathematical_expression":
                return f"${text['expression']}$"
            case "button":
                return self._button(text["button"])
        self.unreadable |= "text" not in text
        words = self._words(text)
        if kind in _TARGETS and text[kind] != words:
            return f"[{words}]({text[kind]})"
        if kind in _SCRIPTS:
            return f"{_SCRIPTS[kind]}({words})"
        mark = _MARKS.get(kind, "") if words.strip() else ""
        return f"{mark}{words}{mark}"

    def _is_me(self, mention: Json) -> bool:
        if "user" in mention:
            return bool(mention["user"]["id"] == self._me.id)
        return bool(mention["username"].lstrip("@").lower() == (self._me.username or "").lower())


def _plain(text: RichText) -> str:
    """Code, in which no formatting may add characters."""
    if isinstance(text, list):
        return "".join(map(_plain, text))
    if isinstance(text, dict):
        return _plain(text.get("text") or text.get("alternative_text") or text.get("expression"))
    return text or ""


def _lines(*texts: str) -> str:
    return "\n".join(filter(None, texts))
