"""What a scan adds up to."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from datetime import date, datetime
from pathlib import Path
from typing import Any, Self

from gateway_report.formats import Role
from gateway_report.periods import Period
from gateway_report.scan import Event, Scan

MAX_WORKSPACES = 10
MAX_EXCERPTS = 14


@dataclass(frozen=True)
class Activity:
    name: str
    conversations: int
    prompts: int
    replies: int


@dataclass(frozen=True)
class Excerpt:
    at: datetime
    agent: str
    workspace: str
    role: Role
    text: str


@dataclass(frozen=True)
class Report:
    period: Period
    agents: Sequence[Activity]
    workspaces: Sequence[Activity]
    excerpts: Sequence[Excerpt]
    truncated: bool
    left_out: Sequence[str] = ()  #: The configured agents that are confined.
    covers: str = ""  #: Its machine in words, if there are several.

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        return cls(
            Period(date.fromisoformat(data["since"]), date.fromisoformat(data["until"])),
            [Activity(**activity) for activity in data["agents"]],
            [Activity(**activity) for activity in data["workspaces"]],
            [Excerpt(**e | {"at": datetime.fromisoformat(e["at"])}) for e in data["excerpts"]],
            data["truncated"],
        )

    def to_json(self) -> dict[str, Any]:
        return {
            "since": self.period.since.isoformat(),
            "until": self.period.until.isoformat(),
            "agents": [asdict(activity) for activity in self.agents],
            "workspaces": [asdict(activity) for activity in self.workspaces],
            "excerpts": [
                asdict(excerpt) | {"at": excerpt.at.isoformat(timespec="seconds")}
                for excerpt in self.excerpts
            ],
            "truncated": self.truncated,
            "left_out": list(self.left_out),
        }


def whole(scan: Scan) -> Report:
    return Report(
        scan.period,
        _tally(scan.events, lambda event: event.agent),
        _tally(scan.events, lambda event: event.workspace)[:MAX_WORKSPACES],
        [Excerpt(e.at, e.agent, e.workspace, e.role, e.text) for e in scan.events[:MAX_EXCERPTS]],
        scan.truncated,
    )


def counts_only(scan: Scan, workspace: Path) -> Report:
    """How much was done in one workspace, without anybody's words or any other folder's name."""
    root = os.path.realpath(workspace)
    events = [event for event in scan.events if Path(event.workspace).is_relative_to(root)]
    return Report(scan.period, _tally(events, lambda event: event.agent), (), (), scan.truncated)


def _tally(events: Iterable[Event], key: Callable[[Event], str]) -> list[Activity]:
    """The busiest first."""
    groups = defaultdict(list)
    for event in events:
        groups[key(event)].append(event)
    return [
        Activity(
            name,
            conversations=len({event.file for event in group}),
            prompts=sum(event.role == "user" for event in group),
            replies=sum(event.role == "agent" for event in group),
        )
        for name, group in sorted(groups.items(), key=lambda item: (-len(item[1]), item[0]))
    ]
