"""Checking and updating, as the command line, the chat and HTTP all do it."""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path

from gateway.base import locks
from gateway.base.wording import unknown_name
from gateway.builtin.updates import agents, versions
from gateway.builtin.updates.results import Check, Outcome
from gateway.builtin.updates.runner import CommandRunner
from gateway.builtin.updates.self_update import GatewayPackage
from gateway.builtin.updates.target import GATEWAY, Target
from gateway.config.model import Config
from gateway.contract.extension import UserError
from gateway.hosts.link import Link

CACHED_FOR = 300.0
UPDATE_TIMEOUT = 300.0


class Updater:
    """Commands run on `link`: the host in a gateway, and without one, this process's machine."""

    def __init__(self, config: Callable[[], Config], link: Link | None = None) -> None:
        self._config, self._link = config, link
        self._checking = asyncio.Lock()
        self._cache: dict[str, tuple[float, Config, Check]] = {}

    async def check(self, name: str | None = None) -> list[Check]:
        config = self._config()
        targets = await _targets(config, self._link, name)
        async with self._checking:
            return await asyncio.gather(*(self._check(config, *item) for item in targets.items()))

    async def update(
        self, name: str, announce: Callable[[], Awaitable[None]] | None = None
    ) -> Outcome:
        """`announce` is awaited once it is certain that there is something to install."""
        config = self._config()
        target = (await _targets(config, self._link, name))[name]
        if target.unavailable_because:
            raise UserError(target.unavailable_because)
        async with _update_lock(config) as installers_lock:
            runner = CommandRunner(self._link, UPDATE_TIMEOUT)
            (before, unreadable), (latest, unavailable) = await _versions(target, runner)
            if not before:
                raise UserError(f"The installed version of {name} is unknown: {unreadable}")
            if unavailable:
                raise UserError(
                    f"The index of {name}'s releases is unavailable, so nothing was installed: "
                    f"{unavailable}"
                )
            if latest and not versions.is_newer(latest, before):
                self._cache.pop(name, None)
                return Outcome(name, before, before, changed=False)
            if announce:
                await announce()
            said = await target.install(runner.holding(installers_lock))
            after, _ = await _attempt(target.installed(runner.renewed(UPDATE_TIMEOUT)))
            async with self._checking:  # A check under way may have read the old version.
                self._cache.clear()
            changed = after not in (before, None)
            return Outcome(name, before, after, changed, output=None if changed else said or None)

    async def _check(self, config: Config, name: str, target: Target) -> Check:
        if cached := self._cache.get(name):
            at, cached_config, check = cached
            if cached_config is config and time.monotonic() - at < CACHED_FOR:
                return check
        runner = CommandRunner(self._link, UPDATE_TIMEOUT)
        (installed, unreadable), (latest, unavailable) = await _versions(target, runner)
        problem = unreadable or unavailable or target.unavailable_because
        check = Check(name, installed, latest, versions.is_newer(latest, installed), problem)
        self._cache[name] = time.monotonic(), config, check
        return check


_Answer = tuple[str | None, str | None]  #: A version, or why there is none.


async def _versions(target: Target, runner: CommandRunner) -> tuple[_Answer, _Answer]:
    return await asyncio.gather(_attempt(target.installed(runner)), _attempt(target.latest(runner)))


async def _attempt(version: Awaitable[str | None]) -> _Answer:
    try:
        return await version, None
    except UserError as error:
        return None, str(error)


async def _targets(config: Config, link: Link | None, name: str | None) -> dict[str, Target]:
    targets: dict[str, Target] = {GATEWAY: await asyncio.to_thread(GatewayPackage, config)}
    targets |= await agents.programs(config, link)
    if name is None:
        return targets
    if name not in targets:
        raise UserError(f"{name[:60]!r}: {unknown_name('program', name[:60], targets)}")
    return {name: targets[name]}


@asynccontextmanager
async def _update_lock(config: Config) -> AsyncIterator[Path]:
    """Keeps other updates out. Yields a second lock, for installers, which outlive a restart."""
    installers = config.state_dir / "updates" / "installers.lock"

    def acquire() -> int | None:
        config.state_dir.mkdir(0o700, parents=True, exist_ok=True)
        if (probe := locks.acquire(installers)) is None:
            return None
        os.close(probe)
        return locks.acquire(config.state_dir / "updates" / "lock")

    if (lock := await asyncio.to_thread(acquire)) is None:
        raise UserError("Another update is under way. Try again when it has finished.")
    try:
        yield installers
    finally:
        os.close(lock)
