"""A report in words, for a chat or a terminal."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import PurePath

from gateway.api import code, escape
from gateway_report.summary import Activity, Report


@dataclass(frozen=True)
class Style:
    heading: Callable[[str], str]
    path: Callable[[str], str]
    text: Callable[[str], str]


MARKDOWN = Style("**{}**".format, code, escape)
PLAIN = Style(str, str, str)


def render(report: Report, style: Style) -> str:
    return "\n\n".join(_paragraphs(report, style))


def _paragraphs(report: Report, style: Style) -> Iterator[str]:
    if not report.agents:
        yield f"No work by Claude Code or Codex was found for {report.period}."
    sections = {
        f"Work report for {report.period}": [f"{a.name}: {_counts(a)}" for a in report.agents],
        "Workspaces": [f"{style.path(w.name)}: {_counts(w)}" for w in report.workspaces],
        "Latest": list(_excerpts(report, style)),
    }
    for heading, items in sections.items():
        if items:
            yield "\n".join([style.heading(heading), *(f"- {item}" for item in items)])
    if report.truncated:
        yield "Only the newest part of the histories was read, so some work may be missing."
    if report.covers:
        yield f"This covers only {style.text(report.covers)}."
    if report.left_out:
        names = ", ".join(map(style.text, report.left_out))
        yield f"Confined agents are left out: {names}. Ask each for a report of its own work."


def _excerpts(report: Report, style: Style) -> Iterator[str]:
    clock = "%H:%M" if report.period.since == report.period.until else "%b %d %H:%M"
    for excerpt in report.excerpts:
        place = style.path(PurePath(excerpt.workspace).name or excerpt.workspace)
        speaker = excerpt.agent if excerpt.role == "agent" else f"to {excerpt.agent}"
        yield f"{excerpt.at:{clock}} {place}, {speaker}: {style.text(excerpt.text)}"


def _counts(activity: Activity) -> str:
    counts = (
        (activity.conversations, "conversation", "conversations"),
        (activity.prompts, "prompt", "prompts"),
        (activity.replies, "reply", "replies"),
    )
    return ", ".join(f"{n:,} {one if n == 1 else many}" for n, one, many in counts)
