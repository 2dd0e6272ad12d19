"""The eight operations, as the tool, the chat command and the operator all get them."""

import base64
import os
import time
from pathlib import Path
from typing import Any, TypeVar

from gateway.api import Gateway, SessionView, UserError
from gateway_services.params import Logs, Named, Restart, Send, Spec, Start, Wait, Within
from gateway_services.screens import Screens

Json = dict[str, Any]
K = TypeVar("K")
V = TypeVar("V")

_REMEMBERED = 400


def remember(recent: dict[K, V], key: K, value: V) -> None:
    recent.pop(key, None)
    recent[key] = value
    if len(recent) > _REMEMBERED:
        del recent[next(iter(recent))]


def workspace_of(session: SessionView) -> str:
    return os.path.realpath(session.workspace)


def working_directory(workspace: str, cwd: str | None) -> Path:
    try:
        return Path(workspace, Path(cwd or "").expanduser())
    except RuntimeError:
        raise UserError(f"No home directory is known for {cwd}.") from None


class Desk:
    """All but `listing` return a service's status, with the fields of its own outcome added."""

    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._screens = Screens()
        #: The `id` and `spec` last seen, by workspace and name. Approvals are bound to them.
        self.known: dict[tuple[str, str], Json] = {}

    async def start(
        self, params: Start, session: SessionView | None = None, key: str | None = None
    ) -> Json:
        workspace = _canonical(params.workspace) or self._workspace_around(params.cwd)
        spec = params.model_dump(include={"name", *Spec.model_fields})
        spec["cwd"] = str(working_directory(workspace, params.cwd))
        status = await self._ask(
            "start",
            workspace=workspace,
            spec=spec,
            environment=dict(self._gateway.environment(session.agent if session else None)),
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
    ) -> Json:
        """A session that restarts a service becomes its owner. Another id is refused."""
        status = await self.describe(params)
        agent = (_owner(session) or status["owner"] or {}).get("agent")
        return await self._ask(
            "restart",
            workspace=status["workspace"],
            name=params.name,
            service_id=service_id,
            environment=dict(self._gateway.environment(agent)),
            owner=_owner(session),
            timeout=params.timeout,
            key=key,
        )

    async def listing(self, params: Within) -> list[Json]:
        return list((await self._ask("list", **_fields(params)))["services"])

    async def describe(self, params: Named) -> Json:
        status = await self._ask("describe", **_fields(params))
        self._note(status, status["spec"])
        return status

    async def logs(self, params: Logs) -> Json:
        reply = await self._ask("logs", **_fields(params) | {"raw": params.raw or params.screen})
        terminal = reply.pop("terminal", None)
        if terminal and params.screen:
            reply["rows"] = await self._screens.render(terminal)
        elif terminal:
            reply["raw"] = base64.b64decode(terminal["output"]).decode(errors="replace")
        return reply

    async def wait(self, params: Wait) -> Json:
        return await self._ask("wait", **_fields(params))

    async def send(
        self, params: Send, key: str | None = None, service_id: str | None = None
    ) -> Json:
        return await self._ask("send", **_fields(params), key=key, service_id=service_id)

    async def stop(self, params: Named) -> Json:
        return await self._ask("stop", **_fields(params))

    def _note(self, status: Json, spec: Json) -> None:
        seen = {"id": status["id"], "spec": spec}
        remember(self.known, (status["workspace"], status["name"]), seen)

    async def _ask(self, op: str, **fields: Any) -> Json:
        reply = await self._gateway.host(f"service.{op}", **fields)
        status: Json = reply.pop("service", {})
        return status | reply

    def _workspace_around(self, cwd: str | None) -> str:
        """The innermost workspace that holds `cwd`, or else the first agent's."""
        agents = self._gateway.agents.values()
        folders = [folder for a in agents for folder in (a.workspace, *a.projects.values())]
        known = [os.path.realpath(folder) for folder in folders or [Path.home()]]
        here = working_directory(known[0], cwd)
        return max(filter(here.is_relative_to, known), key=len, default=known[0])


def _fields(params: Within) -> Json:
    return params.model_dump() | {"workspace": _canonical(params.workspace)}


def _canonical(workspace: str | None) -> str | None:
    """Other plugins keep their services in workspaces that are not folders."""
    is_folder = workspace and workspace.startswith("/") and "\0" not in workspace
    return os.path.realpath(workspace or "") if is_folder else workspace


def _owner(session: SessionView | None) -> Json | None:
    if session is None:
        return None
    return {
        "session": session.id,
        "agent": session.agent,
        "channel": session.address.channel,
        "chat": session.address.chat,
        "since": time.time(),
    }
