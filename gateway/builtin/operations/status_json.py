"""The gateway's state, as the operation `status` gives it."""

from typing import TypedDict

from gateway.builtin.operations.session_json import SessionJson
from gateway.machines.listing import MachineJson


class ChannelJson(TypedDict):
    name: str
    healthy: bool
    problem: str | None


class StatusJson(TypedDict):
    """Keys are only ever added."""

    pid: int
    host_pid: int | None
    version: str
    started_at: float
    now: float
    config: str
    config_error: str | None
    store_error: str | None
    host_error: str | None
    host_replacement_pending: bool
    plugin_errors: dict[str, str]
    channels: list[ChannelJson]
    sessions: list[SessionJson]
    inbox: int
    outbox: dict[str, int]
    http_url: str | None
    http_error: str | None
    expired_logins: dict[str, float]  #: By agent, when its login was first refused.
    machines: list[MachineJson]
