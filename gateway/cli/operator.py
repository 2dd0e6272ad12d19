"""What every command starts from: the settings, and calls to the running gateway."""

from __future__ import annotations

import json
import os
import socket
import time
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gateway.base import locks
from gateway.cli.deploy import env_files
from gateway.cli.output import say
from gateway.config import last_good, places
from gateway.config.problems import ConfigError
from gateway.config.source import Source
from gateway.host import registry
from gateway.host.paths import socket_path

if TYPE_CHECKING:
    from gateway.base.redaction import Redactor
    from gateway.config.model import Config
    from gateway.contract.settings import AgentSettings, PluginSettings
    from gateway.plugins.loader import Plugins

_START_TIMEOUT = 20.0


class NotRunning(click.ClickException):
    exit_code = 3

    def __init__(self, state_dir: Path) -> None:
        super().__init__(f"No gateway is running on {state_dir}. Start one with `gateway run`.")


class StateDeleted(click.ClickException):
    def __init__(self, pid: int, state_dir: Path) -> None:
        super().__init__(
            f"A gateway (pid {pid}) is running, but files of its state folder {state_dir} "
            "were deleted. End it with `gateway stop`, then start it again."
        )


def running_gateway(state_dir: Path) -> int | None:
    """The pid of a state directory's gateway, even if its lock file has been deleted."""
    if (pid := locks.holder(locks.gateway_lock(state_dir))) is not None:
        return pid
    return next(iter(registry.live_pids(state_dir, "gateway")), None)


class Operator:
    """Its properties import what they need, so that a call to the gateway loads no settings."""

    def __init__(self) -> None:
        named = os.environ.get("GATEWAY_CONFIG")
        self.option = Path(named) if named else None
        self._warned = False

    @cached_property
    def source(self) -> Source:
        """Where the config is. From here on, the environment is the one that a service has."""
        source = Source.of(self.option)
        try:
            env_files.adopt(source.path)
        except ConfigError as error:
            raise click.ClickException(str(error)) from None
        return source

    @cached_property
    def plugins(self) -> Plugins:
        from gateway.plugins.loader import Plugins

        return Plugins()

    @cached_property
    def config(self) -> Config:
        """The settings as far as a client needs them: a secret that is not set is no error."""
        from gateway.config.loading import load_or_fall_back

        try:
            config, error = load_or_fall_back(self.source, self.plugins, strict=False)
        except ConfigError as failure:
            raise click.ClickException(str(failure)) from None
        if error:
            self._warn_of_broken_config(str(error))
        return config

    @cached_property
    def state_dir(self) -> Path:
        """A gateway that is running keeps its folder, whatever the file has come to say."""
        known = last_good.state_dir(self.source.path) or self._state_dir_without_a_file()
        return known if known and running_gateway(known) is not None else self.config.state_dir

    def _state_dir_without_a_file(self) -> Path | None:
        """A gateway that has no config file leaves no last good copy to name its folder."""
        overridden = "GATEWAY_STATE_DIR" in map(str.upper, os.environ)
        return places.default_state_dir() if self.source.is_absent and not overridden else None

    @property
    def config_in_use(self) -> Config:
        """`config`, with the `state_dir` that a running gateway has kept."""
        return replace(self.config, state_dir=self.state_dir)

    @cached_property
    def redact(self) -> Redactor:
        from gateway.base.redaction import Redactor

        redact = Redactor()
        redact.add(self.config.sensitive)
        return redact

    @property
    def agents(self) -> Mapping[str, AgentSettings]:
        return self.config.agents

    @property
    def gateway_pid(self) -> int | None:
        return running_gateway(self.state_dir)

    def settings(self, plugin: str) -> PluginSettings:
        if plugin not in self.config.plugins:
            raise click.ClickException(f"The plugin {plugin} is switched off.")
        return self.config.plugins[plugin]

    def call(self, operation: str, params: Mapping[str, Any], *, timeout: float = 30) -> Any:
        try:
            with self._connect() as connection, connection.makefile("rb") as replies:
                connection.settimeout(timeout)
                connection.sendall(json.dumps({"op": operation, "params": params}).encode() + b"\n")
                line = replies.readline()
        except TimeoutError:
            raise click.ClickException(
                f"The gateway did not answer within {timeout:g} s."
            ) from None
        except ConnectionError:
            line = b""
        if not line.endswith(b"\n"):
            raise Interrupted("The gateway ended before it answered.")
        reply = json.loads(line)
        if "config_error" in reply and operation != "reload":  # That has just read the file anew.
            self._warn_of_broken_config(reply["config_error"])
        if "error" in reply:
            raise click.ClickException(reply["error"])
        return reply["result"]

    def _warn_of_broken_config(self, error: str) -> None:
        if not self._warned:
            self._warned = True
            say(f"Warning: using the last good settings, because of\n{error}", err=True)

    def _connect(self) -> socket.socket:
        deadline = time.monotonic() + _START_TIMEOUT
        while (pid := self.gateway_pid) is not None:
            connection = socket.socket(socket.AF_UNIX)
            try:
                connection.connect(os.fspath(socket_path(self.state_dir, "control")))
                return connection
            except (FileNotFoundError, ConnectionError):  # The gateway is starting, or ending.
                connection.close()
                if not locks.gateway_lock(self.state_dir).exists():
                    raise StateDeleted(pid, self.state_dir) from None
                if time.monotonic() > deadline:
                    raise click.ClickException(
                        "The gateway is running but not listening."
                    ) from None
                time.sleep(0.02)
        raise NotRunning(self.state_dir)


class Interrupted(click.ClickException):
    """The request may or may not have been carried out."""
