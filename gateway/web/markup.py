"""Markdown as a tree of JSON, from which a page makes elements and text, and never parses HTML.

Only markup is left out. Where the parser would drop more, that part stays as it was typed.
"""

import re
from collections.abc import Sequence
from typing import NotRequired, TypeAlias, TypedDict

from markdown_it.token import Token

from gateway.kit.markdown_parser import parse_markdown
from gateway.kit.tables import cells

_WEB_ADDRESS = re.compile(r"https?://\S+", re.IGNORECASE)


class Element(TypedDict):
    tag: str  #: The name that HTML has for it.
    children: list["Node"]
    href: NotRequired[str]  #: Of an "a": always http or https.
    value: NotRequired[int]  #: Of an "li" that has a number.
    align: NotRequired[str]  #: Of a "th" or a "td".
    info: NotRequired[str]  #: What follows the opening fence of a "pre"; the marker of a "ul".


Node: TypeAlias = Element | str


def tree(markdown: str) -> list[Node]:
    """This takes a while for a long text, so call it on a thread."""
    if (tokens := parse_markdown(markdown, tables=True)) is None:
        return [_element("pre", markdown)]
    return _nodes(tokens, re.split(r"\r\n?|\n", markdown))


def _nodes(tokens: Sequence[Token], lines: Sequence[str]) -> list[Node]:
    levels: list[list[Node]] = [[]]
    opened: list[Token] = []
    for token in tokens:
        if token.nesting > 0:
            opened.append(token)
            levels.append([])
        elif token.nesting < 0:
            children = levels.pop()
            levels[-1] += _container(opened.pop(), children, lines)
        else:
            levels[-1] += _leaf(token, lines)
    return levels[0]


def _leaf(token: Token, lines: Sequence[str]) -> list[Node]:
    match token.type:
        case "inline":
            return _nodes(token.children or (), lines)
        case "fence" | "code_block":
            block = _element("pre", token.content.removesuffix("\n"))
            block["info"] = token.info.strip()
            return [block]
        case "code_inline":
            return [_element("code", token.content)]
        case "softbreak" | "hardbreak":
            return ["\n"]
        case "hr":
            return [_element("hr")]
    return [token.content] if token.content else []


def _container(token: Token, children: list[Node], lines: Sequence[str]) -> list[Node]:
    element = _element(token.tag, *children)
    match token.type:
        case "link_open":
            return _link(token, element)
        case "bullet_list_open":
            element["info"] = token.markup
        case "list_item_open" if token.info:
            element["value"] = int(token.info)
        case "th_open" | "td_open" if style := token.attrGet("style"):
            element["align"] = str(style).removeprefix("text-align:")
        case "table_open" if token.map:
            header, delimiters, *rows = lines[token.map[0] : token.map[1]]
            # The parser drops a row's cells past the last column, as after a pipe in a command.
            if any(len(cells(row)) > len(cells(delimiters)) for row in rows):
                return [_element("pre", "\n".join([header, delimiters, *rows]))]
    return [element]


def _link(token: Token, element: Element) -> list[Node]:
    target = str(token.attrs["href"])
    title = f' "{token.attrs["title"]}"' if "title" in token.attrs else ""
    if title or not _WEB_ADDRESS.fullmatch(target):  # It may be code, such as handlers[0](event).
        return ["[", *element["children"], f"]({target}{title})"]
    element["href"] = target
    return [element]


def _element(tag: str, *children: Node) -> Element:
    return {"tag": tag, "children": list(children)}
