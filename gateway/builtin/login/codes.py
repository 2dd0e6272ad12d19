"""Telling a sign-in code from ordinary words.

A word certainly is one if it holds the OAuth `state` of a link that was shown, as `CODE#STATE` and
a callback's address do, or if it has been used. Otherwise its looks count, for a while.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import unquote

from gateway.base.digests import digest
from gateway.builtin.login.attempts import Attempt

_AROUND = "`'\"“”‘’<>()[]*,.:;!?"
_STATE = re.compile(r"[?&]state=([^&#]{8,})")
_CALLBACK = re.compile(r"[?&#]code=[^&]{6}")
_TOKEN = re.compile(r"\w[\w#/+=.~%-]{5,}|-[\w#/+=.~%-]{15,}", re.ASCII)
_FILE_NAME = re.compile(r".*\.[a-z]{1,4}")
_WITH_STATE = re.compile(r"[\w-]{8,}#[\w-]{8,}", re.ASCII)
_LABELLED = re.compile(r"\bcode (is )?\S+$|^\S+ is (the|my) code$", re.IGNORECASE)
_RUN = re.compile(r"[\w-]{20,}", re.ASCII)


@dataclass(frozen=True, slots=True)
class Code:
    text: str
    attempt: Attempt
    certain: bool


def digests(code: str) -> list[str]:
    """Of the whole, and of what comes before its state."""
    pieces = dict.fromkeys((code, code.partition("#")[0]))
    return [digest(p.encode(errors="replace"), 16) for p in pieces if p]


def find(
    text: str, attempts: Sequence[Attempt], expecting: Attempt | None, *, alone: bool
) -> list[Code]:
    """With `alone`, a word by itself, or called a code, needs less to look like a code."""
    words, found = [word.strip(_AROUND) for word in text.split()], []
    used = {spent: attempt for attempt in attempts for spent in attempt.digests}
    states = {unquote(m[1]): a for a in attempts[::-1] if (m := _STATE.search(a.link))}
    links = {attempt.link for attempt in attempts if attempt.link}
    labelled = len(words) <= 5 and _LABELLED.search(" ".join(words))
    alone = alone and (len(words) == 1 or bool(labelled))
    for word in words:
        if len(word) < 4 or any(link in word for link in links):
            continue
        known = [attempt for state, attempt in states.items() if state in unquote(word)]
        known += [used[each] for each in digests(word) if each in used] if used else []
        if known:
            found.append(Code(word, known[0], certain=True))
        elif expecting and _looks_like_one(word, alone=alone):
            found.append(Code(word, expecting, certain=False))
    return found


def _looks_like_one(word: str, *, alone: bool) -> bool:
    """Among other words, a commit, a UUID, a path or a name from the source does not."""
    if _CALLBACK.search(word):
        return True
    if "://" in word or _FILE_NAME.fullmatch(word):
        return False
    if alone and _TOKEN.fullmatch(word) and (len(word) >= 16 or re.search(r"[\d#]", word)):
        return True
    return bool(_WITH_STATE.fullmatch(word)) or any(map(_is_random, _RUN.findall(word)))


def _is_random(run: str) -> bool:
    """Both cases, and no such stretch of small letters as words have."""
    small = sum(map(len, re.findall("[a-z]{3,}", run)))
    return run not in (run.lower(), run.upper()) and small < len(run) * 0.6
