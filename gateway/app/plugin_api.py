"""`gateway.api.Gateway`, as one plugin gets it."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from sqlite3 import Connection
from typing import Any, TypeVar

from gateway.app.core import Core
from gateway.channels.running import Link
from gateway.contract.channel import Limits, Refused
from gateway.contract.extension import NotFound, Reply, ToolCall, UserError
from gateway.contract.messages import Sender
from gateway.contract.settings import AgentSettings
from gateway.contract.views import Address, SessionView
from gateway.hosts.client import HostError
from gateway.hosts.workspace import Workspace
from gateway.sessions.machine import turns
from gateway.store.inbox import Injected

T = TypeVar("T")

_INDICATOR_PATIENCE = 5.0


class Facade:
    def __init__(self, core: Core, plugin: str) -> None:
        self._core, self._context, self._plugin = core, core.context, plugin

    @property
    def state_dir(self) -> Path:
        return self._context.config.state_dir

    @property
    def agents(self) -> Mapping[str, AgentSettings]:
        return self._context.config.agents

    def sessions(self) -> Sequence[SessionView]:
        return [runner.view for runner in self._core.registry.active()]

    def limits(self, channel: str) -> Limits:
        return self._core.channels.limits(channel)

    def environment(self, agent: str | None) -> Mapping[str, str]:
        return self._context.config.environment(agent)

    def workspace(self, agent: str | None, folder: Path) -> Workspace:
        return Workspace(folder, self.environment(agent), self._context.host)

    async def show_typing(self, to: Address) -> None:
        link = self._link(to)
        if not link.pacer.delay(to.chat, ()):
            async with link.calling(to.chat, _INDICATOR_PATIENCE) as channel:
                await channel.typing(to.chat)

    async def react(self, to: Address, message_id: str, emoji: str) -> None:
        async with self._link(to).calling(to.chat) as channel:
            await channel.react(to.chat, message_id, emoji)

    async def post(self, to: Address, message: Reply, *, key: str) -> None:
        courier = self._core.courier
        await courier.post(to, await courier.letter_for(to, message, self._key(key)))

    async def reply(self, call: ToolCall, text: str, files: Sequence[Path] = ()) -> None:
        runner = await self._core.registry.get(call.session.id)
        staged = await self._core.courier.stage(runner.session.address, files)
        await runner.step(turns.replied, call.id, text, staged)

    async def prompt(
        self,
        to: Address,
        text: str,
        *,
        key: str,
        session: str | None = None,
        since: float | None = None,
        on_behalf: Sender | None = None,
        silent_if: str | None = None,
        steer: bool = False,
    ) -> None:
        prompt = Injected(
            text=text,
            author=self._plugin,
            session=session,
            since=since,
            on_behalf=on_behalf,
            silent_if=silent_if,
            steer=steer,
        )
        await self._core.dispatcher.inject(self._key(key), to, prompt)

    async def transaction(self, work: Callable[[Connection], T]) -> T:
        return await self._context.db.write(work)

    def publish(self, event: object) -> None:
        self._context.bus.publish(event)

    async def host(self, op: str, **fields: Any) -> dict[str, Any]:
        try:
            return await self._context.host.request(op, **fields)
        except HostError as error:
            if error.code == "unknown_op":
                raise UserError("The host is too old for this: `gateway host replace`.") from None
            kind = NotFound if error.code.startswith("unknown_") else UserError
            raise kind(str(error)) from None

    def _key(self, key: str) -> str:
        return f"plugin:{self._plugin}:{key}"

    def _link(self, to: Address) -> Link:
        if link := self._core.channels.get(to.channel):
            return link
        raise Refused(f"the channel {to.channel} is not running")
