"""Text as the index sees it: without case, accents or punctuation, and split into words."""

import re
import unicodedata

from gateway.api import previews

_MAX_TERMS = 32
_EXCERPT_LENGTH = 240

# Thai, Lao, Myanmar, Khmer, kana, Han and Hangul, in which no space marks the end of a word.
_HAN = "\u3400-\u9fff\uf900-\ufaff\U00020000-\U000323af"
_UNSPACED = re.compile(
    f"[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005\u3040-\u30ff\uac00-\ud7af{_HAN}]+"
)
_IDEOGRAPH = re.compile(f"[{_HAN}]")
# The marks that people leave out when they type Latin, Greek, Cyrillic, Hebrew or Arabic.
_OPTIONAL_MARK = re.compile("[\u0300-\u036f\u0591-\u05c7\u064b-\u065f\ufe00-\ufe0f]")
_FRONT_MATTER = re.compile(r"\A---[ \t]*\r?\n.*?^---[ \t]*\r?$", re.DOTALL | re.MULTILINE)
_SENTENCE_END = re.compile(r"\n+|(?<=[.!?]) +|(?<=[。！？])")
_STOP_WORDS = re.findall(
    r"\w+",
    """a about am an and any are as at be been but by can could d did do does for from had has have
    he her his how i if in into is it its ll m me my of on or our re s she should so t than that
    the their them then there these they this those to us ve was we were what when where which who
    whom why will with would you your""",
)


class _FoldingTable(dict[int, str]):
    """A table for `str.translate` that decides on each character when it first meets it."""

    def __missing__(self, point: int) -> str:
        character = chr(point)
        category = unicodedata.category(character)
        if category[0] == "M" and _OPTIONAL_MARK.match(character):
            self[point] = ""
        elif category[0] in "LMN":
            self[point] = character
        else:
            self[point] = f" {character} " if category == "So" else " "  # An emoji is a word.
        return self[point]


_FOLDING = _FoldingTable(zip(map(ord, "øłđıæœ"), ("o", "l", "d", "i", "ae", "oe"), strict=True))


def indexed(text: str) -> str:
    """Words with spaces between them. Unspaced text becomes its characters and their pairs."""
    return _UNSPACED.sub(lambda run: f" {' '.join([*run[0], *_pairs(run[0])])} ", _fold(text))


def terms(question: str) -> list[str]:
    """The words of a question that are worth looking for."""
    spaced = _UNSPACED.sub(lambda run: f" {' '.join(_pairs(run[0]) or [run[0]])} ", _fold(question))
    every = list(dict.fromkeys(spaced.split()))
    return ([word for word in every if word not in _STOP_WORDS] or every)[:_MAX_TERMS]


def queries(wanted: list[str]) -> list[str]:
    """FTS5 queries to try in turn: any whole word, then any beginning of a word or ideograph."""
    whole = [f'"{word}"' for word in wanted]  # Folding has left no quotes in them.
    partial = [f'"{word}"*' for word in wanted if len(word) >= 3]
    partial += [f'"{sign}"' for sign in dict.fromkeys(_IDEOGRAPH.findall("".join(wanted)))]
    return [" OR ".join(choices) for choices in (whole, partial) if choices]


def body(text: str) -> str:
    """A note without its front matter."""
    return _FRONT_MATTER.sub("", text).strip()


def excerpt(text: str, wanted: list[str]) -> str:
    """One line that begins with the sentence holding most of the wanted words."""
    stems = {word[: max(4, len(word) - 3)] for word in wanted}
    pieces = [piece for piece in _SENTENCE_END.split(body(text)) if piece.strip()]
    best = 0
    if stems and pieces:
        scores = [sum(stem in folded for stem in stems) for folded in map(_fold, pieces)]
        best = scores.index(max(scores))
    return previews.one_line(" ".join(pieces[best : best + 3]), _EXCERPT_LENGTH)


def _fold(text: str) -> str:
    plain = unicodedata.normalize("NFKD", text).casefold().translate(_FOLDING)
    return unicodedata.normalize("NFC", plain)


def _pairs(run: str) -> list[str]:
    return [run[start : start + 2] for start in range(len(run) - 1)]
