"""A service's status and screen as plain text."""

from gateway.api import ServiceStatus
from gateway_services.screens import Rows


def summary(status: ServiceStatus) -> str:
    """Such as "starting (pid 7; waiting for port)"."""
    notes = [
        status.pid and f"pid {status.pid}",
        status.unmet and f"waiting for {' and '.join(status.unmet)}",
        status.reason,
        status.restarts and f"restarts: {status.restarts}",
        "detached" if status.detached else status.persist and "persistent",
    ]
    return f"{status.state} ({'; '.join(str(note) for note in notes if note)})"


def screen_text(rows: Rows) -> str:
    return "\n".join("".join(span["text"] for span in row).rstrip() for row in rows).rstrip()
