"""What a login command asks of a person, read from its output and put for a phone."""

import re
from dataclasses import dataclass
from typing import Self

from gateway.base.markdown import code, code_block, escape

_LINK = re.compile(r"https?://([\w.-]+)[^\s<>\"\\]*")
_DEVICE_CODE = re.compile(r"(?<![\w-])[A-Z\d]{4,5}-[A-Z\d]{4,5}(?![\w-])")
_ASKS_FOR_PASTE = re.compile(r"\bpaste\b", re.IGNORECASE)
_SHOWN = 600
_PASTE = "send it here. It is not kept, and no model sees it."


@dataclass(frozen=True, slots=True)
class Instructions:
    link: str
    site: str
    device_code: str | None  #: To be entered on the page. Nothing is then pasted in the chat.
    unknown: str  #: The command's own words, if they ask for nothing that is known here.

    @classmethod
    def read(cls, output: str) -> Self | None:
        """None until there is a link. A plain http one may be only the command's own callback."""
        links = sorted(_LINK.finditer(output), key=lambda link: not link[0].startswith("https"))
        if not links:
            return None
        link, site, words = links[0][0].rstrip(".,)'"), links[0][1], _LINK.sub("", output)
        if _ASKS_FOR_PASTE.search(words):
            return cls(link, site.rstrip("."), None, "")
        device_code = _DEVICE_CODE.search(words)
        return cls(
            link, site.rstrip("."), device_code and device_code[0], "" if device_code else words
        )

    @property
    def steps(self) -> str:
        first = f"1. Open [{escape(self.site)}](<{self.link}>) and sign in."
        if self.device_code:
            return f"{first}\n2. Enter this code on that page: {code(self.device_code)}"
        if self.unknown.strip():
            return f"{first}\n2. If the page gives you a code, {_PASTE}{quoted(self.unknown)}"
        return f"{first}\n2. Copy the code that the page gives you, and {_PASTE}"


def quoted(output: str) -> str:
    """The end of a command's output, to follow a sentence."""
    text = output.strip()[-_SHOWN:]
    return f"\n\n{code_block(text)}" if text else ""
