"""What a scan adds up to."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from gateway_report.periods import Period
from gateway_report.scan import Event, Scan

WORKSPACES = 10
EXCERPTS = 14


@dataclass(frozen=True)
class Activity:
    name: str
    conversations: int
    prompts: int
    replies: int


@dataclass(frozen=True)
class Report:
    period: Period
    agents: Sequence[Activity]
    workspaces: Sequence[Activity]
    excerpts: Sequence[Event]
    truncated: bool

    def to_json(self) -> dict[str, Any]:
        return {
            "since": self.period.since.isoformat(),
            "until": self.period.until.isoformat(),
            "agents": [asdict(activity) for activity in self.agents],
            "workspaces": [asdict(activity) for activity in self.workspaces],
            "excerpts": [
                {
                    "at": event.at.isoformat(timespec="seconds"),
                    "agent": event.agent,
                    "workspace": event.workspace,
                    "role": event.role,
                    "text": event.text,
                }
                for event in self.excerpts
            ],
            "truncated": self.truncated,
        }


def whole(scan: Scan) -> Report:
    return Report(
        scan.period,
        _tally(scan.events, lambda event: event.agent),
        _tally(scan.events, lambda event: event.workspace)[:WORKSPACES],
        scan.events[:EXCERPTS],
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
