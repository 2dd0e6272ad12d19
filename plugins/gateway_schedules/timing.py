"""When things happen: cron expressions, and times as people write them."""

import re
from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from gateway.api import UserError, shorten, time_zone

_MAX_AHEAD = 10 * 366 * 86400
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_SPAN = r"\d{1,9} ?(?:sec(?:ond)?s?|min(?:ute)?s?|h(?:ou)?rs?|days?|weeks?|[smhdw])"
DELAY = rf"{_SPAN}(?: ?{_SPAN}){{0,3}}"
_DELAY = re.compile(rf"(?:in )?({DELAY})", re.IGNORECASE | re.ASCII)
_LOCAL = re.compile(r"(?:(\d{4}-\d\d-\d\d)[T ])?(\d\d?:\d\d|\d\d?(?::\d\d)? ?[AP]M)")
_ISO = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d.+")
_FORMS = "Give a time such as 18:30 or 2031-05-04 09:00, or a delay such as 20m or 1h30m."


def next_occurrence(cron: str, timezone: str, after: float) -> float | None:
    from cronsim import CronSim, CronSimError

    if len(cron.split()) != 5:
        raise UserError(
            "A cron expression has five fields: minute, hour, day, month and weekday, "
            "such as 0 9 * * 1-5."
        )
    try:
        moments = CronSim(cron, datetime.fromtimestamp(after, time_zone(timezone)))
    except CronSimError as error:
        raise UserError(f"The cron expression is not valid: {str(error).lower()}.") from None
    # In the hour that comes twice, cronsim begins with times of the first pass.
    return next((at for at in map(datetime.timestamp, moments) if at > after), None)


def moment(text: str, timezone: str, now: float) -> float:
    """The time that `text` names, which must lie ahead."""
    text = " ".join(text.split())
    try:
        at = _parse(text, time_zone(timezone), now)
    except (ValueError, OverflowError):
        raise UserError(f"{shorten(text, 60)!r} is not a time. {_FORMS}") from None
    if at <= now:
        raise UserError(f"That time has passed: it is now {format_time(now, timezone)}.")
    if at > now + _MAX_AHEAD:
        raise UserError("A schedule can be at most 10 years ahead.")
    return at


def format_time(at: float, timezone: str) -> str:
    return f"{datetime.fromtimestamp(at, time_zone(timezone)):%a %Y-%m-%d %H:%M} {timezone}"


def describe_cron(cron: str) -> str:
    from cronsim import CronSim

    return CronSim(cron, datetime.now(UTC)).explain()


def _parse(text: str, here: ZoneInfo, now: float) -> float:
    if delay := _DELAY.fullmatch(text):
        parts = re.findall(r"(\d+) ?(\D)", delay[1].lower())
        return now + sum(int(count) * _UNITS[unit] for count, unit in parts)
    if local := _LOCAL.fullmatch(text.upper()):
        today, wanted = datetime.fromtimestamp(now, here).date(), _time_of_day(local[2])
        days = [date.fromisoformat(local[1])] if local[1] else [today, today + timedelta(days=1)]
        moments = [_local_timestamp(datetime.combine(day, wanted, here)) for day in days]
        return moments[0] if moments[0] > now else moments[-1]
    if not _ISO.fullmatch(text):
        raise ValueError(text)
    given = datetime.fromisoformat(text)
    return given.timestamp() if given.tzinfo else _local_timestamp(given.replace(tzinfo=here))


def _time_of_day(text: str) -> time:
    hour, minute, *_ = (*map(int, re.findall(r"\d+", text)), 0)
    if text.endswith("M") and 1 <= hour <= 12:
        hour = hour % 12 + (12 if text.endswith("PM") else 0)
    return time(hour, minute)


def _local_timestamp(local: datetime) -> float:
    """As in cron: a time that clocks skip is the end of the gap, and a repeated one the first."""
    while local != local.astimezone(UTC).astimezone(local.tzinfo):
        local += timedelta(minutes=1)
    return local.timestamp()
