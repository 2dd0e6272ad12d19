"""A session's files, as rows name them. `gateway.sessions.files` keeps their contents."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass


@dataclass(frozen=True, slots=True)
class SessionFile:
    """The names of the fields are stored, and are keys of the HTTP API."""

    id: str
    name: str
    size: int


def dump(files: Sequence[SessionFile]) -> str | None:
    return json.dumps([asdict(file) for file in files]) if files else None


def load(column: str | None) -> list[SessionFile]:
    return [SessionFile(**fields) for fields in json.loads(column or "[]")]
