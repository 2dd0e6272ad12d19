"""The host's `service.*` operations, with types. docs/services.md describes how services behave."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, Self, TypedDict, TypeVar

from gateway.contract.gateway import Gateway
from gateway.contract.views import SessionView
from gateway.host.results import ServiceStatus

S = TypeVar("S", bound=ServiceStatus)


class Readiness(TypedDict, total=False):
    """What must pass before a service is ready: `ServiceSpec.ready`."""

    log: str | None  #: A regular expression that its output must match.
    port: int | None  #: A TCP port that must take connections.
    host: str | None  #: The port's host, if not loopback.


@dataclass(frozen=True, kw_only=True)
class ServiceSpec:
    """What a service runs, and how."""

    name: str  #: 1 to 48 letters, digits, dots, underscores or hyphens.
    program: str  #: A name on the PATH, or a path. No shell parses it.
    cwd: str  #: An absolute path on the host.
    args: Sequence[str] = ()  #: The program's arguments.
    env: Mapping[str, str] = field(default_factory=dict, repr=False)  #: Added to the environment.
    pty: bool = True  #: Run it in a terminal, rather than on pipes.
    ready: Readiness | None = None  #: Such as `{"port": 8000}` or `{"log": "Listening"}`.
    restart: Literal["no", "on-failure", "always"] = "no"  #: When to relaunch it after an exit.
    persist: bool = False  #: Keep it running while no gateway is.
    detached: bool = False  #: Have it outlive the host too. It then takes no input.


@dataclass(frozen=True, kw_only=True)
class ServiceStarted(ServiceStatus):
    """A status after a start or a restart."""

    timed_out: bool  #: Whether it was still starting at the timeout.


@dataclass(frozen=True, kw_only=True)
class ServiceDescribed(ServiceStatus):
    """A status, with the spec."""

    spec: ServiceSpec  #: As it was started, with the defaults filled in.

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        """Read the JSON of a status and its `spec`. Keys that it does not know are ignored."""
        known = data["spec"].keys() & ServiceSpec.__dataclass_fields__
        spec = ServiceSpec(**{key: data["spec"][key] for key in known})
        return super().from_json({**data, "spec": spec})


@dataclass(frozen=True, kw_only=True)
class ServiceWaited(ServiceStatus):
    """A status after a wait."""

    met: bool  #: Whether what was waited for has happened.
    match: str | None  #: What the pattern matched.
    timed_out: bool  #: False too if the wait is over because the service has ended.


@dataclass(frozen=True, kw_only=True)
class ServiceSent(ServiceStatus):
    """A status after some input."""

    cursor: int  #: The end of the log before the input. The response comes after it.


@dataclass(frozen=True)
class TerminalOutput:
    """What a service's terminal got, and its size. `Screen` draws it."""

    output: bytes  #: The last 256 KiB, escape codes and all.
    columns: int  #: The terminal's width.
    rows: int  #: The terminal's height.


@dataclass(frozen=True, kw_only=True)
class ServiceLog(ServiceStatus):
    """A status, with some of the service's output."""

    text: str  #: The lines that were asked for, without escape codes.
    truncated: bool  #: Whether there are more such lines.
    cursor: int  #: The end of the log. Pass it to see only what comes later.
    timed_out: bool  #: Whether `follow` saw no new output in time.
    terminal: TerminalOutput | None = None  #: Only with `raw`, for a service in a terminal.

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        """Read the host's JSON. Keys that it does not know are ignored."""
        if raw := data.get("terminal"):
            raw = TerminalOutput(base64.b64decode(raw["output"]), raw["columns"], raw["rows"])
        return super().from_json({**data, "terminal": raw})


@dataclass(frozen=True)
class ServiceCompletion:
    """The end of a service that has an owner, and that nobody asked to stop."""

    id: str  #: To pass to `ServiceClient.acknowledge`.
    service: ServiceStatus  #: As it was when it ended.


