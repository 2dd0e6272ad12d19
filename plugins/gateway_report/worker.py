"""Making a report in a process on the host, which alone may read the agents' homes.

`python -m gateway_report.worker` reads a `_Request` from stdin, and prints the report's JSON.
"""

import json
import os
import sys
from collections.abc import Mapping
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import TypedDict

from gateway.api import AgentSettings, UserError, Workspace, shorten
from gateway_report import summary
from gateway_report.formats import VARIABLES, Agent, sources
from gateway_report.periods import Period
from gateway_report.scan import Scan
from gateway_report.summary import Report

TIMEOUT = 120.0


class _Request(TypedDict):
    since: str
    until: str
    agents: list[tuple[str, dict[str, str]]]  #: Each one's workspace and `VARIABLES`.
    only: str | None


async def make_report(
    workspace: Workspace,
    agents: Mapping[str, AgentSettings],
    period: Period,
    only: Path | None = None,
    machine: str | None = None,
) -> Report:
    """The report of `workspace`'s `machine`. With `only`, just the counts for that folder.

    Confined `agents` are left out: a link in their homes could lead to anybody's files.
    """
    several = machine is not None or any(agent.machine for agent in agents.values())
    agents = {name: a for name, a in agents.items() if bool(a.machine) == (machine is not None)}
    request = _Request(
        since=period.since.isoformat(),
        until=period.until.isoformat(),
        agents=[
            (str(agent.workspace), {k: v for k, v in agent.env.items() if k in VARIABLES})
            for agent in agents.values()
            if not agent.confine
        ],
        only=str(only) if only else None,
    )
    argv = [workspace.python, "-P", "-m", __name__]
    try:
        done = await workspace.run(argv, stdin=json.dumps(request).encode(), timeout=TIMEOUT)
    except OSError as error:
        raise UserError(f"The histories could not be read: {error}") from None
    if done.timed_out:
        raise UserError(f"The histories were not read within {TIMEOUT:g} s.")
    if done.code != 0:
        cause = done.stderr.strip().rpartition("\n")[2] or f"exit status {done.code}"
        raise UserError(f"The histories could not be read: {shorten(cause, 300)}")
    left_out = [name for name, agent in agents.items() if agent.confine]
    place = f"the machine {machine}" if machine else "the gateway's own machine"
    report = Report.from_json(json.loads(done.stdout))
    return replace(report, left_out=left_out, covers=place if several else "")


def _report_for(request: _Request) -> Report:
    period = Period(date.fromisoformat(request["since"]), date.fromisoformat(request["until"]))
    agents = [Agent(Path(workspace), env) for workspace, env in request["agents"]]
    scan = Scan(sources(os.environ, agents), period)
    only = request["only"]
    return summary.counts_only(scan, Path(only)) if only else summary.whole(scan)


if __name__ == "__main__":
    json.dump(_report_for(json.load(sys.stdin)).to_json(), sys.stdout)
