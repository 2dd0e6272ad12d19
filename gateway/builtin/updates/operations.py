"""Operations that look for updates and install them."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from dataclasses import asdict, replace
from functools import cached_property
from typing import TYPE_CHECKING

from pydantic import Field

from gateway.base.markdown import code_block, escape
from gateway.base.redaction import Redactor
from gateway.base.tasks import Tasks, describe
from gateway.builtin.updates.results import Outcome
from gateway.config.model import Config, LiveConfig
from gateway.contract.extension import (
    Extension,
    Operation,
    Params,
    UserError,
)
from gateway.contract.views import Address
from gateway.hosts.link import Link
from gateway.kit.retrying import retry_until_stored
from gateway.machines.machines import Machines
from gateway.outbox.outbox import Outbox
from gateway.store import values
from gateway.store.database import Connection, Database
from gateway.store.outbox import OutboxMessage

if TYPE_CHECKING:
    from gateway.builtin.updates.updater import Updater

log = logging.getLogger(__name__)

#: The owner of a stored value for each update whose end a chat has yet to hear of.
_UNREPORTED = "updates owed"

_Result = Outcome | str  #: An outcome, or why the update failed.


class Selection(Params):
    name: str | None = Field(None, description="Without it, the gateway and every agent program.")


class InstallParams(Params):
    name: str = Field(description='"gateway", or the name of an agent program.')


class Start(InstallParams):
    channel: str
    chat: str
    key: str


class UpdateOperations(Extension):
    def __init__(
        self,
        config: LiveConfig,
        db: Database,
        machines: Machines,
        outbox: Outbox,
        tasks: Tasks,
        redact: Redactor,
        restart: Callable[[], None],
    ) -> None:
        self._config, self._db, self._machines, self._outbox = config, db, machines, outbox
        self._tasks, self._redact, self._restart = tasks, redact, restart
        self.operations = [
            Operation(
                "updates.check", "Look for updates", Selection, self.check, ("GET", "/updates")
            ),
            Operation(
                "updates.install",
                "Install an update",
                InstallParams,
                self.install,
                ("POST", "/updates/{name}"),
            ),
            Operation("updates.start", "Install one, and report to a chat", Start, self.start),
        ]
        report = retry_until_stored(lambda: db.write(self._report_interrupted))
        tasks.spawn(report, "interrupted updates")

    @cached_property
    def _updater(self) -> "Updater":
        from gateway.builtin.updates.updater import Updater  # Most gateways never get here.

        return Updater(lambda: self._config.current, self._machines.own.hosts.own, self._reach)

    async def _reach(self, name: str) -> tuple[Config, Link]:
        machine = self._machines.of(name)
        assert machine.link
        if machine.status in ("unreachable", "forgotten"):
            raise ConnectionError(machine.link.problem)
        await machine.link.host.connect()
        return machine.config.current, machine.link.host

    async def check(self, params: Selection) -> object:
        return [asdict(check) for check in await self._updater.check(params.name)]

    async def install(self, params: InstallParams) -> object:
        async def work() -> _Result:
            outcome = await self._update(params.name)
            self._restart_after(outcome)
            return outcome

        # A caller that hangs up must not leave an update half done.
        task: asyncio.Task[_Result] = self._tasks.spawn(work(), "update")
        outcome = await asyncio.shield(task)
        if isinstance(outcome, str):
            raise UserError(outcome)
        return asdict(outcome)

    async def start(self, params: Start) -> object:
        to = Address(params.channel, params.chat)
        await self._db.write(values.put, _UNREPORTED, params.key, asdict(to))
        self._tasks.spawn(self._update_and_report(params.name, to, params.key), "update")
        return {}

    async def _update_and_report(self, name: str, to: Address, key: str) -> None:
        async def announce() -> None:
            text = f"Updating {escape(name)}. This can take a few minutes."
            await self._outbox.post(to, OutboxMessage(text, silent=True, key=f"{key}:updating"))

        outcome = await self._update(name, announce)
        text = _markdown(f"⚠️ {outcome}" if isinstance(outcome, str) else outcome.summary)
        try:
            await self._db.write(self._report, key, to, OutboxMessage(text, key=f"{key}:end"))
        finally:
            self._restart_after(outcome)

    async def _update(
        self, name: str, announce: Callable[[], Awaitable[None]] | None = None
    ) -> _Result:
        from gateway.builtin.updates.target import GATEWAY

        try:
            outcome = await self._updater.update(name, announce)
        except Exception as error:
            expected = isinstance(error, UserError)
            log.warning("no update of %r: %s", name[:60], error, exc_info=not expected)
            return self._redact(describe(error))
        log.info("update of %s: from %s to %s", name, outcome.before, outcome.after)
        restarting = name == GATEWAY and outcome.changed
        return replace(outcome.redacted(self._redact), restarting=restarting)

    def _restart_after(self, outcome: _Result) -> None:
        if isinstance(outcome, Outcome) and outcome.restarting:
            self._restart()

    def _report(self, db: Connection, key: str, to: Address, message: OutboxMessage) -> None:
        values.put(db, _UNREPORTED, key, None)
        self._outbox.add(db, to, message)

    def _report_interrupted(self, db: Connection) -> None:
        text = "⚠️ The gateway ended during the update. /update shows what is installed now."
        for key, to in values.of(db, _UNREPORTED).items():
            self._report(db, key, Address(**to), OutboxMessage(text))


def _markdown(report: str) -> str:
    """Whatever follows the first line is a program's output."""
    first, _, rest = report.partition("\n")
    return f"{escape(first)}\n{code_block(rest)}" if rest else escape(first)
