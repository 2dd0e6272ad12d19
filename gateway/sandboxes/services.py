"""The `service.*` operations across one machine's hosts, so that plugins see one list of services.

A confined session reaches only those in its own sandbox. What a sandbox or another machine replies
is checked here.
"""

import asyncio
import hmac
import json
import logging
import secrets
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from functools import cache, cached_property
from itertools import chain
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from gateway.base.tasks import unless
from gateway.config.model import LiveConfig
from gateway.host import paths
from gateway.host.results import ServiceStatus
from gateway.hosts.client import HostError
from gateway.hosts.errors import ConnectionLost, HostUnavailable
from gateway.hosts.remote import RemoteClient
from gateway.sandboxes.hosts import Hosts
from gateway.sandboxes.sandbox import Sandbox
from gateway.sandboxes.system import OuterHost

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
        if isinstance(own := self._hosts.own, RemoteClient):
            fields = await self._for_other_machine(own, agent, fields)
        config, workspace = self._config.current, fields.get("workspace")
        if agent in config.agents and agent not in config.agents_here:
            raise HostError(f"the agent {agent} does not run on this machine", "bad_request")
        confined = agent if agent and config.is_confined(agent) else None
        if confined and op == "service.start" and not within:
            folder = workspace if is_folder(workspace) else config.agents[confined].workspace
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

    async def _for_other_machine(self, host: RemoteClient, agent: str | None, fields: Json) -> Json:
        """The caller knows only the gateway's own environment and links."""
        await host.connect()
        if "environment" in fields:
            fields = fields | {"environment": self._config.current.environment(agent)}
        if is_folder(workspace := fields.get("workspace")):
            try:
                [real] = await self._hosts.workspace(None, Path("/")).resolve(str(workspace))
            except (OSError, *_MALFORMED) as error:
                raise HostError(f"on the machine {self._machine}: {error}") from None
            fields = fields | {"workspace": str(real)}
        return fields

    @property
    def _machine(self) -> str | None:
        return self._config.current.machine_name

    def _within_reach(self, within: Sequence[str], workspace: object) -> list[Host]:
        """The first is the one that starts services."""
        hosts = self._hosts
        if not within:
            anywhere = workspace is None or is_folder(workspace)
            return [hosts.own, *(hosts.sandboxes if anywhere else ())]
        agent, folder = within[0], Path(within[1])
        earlier = (sandbox for sandbox in hosts.sandboxes if sandbox.plan.serves(agent, folder))
        return list(dict.fromkeys([hosts.of(agent, folder), *earlier]))

    async def _list(self, hosts: list[Host], fields: Json) -> Json:
        async def ask(host: Host) -> list[Json]:
            try:
                return list((await self._ask(host, "service.list", fields))["services"])
            except HostError:
                if host is hosts[0]:
                    raise
                return []  # A sandbox that fails must not hide the others' services.

        services = chain.from_iterable(await asyncio.gather(*map(ask, hosts)))
        wanted = [s for s in services if fields.get("workspace") in (None, s["workspace"])]
        return {"services": sorted(wanted, key=lambda status: not is_live(status))}

    async def _find(self, hosts: list[Host], fields: Json) -> Host:
        """The host that has the service, a live one before one that has ended."""
        named = {key: fields.get(key) for key in ("workspace", "name")}
        found: list[tuple[Host, Json]] = []
        for host in hosts:
            with suppress(HostError):
                status = (await self._ask(host, "service.describe", named))["service"]
                if named["workspace"] in (None, status["workspace"]):
                    found.append((host, status))
        found = [each for each in found if is_live(each[1])] or found
        if len(places := sorted({status["workspace"] for _, status in found})) > 1:
            message = f"{named['name']} names a service in {' and '.join(places)}"
            raise HostError(f"{message}: give the workspace", "ambiguous")
        return found[0][0] if found else hosts[0]

    async def _completions(self, fields: Json) -> Json:
        """Wait at the machine's own host, but only until a sandbox has one."""
        hosts = self._hosts
        hosts.has_completions.clear()
        if not self._completions_in_sandboxes():
            own = await unless(self._own_completions(fields), hosts.has_completions.wait())
            if own is not None:
                return {"completions": own}
        waiting = await self._own_completions({})
        return {"completions": [*waiting, *self._completions_in_sandboxes()]}

    async def _own_completions(self, fields: Json) -> list[Json]:
        own = self._hosts.own
        found = (await own.request("service.completions", **fields)).get("completions", [])
        return list(self._checked_completions(own, found) if self._machine else found)

    def _completions_in_sandboxes(self) -> list[Json]:
        return [
            each | {"id": f"{sandbox.plan.name}/{each['id']}"}
            for sandbox in self._hosts.sandboxes
            for each in self._checked_completions(sandbox, sandbox.completions)
        ]

    def _checked_completions(self, host: Host, completions: list[Any]) -> Iterator[Json]:
        for each in completions:
            with suppress(*_MALFORMED):
                status = self._checked(host, each["service"], {})
                yield {"id": str(each["id"]), "owner": status["owner"], "service": status}

    async def _acknowledge(self, fields: Json) -> Json:
        name, _, completion = str(fields.get("completion")).partition("/")
        for sandbox in self._hosts.sandboxes:
            if sandbox.plan.name == name:
                sandbox.completions = []  # Its next poll brings back the others.
                return await sandbox.request("service.acknowledge", completion=completion)
        return await self._hosts.own.request("service.acknowledge", **fields)

    # To a sandbox or another machine, and back

    async def _ask(self, host: Host, op: str, fields: Json) -> Json:
        if not (isinstance(host, Sandbox) or self._machine):
            return await host.request(op, **fields)
        if isinstance(host, Sandbox) and "environment" in fields:
            # The operator's would be the machine's own.
            fields = fields | {"environment": self._config.current.environment(host.plan.agent)}
        if owner := fields.get("owner"):
            fields = fields | {"owner": {**owner, "signature": self._signature(host, owner)}}
        try:
            reply = await host.request(op, **fields)
        except ConnectionLost:
            if not self._machine:
                raise
            why = f"the connection to the machine {self._machine} was lost during this request"
            raise HostUnavailable(why) from None
        try:
            statuses = reply["services"] if op == "service.list" else [reply["service"]]
            inner = {status["pid"] for status in statuses if status["pid"]}
            pids = await host.outer_pids(inner) if isinstance(host, Sandbox) else {}
            checked = [self._checked(host, status, pids) for status in statuses]
        except _MALFORMED:
            raise HostError(f"the host's reply to `{op}` is malformed") from None
        return {"services": checked} if op == "service.list" else reply | {"service": checked[0]}

    def _checked(self, host: Host, data: object, pids: Mapping[int, int]) -> Json:
        """An owner decides which session is woken and with whose rights, so it is signed."""
        status = _status_type().validate_python(data)
        owner = dict(status.owner or {})
        signature = str(owner.pop("signature", "")).encode(errors="replace")
        genuine = hmac.compare_digest(signature, self._signature(host, owner).encode())
        status = replace(status, owner=owner if genuine else None, machine=self._machine)
        if isinstance(host, Sandbox):
            elsewhere = is_folder(status.workspace) and not host.holds(status.workspace)
            workspace = str(host.plan.folder) if elsewhere else status.workspace
            status = replace(status, pid=pids.get(status.pid or 0), workspace=workspace)
        return asdict(status)

    def _signature(self, host: Host, owner: Mapping[str, Any]) -> str:
        """A sandbox's name is made from its machine's, among other things."""
        place = host.plan.name if isinstance(host, Sandbox) else f"@{self._machine}"
        signed = json.dumps([place, owner], sort_keys=True).encode()
        return hmac.new(self._key, signed, "sha256").hexdigest()

    @cached_property
    def _key(self) -> bytes:
        file = paths.host_dir(self._config.current.own_state_dir) / "owner-key"
        if not file.exists():
            paths.write_private(file, secrets.token_hex(32))
        return file.read_bytes()


@cache
def _status_type() -> TypeAdapter[ServiceStatus]:
    return TypeAdapter(ServiceStatus)


def is_live(status: Json) -> bool:
    return ServiceStatus.from_json(status).live


def is_folder(workspace: object) -> bool:
    """Plugins keep their own services in workspaces that are none."""
    return str(workspace).startswith("/")
