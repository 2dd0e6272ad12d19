"""What an operation is given, and how it is declared."""

import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from gateway.host import wire
from gateway.host.children import Command
from gateway.host.errors import HostError
from gateway.host.peer import Peer

T = TypeVar("T")

_MAX_WAIT = 365 * 24 * 3600


@dataclass(slots=True)
class Request:
    """A request's fields, checked as they are read. Fields that nobody reads are ignored."""

    peer: Peer
    fields: dict[str, Any]
    body: bytes
    #: What its operation notes to go on from, should it begin again after an upgrade.
    progress: dict[str, Any] = field(default_factory=dict)
    #: Whether it could do so now. It would not get its body again.
    resumable: bool = False

    @property
    def id(self) -> int | None:
        number = self.fields.get("id")
        return number if type(number) is int else None

    def reply(self, frame: wire.Frame, *, more: bool = False) -> None:
        """With `more`, another reply to this request follows."""
        header = {**frame.header, "id": self.id}
        self.peer.send(header | {"more": True} if more else header, frame.body)

    def time_left(self, seconds: float) -> float:
        """Return what remains of a wait that began at the first call, even before an upgrade."""
        deadline: float = self.progress.setdefault("deadline", time.monotonic() + seconds)
        return max(deadline - time.monotonic(), 0)

    def text(self, name: str) -> str:
        value = self.fields.get(name)
        if not isinstance(value, str) or not value:
            raise _bad_field(name, "a non-empty string")
        return value

    def texts(self, name: str) -> list[str]:
        values = self._get(name, [])
        if not (isinstance(values, list) and all(isinstance(value, str) for value in values)):
            raise _bad_field(name, "a list of strings")
        return values

    def count(self, name: str, default: int | None = None) -> int:
        value = self._get(name, default)
        if type(value) is not int or value < 0:
            raise _bad_field(name, "a non-negative integer")
        return value

    def seconds(self, name: str, default: float | None = None) -> float:
        value = self._get(name, default)
        if type(value) not in (int, float) or not 0 <= value <= _MAX_WAIT:
            raise _bad_field(name, "a number of seconds, up to a year")
        return float(value)

    def optional(self, name: str, kind: type[T]) -> T | None:
        value = self.fields.get(name)
        if value is not None and not isinstance(value, kind):
            raise _bad_field(name, f"a {kind.__name__}")
        return value

    def environment(self, name: str) -> dict[str, str]:
        env = self.fields.get(name)
        if not (isinstance(env, dict) and all(isinstance(value, str) for value in env.values())):
            raise _bad_field(name, "an object of strings")
        return env

    def command(self) -> Command:
        argv = self.fields.get("argv")
        if not (isinstance(argv, list) and argv and all(isinstance(word, str) for word in argv)):
            raise _bad_field("argv", "a non-empty list of strings")
        env = self.environment("env")
        return Command(argv, self.text("cwd"), env)

    def _get(self, name: str, default: object) -> Any:
        value = self.fields.get(name)
        return default if value is None else value


@dataclass(frozen=True, slots=True)
class Operation:
    handle: Callable[[Request], Awaitable[wire.Frame]]
    controls: bool = True
    """Whether a gateway that has been displaced is refused."""
    outlives_client: bool = True
    """Whether it runs to its end although the client has disconnected.

    If not, it only waits: it can be cancelled, and is always `resumable`.
    """


def shutting_down() -> HostError:
    return HostError("the host is shutting down", "shutting_down")


def _bad_field(name: str, expected: str) -> HostError:
    return HostError(f"`{name}` must be {expected}", "bad_request")
