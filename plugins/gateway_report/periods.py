"""The days that a report covers, in local time."""

from dataclasses import dataclass
from datetime import date, timedelta

from gateway.api import UserError, shorten


@dataclass(frozen=True)
class Period:
    """From the start of `since` to the end of `until`."""

    since: date
    until: date

    def __contains__(self, day: date) -> bool:
        return self.since <= day <= self.until

    def __str__(self) -> str:
        return str(self.since) if self.since == self.until else f"{self.since} to {self.until}"


def choose(name: str | None, since: str | None, until: str | None, today: date) -> Period:
    """A named period or a range of dates. With neither, today."""
    if since is None and until is None:
        return _named(name or "today", today)
    if name:
        raise UserError("Give either a period or dates, not both.")
    if since is None:
        raise UserError("A range needs its first day too: give since as well as until.")
    period = Period(_day(since), today if until is None else _day(until))
    if period.since > period.until:
        raise UserError(f"The range is empty: {period.since} is after {period.until}.")
    return period


def _named(name: str, today: date) -> Period:
    yesterday, monday = today - timedelta(1), today - timedelta(today.weekday())
    match name.lower():
        case "today":
            return Period(today, today)
        case "yesterday":
            return Period(yesterday, yesterday)
        case "week":
            return Period(monday, today)
    raise UserError(f"Unknown period {shorten(name, 40)!r}. Use today, yesterday or week.")


def _day(text: str) -> date:
    try:
        return date.fromisoformat(text)
    except ValueError:
        raise UserError(f"{shorten(text, 40)!r} is not a date. Write it as YYYY-MM-DD.") from None
