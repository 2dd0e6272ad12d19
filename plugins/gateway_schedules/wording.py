"""A schedule in words: for the agent that it wakes, and for people."""

from gateway.api import code, escape, previews, shorten
from gateway_schedules import timing
from gateway_schedules.table import Schedule

NOTHING_TO_REPORT = "nothing to report"
_LATE_AFTER = 120


def prompt(schedule: Schedule, now: float) -> str:
    """What the agent is told. It begins with a bracket, so it is never taken for a command."""
    due = timing.format_time(schedule.next_at, schedule.timezone)
    lines = [f"[Schedule {schedule.id}, due {due}. Your answer goes to the chat.]"]
    if now - schedule.next_at > _LATE_AFTER:
        time_now = timing.format_time(now, schedule.timezone)
        lines.append(
            f"[Late: it is now {time_now}. This one run stands for "
            "all that were missed. If you report anything, say that it is late.]"
        )
    if schedule.heartbeat:
        lines.append(
            f'[If nothing needs the user\'s attention, answer only "{NOTHING_TO_REPORT}".]'
        )
    return "\n".join([*lines, schedule.prompt])


def when(schedule: Schedule) -> str:
    """When the schedule fires, as plain text."""
    next_at = timing.format_time(schedule.next_at, schedule.timezone)
    times = f"{timing.describe_cron(schedule.cron)}, next" if schedule.cron else "Once, on"
    return f"{times} {next_at}{', silent if all is well' if schedule.heartbeat else ''}"


def where(schedule: Schedule) -> str:
    """What follows `when`, as plain text."""
    machine = f" on {schedule.machine}" if schedule.machine else ""
    return f", in {schedule.project}{machine}" if schedule.project else ""


def line(schedule: Schedule) -> str:
    """The schedule in one line of Markdown."""
    excerpt = previews.one_line(schedule.prompt, 100)
    about = shorten(when(schedule), 160) + where(schedule)
    return f"{code(schedule.id)} {escape(about)}: {escape(excerpt)}"
