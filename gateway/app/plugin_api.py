"""`gateway.api.Gateway`, as one plugin gets it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from sqlite3 import Connection
from typing import Any, TypeVar

from gateway.base.events import EventBus
from gateway.base.redaction import Redactor
from gateway.base.wording import unknown_name
from gateway.builtin.alerts import AdminAlerts
from gateway.builtin.operations.sessions import ACTOR, OPERATOR
from gateway.channels.channels import Channels
from gateway.channels.running import RunningChannel
from gateway.config.model import LiveConfig
from gateway.contract.channel import Limits, Refused
from gateway.contract.extension import Command, NotFound, Reply, ToolCall, UserError
from gateway.contract.messages import Sender
from gateway.contract.settings import AgentSettings
from gateway.contract.views import Address, SessionView
from gateway.hosts.client import HostError
from gateway.hosts.workspace import Workspace
from gateway.inbox.access import Access
from gateway.inbox.inbox import Inbox
from gateway.machines.machines import Machines
from gateway.machines.services import Services
from gateway.outbox.outbox import Outbox
from gateway.plugins.extensions import Extensions
from gateway.sessions.children import Children
from gateway.sessions.manager import SessionManager
from gateway.sessions.message import PLUGIN_KEY_PREFIX
from gateway.store.database import Database
from gateway.store.inbox import InjectedPrompt

T = TypeVar("T")

_INDICATOR_TIMEOUT = 5.0


class PluginApi:
    def __init__(
        self,
        plugin: str,
        *,
        config: LiveConfig,
        db: Database,
        machines: Machines,
        services: Services,
        channels: Channels,
        access: Access,
        alerts: AdminAlerts,
        inbox: Inbox,
        outbox: Outbox,
        sessions: SessionManager,
        children: Children,
        extensions: Extensions,
        bus: EventBus,
        redact: Redactor,
    ) -> None:
        self._plugin, self._config, self._db = plugin, config, db
        self._machines, self._services = machines, services
        self._channels, self._inbox, self._outbox = channels, inbox, outbox
        self._sessions, self._children, self._extensions = sessions, children, extensions
        self._access, self._alerts = access, alerts
        self._bus, self._redact = bus, redact

    @property
    def state_dir(self) -> Path:
        return self._config.current.state_dir

    @property
    def agents(self) -> Mapping[str, AgentSettings]:
        return self._config.current.agents

    @property
    def commands(self) -> Mapping[str, Command]:
        return self._extensions.commands

    @property
    def session_manager(self) -> SessionManager:
        return self._sessions

    @property
    def children(self) -> Children:
        return self._children

    def agent_of(self, channel: str) -> str:
        return self._config.current.agent_of(channel)

    async def users_of(self, agent: str) -> frozenset[str] | None:
        if agent not in self.agents:
            raise NotFound(f"{agent}: {unknown_name('agent', agent, self.agents)}")
        current = [each for each in await self._sessions.of_all_chats(-1) if each.agent == agent]
        found = [await self._sessions.find(each.id) for each in current]
        in_groups = {each.record.channel for each in found if each and not each.private}
        return self._access.users_of(agent, in_groups)

    def caller(self) -> Sender | None:
        return None if (actor := ACTOR.get()) is OPERATOR else actor

    def redact(self, text: str) -> str:
        return self._redact(text)

    def sessions(self) -> Sequence[SessionView]:
        return [session.view for session in self._sessions.active()]

    def limits(self, channel: str) -> Limits:
        return self._channels.limits(channel)

    def state_dir_on(self, machine: str | None) -> Path:
        return self._config.on(machine).current.state_dir

    def environment(self, agent: str | None, machine: str | None = None) -> Mapping[str, str]:
        return self._config.on(machine).current.environment(agent)

    def workspace(self, session: SessionView | None, folder: Path | None = None) -> Workspace:
        if not session:
            return self._machines.own.hosts.workspace(None, folder or Path("/"))
        hosts = self._machines.of(session.machine).hosts
        return hosts.workspace(session.agent, folder or session.workspace)

    async def show_typing(self, to: Address) -> None:
        running = self._channel(to)
        key = f"typing in {to.chat}"  # A pause that is asked of typing holds up no message.
        if not (running.limiter.delay(to.chat, ()) or running.limiter.delay(key, ())):
            async with running.calling(key, _INDICATOR_TIMEOUT) as channel:
                await channel.typing(to.chat)

    async def clear_typing(self, to: Address) -> None:
        async with self._channel(to).calling(to.chat, _INDICATOR_TIMEOUT) as channel:
            await channel.clear_typing(to.chat)

    async def react(self, to: Address, message_id: str, emoji: str) -> None:
        async with self._channel(to).calling(to.chat) as channel:
            await channel.react(to.chat, message_id, emoji)

    async def post(
        self, to: Address, message: Reply, *, key: str, edits: str | None = None
    ) -> None:
        if edits is not None and (message.files or not message.text.strip()):
            raise ValueError("An edit needs text, and takes no files.")
        reply = await self._sessions.labelled(message)
        outgoing = await self._outbox.message_for(to, reply, self._key(key))
        if edits is not None:
            outgoing = replace(outgoing, edits=self._key(edits))
        await self._outbox.post(to, outgoing, reply.session)

    async def tell_admins(self, message: Reply, *, key: str) -> None:
        async for to in self._alerts.chats():
            await self.post(to, message, key=f"{key}:{to.channel}:{to.chat}")

    async def reply(self, call: ToolCall, text: str, files: Sequence[Path] = ()) -> None:
        await (await self._sessions.get(call.session.id)).tools.reply(call.id, text, files)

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
        due: float | None = None,
        workspace: Path | None = None,
        agent: str | None = None,
        machine: str | None = None,
    ) -> None:
        prompt = InjectedPrompt(
            text=text,
            author=self._plugin,
            session=session,
            since=since,
            on_behalf=on_behalf,
            silent_if=silent_if,
            steer=steer,
            due=due,
            agent=agent,
            machine=machine,
            workspace=str(workspace) if workspace else None,
        )
        await self._inbox.inject(self._key(key), to, prompt)

    async def transaction(self, work: Callable[[Connection], T]) -> T:
        return await self._db.write(work)

    def publish(self, event: object) -> None:
        self._bus.publish(event)

    async def call(self, operation: str, params: Mapping[str, Any]) -> Any:
        return await self._extensions.perform(operation, params)

    async def host(self, op: str, **fields: Any) -> dict[str, Any]:
        try:
            if op.startswith("service."):
                return await self._services.request(op, **fields)
            return await self._machines.own.hosts.own.request(op, **fields)
        except HostError as error:
            if error.code == "unknown_op":
                raise UserError("The host is too old for this: `gateway host replace`.") from None
            kind = NotFound if error.code.startswith("unknown_") else UserError
            raise kind(str(error)) from None

    def _key(self, key: str) -> str:
        return f"{PLUGIN_KEY_PREFIX}{self._plugin}:{key}"

    def _channel(self, to: Address) -> RunningChannel:
        if running := self._channels.get(to.channel):
            return running
        raise Refused(f"the channel {to.channel} is not running")
