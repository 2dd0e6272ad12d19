"""Applying the config file to a running gateway."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import NotRequired, TypedDict

from gateway.base.markdown import code_block, escape
from gateway.base.redaction import Redactor
from gateway.base.tasks import describe
from gateway.builtin.alerts import AdminAlerts
from gateway.config import changes, checking, last_good, loading, places, reading
from gateway.config.model import Config, LiveConfig
from gateway.config.problems import ConfigError, Problem
from gateway.config.source import Source
from gateway.contract.extension import UserError
from gateway.inbox.access import Access
from gateway.kit.retrying import retry_until_stored
from gateway.plugins.loader import Plugins
from gateway.sessions.manager import SessionManager

log = logging.getLogger(__name__)

_POLL_EVERY = 1.0
_SAVE_DELAY = 0.2


class AffectedSession(TypedDict):
    id: str
    channel: str
    chat: str
    state: NotRequired[str]
    waits_for: NotRequired[str]


class ReloadReport(TypedDict):
    """What a reload changes, and when each running agent gets its new settings."""

    changes: list[str]
    restarted: list[AffectedSession]
    deferred: list[AffectedSession]
    skipped: list[AffectedSession]
    dry_run: bool


class Reloader:
    def __init__(
        self,
        source: Source,
        config: LiveConfig,
        plugins: Plugins,
        access: Access,
        sessions: SessionManager,
        alerts: AdminAlerts,
        redact: Redactor,
        apply: Callable[[], Awaitable[None]],
    ) -> None:
        """`apply` makes every other part of the gateway match `config`."""
        self._config, self._plugins, self._access = config, plugins, access
        self._sessions, self._alerts, self._redact, self._apply = sessions, alerts, redact, apply
        self.path = source.path
        #: What is wrong with the config file, while older settings are in use.
        self.error: str | None = None
        self._source = source.now_named()
        self._lock = asyncio.Lock()
        self._seen = self._fingerprint()

    async def reload(self, *, dry_run: bool = False) -> ReloadReport:
        async with self._lock:
            if not dry_run:
                self._seen = self._fingerprint()
            try:
                new = await asyncio.to_thread(self._load)
            except ConfigError as error:
                if not dry_run:
                    self._report_broken(error)
                raise UserError(f"{error}\nThe settings in use have not changed.") from None
            report = self._report(new, dry_run=dry_run)
            if not dry_run:
                await self._use(new, report)
            return report

    async def preview(self, draft: Path) -> ReloadReport:
        """A saved file is applied within a second, which leaves no time for a dry run of it."""

        def load() -> Config:
            text = reading.read_text(draft)
            data = reading.parse(draft, text)
            return checking.check(self._source.path, data, self._plugins, text=text)

        try:
            return self._report(await asyncio.to_thread(load), dry_run=True)
        except ConfigError as error:
            raise UserError(str(error).replace(str(self._source.path), str(draft))) from None

    async def reload_quietly(self) -> None:
        try:
            await self.reload()
        except UserError:
            pass  # The error has been logged, and the admins have been told.
        except Exception:
            log.exception("the reload failed")

    async def watch(self) -> None:
        """A look at the file's status sees every kind of save, through any chain of links."""
        while True:
            await asyncio.sleep(_POLL_EVERY)
            if (found := self._fingerprint()) != self._seen:
                await asyncio.sleep(_SAVE_DELAY)
                if found == self._fingerprint():
                    await self.reload_quietly()

    def _report_broken(self, error: ConfigError) -> None:
        text = self._redact(str(error))
        if text != self.error:
            self.error = text
            log.error("THE CONFIG FILE IS BROKEN; the last good settings are in use.\n%s", text)
            self._alerts.send(
                "⚠️ The config file has a mistake, so the last good settings are in use.\n"
                + code_block(text)
            )

    async def start(self, error: ConfigError | None) -> None:
        """Tell the admins of what was done to the file while no gateway ran."""
        if error:
            self._report_broken(error)
            return
        config = self._config.current
        before = await asyncio.to_thread(loading.last_served, config, self._plugins)
        self._announce(changes.widenings(before, config))
        await self._keep_copy()

    async def _keep_copy(self) -> None:
        if not self._source.is_absent:
            try:
                await asyncio.to_thread(last_good.save, self._config.current)
            except OSError as error:
                log.warning("cannot keep a copy of the settings: %s", describe(error))

    def _load(self) -> Config:
        self._source = self._source.now_named()
        new = loading.load(self._source, self._plugins)
        if new.state_dir.resolve() != self._config.current.state_dir.resolve():
            reason = "cannot change while the gateway runs: `gateway stop`, move the folder, run"
            raise ConfigError(new.path, [Problem(("state_dir",), reason)])
        return new

    def _report(self, new: Config, *, dry_run: bool) -> ReloadReport:
        report = ReloadReport(
            changes=changes.differences(self._config.current, new),
            restarted=[],
            deferred=[],
            skipped=[],
            dry_run=dry_run,
        )
        for session in self._sessions.active():
            if not session.process.launch_id or session.process.is_early:
                continue
            view, at = session.view, session.view.address
            entry = AffectedSession(id=view.id, channel=at.channel, chat=at.chat)
            if not session.needs_restart_under(new):
                report["skipped"].append(entry)
            elif view.state == "idle":
                report["restarted"].append(entry)
            else:
                tasks = [task.description for task in view.background if not task.expired]
                entry["state"], entry["waits_for"] = view.state, ", ".join(tasks)
                report["deferred"].append(entry)
        return report

    async def _use(self, new: Config, report: ReloadReport) -> None:
        old = self._config.current
        admins = self._admins()
        self._redact.add(new.sensitive)
        self._config.use(new)
        await self._keep_copy()
        await retry_until_stored(self._apply_everywhere)
        if self.error:
            self.error = None
            self._alerts.send("✅ The config file is good again, and in use.")
        promoted = [f"{user} is now admin of {name}" for name, user in self._admins() - admins]
        self._announce([*changes.widenings(old, new), *promoted])
        counts = map(len, (report["restarted"], report["deferred"], report["skipped"]))
        changed = ", ".join(report["changes"]) or "no change"
        log.info("reloaded: %s; %d restarted, %d deferred, %d skipped", changed, *counts)

    async def _apply_everywhere(self) -> None:
        await self._access.enforce(self._sessions.active())
        await self._apply()
        await self._sessions.refresh()

    def _admins(self) -> set[tuple[str, str]]:
        admins = self._access.admins
        return {(name, user) for name in self._config.current.channels for user in admins(name)}

    def _announce(self, widenings: list[str]) -> None:
        if listed := "\n".join(f"- {escape(line)}" for line in widenings):
            self._alerts.send(f"🔓 A change to the config has widened access:\n{listed}")

    def _fingerprint(self) -> list[tuple[int, int, int] | None]:
        return [_status(self._source.path), _status(places.secrets_file(self._source.path))]


def _status(path: Path) -> tuple[int, int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_ctime_ns, status.st_size
