"""Applying the config file to a running gateway."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

from gateway.app.core import Core
from gateway.base.markdown import code_block, escape
from gateway.base.tasks import describe
from gateway.config import changes, checking, last_good, loading, places, reading
from gateway.config.model import Config
from gateway.config.problems import ConfigError, Problem
from gateway.contract.extension import UserError
from gateway.sessions.machine import lifecycle
from gateway.store.database import insist

log = logging.getLogger(__name__)

_LOOK_EVERY = 1.0
_SAVE_TAKES = 0.2


class Reloader:
    def __init__(
        self, core: Core, source: loading.Source, apply: Callable[[], Awaitable[None]]
    ) -> None:
        """`apply` makes every part of the gateway match the context's config."""
        self._core, self._context, self._apply = core, core.context, apply
        self._source = source.now_named()
        self._lock = asyncio.Lock()
        self._seen = self._fingerprint()

    async def reload(self, *, dry_run: bool = False) -> dict[str, Any]:
        async with self._lock:
            if not dry_run:
                self._seen = self._fingerprint()
            try:
                new = await asyncio.to_thread(self._load)
            except ConfigError as error:
                if not dry_run:
                    self.complain(error)
                raise UserError(f"{error}\nThe settings in use have not changed.") from None
            report = self._foresee(new) | {"dry_run": dry_run}
            if not dry_run:
                await self._adopt(new, report)
            return report

    async def preview(self, draft: Path) -> dict[str, Any]:
        """A saved file is applied within a second, which leaves no time for a dry run of it."""

        def load() -> Config:
            text = reading.read_text(draft)
            data = reading.parse(draft, text)
            return checking.check(self._source.path, data, self._context.plugins, text=text)

        try:
            return self._foresee(await asyncio.to_thread(load)) | {"dry_run": True}
        except ConfigError as error:
            raise UserError(str(error).replace(str(self._source.path), str(draft))) from None

    async def reload_quietly(self) -> None:
        try:
            await self.reload()
        except UserError:
            pass  # It has been logged, and the admins have been told.
        except Exception:
            log.exception("the reload failed")

    async def watch(self) -> None:
        """A look at the file's status sees every kind of save, through any chain of links."""
        while True:
            await asyncio.sleep(_LOOK_EVERY)
            if (found := self._fingerprint()) != self._seen:
                await asyncio.sleep(_SAVE_TAKES)
                if found == self._fingerprint():
                    await self.reload_quietly()

    def complain(self, error: ConfigError) -> None:
        text = self._context.redact(str(error))
        if text != self._core.config_error:
            self._core.config_error = text
            log.error("THE CONFIG FILE IS BROKEN; the last good settings are in use.\n%s", text)
            self._core.alert(
                "⚠️ The config file has a mistake, so the last good settings are in use.\n"
                + code_block(text)
            )

    async def remember(self) -> None:
        """At the start. The file may have been edited while no gateway ran."""
        config = self._context.config
        before = await asyncio.to_thread(loading.last_served, config, self._context.plugins)
        self._announce(changes.widenings(before, config))
        await self._keep_copy()

    async def _keep_copy(self) -> None:
        if not self._source.is_absent:
            try:
                await asyncio.to_thread(last_good.save, self._context.config)
            except OSError as error:
                log.warning("cannot keep a copy of the settings: %s", describe(error))

    def _load(self) -> Config:
        self._source = self._source.now_named()
        new = loading.load(self._source, self._context.plugins)
        if new.state_dir.resolve() != self._context.config.state_dir.resolve():
            reason = "cannot change while the gateway runs: `gateway stop`, move the folder, run"
            raise ConfigError(new.path, [Problem(("state_dir",), reason)])
        return new

    def _foresee(self, new: Config) -> dict[str, Any]:
        restarted, deferred, skipped = [], [], []
        for runner in self._core.supervisor.seated:
            step = runner.peek()
            step.policy = self._core.launcher.policy(runner.session, new)
            entry = {
                "id": runner.id,
                "channel": runner.session.channel,
                "chat": runner.session.chat,
            }
            if not lifecycle.outdated(step):
                skipped.append(entry)
            elif runner.view.state == "idle":
                restarted.append(entry)
            else:
                tasks = [task.description for task in runner.view.background if not task.expired]
                deferred.append(entry | {"state": runner.view.state, "waits_for": ", ".join(tasks)})
        return {
            "changes": changes.differences(self._context.config, new),
            "restarted": restarted,
            "deferred": deferred,
            "skipped": skipped,
        }

    async def _adopt(self, new: Config, report: dict[str, Any]) -> None:
        core, old = self._core, self._context.config
        admins = self._admins()
        self._context.redact.add(new.sensitive)
        self._context.config = new
        await self._keep_copy()
        await insist(self._bring_into_line)
        if core.config_error:
            core.config_error = None
            core.alert("✅ The config file is good again, and in use.")
        promoted = [f"{user} is now admin of {name}" for name, user in self._admins() - admins]
        self._announce([*changes.widenings(old, new), *promoted])
        counts = [len(report[kind]) for kind in ("restarted", "deferred", "skipped")]
        changed = ", ".join(report["changes"]) or "no change"
        log.info("reloaded: %s; %d restarted, %d deferred, %d skipped", changed, *counts)

    async def _bring_into_line(self) -> None:
        await self._core.enforce_access()
        await self._apply()
        for runner in list(self._core.registry.loaded.values()):
            if not runner.deleted:
                await runner.refresh()

    def _admins(self) -> set[tuple[str, str]]:
        admins = self._core.access.admins
        return {(name, user) for name in self._context.config.channels for user in admins(name)}

    def _announce(self, widenings: list[str]) -> None:
        if listed := "\n".join(f"- {escape(line)}" for line in widenings):
            self._core.alert(f"🔓 A change to the config has widened access:\n{listed}")

    def _fingerprint(self) -> list[tuple[int, int, int] | None]:
        return [_status(self._source.path), _status(places.secrets_file(self._source.path))]


def _status(path: Path) -> tuple[int, int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_ctime_ns, status.st_size
