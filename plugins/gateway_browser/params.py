"""The arguments of the `browser` tool."""

import re
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, model_validator

from gateway.api import Params

DEFAULT_NAME = "main"
NAME = r"^[a-z0-9][a-z0-9_-]{0,31}$"

Op = Literal[
    "list", "start", "stop", "navigate", "snapshot", "click",
    "fill", "type", "press", "scroll", "screenshot",
]  # fmt: skip

_SCHEME = re.compile(r"[a-z][a-z0-9+.-]*:(?!\d+([/?#]|$))", re.IGNORECASE)  # Not host:port.
_NEEDS = {"navigate": "url", "fill": "text", "type": "text", "press": "key"}
_TARGETED = ("click", "fill")


def web_address(text: str) -> str:
    url = text.strip()
    if url.lower() == "about:blank":
        return "about:blank"
    if not _SCHEME.match(url):
        url = f"http://{url}"
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https"):
        raise ValueError("only http, https and about:blank can be opened")
    # Chromium reads a backslash as a slash, so the approver would be shown the wrong host.
    if not (parts.hostname and url.isprintable()) or "\\" in parts.netloc:
        raise ValueError("this is not a web address")
    return url


class BrowserParams(Params):
    op: Op
    name: str = Field(DEFAULT_NAME, pattern=NAME, description="Which of this project's browsers.")
    url: Annotated[str, Field(max_length=8192), AfterValidator(web_address)] | None = Field(
        None, description="navigate: http, https or about:blank. With no scheme, http."
    )
    ref: str | None = Field(
        None, max_length=16, description="click, fill: an element of the latest snapshot, as e12."
    )
    selector: str | None = Field(
        None, max_length=1000, description="click, fill: a CSS selector, in place of ref."
    )
    text: str | None = Field(
        None,
        max_length=20_000,
        description="fill: the field's new value, or the option to choose. type: keystrokes for "
        "whatever has the focus.",
    )
    key: str | None = Field(None, max_length=64, description="press: Enter, Tab, Control+A...")
    pixels: int = Field(
        700, ge=-100_000, le=100_000, description="scroll: how far down, or up if negative."
    )
    send: bool = Field(False, description="screenshot: also show it to the user in the chat.")

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if (needed := _NEEDS.get(self.op)) and getattr(self, needed) is None:
            raise ValueError(f"{self.op} needs {needed}")
        if self.op in _TARGETED and bool(self.ref) == bool(self.selector):
            raise ValueError(f"{self.op} needs either ref or selector")
        if self.op not in _TARGETED and (self.ref or self.selector):
            raise ValueError(f"{self.op} takes no ref or selector: click the element first")
        return self