class ServiceClient:
    """Starts and drives services: commands that the host runs, and that outlive the gateway.

    A service is known by its `workspace`, which is any string, and its `name`. With None for the
    workspace, the name is looked for in all. Every result is a `ServiceStatus`, some with further
    fields. A request with a `key` that the service has recently seen takes no effect again, and
    one with a `service_id` is refused if the name has passed to another service.

    Raises `NotFound` for an unknown service, and `UserError` for any other failure.
    """

    def __init__(
        self, gateway: Gateway, session: SessionView | None = None, *, machine: str | None = None
    ) -> None:
        """A client for a `session` reaches only the services on its machine, or in its sandbox.

        Any other starts services on the gateway's own machine, and finds those of a folder on all
        that are connected. `machine` ties it to one, and "." is the gateway's own.
        """
        self._gateway = gateway
        self._scope: dict[str, object] = (
            {"within": [session.agent, str(session.workspace)]} if session else {}
        )
        if (machine := session.machine if session else machine) is not None:
            self._scope["machine"] = machine

    async def start(
        self,
        workspace: str,
        spec: ServiceSpec,
        *,
        agent: str | None = None,
        owner: Mapping[str, Any] | None = None,
        key: str | None = None,
        timeout: float = 30,
    ) -> ServiceStarted:
        """Start it with `agent`'s environment, and wait until it is ready, ended or `timed_out`.

        `owner` is JSON data that the status repeats. It makes the service's end a completion,
        which the services plugin consumes, so other plugins leave it out. For a confined agent, it
        runs in the sandbox of the folder `workspace`. On another machine, the environment is that
        machine's, and a `workspace` that is a folder stands for its real path there.
        """
        return await self._call(
            ServiceStarted,
            "start",
            agent=agent,
            workspace=workspace,
            spec=asdict(spec),
            environment=dict(self._gateway.environment(agent)),
            owner=owner,
            key=key,
            timeout=timeout,
        )

    async def restart(
        self,
        workspace: str | None,
        name: str,
        *,
        agent: str | None = None,
        owner: Mapping[str, Any] | None = None,
        key: str | None = None,
        service_id: str | None = None,
        timeout: float = 30,
    ) -> ServiceStarted:
        """Stop it if need be, and go on as `start` does. Without `owner`, it keeps its own."""
        return await self._call(
            ServiceStarted,
            "restart",
            agent=agent,
            workspace=workspace,
            name=name,
            environment=dict(self._gateway.environment(agent)),
            owner=owner,
            key=key,
            service_id=service_id,
            timeout=timeout,
        )

    async def stop(self, workspace: str | None, name: str) -> ServiceStatus:
        """End it and all of its processes."""
        return await self._call(ServiceStatus, "stop", workspace=workspace, name=name)

    async def list(self, workspace: str | None) -> Sequence[ServiceStatus]:
        """The live services, oldest first, then the ten that ended last."""
        reply = await self._gateway.host("service.list", workspace=workspace, **self._scope)
        return [ServiceStatus.from_json(status) for status in reply["services"]]

    async def describe(self, workspace: str | None, name: str) -> ServiceDescribed:
        """Its status, with its `spec`."""
        return await self._call(ServiceDescribed, "describe", workspace=workspace, name=name)

    async def logs(
        self,
        workspace: str | None,
        name: str,
        *,
        lines: int = 100,
        head: bool = False,
        grep: str | None = None,
        cursor: int | None = None,
        follow: bool = False,
        raw: bool = False,
        timeout: float = 30,
    ) -> ServiceLog:
        """The last `lines` after `cursor` that match `grep`, or with `head` the first.

        With `follow`, it first waits up to `timeout` for new output.
        """
        return await self._call(
            ServiceLog,
            "logs",
            workspace=workspace,
            name=name,
            lines=lines,
            head=head,
            grep=grep,
            cursor=cursor,
            follow=follow,
            raw=raw,
            timeout=timeout,
        )

    async def wait(
        self,
        workspace: str | None,
        name: str,
        *,
        until: Literal["exit", "ready"] = "exit",
        pattern: str | None = None,
        cursor: int | None = None,
        timeout: float = 30,
    ) -> ServiceWaited:
        """Wait for `until`, or for output after `cursor` that matches `pattern`."""
        return await self._call(
            ServiceWaited,
            "wait",
            workspace=workspace,
            name=name,
            until=until,
            pattern=pattern,
            cursor=cursor,
            timeout=timeout,
        )

    async def send(
        self,
        workspace: str | None,
        name: str,
        *,
        text: str | None = None,
        enter: bool = True,
        keys: Sequence[str] = (),
        signal: str | None = None,
        key: str | None = None,
        service_id: str | None = None,
    ) -> ServiceSent:
        """Type `text`, Enter and `keys`, then send `signal`."""
        return await self._call(
            ServiceSent,
            "send",
            workspace=workspace,
            name=name,
            text=text,
            enter=enter,
            keys=keys,
            signal=signal,
            key=key,
            service_id=service_id,
        )

    async def completions(self, timeout: float) -> Sequence[ServiceCompletion]:
        """The unacknowledged ends, oldest first. It waits up to `timeout` for there to be one."""
        reply = await self._gateway.host("service.completions", timeout=timeout)
        return [
            ServiceCompletion(each["id"], ServiceStatus.from_json(each["service"]))
            for each in reply["completions"]
        ]

    async def acknowledge(self, completion: str) -> None:
        """Have the host forget the completion with this id."""
        await self._gateway.host("service.acknowledge", completion=completion)

    async def _call(self, result: type[S], op: str, **fields: object) -> S:
        reply = await self._gateway.host(f"service.{op}", **fields, **self._scope)
        return result.from_json({**reply, **reply["service"]})
