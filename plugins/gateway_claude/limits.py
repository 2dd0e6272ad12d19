"""How much of a subscription is used up."""

from gateway.api import AgentStatus, Quota, UsageWarning
from gateway_claude.wire import Json, Output

_ANY = "usage limit"
_NAMES = {
    "five_hour": "5-hour limit",
    "seven_day": "weekly limit",
    "seven_day_opus": "weekly limit for Opus",
    "seven_day_sonnet": "weekly limit for Sonnet",
    "overage": "limit on paid extra usage",
}


def status(info: Json) -> Output:
    """Take a `rate_limit_event`, which has the figures also while no limit is near."""
    windows = {info.get("rateLimitType"): info} | (info.get("unifiedWindows") or {})
    if quotas := tuple(
        Quota(_NAMES[kind], float(window["utilization"]), _resets_at(window))
        for kind, window in windows.items()
        if kind in _NAMES and window.get("utilization") is not None
    ):
        yield AgentStatus(quotas=quotas)


def _resets_at(window: Json) -> float | None:
    return float(window.get("resetsAt") or 0) or None


def warnings(info: Json) -> Output:
    """Take a `rate_limit_event`. A limit that stops the agent fails its turn, which says so."""
    kind = info.get("rateLimitType") or ""
    name = _NAMES.get(kind, _ANY)
    resets_at = _resets_at(info)
    if info.get("isUsingOverage"):
        yield UsageWarning(_ANY if kind == "overage" else name, resets_at=resets_at, paid=True)
    elif info["status"] == "allowed_warning":
        yield UsageWarning(name, float(info.get("utilization") or 0) or None, resets_at)
