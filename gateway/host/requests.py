"""What an operation is given, and how it is declared."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from gateway.host import wire
from gateway.host.children import Command
from gateway.host.errors import HostError

T = TypeVar("T")

MAX_UNREAD = 16 << 20
_MAX_WAIT = 365 * 24 * 3600

log = logging.getLogger(__name__)


class Peer:
    """A connected client."""

    def __init__(self, writer: asyncio.StreamWriter) -> None:
        self.requests: set[asyncio.Task[None]] = set()
        self.waits: dict[asyncio.Task[None], Request] = {}
        """The requests that only wait, and so can be cancelled."""
        self.on_disconnect: list[Callable[[], None]] = []
        self.transport = writer.transport

    @property
    def congested(self) -> bool:
        """Whether so many replies are unread that no more should be sent than it has asked for."""
        return self.transport.get_write_buffer_size() >= MAX_UNREAD // 4

    @property
    def room(self) -> int:
        """How much bulk data a reply should carry now.

        A gateway that catches up on many agents at once must not be taken for one that is stuck.
        """
        return 8 << 10 if self.congested else 1 << 20

    def send(self, header: dict[str, Any], body: bytes = b"") -> None:
        if self.transport.is_closing():
            return
        self.transport.write(wire.encode(header, body))
        if self.transport.get_write_buffer_size() >= MAX_UNREAD:
            log.warning("disconnecting a client that does not read its replies")
            self.transport.abort()


@dataclass(frozen=True, slots=True)
class Request:
    """A request's fields, checked as they are read. Fields that nobody reads are ignored."""

    peer: Peer
    fields: dict[str, Any]
    body: bytes

    @property
    def id(self) -> int | None:
        number = self.fields.get("id")
        return number if type(number) is int else None

    def reply(self, frame: wire.Frame, *, more: bool = False) -> None:
        """With `more`, another reply to this request follows."""
        header = {**frame.header, "id": self.id}
        self.peer.send(header | {"more": True} if more else header, frame.body)

    def text(self, name: str) -> str:
        value = self.fields.get(name)
        if not isinstance(value, str) or not value:
            raise _bad_field(name, "a non-empty string")
        return value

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
    """Whether it runs to its end although the client has disconnected."""


def shutting_down() -> HostError:
    return HostError("the host is shutting down", "shutting_down")


def _bad_field(name: str, expected: str) -> HostError:
    return HostError(f"`{name}` must be {expected}", "bad_request")
