"""Which of a shell's variables a service would miss."""

import asyncio
import fnmatch
import json
import os
import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from gateway.config import places
from gateway.config.checking import check
from gateway.config.launches import unconfined_launch
from gateway.config.model import Config
from gateway.config.problems import ConfigError
from gateway.config.reading import read_variables
from gateway.plugins.loader import Plugins

SECRET_NAME = re.compile(r"(KEY|KEY_ID|TOKEN|SECRET|PASSWORD|CREDENTIALS)$", re.IGNORECASE)
_REFERENCE = re.compile(r"(?<!\$)\$\{(\w+)\}")
_SETTING = re.compile(
    r"(?i:(HTTPS?|ALL|NO)_PROXY)|SSL_CERT_(FILE|DIR)|\w+_CA_(CERTS|BUNDLE)|LANG|LC_ALL|TZ"
    r"|XDG_[A-Z]+_HOME|(PIP|UV)_\w*INDEX\w*|GATEWAY_(STATE_DIR|\w+__\w+)"
)
#: With single sign-on or a relay, a provider is chosen by variables of which none is a key.
_MODEL_PROVIDERS = (
    *("ANTHROPIC_*", "OPENAI_*", "OLLAMA_*", "AWS_*", "AZURE_*"),
    *("CLOUD_ML_*", "CLOUDSDK_*", "GCLOUD_*", "GOOGLE_*", "VERTEX_*"),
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
    secrets, service = places.secrets_file(config.path), places.service_file(config.path)
    return {
        secrets: _not_in(secrets, named & os.environ.keys()),
        service: _not_in(service, _for_service(config, extra)),
    }


def to_record_for_join(file: Path, plugins: Plugins, extra: Collection[str]) -> dict[str, str]:
    """A machine has no config, and may be asked for an agent of any backend."""
    names = set(extra)
    for backend in (name for plugin in plugins.load() for name in plugin.backends):
        agent = {"backend": backend, "workspace": "/"}
        with suppress(ConfigError):  # Such a backend needs to be told its program.
            names |= _for_service(check(file, {"agents": {"main": agent}}, plugins), ())
    return _not_in(file, names)


def _for_service(config: Config, extra: Collection[str]) -> set[str]:
    return {*extra, *filter(_SETTING.fullmatch, os.environ), *_of_agents(config)}


def _not_in(file: Path, names: set[str]) -> dict[str, str]:
    held = read_variables(file)
    return {name: os.environ[name] for name in sorted(names) if held.get(name) != os.getenv(name)}


def _of_agents(config: Config) -> set[str]:
    """Keys come with their whole family: X_API_KEY without X_URL would go to the wrong server."""
    stale = [name for backend in config.backends.values() for name in backend.session_variables]
    names = {name for name in config.environment(None).keys() & os.environ if name.isidentifier()}
    names -= _matching(names, stale)
    families = {_family(name) for name in names if SECRET_NAME.search(name)}
    # Of every backend, since an ACP adapter or a terminal may run the same program.
    families |= {backend.upper() for backend in config.backends}
    families -= set(_TRANSIENT)
    wanted = [*_MODEL_PROVIDERS, *asyncio.run(_named_by_backends(config))]
    return {name for name in names if _family(name) in families} | _matching(names, wanted)


async def _named_by_backends(config: Config) -> list[str]:
    launches = (unconfined_launch(config, agent) for agent in config.agents_here)
    return [name for backend, launch in launches for name in await backend.variables(launch)]


def _matching(names: set[str], patterns: Collection[str]) -> set[str]:
    return {name for pattern in patterns for name in fnmatch.filter(names, pattern)}


def _family(name: str) -> str:
    return name.partition("_")[0]
