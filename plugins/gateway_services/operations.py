"""The eight operations, as the tool, the chat command and the operator all get them."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TypeVar

from gateway.api import (
    Address,
    Gateway,
    Reply,
    ServiceClient,
    ServiceSpec,
    ServiceStatus,
    SessionView,
    UserError,
    code,
)
from gateway_services.log_view import LogView
from gateway_services.params import (
    OWN_MACHINE,
    Logs,
    Restart,
    Send,
    ServiceParams,
    Spec,
    Start,
    Wait,
    WorkspaceParams,
)
from gateway_services.paths import real_path, working_directory
from gateway_services.screens import Screens

K = TypeVar("K")
V = TypeVar("V")

_MAX_REMEMBERED = 400


def remember(recent: dict[K, V], key: K, value: V) -> None:
    """Store a value, and forget the oldest beyond a limit."""
    recent.pop(key, None)
    recent[key] = value
    if len(recent) > _MAX_REMEMBERED:
        del recent[next(iter(recent))]


@dataclass(frozen=True)
class KnownService:
    """What a name stood for when it was last seen. An approval is bound to this."""

    id: str
    spec: Spec


class ServiceOperations:
    """Turns a caller's arguments into requests of the host. With no session, the operator's."""

    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._screens = Screens()
        #: By machine, workspace and name.
        self.known: dict[tuple[str | None, str, str], KnownService] = {}

    async def real_path(self, session: SessionView, path: Path = Path()) -> str:
        """By default that of the session's workspace, under which its services are known."""
        return await real_path(self._gateway.workspace(session), path)

    async def start(
        self, params: Start, session: SessionView | None = None, key: str | None = None
    ) -> ServiceStatus:
        machine, workspace = _other_machine(params, session), await self._workspace(params, session)
        if machine and not workspace:
            raise UserError(f"Give the `workspace` on the machine {machine} that it belongs to.")
        workspace = workspace or await self._workspace_around(params.cwd)
        fields = params.model_dump(include={"name", *Spec.model_fields})
        fields["cwd"] = str(working_directory(workspace, params.cwd, machine))
        spec = ServiceSpec(**fields)
        status = await self._client(params, session).start(
            workspace,
            spec,
            agent=session.agent if session else None,
            owner=_owner(session),
            timeout=params.timeout,
            key=key,
        )
        self._note(status, spec)
        return status

    async def restart(
        self,
        params: Restart,
        session: SessionView | None = None,
        key: str | None = None,
        service_id: str | None = None,
        *,
        keep_owner: bool = False,
    ) -> ServiceStatus:
        """A session that restarts a service becomes its owner. Another id is refused."""
        status, new_owner = await self.describe(params, session), None if keep_owner else session
        return await self._client_for(status, session).restart(
            status.workspace,
            params.name,
            agent=new_owner.agent if new_owner else (status.owner or {}).get("agent"),
            owner=_owner(new_owner),
            key=key,
            service_id=service_id,
            timeout=params.timeout,
        )

    async def list(
        self, params: WorkspaceParams, session: SessionView | None = None
    ) -> Sequence[ServiceStatus]:
        return await self._client(params, session).list(await self._workspace(params, session))

    async def describe(
        self, params: ServiceParams, session: SessionView | None = None
    ) -> ServiceStatus:
        status = await self._client(params, session).describe(
            await self._workspace(params, session), params.name
        )
        self._note(status, status.spec)
        return status

    async def logs(self, params: Logs, session: SessionView | None = None) -> LogView:
        log = await self._client(params, session).logs(
            await self._workspace(params, session),
            params.name,
            lines=params.lines,
            head=params.head,
            grep=params.grep,
            cursor=params.cursor,
            follow=params.follow,
            raw=params.raw or params.screen,
            timeout=params.timeout,
        )
        if not (terminal := log.terminal):
            return LogView(log)
        if not params.screen:
            return LogView(log, raw=terminal.output.decode(errors="replace"))
        rows = await self._screens.render(terminal.output, terminal.columns, terminal.rows)
        return LogView(log, rows)

    async def wait(self, params: Wait, session: SessionView | None = None) -> ServiceStatus:
        return await self._client(params, session).wait(
            await self._workspace(params, session),
            params.name,
            until=params.until,
            pattern=params.pattern,
            cursor=params.cursor,
            timeout=params.timeout,
        )

    async def send(
        self,
        params: Send,
        session: SessionView | None = None,
        key: str | None = None,
        service_id: str | None = None,
    ) -> ServiceStatus:
        return await self._client(params, session).send(
            await self._workspace(params, session),
            params.name,
            text=params.text,
            enter=params.enter,
            keys=params.keys,
            signal=params.signal,
            key=key,
            service_id=service_id,
        )

    async def stop(
        self, params: ServiceParams, session: SessionView | None = None
    ) -> ServiceStatus:
        """The owner's chat may be waiting for a result, so it is told if another stops it."""
        workspace = await self._workspace(params, session)
        before = await self._client(params, session).describe(workspace, params.name)
        status = await self._client_for(before, session).stop(workspace, params.name)
        if before.live and (chat := _chat_of(status)) and not (session and session.address == chat):
            how = "from another chat" if session else "by the operator"
            notice = Reply(f"The service {code(status.name)} was stopped {how}.")
            with suppress(UserError):  # The chat's channel may have left the config.
                await self._gateway.post(chat, notice, key=f"{status.id}:{status.restarts}:stopped")
        return status

    def _note(self, status: ServiceStatus, spec: ServiceSpec) -> None:
        shown = Spec(**{name: getattr(spec, name) for name in Spec.model_fields})
        key = status.machine, status.workspace, status.name
        remember(self.known, key, KnownService(status.id, shown))

    def _client(self, params: WorkspaceParams, session: SessionView | None) -> ServiceClient:
        return ServiceClient(self._gateway, session, machine=params.machine)

    def _client_for(self, status: ServiceStatus, session: SessionView | None) -> ServiceClient:
        return ServiceClient(self._gateway, session, machine=status.machine or OWN_MACHINE)

    async def _outside(self, folder: Path) -> str:
        """A configured folder's real path, for which no sandbox need start."""
        return await real_path(self._gateway.workspace(None, folder))

    async def _workspace(self, params: WorkspaceParams, session: SessionView | None) -> str | None:
        """Other plugins keep their services in workspaces that are not folders."""
        workspace = params.workspace
        if _other_machine(params, session) is not None:  # Its links are followed over there.
            return workspace
        if workspace and workspace.startswith("/") and "\0" not in workspace:
            return await self._outside(Path(workspace))
        return workspace

    async def _workspace_around(self, cwd: str | None) -> str:
        """The innermost workspace that holds `cwd`, or else the first agent's."""
        folders = [
            await self._outside(folder)
            for agent in self._gateway.agents.values()
            if not agent.machine
            for folder in (agent.workspace, *agent.projects.values())
        ] or [await self._outside(Path.home())]
        here = working_directory(folders[0], cwd)
        return max(filter(here.is_relative_to, folders), key=len, default=folders[0])


def _other_machine(params: WorkspaceParams, session: SessionView | None) -> str | None:
    machine = session.machine if session else params.machine
    return None if machine == OWN_MACHINE else machine


def _owner(session: SessionView | None) -> dict[str, object] | None:
    """The host stores this, and `completions` reads it back, perhaps in a later release."""
    if session is None:
        return None
    return {
        "session": session.id,
        "agent": session.agent,
        "channel": session.address.channel,
        "chat": session.address.chat,
        "since": time.time(),
        "requester": session.requester and asdict(session.requester),
    }


def _chat_of(status: ServiceStatus) -> Address | None:
    match status.owner:
        case {"channel": channel, "chat": chat}:
            return Address(channel, chat)
    return None
