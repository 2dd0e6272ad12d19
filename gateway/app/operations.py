"""Operations on the gateway's own process: its status, its config, its end and its host."""

import os
import time
from pathlib import Path

from pydantic import Field

from gateway.app.host_monitor import HostMonitor
from gateway.app.host_watchdog import HostWatchdog
from gateway.app.http import HttpApi
from gateway.app.reloading import Reloader, ReloadReport
from gateway.app.shutdown import Shutdown
from gateway.base.version import version
from gateway.builtin.login.agents import configured_logins
from gateway.builtin.operations.machines import MachineOperations
from gateway.builtin.operations.session_json import session_json
from gateway.builtin.operations.status_json import ChannelJson, StatusJson
from gateway.channels.channels import Channels
from gateway.config.model import LiveConfig
from gateway.contract.extension import Extension, NoParams, Operation, Params, UserError
from gateway.plugins.loader import Plugins
from gateway.sessions.manager import SessionManager
from gateway.store import inbox, logins, outbox, values
from gateway.store.database import Database

_STOPPED_SHOWN = 200


class Reload(Params):
    dry_run: bool = False


class Preview(Params):
    file: Path


class Restart(Params):
    key: str | None = Field(None, description="If the last restart had this key, do nothing.")


class GatewayOperations(Extension):
    def __init__(
        self,
        *,
        config: LiveConfig,
        db: Database,
        plugins: Plugins,
        channels: Channels,
        sessions: SessionManager,
        host: HostMonitor,
        watchdog: HostWatchdog,
        machines: MachineOperations,
        http: HttpApi,
        reloader: Reloader,
        shutdown: Shutdown,
        started_at: float,
    ) -> None:
        self._db, self._plugins, self._channels, self._sessions = db, plugins, channels, sessions
        self._host, self._http, self._reloader, self._shutdown = host, http, reloader, shutdown
        self._config, self._watchdog, self._started_at = config, watchdog, started_at
        self._machines = machines
        self.operations = [
            Operation("status", "The gateway's state", NoParams, self.status, ("GET", "/status")),
            Operation("reload", "Apply the config file", Reload, self.reload, ("POST", "/reload")),
            Operation("reload.preview", "What a draft would change", Preview, self.preview),
            Operation("restart", "Restart; agents work on", Restart, self.restart),
            Operation("stop", "End everything", NoParams, self.stop),
            Operation("host.replace", "Replace the host now", NoParams, self.replace_host),
        ]

    async def status(self, _: NoParams) -> StatusJson:
        of_chats = await self._sessions.of_all_chats(_STOPPED_SHOWN)
        active = sorted(self._sessions.active(), key=lambda session: not session.current)
        summaries = {s.id: s.summary for s in active}
        summaries |= {summary.id: summary for summary in of_chats if summary.id not in summaries}
        channels: list[ChannelJson] = [
            {"name": running.name, "healthy": running.healthy, "problem": running.problem}
            for running in self._channels.configured()
        ]
        for name, problem in self._channels.broken.items():
            channels.append({"name": name, "healthy": False, "problem": problem})
        return {
            "pid": os.getpid(),
            "host_pid": self._host.pid,
            "version": version(),
            "started_at": self._started_at,
            "now": time.time(),
            "config": str(self._reloader.path),
            "config_error": self._reloader.error,
            "store_error": self._db.problem,
            "host_error": self._host.problem or self._watchdog.problem,
            "host_replacement_pending": self._host.replacement_pending,
            "plugin_errors": self._plugins.errors(),
            "channels": channels,
            "sessions": [session_json(summary, self._sessions) for summary in summaries.values()],
            "inbox": await self._db.read(inbox.depth),
            "outbox": await self._db.read(outbox.counts),
            "http_url": self._http.url,
            "http_error": self._http.error,
            "machines": self._machines.listing(),
            "expired_logins": await self._db.read(
                logins.expired, configured_logins(self._config.current)
            ),
        }

    async def reload(self, params: Reload) -> ReloadReport:
        report = await self._reloader.reload(dry_run=params.dry_run)
        if self._http.error and not params.dry_run:
            raise UserError(f"{self._http.error} Everything else has been applied.")
        return report

    async def preview(self, params: Preview) -> ReloadReport:
        return await self._reloader.preview(params.file)

    async def restart(self, params: Restart) -> object:
        if params.key is None:
            self._shutdown.request("restart")
        elif await self._db.read(values.get, "restart", "request") != params.key:
            await self._db.write(values.put, "restart", "request", params.key)
            self._shutdown.request("restart")
        return {"started_at": self._started_at}

    async def stop(self, _: NoParams) -> object:
        self._shutdown.request("stop")
        return {}

    async def replace_host(self, _: NoParams) -> object:
        return {"host_pid": await self._host.replace()}
