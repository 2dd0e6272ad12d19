"""What a service is asked to be."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Self

from gateway.host.errors import HostError

MAX_PATTERN = 2000
_MAX_SPEC = 128 << 10
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,47}")
_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_POLICIES = ("no", "on-failure", "always")


@dataclass(frozen=True, slots=True)
class Readiness:
    log: str | None = None
    port: int | None = None
    host: str | None = None

    @classmethod
    def parse(cls, fields: object) -> Self:
        if not isinstance(fields, dict):
            raise _bad_request("`ready` must be an object")
        ready = cls(fields.get("log"), fields.get("port"), fields.get("host"))
        if not ready.conditions:
            raise _bad_request("`ready` needs a log pattern, a port or both")
        if ready.log is not None:
            check_pattern(ready.log)
        if ready.port is not None and not (type(ready.port) is int and 1 <= ready.port <= 65535):
            raise _bad_request("the port must be from 1 to 65535")
        if ready.host is not None and not (ready.port and _is_argument(ready.host) and ready.host):
            raise _bad_request("`ready.host` must be a host name, and needs a port")
        return ready

    @property
    def conditions(self) -> list[str]:
        return [name for name in ("log", "port") if getattr(self, name) is not None]


@dataclass(frozen=True, slots=True)
class Spec:
    name: str
    program: str
    cwd: str
    args: list[str]
    env: dict[str, str] = field(repr=False)
    pty: bool
    ready: Readiness | None
    restart: str
    persist: bool
    detached: bool

    @classmethod
    def parse(cls, fields: object) -> Self:
        if not isinstance(fields, dict) or len(str(fields)) > _MAX_SPEC:
            raise _bad_request(f"a service's spec is an object of at most {_MAX_SPEC >> 10} KiB")

        def take(name: str, default: object, valid: Callable[[Any], object], expected: str) -> Any:
            value = default if fields.get(name) is None else fields[name]
            if not valid(value):
                raise _bad_request(f"`{name}` must be {expected}")
            return value

        def flag(name: str, default: bool) -> Any:
            return take(name, default, lambda value: isinstance(value, bool), "true or false")

        return cls(
            name=take(
                "name",
                "",
                lambda name: isinstance(name, str) and _NAME.fullmatch(name),
                "1 to 48 letters, digits, dots, underscores or hyphens, led by a letter or digit",
            ),
            program=take(
                "program",
                "",
                lambda program: _is_argument(program) and program[:1] not in ("", "-"),
                "the name or path of a program",
            ),
            cwd=take(
                "cwd", "", lambda cwd: _is_argument(cwd) and cwd[:1] == "/", "an absolute path"
            ),
            args=take(
                "args",
                [],
                lambda args: isinstance(args, list) and all(map(_is_argument, args)),
                "a list of strings without NUL",
            ),
            env=take("env", {}, _is_environment, "an object of variables' names and strings"),
            pty=flag("pty", True),
            ready=None if fields.get("ready") is None else Readiness.parse(fields["ready"]),
            restart=take("restart", "no", _POLICIES.__contains__, " or ".join(_POLICIES)),
            persist=flag("persist", False),
            detached=flag("detached", False),
        )

    @property
    def in_terminal(self) -> bool:
        return self.pty and not self.detached

    @property
    def persistent(self) -> bool:
        return self.persist or self.detached


def check_pattern(pattern: object) -> str:
    """Whether it compiles is left to a `SearchWorker`, as even that can be made slow."""
    if not (isinstance(pattern, str) and 0 < len(pattern) <= MAX_PATTERN):
        raise _bad_request(f"a pattern is 1 to {MAX_PATTERN:,} characters")
    return pattern


def _is_argument(value: object) -> bool:
    return isinstance(value, str) and "\0" not in value


def _is_environment(env: object) -> bool:
    return isinstance(env, dict) and all(
        _VARIABLE.fullmatch(name) and _is_argument(value) for name, value in env.items()
    )


def _bad_request(message: str) -> HostError:
    return HostError(message, "bad_request")
