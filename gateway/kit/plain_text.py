"""Markdown for a place that shows no formatting. Marks are kept only where they carry meaning."""

from collections import defaultdict

from gateway.kit.styled_text import TextSpan, styled_text
from gateway.kit.tables import reflow_tables

_RULE = "─" * 12  # A phone's bubble is little wider than this.
_MARKS = {"code": "`", "strikethrough": "~"}


def plain_text(markdown: str) -> str:
    """Code stays as it was typed, between two lines, and a link's address follows its words.

    A table becomes a short list for each row, since columns need a fixed-width font.
    """
    text, spans = styled_text(reflow_tables(markdown, grid=False))
    insertions: defaultdict[int, str] = defaultdict(str)
    for span in spans:
        before, after = _marks(text, span)
        insertions[span.start] += before
        insertions[span.end] = after + insertions[span.end]
    for span in spans:
        if span.style.type == "blockquote":
            for at in range(span.start, span.end):
                insertions[at] = ("│ " if _begins_line(text, at) else "") + insertions[at]
    cuts = sorted({0, *insertions})
    ends = [*cuts[1:], len(text)]
    return "".join(insertions[a] + text[a:b] for a, b in zip(cuts, ends, strict=True)).strip("\n")


def _marks(text: str, span: TextSpan) -> tuple[str, str]:
    kind = span.style.type
    if kind == "pre":
        return ("" if _begins_line(text, span.start) else "\n") + f"{_RULE}\n", f"\n{_RULE}"
    if kind == "bold" and _begins_line(text, span.start) and text[span.end : span.end + 1] == "\n":
        return "■ ", ""  # A bold line is a heading.
    return (_MARKS.get(kind, ""),) * 2


def _begins_line(text: str, at: int) -> bool:
    return at == 0 or text[at - 1] == "\n"
