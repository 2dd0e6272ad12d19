"""The `service.*` operations."""

import asyncio
import base64
import signal
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from weakref import WeakValueDictionary

from gateway.host.errors import HostError, survivors_error
from gateway.host.keys import key_name
from gateway.host.requests import Operation, Request, shutting_down
from gateway.host.services import shell
from gateway.host.services.manager import SHORT_GRACE, ServiceManager
from gateway.host.services.search_workers import SearchWorkers
from gateway.host.services.service import Service, Stop
from gateway.host.services.spec import Spec, check_pattern
from gateway.host.services.waiting import LogSearch
from gateway.host.terminal import COLUMNS, ROWS
from gateway.host.wire import Frame

_STOP_GRACE = 5.0
_SHELL_TIMEOUT = 2.0
_MAX_LINES = 1000
_MAX_READ = 2 << 20
_MAX_RAW = 256 << 10
_COMPLETIONS_AT_ONCE = 100
_SIGNALS = ("INT", "TERM", "HUP", "QUIT", "KILL")


class ServiceOperations:
    def __init__(self, manager: ServiceManager, search_workers: SearchWorkers) -> None:
        self._manager, self._search_workers = manager, search_workers
        self._locks: WeakValueDictionary[Service, asyncio.Lock] = WeakValueDictionary()
        self.operations = {
            "service.start": Operation(self._start),
            "service.list": Operation(self._list, controls=False),
            "service.describe": Operation(self._describe, controls=False),
            "service.logs": Operation(self._logs, outlives_client=False),
            "service.wait": Operation(self._wait, outlives_client=False),
            "service.send": Operation(self._send),
            "service.stop": Operation(self._stop),
            "service.restart": Operation(self._restart),
            "service.completions": Operation(self._completions, outlives_client=False),
            "service.acknowledge": Operation(self._acknowledge),
        }

    async def _start(self, request: Request) -> Frame:
        workspace, spec = request.text("workspace"), Spec.parse(request.fields.get("spec"))
        environment, owner = request.environment("environment"), request.optional("owner", dict)
        key, timeout = request.optional("key", str), _timeout(request)
        if request.progress:  # It was launched before an upgrade.
            return await _started(request, self._manager.find(workspace, spec.name), timeout)
        if not await asyncio.to_thread(Path(spec.cwd).is_dir):
            raise HostError(f"the working directory {spec.cwd!r} does not exist", "bad_request")
        if spec.ready and spec.ready.log:
            async with self._search_workers.start() as worker:
                await worker.search(b"", spec.ready.log)
        await self._manager.prune()
        service = self._manager.get(workspace, spec.name)
        if not (service and key in service.record.keys):
            self._check_open()
            if service and self._lock(service).locked():
                raise HostError(f"{spec.name} is being stopped or restarted", "name_taken")
            service = self._manager.create(workspace, spec, owner)
            service.record.environment = environment
            service.remember_key(key)
            service.launch()
        return await _started(request, service, timeout)

    async def _restart(self, request: Request) -> Frame:
        service, key, timeout = self._find(request), request.optional("key", str), _timeout(request)
        environment, owner = request.environment("environment"), request.optional("owner", dict)
        if request.progress:  # It was launched before an upgrade.
            return await _started(request, service, timeout)
        async with self._lock(service):
            record = service.record
            if key not in record.keys:
                _check_identity(request, service)
                service.epoch += 1
                if survivors := await service.stop(Stop("restarted", SHORT_GRACE)):
                    raise survivors_error(survivors)
                self._check_open()
                record.environment, record.owner = environment, owner or record.owner
                record.restarts += 1
                service.remember_key(key)
                service.launch()
        return await _started(request, service, timeout)

    async def _stop(self, request: Request) -> Frame:
        service = self._find(request)
        async with self._lock(service):
            if survivors := await service.stop(Stop("stopped", _STOP_GRACE)):
                raise survivors_error(survivors)
            return Frame({"service": asdict(service.status)})

    async def _list(self, request: Request) -> Frame:
        services = self._manager.listed(request.optional("workspace", str))
        return Frame({"services": [asdict(service.status) for service in services]})

    async def _describe(self, request: Request) -> Frame:
        service = self._find(request)
        return Frame({"service": asdict(service.status), "spec": asdict(service.record.spec)})

    async def _logs(self, request: Request) -> Frame:
        service, pattern = self._find(request), _pattern(request, "grep")
        log, cursor = service.log, request.count("cursor", 0)
        lines = min(max(request.count("lines", 100), 1), _MAX_LINES)
        head, timed_out = bool(request.optional("head", bool)), False
        log.refresh()
        if request.optional("follow", bool):
            seen = request.progress.setdefault("seen", request.count("cursor", log.end))
            timed_out = not await service.changed.wait_for(
                lambda: log.end > seen or service.record.ended, request.time_left(_timeout(request))
            )
        first, end, status = max(cursor, log.start), log.end, service.status
        start = first if head else max(first, end - _MAX_READ)
        data = await log.read(start, min(end, start + _MAX_READ))
        async with self._search_workers.start() as worker:
            excerpt = await worker.excerpt(data, lines, head, pattern)
        excerpt["truncated"] |= end - first > _MAX_READ
        reply: dict[str, object] = {**excerpt}
        if request.optional("raw", bool) and service.record.spec.in_terminal and not pattern:
            reply["terminal"] = await _raw(service, cursor, end)
        return Frame({**reply, "service": asdict(status), "cursor": end, "timed_out": timed_out})

    async def _wait(self, request: Request) -> Frame:
        service, pattern = self._find(request), _pattern(request, "pattern")
        record, epoch = service.record, request.progress.setdefault("epoch", service.epoch)
        timeout = request.time_left(_timeout(request))
        until, match = request.optional("until", str) or "exit", None
        if until not in ("exit", "ready"):
            raise HostError("`until` must be exit or ready", "bad_request")

        def ended() -> bool:
            return service.between_runs or service.epoch != epoch

        def ready() -> bool:
            return record.ready_at is not None or record.state == "running"

        if pattern:
            match = await self._search(service, pattern, request.count("cursor", 0), ended, timeout)
            met = match is not None
        elif until == "ready":
            await service.changed.wait_for(lambda: ready() or ended(), timeout)
            met = ready()
        else:
            met = await service.changed.wait_for(ended, timeout)
        if service.epoch != epoch:
            raise HostError(f"{record.spec.name} was restarted during the wait", "replaced")
        outcome = {"met": met, "match": match, "timed_out": not (met or ended())}
        return Frame({"service": asdict(service.status), **outcome})

    async def _search(
        self, service: Service, pattern: str, cursor: int, ended: Callable[[], bool], timeout: float
    ) -> str | None:
        """Return a match in what the program has printed, or prints within the timeout."""
        deadline = asyncio.get_running_loop().time() + timeout
        async with self._search_workers.start() as worker:
            if not await service.program_began(timeout):
                return None
            search = LogSearch(pattern, service.log, max(service.record.run_origin, cursor), worker)
            if (match := await search.look_back()) is None:
                with suppress(TimeoutError):
                    async with asyncio.timeout_at(deadline):
                        match = await search.follow(service.changed, ended)
            return match

    async def _send(self, request: Request) -> Frame:
        service, key = self._find(request), request.optional("key", str)
        text, name = request.optional("text", str), request.optional("signal", str)
        keys = [key_name(str(spelling)) for spelling in request.optional("keys", list) or ()]
        if text and request.optional("enter", bool) is not False:
            keys.insert(0, "enter")
        if not (text or keys or name):
            raise HostError("there is nothing to send: give text, keys or a signal", "bad_request")
        signum = _signal(name) if name else None
        record, run, cursor = service.record, service.run, service.log.end
        if key not in record.keys:
            _check_identity(request, service)
            if run is None or record.state == "stopping":
                message = f"{record.spec.name} takes no input: its state is {record.state}"
                raise HostError(message, "not_running")
            if text or keys:
                await run.send(text or "", keys)
            service.remember_key(key)
            if signum:
                await run.root.tree.signal(signum)
        return Frame({"service": asdict(service.status), "cursor": cursor})

    async def _completions(self, request: Request) -> Frame:
        manager = self._manager
        timeout = request.time_left(request.seconds("timeout", 0))
        await manager.changed.wait_for(lambda: manager.closing or manager.completions(), timeout)
        self._check_open()
        oldest = manager.completions()[:_COMPLETIONS_AT_ONCE]
        return Frame({"completions": [asdict(completion) for completion in oldest]})

    async def _acknowledge(self, request: Request) -> Frame:
        self._manager.acknowledge(request.text("completion"))
        return Frame({})

    def _find(self, request: Request) -> Service:
        return self._manager.find(request.optional("workspace", str), request.text("name"))

    def _lock(self, service: Service) -> asyncio.Lock:
        """Stops and restarts of one service queue here."""
        return self._locks.setdefault(service, asyncio.Lock())

    def _check_open(self) -> None:
        if self._manager.closing:
            raise shutting_down()


