"""How much of a subscription is used up."""

from gateway.api import AgentStatus, Quota, UsageWarning, format_duration
from gateway_codex.wire import Json, Output

_NEAR = 0.9
_NAMES = {300: "5-hour limit", 7 * 24 * 60: "weekly limit"}


def reported(limits: Json) -> Output:
    """Take the figures that come with each call to the model."""
    credits = limits.get("credits") or {}
    has_credits = bool(credits.get("hasCredits") or credits.get("unlimited"))
    quotas = tuple(
        Quota(
            _name(window.get("windowDurationMins"), limits.get("limitName")),
            window["usedPercent"] / 100,
            float(window.get("resetsAt") or 0) or None,
        )
        for window in filter(None, (limits.get("primary"), limits.get("secondary")))
    )
    for quota in quotas:
        if quota.used >= _NEAR:
            paid = quota.used >= 1 and has_credits
            yield UsageWarning(quota.limit, quota.used, quota.resets_at, paid)
    if quotas:
        yield AgentStatus(quotas=quotas)


def _name(minutes: int | None, model: str | None) -> str:
    name = _NAMES.get(minutes, f"limit per {format_duration(minutes * 60)}") if minutes else "limit"
    return f"{name} for {model}" if model else name
