"""Other machines: their tables of the config file, and what each has said of itself."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import PositiveInt

from gateway.base.serial import stored
from gateway.contract.settings import AgentSettings, Duration, Table


class FleetSettings(Table):
    """`[fleet]`: the broker."""

    url: str


class MachineSettings(Table):
    """`[machines.NAME]`."""

    max_live: PositiveInt | None = None  #: None is that of `[sessions]`.
    labels: tuple[str, ...] = ()
    wait: Duration = 24 * 3600  #: For how long messages wait for it, and its agents work alone.
    ssh: str | None = None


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
