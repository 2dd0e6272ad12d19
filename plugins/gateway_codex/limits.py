"""How much of a subscription is used up."""

from gateway.api import UsageWarning, format_duration
from gateway_codex.wire import Json, Output

_NEAR_PERCENT = 90
_NAMES = {300: "5-hour limit", 7 * 24 * 60: "weekly limit"}


def warnings(limits: Json) -> Output:
    """Take the figures that come with each call to the model."""
    credits = limits.get("credits") or {}
    for window in filter(None, (limits.get("primary"), limits.get("secondary"))):
        if (percent := window["usedPercent"]) >= _NEAR_PERCENT:
            name = _name(window.get("windowDurationMins"), limits.get("limitName"))
            paid = percent >= 100 and bool(credits.get("hasCredits") or credits.get("unlimited"))
            resets_at = float(window.get("resetsAt") or 0) or None
            yield UsageWarning(name, percent / 100, resets_at, paid)


def _name(minutes: int | None, model: str | None) -> str:
    name = _NAMES.get(minutes, f"limit per {format_duration(minutes * 60)}") if minutes else "limit"
    return f"{name} for {model}" if model else name
