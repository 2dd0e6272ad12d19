"""Other machines: their tables of the config file, and what each has said of itself."""

import ipaddress
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, PositiveInt

from gateway.base.serial import stored
from gateway.contract.settings import AgentSettings, Duration, Table, UserPath

DEFAULT_WAIT = 24 * 3600


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def broker_url(url: str) -> str:
    """The URL, if it is one that keys and agents' work may be sent to."""
    expected = 'expected an address such as "tls://nats.example.org:4222"'
    try:
        parts = urlsplit(url)
        is_sound = parts.scheme in ("nats", "tls") and parts.hostname and parts.port != 0
    except ValueError:
        is_sound = False
    if not is_sound or "@" in url or url.removesuffix("/") != f"{parts.scheme}://{parts.netloc}":
        raise ValueError(expected)
    if parts.scheme == "nats" and not is_loopback(parts.hostname):
        raise ValueError("nats:// is not encrypted, so it is for loopback only: use tls://")
    return url.removesuffix("/")


def _ssh(value: object) -> object:
    words = [value] if isinstance(value, str) else value
    if not (isinstance(words, list | tuple) and words and all(isinstance(w, str) for w in words)):
        raise ValueError('expected a destination such as "me@workstation", or a list of arguments')
    if any("\0" in word for word in words):
        raise ValueError("an argument cannot hold a null character")
    if len(words[-1].split()) != 1 or words[-1].strip().startswith("-"):
        raise ValueError(
            'expected a destination such as "me@workstation". '
            'Options go before it, in a list: ["-p", "2222", "me@workstation"]'
        )
    if len(words) > 1 and not words[0].startswith("-"):
        raise ValueError("the list has ssh's options and then the destination, but not `ssh`")
    return value


def _program(value: str) -> str:
    if not value or not value.isprintable() or value.startswith("-") or "=" in value:
        raise ValueError('expected a path such as "~/gateway/.venv/bin/gateway"')
    return value


class FleetSettings(Table):
    """`[fleet]`: the broker."""

    url: Annotated[str, AfterValidator(broker_url)]
    ca: UserPath | None = None  #: The certificate of a private authority, in place of the system's.


class MachineSettings(Table):
    """`[machines.NAME]`."""

    max_live: PositiveInt | None = None  #: None is that of `[sessions]`.
    labels: tuple[str, ...] = ()
    wait: Duration = DEFAULT_WAIT  #: For how long messages wait for it, and its agents work alone.
    #: A destination, or ssh's options and then a destination.
    ssh: Annotated[str | tuple[str, ...], BeforeValidator(_ssh)] | None = None
    program: Annotated[str, AfterValidator(_program)] = "gateway"  #: What ssh runs there.

    @property
    def ssh_arguments(self) -> tuple[str, ...]:
        return (self.ssh,) if isinstance(self.ssh, str) else self.ssh or ()


@stored("name platform version python home state_dir protected tools_port environment")
@dataclass(frozen=True, kw_only=True)
class MachineInfo:
    """The defaults stand for a machine that has never been reached."""

    name: str
    platform: str = ""
    version: str = ""  #: Of the gateway that is installed there.
    python: str = ""
    home: Path = Path("~")
    state_dir: Path = Path("/nonexistent")
    protected: tuple[Path, ...] = ()  #: See `Config.protected`.
    tools_port: int = 0  #: Where its agents find the gateway's tools, on its own loopback.
    #: It may hold secrets, so it is emptied before it is stored.
    environment: Mapping[str, str] = field(default_factory=dict, repr=False)


def tools_port_file(state_dir: Path) -> Path:
    """Where a machine keeps its `tools_port`."""
    return state_dir / "host" / "tools-port"


def tools_url(port: int) -> str:
    return f"http://127.0.0.1:{port}/mcp"


def with_home(agent: AgentSettings, home: Path) -> AgentSettings:
    """An agent's settings, with each leading ~ standing for this folder."""

    def path(written: Path) -> Path:
        return home.joinpath(*written.parts[1:]) if written.parts[:1] == ("~",) else written

    def word(written: str) -> str:
        return str(home / written[2:]) if written.startswith("~/") else written

    confine = agent.confine and agent.confine.model_copy(
        update={key: tuple(map(path, getattr(agent.confine, key))) for key in ("read", "write")}
    )
    expanded = {
        "workspace": path(agent.workspace),
        "projects": {name: path(folder) for name, folder in agent.projects.items()},
        "project_roots": tuple(map(path, agent.project_roots)),
        "command": agent.command and tuple(map(word, agent.command)),
        "confine": confine,
    }
    return agent.model_copy(update=expanded)
