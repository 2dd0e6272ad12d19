"""A file for each sandbox that runs, or that ended with something left to tell."""

import json
import logging
from dataclasses import dataclass
from pathlib import Path

from gateway.host import paths
from gateway.sandboxes.plan import Plan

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
    }
    paths.private_dir(_folder(state_dir))
    paths.write_private(_file(state_dir, plan), json.dumps(fields))


def delete(state_dir: Path, plan: Plan) -> None:
    _file(state_dir, plan).unlink(missing_ok=True)


def load(state_dir: Path) -> list[Record]:
    records = []
    for file in _folder(state_dir).glob("*.json"):
        try:
            fields = json.loads(file.read_bytes())
            folder, grants = Path(fields["folder"]), frozenset(fields["grants"])
            plan = Plan(file.stem, fields["agent"], folder, fields["tools_url"], grants)
            records.append(Record(plan, fields["offset"]))
        except (OSError, ValueError, KeyError, TypeError) as error:
            log.warning("skipping the unreadable %s: %r", file, error)
    return records


def _file(state_dir: Path, plan: Plan) -> Path:
    return _folder(state_dir) / f"{plan.name}.json"


def _folder(state_dir: Path) -> Path:
    return paths.host_dir(state_dir) / "sandboxes"
