"""A file for each sandbox that runs, or that ended with something left to tell.

Those of other machines are on the gateway's disk too, so they are known before any link is up.
"""

import json
import logging
import shutil
from collections.abc import Container
from dataclasses import dataclass
from pathlib import Path

from gateway.host import paths
from gateway.sandboxes.plan import Plan, all_host_folders

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Record:
    """The keys of its JSON are a stored format. All of these functions block."""

    plan: Plan
    offset: int = 0  #: The runtime's output before this has been dealt with.


def save(state_dir: Path, record: Record) -> None:
    plan = record.plan
    fields = {
        "agent": plan.agent,
        "folder": str(plan.folder),
        "tools_url": plan.tools_url,
        "grants": sorted(plan.grants),
        "offset": record.offset,
        "machine": plan.machine,
    }
    paths.private_dir(_folder(state_dir))
    paths.write_private(_file(state_dir, plan), json.dumps(fields))


def delete(state_dir: Path, plan: Plan) -> None:
    _file(state_dir, plan).unlink(missing_ok=True)


def load(state_dir: Path, machine: str | None = None) -> list[Record]:
    records = []
    for file in _folder(state_dir).glob("*.json"):
        try:
            fields = json.loads(file.read_bytes())
            folder, grants = Path(fields["folder"]), frozenset(fields["grants"])
            plan = Plan(file.stem, fields["agent"], folder, fields["tools_url"], grants, machine)
            if fields.get("machine") == machine:
                records.append(Record(plan, fields["offset"]))
        except (OSError, ValueError, KeyError, TypeError) as error:
            log.warning("skipping the unreadable %s: %r", file, error)
    return records


def prune(state_dir: Path, before: float) -> None:
    """Delete the host's files of each sandbox that has no record, and last started before then."""
    prune_except(state_dir, {record.plan.name for record in load(state_dir)}, before)


def prune_except(state_dir: Path, recorded: Container[str], before: float) -> None:
    for folder in all_host_folders(state_dir):
        if folder.name not in recorded and folder.stat().st_mtime < before:
            shutil.rmtree(folder, ignore_errors=True)  # This follows no link.


def _file(state_dir: Path, plan: Plan) -> Path:
    return _folder(state_dir) / f"{plan.name}.json"


def _folder(state_dir: Path) -> Path:
    return paths.host_dir(state_dir) / "sandboxes"
