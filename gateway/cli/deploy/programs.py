"""What `gateway install` can make a service of: the gateway, or `gateway join`."""

import time
from collections.abc import Collection
from pathlib import Path
from typing import Protocol

from gateway.base import locks
from gateway.cli.deploy import variables
from gateway.cli.deploy.managers import DeployError
from gateway.cli.operator import Operator
from gateway.cli.reloading import wait_for_gateway
from gateway.cli.running import end_gateway, end_process
from gateway.config.loading import load
from gateway.links import joining
from gateway.links.bridge import default_root
from gateway.links.ticket import Ticket

_START_TIMEOUT = 60.0


class Program(Protocol):
    config: Path  #: See `Service.config`.
    state_dir: Path
    running: str  #: What to say once it has started.

    def to_record(self, extra: Collection[str]) -> dict[Path, dict[str, str]]:
        """By file, the variables of this shell that the service would miss."""

    def prepare(self) -> None:
        """Write whatever else it needs to start."""

    def end(self) -> None:
        """End one that is running, and leave its agents working."""

    def wait(self) -> None:
        """Until the service has started."""


class Gateway:
    running = "The gateway is running as a service."

    def __init__(self, operator: Operator) -> None:
        if operator.source.is_absent:
            raise DeployError("A service needs a config file. Write one with `gateway init`.")
        self._operator, self._settings = operator, load(operator.source, operator.plugins)
        self.config, self.state_dir = self._settings.path, self._settings.state_dir

    def to_record(self, extra: Collection[str]) -> dict[Path, dict[str, str]]:
        return variables.to_record(self._settings, extra)

    def prepare(self) -> None:
        pass

    def end(self) -> None:
        end_gateway(self._operator)

    def wait(self) -> None:
        wait_for_gateway(self._operator)


class Join:
    """The service has its own copy of the ticket, so the file that was brought here can go."""

    running = "`gateway join` is running as a service, with its own copy of the ticket."

    def __init__(self, operator: Operator, ticket: Ticket) -> None:
        self._operator, self._ticket = operator, ticket
        self.config = self.state_dir = default_root().resolve()
        self._lock = joining.lock_file(self.state_dir, ticket)

    def to_record(self, extra: Collection[str]) -> dict[Path, dict[str, str]]:
        file = joining.service_file(self.state_dir)
        return {file: variables.to_record_for_join(file, self._operator.plugins, extra)}

    def prepare(self) -> None:
        self._ticket.write(joining.service_ticket(self.state_dir))

    def end(self) -> None:
        if pid := locks.holder(self._lock):
            end_process(pid)

    def wait(self) -> None:
        deadline = time.monotonic() + _START_TIMEOUT
        while not locks.is_held(self._lock):
            if time.monotonic() > deadline:
                by_hand = f"gateway join {joining.service_ticket(self.state_dir)}"
                raise DeployError(f"The service has not come up. `{by_hand}` may say why.")
            time.sleep(0.05)