async def _started(request: Request, service: Service, timeout: float) -> Frame:
    record, epoch = service.record, request.progress.setdefault("epoch", service.epoch)
    request.resumable = True

    def decided() -> bool:
        search_failed = record.reason is not None and service.run is not None
        return record.state != "starting" or service.epoch != epoch or search_failed

    timed_out = not await service.changed.wait_for(decided, request.time_left(timeout))
    if record.state == "running" and not shell.is_on_path(record.spec, record.environment or {}):
        # Only the shell can tell whether its profile supplies the program.
        await service.changed.wait_for(lambda: service.between_runs, _SHELL_TIMEOUT)
    return Frame({"service": asdict(service.status), "timed_out": timed_out})


def _check_identity(request: Request, service: Service) -> None:
    if request.optional("service_id", str) not in (None, service.record.id):
        message = f"{service.record.spec.name} now names another service, so nothing was done"
        raise HostError(message, "replaced")


async def _raw(service: Service, cursor: int, end: int) -> dict[str, str | int]:
    data = await service.log.read(max(cursor, service.record.run_origin, end - _MAX_RAW), end)
    terminal = service.run.terminal if service.run else None
    columns, rows = (terminal.columns, terminal.rows) if terminal else (COLUMNS, ROWS)
    return {"output": base64.b64encode(data).decode(), "columns": columns, "rows": rows}


def _timeout(request: Request) -> float:
    return min(max(request.seconds("timeout", 30), 0.05), 3600)


def _pattern(request: Request, name: str) -> str | None:
    return None if request.fields.get(name) is None else check_pattern(request.fields[name])


def _signal(name: str) -> signal.Signals:
    if (short := name.upper().removeprefix("SIG")) not in _SIGNALS:
        raise HostError(f"the signal must be one of {', '.join(_SIGNALS)}", "bad_request")
    return signal.Signals[f"SIG{short}"]
