"""The tables of the config file that plugins read or extend."""

import re
from pathlib import Path
from typing import Annotated, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PositiveInt,
    SecretStr,
    ValidationInfo,
)

#: How much an agent may do without asking. Only a backend with `auto_mode` is ever given "auto".
Permissions = Literal["ask", "accept-edits", "plan", "auto", "bypass"]

_STRICTEST_FIRST: tuple[Permissions, ...] = ("plan", "ask", "accept-edits", "auto", "bypass")
#: The context in which a table is validated if its paths are another machine's. They keep their ~.
ELSEWHERE = "elsewhere"

_CENTURY = 100 * 365 * 86400
_UNITS = {"": 1, "ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_DURATION = re.compile(r"\s*(-?\d+(?:\.\d+)?)\s*(ms|[smhd]?)\s*")
_SIZE = re.compile(r"\s*(\d+(?:\.\d+)?)\s*([MGT])(?:i?B)?\s*", re.IGNORECASE)
_LABEL = r"[\w-]{1,63}"
#: A host with an optional port. The host is a name, `*.` and a domain, or an IP address.
ADDRESS = re.compile(
    rf"(?P<host>localhost|(?:\*\.)?{_LABEL}(?:\.{_LABEL})+|\[[0-9a-f:.]+\])"
    r"(?::(?P<port>[1-9]\d{0,4}))?",
    re.ASCII | re.IGNORECASE,
)


def is_looser(mode: Permissions, than: Permissions) -> bool:
    return _STRICTEST_FIRST.index(mode) > _STRICTEST_FIRST.index(than)


def stricter(*modes: Permissions) -> Permissions:
    return min(modes, key=_STRICTEST_FIRST.index)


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


def _bytes(value: object) -> int:
    if not (isinstance(value, str) and (match := _SIZE.fullmatch(value))):
        raise ValueError('expected a size such as "512M" or "4G"')
    if (size := int(float(match[1]) * 1024 ** (2 + "MGT".index(match[2].upper())))) < 2**28:
        raise ValueError('no agent starts in less than "256M"')
    return size


def _address(value: str) -> str:
    if not (match := ADDRESS.fullmatch(value)) or int(match["port"] or 1) > 65535:
        raise ValueError(
            'expected a host with an optional port, such as "example.org:443" or "*.example.org"'
        )
    return value.lower()


def _base_url(value: str) -> str:
    if not re.fullmatch(r"https?://[^\s/]\S*", value):
        raise ValueError("expected an address that starts with http:// or https://")
    return value.rstrip("/")


def _confinement(value: object) -> object:
    if isinstance(value, bool):
        return {} if value else None
    if value is not None and not isinstance(value, dict | Confinement):
        raise ValueError("expected true, false, or a table such as { network = [...] }")
    return value


def _expand_home(path: Path, info: ValidationInfo) -> Path:
    if "\0" in str(path):
        raise ValueError("a path cannot hold a null character")
    if info.context == ELSEWHERE:
        if not (path.is_absolute() or path.parts[:1] == ("~",)):
            raise ValueError("a path on another machine begins with / or ~/")
        return path
    try:
        return path.expanduser()
    except RuntimeError:
        raise ValueError(f"no home directory is known for {path.parts[0]}") from None


def secret_like(pattern: str, complaint: str) -> AfterValidator:
    """For `Annotated[SecretStr, ...]`: it must match `pattern`. A group in it is what is kept."""

    def check(secret: SecretStr) -> SecretStr:
        if not (match := re.fullmatch(pattern, secret.get_secret_value().strip(), re.ASCII)):
            raise ValueError(complaint)
        return SecretStr(match[match.lastindex or 0])

    return AfterValidator(check)


#: Seconds, written as a number or as "90s", "15m", "2h".
Duration = Annotated[float, BeforeValidator(_seconds)]
#: A platform's id for a person or a role, written as a number or a string.
Id = Annotated[str, BeforeValidator(_identifier)]
#: An address that starts with http:// or https://. Slashes at its end are dropped.
BaseUrl = Annotated[str, AfterValidator(_base_url)]
#: A path in which a leading ~ is the home folder.
UserPath = Annotated[Path, AfterValidator(_expand_home)]


class Table(BaseModel):
    """A table of the config file. Unknown keys are errors.

    The value of any `SecretStr` field is redacted from logs and chats, and withheld from agents.
    """

    model_config = ConfigDict(
        extra="forbid", frozen=True, str_strip_whitespace=True, defer_build=True
    )


class Confinement(Table):
    """An agent's `confine`: what it may reach besides its workspace, its home and its model."""

    network: tuple[Annotated[str, AfterValidator(_address)], ...] = ()
    read: tuple[UserPath, ...] = ()
    write: tuple[UserPath, ...] = ()
    memory: Annotated[int, BeforeValidator(_bytes)] | None = None  #: In bytes.
    processes: PositiveInt | None = None

    @property
    def grants(self) -> frozenset[str]:
        """All that it opens, in words such as "read /srv/docs", for comparing two."""
        kinds = {"reach": self.network, "read": (*self.read, *self.write), "write": self.write}
        return frozenset(f"{kind} {what}" for kind, listed in kinds.items() for what in listed)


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
    confine: Annotated[Confinement | None, BeforeValidator(_confinement)] = None
    #: A machine's name or label. With one, the paths above are there, and may still begin with ~.
    machine: str | None = None
    delegates: tuple[str, ...] = ()  #: The agents that it may start as children.

    def allows_more_than(self, other: "AgentSettings") -> bool:
        """Whether this agent may do anything unasked about which `other` has to ask.

        If `other` is confined, any other agent does: it has folders and a home that `other` lacks.
        So does one that runs on another machine.
        """
        if (other.confine and self != other) or self.machine != other.machine:
            return True
        more_tools = set(self.allowed_tools) - set(other.allowed_tools)
        return is_looser(self.permissions, other.permissions) or bool(more_tools)


class ChannelSettings(Table):
    """`[channels.NAME]`. Each type of channel subclasses this."""

    model_config = ConfigDict(hide_input_in_errors=True)  # It may be a token.

    type: str
    agent: str | None = None
    allow_users: tuple[Id, ...] = ()
    admins: tuple[Id, ...] | None = None

    def allows(self, user: str, roles: tuple[str, ...]) -> bool:
        """Whether the config file admits this person."""
        return user in self.allow_users or user in (self.admins or ())

    @property
    def allows_unlisted(self) -> bool:
        """Whether `allows` may admit somebody who is in neither `allow_users` nor `admins`."""
        return type(self).allows is not ChannelSettings.allows


class PluginSettings(Table):
    """`[plugins.NAME]`. A plugin with keys of its own subclasses this."""

    enabled: bool = True
