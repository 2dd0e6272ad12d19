"""What a confined agent has in place of the account's home and environment."""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from pathlib import Path

from gateway.base import proxies
from gateway.contract.backend import Backend
from gateway.contract.settings import AgentSettings

_HARMLESS = ("PATH", "LANG", "LANGUAGE", "LC_*", "TZ", "TERM", "USER", "LOGNAME", "SHELL")


def folder(state_dir: Path, agent: str) -> Path:
    """Where a confined agent's home and sandboxes are."""
    return state_dir / "confined" / agent


def home(state_dir: Path, agent: str) -> Path:
    return folder(state_dir, agent) / "home"


def environment(
    inherited: Mapping[str, str], agent: AgentSettings, backend: Backend, home: Path
) -> dict[str, str]:
    """Any variable may be a key to something, so only those that are known to be needed pass."""
    kept = {
        name: value
        for name, value in inherited.items()
        if _matches(name, *_HARMLESS, *backend.model_variables)
        and not _matches(name, *backend.session_variables)
    }
    # The sandbox's own proxy passes requests on to the one that the agent's table names.
    own = {name: value for name, value in agent.env.items() if not proxies.is_variable(name)}
    return kept | {"HOME": str(home)} | own


def _matches(name: str, *patterns: str) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)
