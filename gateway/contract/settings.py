"""The tables of the config file that plugins read or extend."""

import re
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

#: How much an agent may do without asking. Only a backend with `auto_mode` is ever given "auto".
Permissions = Literal["ask", "accept-edits", "plan", "auto", "bypass"]

_STRICTEST_FIRST: tuple[Permissions, ...] = ("plan", "ask", "accept-edits", "auto", "bypass")
_CENTURY = 100 * 365 * 86400
_UNITS = {"": 1, "ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_DURATION = re.compile(r"\s*(-?\d+(?:\.\d+)?)\s*(ms|[smhd]?)\s*")


def is_looser(mode: Permissions, than: Permissions) -> bool:
    return _STRICTEST_FIRST.index(mode) > _STRICTEST_FIRST.index(than)


def within_reach(mode: Permissions, auto_mode: bool) -> Permissions:
    """A chat's limit may be "auto" under any backend. One that lacks it gets the next stricter."""
    return "accept-edits" if mode == "auto" and not auto_mode else mode


def _seconds(value: object) -> float:
    if isinstance(value, str) and (match := _DURATION.fullmatch(value)):
        value = float(match[1]) * _UNITS[match[2]]
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise ValueError('expected seconds, or a duration such as "90s", "15m" or "2h"')
    if not 0 < value < _CENTURY:
        raise ValueError("a duration must be greater than zero, and under a century")
    return float(value)


def _identifier(value: object) -> str:
    if isinstance(value, bool) or not isinstance(value, int | str) or not str(value).strip():
        raise ValueError("expected an id, as a number or a string")
    return str(value).strip()


def _expand_home(path: Path) -> Path:
    if "\0" in str(path):
        raise ValueError("a path cannot hold a null character")
    try:
        return path.expanduser()
    except RuntimeError:
        raise ValueError(f"no home directory is known for {path.parts[0]}") from None


#: Seconds, written as a number or as "90s", "15m", "2h".
Duration = Annotated[float, BeforeValidator(_seconds)]
#: A platform's id for a person or a role, written as a number or a string.
Id = Annotated[str, BeforeValidator(_identifier)]
#: A path in which a leading ~ is the home folder.
UserPath = Annotated[Path, AfterValidator(_expand_home)]


class Table(BaseModel):
    """A table of the config file. Unknown keys are errors.

    The value of any `SecretStr` field is redacted from logs and chats, and withheld from agents.
    """

    model_config = ConfigDict(
        extra="forbid", frozen=True, str_strip_whitespace=True, defer_build=True
    )


class AgentSettings(Table):
    """`[agents.NAME]`. A backend with keys of its own subclasses this."""

    backend: str
    workspace: UserPath
    projects: dict[str, UserPath] = Field(default_factory=dict)
    command: Annotated[tuple[str, ...], Field(min_length=1)] | None = None
    model: str | None = None
    instructions: str = ""
    permissions: Permissions = "ask"
    allowed_tools: tuple[str, ...] = ()
    env: dict[str, str] = Field(default_factory=dict)
    project_roots: tuple[UserPath, ...] = ()

    def allows_more_than(self, other: "AgentSettings") -> bool:
        """Whether this agent may do anything unasked about which `other` has to ask."""
        more_tools = set(self.allowed_tools) - set(other.allowed_tools)
        return is_looser(self.permissions, other.permissions) or bool(more_tools)


class ChannelSettings(Table):
    """`[channels.NAME]`. Each type of channel subclasses this."""

    type: str
    agent: str | None = None
    allow_users: tuple[Id, ...] = ()
    admins: tuple[Id, ...] | None = None

    def allows(self, user: str, roles: tuple[str, ...]) -> bool:
        """Whether the config file admits this person."""
        return user in self.allow_users or user in (self.admins or ())


class PluginSettings(Table):
    """`[plugins.NAME]`. A plugin with keys of its own subclasses this."""

    enabled: bool = True
