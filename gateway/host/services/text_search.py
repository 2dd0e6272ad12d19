"""The program behind a `SearchWorker`: all text processing of services' output.

`re` holds the interpreter's lock and may never finish, so this runs in a process of its own. It
imports nothing of the gateway's. A job is a line of JSON and `size` bytes; its answer is a line.
"""

import codecs
import json
import os
import re
import signal
import sys
from typing import Any, TypedDict

CPU_SECONDS = 2
WINDOW = 65_536
_MAX_MATCH = 500
_MAX_TEXT = 256 << 10

_ESCAPE = re.compile(
    r"\x1b(?:\[[0-?]*[ -/]*[@-~]|[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)?|[ -/]*[0-~])"
    r"|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]"
)
_UNFINISHED = re.compile(r"(?:\x1b(?:\[[0-?]*[ -/]*|[\]PX^_][^\x07\x1b\n]*|[ -/]*)|\r)\Z")


class Excerpt(TypedDict):
    text: str
    truncated: bool


class Found(TypedDict):
    match: str | None


def clean(text: str) -> str:
    """Text without escape codes, and with plain line ends."""
    return re.sub(r"\r+(\n?)", lambda end: end[1] or "\r", _ESCAPE.sub("", text))


def excerpt(data: bytes, lines: int, head: bool, pattern: str | None) -> Excerpt:
    text = clean(data.decode(errors="replace"))
    # Of a line that was drawn again and again, such as a progress bar, the last state counts.
    found = [line.rstrip("\r").rpartition("\r")[2] for line in re.findall(r".*\n|.+", text)]
    if pattern:
        found = list(filter(re.compile(pattern).search, found))
    chosen = "".join(found[:lines] if head else found[-lines:]).encode()
    kept = chosen[:_MAX_TEXT] if head else chosen[-_MAX_TEXT:]
    truncated = len(found) > lines or len(kept) < len(chosen)
    return {"text": kept.decode(errors="ignore"), "truncated": truncated}


class Search:
    """Looks for a pattern in the last `WINDOW` characters of a stream, as the stream goes by."""

    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._unfinished = self._window = ""

    def __call__(self, data: bytes, pattern: str, past: bool) -> Found:
        """Of output that is already `past`, only the end is looked at."""
        regex = re.compile(pattern, re.MULTILINE)
        text, self._unfinished = self._unfinished + self._decoder.decode(data), ""
        if unfinished := _UNFINISHED.search(text[-256:]):
            text, self._unfinished = text[: -len(unfinished[0])], unfinished[0]
        text = clean(text).replace("\r", "\n")
        stride = len(text) + 1 if past else WINDOW // 2
        for start in range(0, len(text), stride):
            self._window = (self._window + text[start : start + stride])[-WINDOW:]
            if match := regex.search(self._window):
                return {"match": match[0][:_MAX_MATCH]}
        return {"match": None}


def main() -> None:
    os.nice(10)
    jobs: dict[str, Any] = {"excerpt": excerpt, "search": Search()}
    while line := sys.stdin.buffer.readline():
        job = json.loads(line)
        data = sys.stdin.buffer.read(job.pop("size", 0))
        signal.setitimer(signal.ITIMER_VIRTUAL, CPU_SECONDS)  # Its signal ends this process.
        try:
            answer = jobs[job.pop("job")](data, **job)
        except (re.error, OverflowError, RecursionError, ValueError) as error:
            answer = {"error": str(error)}
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    main()
