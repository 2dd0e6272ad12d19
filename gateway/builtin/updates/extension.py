"""Updates, as operations and as a chat command."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from dataclasses import asdict
from functools import cached_property
from typing import TYPE_CHECKING, Any

from pydantic import Field

from gateway.app.core import Core
from gateway.base.markdown import code_block, escape
from gateway.base.tasks import describe
from gateway.builtin.updates import wording
from gateway.contract.extension import (
    Command,
    CommandCall,
    Extension,
    Operation,
    Params,
    Reply,
    UserError,
)
from gateway.contract.messages import Button
from gateway.contract.views import Address
from gateway.store import facts
from gateway.store.database import Connection
from gateway.store.outbox import Letter

if TYPE_CHECKING:
    from gateway.builtin.updates.updater import Updater

log = logging.getLogger(__name__)

#: Owns a fact for each /update that has yet to be answered: the chat, under the command's id.
_OWED = "updates owed"
_MOST_BUTTONS = 5

_Result = dict[str, Any] | str  #: An outcome, or why the update failed.


class Selection(Params):
    name: str | None = Field(None, description="Without it, the gateway and every agent program.")


class One(Params):
    name: str = Field(description='"gateway", or the name of an agent program.')


class Updates(Extension):
    def __init__(self, core: Core) -> None:
        self._core = core
        self.commands = [
            Command("update", "Look for updates, or install one", self.command, admin=True)
        ]
        self.operations = [
            Operation(
                "updates.check", "Look for updates", Selection, self.check, ("GET", "/updates")
            ),
            Operation(
                "updates.install",
                "Install an update",
                One,
                self.install,
                ("POST", "/updates/{name}"),
            ),
        ]
        core.tasks.spawn(core.db.write(self._answer_interrupted), "interrupted updates")

    @cached_property
    def _updater(self) -> "Updater":
        from gateway.builtin.updates.updater import Updater  # Most gateways never get here.

        context = self._core.context
        return Updater(lambda: context.config, context.host.run)

    async def check(self, params: Selection) -> list[dict[str, Any]]:
        return [asdict(check) for check in await self._updater.check(params.name)]

    async def install(self, params: One) -> dict[str, Any]:
        async def work() -> _Result:
            outcome = await self._update(params.name)
            self._restart_after(outcome)
            return outcome

        # A caller that hangs up must not leave an update half done.
        task: asyncio.Task[_Result] = self._core.tasks.spawn(work(), "update")
        outcome = await asyncio.shield(task)
        if isinstance(outcome, str):
            raise UserError(outcome)
        return outcome

    async def command(self, call: CommandCall) -> Reply | None:
        words = call.text.replace("\N{EM DASH}", "--").split()  # As a phone corrects "--".
        names = [word for word in words if word != "--check"]
        if len(names) > 1:
            raise UserError("Send /update to look for updates, or /update NAME to install one.")
        if not names or "--check" in words:
            return _listing(await self.check(Selection(name=names[0] if names else None)))
        await self._core.db.write(facts.put, _OWED, call.id, asdict(call.session.address))
        self._core.tasks.spawn(self._update_for(call, names[0]), "update")
        return None

    async def _update_for(self, call: CommandCall, name: str) -> None:
        to = call.session.address

        async def announce() -> None:
            text = f"Updating {escape(name)}. This can take a few minutes."
            await self._core.courier.post(to, Letter(text, silent=True, key=f"{call.id}:updating"))

        outcome = await self._update(name, announce)
        if isinstance(outcome, str):
            first, _, rest = outcome.partition("\n")
            text = f"⚠️ {escape(first)}\n{code_block(rest) if rest else ''}"
        else:
            text = escape(wording.summary(outcome))
        try:
            await self._core.db.write(self._answer, call.id, to, Letter(text, key=f"{call.id}:end"))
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
            return self._core.context.redact(describe(error))
        log.info("update of %s: from %s to %s", name, outcome.before, outcome.after)
        return asdict(outcome) | {"restarting": name == GATEWAY and outcome.changed}

    def _restart_after(self, outcome: _Result) -> None:
        if isinstance(outcome, dict) and outcome["restarting"]:
            self._core.end("restart")

    def _answer(self, db: Connection, command: str, to: Address, letter: Letter) -> None:
        facts.put(db, _OWED, command, None)
        self._core.courier.enclose(db, to, letter)

    def _answer_interrupted(self, db: Connection) -> None:
        text = "⚠️ The gateway ended during the update. /update shows what is installed now."
        for command, to in facts.of(db, _OWED).items():
            self._answer(db, command, Address(**to), Letter(text))


def _listing(checks: list[dict[str, Any]]) -> Reply:
    lines = [
        f"**{escape(check['name'])}** {escape(check['installed'] or 'unknown')}: "
        + escape(wording.verdict(check))
        for check in checks
    ]
    offers = [
        (Button(f"Update {check['name']}", data),)
        for check in checks
        if check["installed"] and not check["problem"]
        if check["available"] or not check["latest"]
        if len((data := f"/update {check['name']}").encode()) <= 64
    ]
    return Reply("\n".join(lines), tuple(offers[:_MOST_BUTTONS]))
