"""What is on disk about each service."""

import hashlib
import json
import logging
from contextlib import suppress
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Self

import psutil

from gateway.host.errors import HostError
from gateway.host.paths import host_dir, private_dir, write_private
from gateway.host.results import ServiceState, ServiceStatus
from gateway.host.services.spec import Spec
from gateway.host.tree import MARKER, is_alive

#: JSON data of whoever started a service. The host only stores and repeats it.
Owner = dict[str, object]

_FILE = "service.json"

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Completion:
    """The end of a service that nobody asked for, kept until it is acknowledged.

    The names of the fields, and of the status's, are the stored format and the host's protocol.
    """

    id: str
    owner: Owner
    service: ServiceStatus


@dataclass(slots=True)
class Record:
    """One file, replaced whole, so that an exit and its completion are stored together.

    The names of the fields are the stored format, which later releases must read.
    """

    workspace: str
    spec: Spec
    id: str
    created_at: float
    owner: Owner | None = None
    state: ServiceState = "exited"
    restarts: int = 0
    #: Where in the log the output began at the last start or restart, and at the last launch.
    origin: int = 0
    run_origin: int = 0
    run: str = ""
    marker: str = ""
    pid: int | None = None
    born: float = 0.0
    started_at: float | None = None
    ready_at: float | None = None
    ready_match: str | None = None
    unmet: list[str] = field(default_factory=list)
    exited_at: float | None = None
    exit_code: int | None = None
    reason: str | None = None
    completions: list[Completion] = field(default_factory=list)
    #: The keys of the latest requests that must not take effect twice.
    keys: list[str] = field(default_factory=list)
    environment: dict[str, str] | None = field(default=None, repr=False)

    @classmethod
    def load(cls, directory: Path) -> Self:
        stored = json.loads((directory / _FILE).read_bytes())
        known = {f.name: stored[f.name] for f in fields(cls) if f.name in stored}
        known["spec"] = Spec.parse(stored["spec"])
        known["completions"] = [
            Completion(each["id"], each["owner"], ServiceStatus.from_json(each["service"]))
            for each in stored.get("completions", ())
        ]
        return cls(**known)

    @property
    def ended(self) -> bool:
        return self.state in ("exited", "failed")

    def save(self, directory: Path) -> None:
        stored = asdict(self)
        # The environment may hold credentials. Only a host that may relaunch unasked needs it.
        if self.ended or not self.spec.detached or self.spec.restart == "no":
            del stored["environment"]
        write_private(directory / _FILE, json.dumps(stored))

    def find_root(self) -> psutil.Process | None:
        """Return the recorded process, unless it is gone or its pid has passed to another."""
        with suppress(psutil.Error, OSError):
            if self.pid and is_alive(root := psutil.Process(self.pid)):
                # A start time shifts when the system's clock is set.
                same = root.create_time() == self.born or root.environ().get(MARKER) == self.marker
                return root if same else None
        return None


def service_dir(state_dir: Path, workspace: str, name: str) -> Path:
    key = hashlib.sha256(json.dumps([workspace, name]).encode()).hexdigest()[:16]
    return _services_dir(state_dir) / f"{name}-{key}"


def load_services(state_dir: Path) -> dict[Path, Record]:
    """Read every record that can be read, by directory. Blocks."""
    records = {}
    for directory in _services_dir(state_dir).iterdir():
        try:
            records[directory] = Record.load(directory)
        except (OSError, ValueError, KeyError, TypeError, HostError) as error:
            log.warning("skipping the unreadable record in %s: %r", directory, error)
    return records


def _services_dir(state_dir: Path) -> Path:
    return private_dir(host_dir(state_dir) / "services")
