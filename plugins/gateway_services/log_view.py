"""The result of the operation `services.logs`."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Self

from gateway.api import ServiceLog
from gateway_services.screens import Rows


@dataclass(frozen=True)
class LogView:
    """A log, with at most one form of its terminal."""

    log: ServiceLog
    rows: Rows | None = None
    raw: str | None = None

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        return cls(ServiceLog.from_json(data), data.get("rows"), data.get("raw"))

    def to_json(self) -> dict[str, object]:
        fields = {name: value for name, value in asdict(self.log).items() if name != "terminal"}
        forms = {"rows": self.rows, "raw": self.raw}
        return fields | {name: form for name, form in forms.items() if form is not None}
