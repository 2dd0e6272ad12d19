"""A schedule in words: for the agent that it wakes, and for people."""

from gateway.api import code, escape, shorten
from gateway_schedules import timing
from gateway_schedules.table import Schedule

ALL_CLEAR = "nothing to report"
_LATE_AFTER = 120


def prompt(schedule: Schedule, now: float) -> str:
    """It begins with a bracket, so that it is never taken for a command."""
    due = timing.shown(schedule.next_at, schedule.timezone)
    lines = [f"[Schedule {schedule.id}, due {due}. Your answer goes to the chat.]"]
    if now - schedule.next_at > _LATE_AFTER:
        lines.append(
            f"[Late: it is now {timing.shown(now, schedule.timezone)}. This one run stands for "
            "all that were missed. If you report anything, say that it is late.]"
        )
    if schedule.heartbeat:
        lines.append(f'[If nothing needs the user\'s attention, answer only "{ALL_CLEAR}".]')
    return "\n".join([*lines, schedule.prompt])


def when(schedule: Schedule) -> str:
    """Plain text."""
    next_at = timing.shown(schedule.next_at, schedule.timezone)
    times = f"{timing.in_words(schedule.cron)}, next" if schedule.cron else "Once, on"
    return f"{times} {next_at}{', silent if all is well' if schedule.heartbeat else ''}"


def line(schedule: Schedule) -> str:
    """Markdown."""
    excerpt = shorten(" ".join(schedule.prompt.split()), 100)
    return f"{code(schedule.id)} {escape(shorten(when(schedule), 160))}: {escape(excerpt)}"
