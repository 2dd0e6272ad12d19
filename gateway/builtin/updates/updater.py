"""Checking and updating, as the command line, the chat and HTTP all do it."""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path

from gateway.base import locks
from gateway.base.tasks import describe
from gateway.base.wording import unknown_name
from gateway.builtin.updates import agents, elsewhere, versions
from gateway.builtin.updates.elsewhere import Copy, Reach
from gateway.builtin.updates.results import Check, Outcome
from gateway.builtin.updates.runner import CommandRunner
from gateway.builtin.updates.self_update import GatewayPackage
from gateway.builtin.updates.target import GATEWAY, Target
from gateway.config.model import Config
from gateway.contract.extension import UserError
from gateway.hosts.link import Link

CACHED_FOR = 300.0
UPDATE_TIMEOUT = 300.0

_Announce = Callable[[], Awaitable[None]]


class Updater:
    """Commands run on `link`: the host in a gateway, and without one, this process's machine."""

    def __init__(
        self, config: Callable[[], Config], link: Link | None = None, reach: Reach | None = None
    ) -> None:
        self._config, self._link, self._reach = config, link, reach
        self._checking = asyncio.Lock()
        self._cache: dict[str, tuple[float, Config, Check]] = {}

    async def check(self, name: str | None = None) -> list[Check]:
        config = self._config()
        copies = await self._copies(config, name)
        async with self._checking:
            return await asyncio.gather(*(self._check(config, *item) for item in copies.items()))

    async def update(self, name: str, announce: _Announce | None = None) -> Outcome:
        """`announce` is awaited once it is certain that there is something to install.

        It updates every machine's copy. If any fails, the error says what became of each.
        """
        config = self._config()
        copies = await self._copies(config, name)
        async with _update_lock(config) as lock:
            if list(copies) == [name]:
                return await self._update(name, copies[name], lock, announce)
            updates = (self._update(*item, lock, announce) for item in copies.items())
            results = await asyncio.gather(*updates, return_exceptions=True)
        outcomes = [result for result in results if isinstance(result, Outcome)]
        if len(outcomes) == len(results):
            return replace(outcomes[0], others=tuple(other.summary for other in outcomes[1:]))
        lines = [
            result.summary if isinstance(result, Outcome) else f"{key}: {describe(result)}"
            for key, result in zip(copies, results, strict=True)
        ]
        raise UserError("\n".join([f"{name} could not be updated everywhere.", *lines]))

    async def _update(
        self, name: str, copy: Copy, installers_lock: Path, announce: _Announce | None
    ) -> Outcome:
        target, runner = copy.target, CommandRunner(copy.link, UPDATE_TIMEOUT)
        if target.unavailable_because:
            raise UserError(target.unavailable_because)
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
        said = await target.install(runner if copy.machine else runner.holding(installers_lock))
        after, _ = await _attempt(target.installed(runner.renewed(UPDATE_TIMEOUT)))
        async with self._checking:  # A check under way may have read the old version.
            self._cache.clear()
        changed = after not in (before, None)
        return Outcome(name, before, after, changed, output=None if changed else said or None)

    async def _check(self, config: Config, name: str, copy: Copy) -> Check:
        if not copy.out_of_reach and (cached := self._cache.get(name)):
            at, cached_config, check = cached
            if cached_config is config and time.monotonic() - at < CACHED_FOR:
                return check
        target, runner = copy.target, CommandRunner(copy.link, UPDATE_TIMEOUT)
        (installed, unreadable), (latest, unavailable) = await _versions(target, runner)
        problem = unreadable or unavailable or target.unavailable_because
        check = Check(name, installed, latest, versions.is_newer(latest, installed), problem)
        if installed or not copy.machine:  # A machine may be back at any moment.
            self._cache[name] = time.monotonic(), config, check
        return check

    async def _copies(self, config: Config, name: str | None) -> dict[str, Copy]:
        targets: dict[str, Target] = {GATEWAY: await asyncio.to_thread(GatewayPackage, config)}
        targets |= await agents.programs(config, self._link)
        copies = {key: Copy(target, self._link) for key, target in targets.items()}
        if self._reach and name != GATEWAY:
            only = (name or "").partition("@")[2] or None
            copies |= await elsewhere.copies(config, self._reach, only)
        if name is None:
            return copies
        if not (found := elsewhere.named(name, copies)):
            raise UserError(f"{name[:60]!r}: {unknown_name('program', name[:60], copies)}")
        return found


_Answer = tuple[str | None, str | None]  #: A version, or why there is none.


async def _versions(target: Target, runner: CommandRunner) -> tuple[_Answer, _Answer]:
    return await asyncio.gather(_attempt(target.installed(runner)), _attempt(target.latest(runner)))


async def _attempt(version: Awaitable[str | None]) -> _Answer:
    try:
        return await version, None
    except UserError as error:
        return None, str(error)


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
