"""A service's status and screen as plain text."""

from collections.abc import Mapping, Sequence
from typing import Any


def summary(status: Mapping[str, Any]) -> str:
    """Such as "starting (pid 7; waiting for port)"."""
    notes = [
        status["pid"] and f"pid {status['pid']}",
        status["unmet"] and f"waiting for {' and '.join(status['unmet'])}",
        status["reason"],
        status["restarts"] and f"restarts: {status['restarts']}",
        "detached" if status["detached"] else status["persist"] and "persistent",
    ]
    return f"{status['state']} ({'; '.join(filter(None, notes))})"


def is_live(status: Mapping[str, Any]) -> bool:
    return status["state"] not in ("exited", "failed")


def screen_text(rows: Sequence[Sequence[Mapping[str, Any]]]) -> str:
    return "\n".join("".join(span["text"] for span in row).rstrip() for row in rows).rstrip()
