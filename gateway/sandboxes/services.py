"""The `service.*` operations across hosts, so that plugins see one list of services.

A confined session reaches only those in its own sandbox, whose replies are checked here.
"""

import asyncio
import hmac
import json
import logging
import secrets
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from gateway.config.model import LiveConfig
from gateway.host import paths
from gateway.host.results import ServiceStatus
from gateway.hosts.client import HostError
from gateway.sandboxes.hosts import Hosts
from gateway.sandboxes.sandbox import OuterHost, Sandbox

log = logging.getLogger(__name__)

Json = dict[str, Any]
Host = OuterHost | Sandbox

_MALFORMED = (LookupError, TypeError, ValueError)


class ServiceRouter:
    def __init__(self, config: LiveConfig, hosts: Hosts) -> None:
        self._config, self._hosts = config, hosts

    async def request(
        self, op: str, *, agent: str | None = None, within: Sequence[str] = (), **fields: Any
    ) -> Json:
        """`within` is the agent and the folder of the session that asks, if not the operator.

        `agent` is the one whose environment a service is to start with.
        """
        if op == "service.completions":
            return await self._completions(fields)
        if op == "service.acknowledge":
            return await self._acknowledge(fields)
        config, workspace = self._config.current, fields.get("workspace")
        confined = agent if agent and config.is_confined(agent) else None
        if confined and op == "service.start" and not within:
            folder = workspace if _is_folder(workspace) else config.agents[confined].workspace
            within = confined, str(folder)
        hosts = self._within_reach(within, workspace)
        if op == "service.list":
            return await self._list(hosts, fields)
        needs_finding = len(hosts) > 1 and op != "service.start"
        host = await self._find(hosts, fields) if needs_finding else hosts[0]
        if isinstance(host, Sandbox):
            refused = {"service.restart": host.outdated, "service.send": host.too_loose}.get(op)
        else:  # A shell would read the profile in the agent's home.
            refused = bool(confined)
        if refused:
            why = "its agent's `confine` or `env` has changed since it started"
            raise HostError(f"stop this service, and start it again: {why}", "replaced")
        return await self._ask(host, op, fields)

    def _within_reach(self, within: Sequence[str], workspace: object) -> list[Host]:
        """The first is the one that starts services."""
        hosts = self._hosts
        if not within:
            anywhere = workspace is None or _is_folder(workspace)
            return [hosts.own, *(hosts.sandboxes if anywhere else ())]
        agent, folder = within[0], Path(within[1])
        earlier = (sandbox for sandbox in hosts.sandboxes if sandbox.plan.serves(agent, folder))
        return list(dict.fromkeys([hosts.of(agent, folder), *earlier]))

    async def _list(self, hosts: list[Host], fields: Json) -> Json:
        services = (await self._ask(hosts[0], "service.list", fields))["services"]
        for host in hosts[1:]:
            with suppress(HostError):  # A sandbox that fails must not hide the others' services.
                services += (await self._ask(host, "service.list", fields))["services"]
        wanted = [s for s in services if fields.get("workspace") in (None, s["workspace"])]
        return {"services": sorted(wanted, key=lambda status: not _is_live(status))}

    async def _find(self, hosts: list[Host], fields: Json) -> Host:
        """The host that has the service, a live one before one that has ended."""
        named = {key: fields.get(key) for key in ("workspace", "name")}
        found: list[tuple[Host, Json]] = []
        for host in hosts:
            with suppress(HostError):
                status = (await self._ask(host, "service.describe", named))["service"]
                if named["workspace"] in (None, status["workspace"]):
                    found.append((host, status))
        found = [each for each in found if _is_live(each[1])] or found
        if len(places := sorted({status["workspace"] for _, status in found})) > 1:
            message = f"{named['name']} names a service in {' and '.join(places)}"
            raise HostError(f"{message}: give the workspace", "ambiguous")
        return found[0][0] if found else hosts[0]

    async def _completions(self, fields: Json) -> Json:
        """Wait at the gateway's own host, but only until a sandbox has one."""
        hosts = self._hosts
        hosts.has_completions.clear()
        if not self._completions_in_sandboxes():
            own = asyncio.create_task(hosts.own.request("service.completions", **fields))
            woken = asyncio.create_task(hosts.has_completions.wait())
            try:
                done, _ = await asyncio.wait([own, woken], return_when=asyncio.FIRST_COMPLETED)
            finally:
                own.cancel()
                woken.cancel()
            if own in done:
                return own.result()
        waiting = (await hosts.own.request("service.completions"))["completions"]
        return {"completions": [*waiting, *self._completions_in_sandboxes()]}

    def _completions_in_sandboxes(self) -> list[Json]:
        found = []
        for sandbox in self._hosts.sandboxes:
            for each in sandbox.completions:
                with suppress(*_MALFORMED):
                    status = self._checked(sandbox, each["service"], {})
                    name = f"{sandbox.plan.name}/{each['id']}"
                    found.append({"id": name, "owner": status["owner"], "service": status})
        return found

    async def _acknowledge(self, fields: Json) -> Json:
        name, _, completion = str(fields.get("completion")).partition("/")
        for sandbox in self._hosts.sandboxes:
            if sandbox.plan.name == name:
                sandbox.completions = []  # Its next poll brings back the others.
                return await sandbox.request("service.acknowledge", completion=completion)
        return await self._hosts.own.request("service.acknowledge", **fields)

    # Into a sandbox and back

    async def _ask(self, host: Host, op: str, fields: Json) -> Json:
        if not isinstance(host, Sandbox):
            return await host.request(op, **fields)
        if "environment" in fields:  # The operator's would be the gateway's own.
            fields = fields | {"environment": self._config.current.environment(host.plan.agent)}
        if owner := fields.get("owner"):
            fields = fields | {"owner": {**owner, "signature": self._signature(host, owner)}}
        reply = await host.request(op, **fields)
        pids = await host.outer_pids()
        try:
            if op == "service.list":
                return {"services": [self._checked(host, each, pids) for each in reply["services"]]}
            return reply | {"service": self._checked(host, reply["service"], pids)}
        except _MALFORMED:
            raise HostError(f"the sandbox's reply to `{op}` is malformed") from None

    def _checked(self, sandbox: Sandbox, data: object, pids: Mapping[int, int]) -> Json:
        """An owner decides which session is woken and with whose rights, so it is signed."""
        status = _status_type().validate_python(data)
        owner = dict(status.owner or {})
        signature = str(owner.pop("signature", "")).encode(errors="replace")
        genuine = hmac.compare_digest(signature, self._signature(sandbox, owner).encode())
        elsewhere = _is_folder(status.workspace) and not sandbox.holds(status.workspace)
        checked = replace(
            status,
            owner=owner if genuine else None,
            pid=pids.get(status.pid or 0),
            workspace=str(sandbox.plan.folder) if elsewhere else status.workspace,
        )
        return asdict(checked)

    def _signature(self, sandbox: Sandbox, owner: Mapping[str, Any]) -> str:
        signed = json.dumps([sandbox.plan.name, owner], sort_keys=True).encode()
        return hmac.new(self._key, signed, "sha256").hexdigest()

    @cached_property
    def _key(self) -> bytes:
        file = paths.host_dir(self._config.current.state_dir) / "owner-key"
        if not file.exists():
            paths.write_private(file, secrets.token_hex(32))
        return file.read_bytes()


@cache
def _status_type() -> TypeAdapter[ServiceStatus]:
    return TypeAdapter(ServiceStatus)


def _is_live(status: Json) -> bool:
    return ServiceStatus.from_json(status).live


def _is_folder(workspace: object) -> bool:
    """Plugins keep their own services in workspaces that are none."""
    return str(workspace).startswith("/")
