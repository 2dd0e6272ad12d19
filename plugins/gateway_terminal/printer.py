"""Printing Markdown, with no way for its text to drive the terminal."""

import asyncio

from markdown_it import MarkdownIt
from rich.console import Console, RenderableType
from rich.markdown import Markdown
from rich.text import Text

from gateway.api import printable


class Printer:
    def __init__(self) -> None:
        self._console = Console()
        # rich's own parser takes List<String> for HTML, and drops it.
        self._parser = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])

    async def hint(self, text: str) -> None:
        await self._print(Text(printable(text, ""), style="dim"))

    async def markdown(self, source: str, buttons: str) -> None:
        rendered = Markdown("", hyperlinks=False)
        rendered.parsed = self._parser.parse(source)
        for token in (t for block in rendered.parsed for t in (block, *(block.children or ()))):
            token.content = printable(token.content, "")
            if token.type == "softbreak":
                token.type = "hardbreak"
        choices = [Text(printable(buttons, ""), style="bold cyan")] if buttons else []
        await self._print(rendered, *choices, Text())

    async def _print(self, *items: RenderableType) -> None:
        for item in items:
            await asyncio.to_thread(self._console.print, item)
