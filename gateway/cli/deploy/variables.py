"""Which of a shell's variables a service would miss."""

import json
import os
import re
from collections.abc import Collection, Mapping
from pathlib import Path

from gateway.cli.deploy import env_files
from gateway.config import places
from gateway.config.model import Config

SECRET_NAME = re.compile(r"(KEY|KEY_ID|TOKEN|SECRET|PASSWORD|CREDENTIALS)$", re.IGNORECASE)
_REFERENCE = re.compile(r"(?<!\$)\$\{(\w+)\}")
_SETTING = re.compile(
    r"(?i:(HTTPS?|ALL|NO)_PROXY)|SSL_CERT_(FILE|DIR)|\w+_CA_(CERTS|BUNDLE)|LANG|LC_ALL|TZ"
    r"|XDG_[A-Z]+_HOME|(PIP|UV)_\w*INDEX\w*|GATEWAY_(STATE_DIR|\w+__\w+)"
)
#: Variables with these prefixes describe one login or process, and would be stale in a service.
_TRANSIENT = ("DBUS", "GATEWAY", "GPG", "SSH", "XDG")
_SET_BY_THE_SERVICE = ("HOME", "PATH", "USER")


def referenced(source: object) -> set[str]:
    """The NAME of each ${NAME} in a config's data."""
    return set(_REFERENCE.findall(json.dumps(source, default=str)))


def to_record(config: Config, extra: Collection[str]) -> dict[Path, dict[str, str]]:
    """For each of the two files, the variables that it lacks or has with another value."""
    named = referenced(config.source).difference(_SET_BY_THE_SERVICE)
    inherited = config.environment(None)
    wanted = {
        places.secrets_file(config.path): named & os.environ.keys(),
        env_files.service_file(config.path): {
            *extra,
            *filter(_SETTING.fullmatch, os.environ),
            *_of_agents(config, inherited),
        },
    }
    return {
        file: {
            name: os.environ[name] for name in sorted(names) if held.get(name) != os.getenv(name)
        }
        for file, names in wanted.items()
        for held in [env_files.read(file)]
    }


def _of_agents(config: Config, inherited: Mapping[str, str]) -> set[str]:
    """Keys, with their whole family: X_API_KEY without X_BASE_URL would go to the wrong server."""
    keys = set(filter(SECRET_NAME.search, inherited))
    families = {_family(name) for name in keys}
    families |= {agent.backend.upper() for agent in config.agents.values()}
    families -= set(_TRANSIENT)
    return {name for name in inherited if _family(name) in families and name.isidentifier()}


def _family(name: str) -> str:
    return name.partition("_")[0]
