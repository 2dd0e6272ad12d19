"""Updating the gateway: first in a scratch environment, and only then for real."""

import asyncio
import importlib.util
import os
import shutil
import site
import sqlite3
import sys
import sysconfig
import time
import venv
from importlib import metadata
from pathlib import Path

from packaging.version import Version

from gateway.base.version import DISTRIBUTION
from gateway.builtin.updates.origins import Checkout, Git, Origin, Release, Wheels, origin_in
from gateway.builtin.updates.runner import CommandRunner
from gateway.config.model import Config
from gateway.contract.extension import UserError
from gateway.sandboxes import trust
from gateway.store.database import FILE_NAME
from gateway.store.snapshot import copy_database

_UNSAFE_ORIGIN = (
    "A confined agent can change {}, which the gateway was installed from. "
    "Look at what is there, and update by hand."
)
_UNKNOWN_ORIGIN = (
    "The gateway was not installed from a git URL, a folder or a local wheel. "
    "Update it the way it was installed."
)


class GatewayPackage:
    """The gateway's own installation. The constructor reads the disk."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._scratch = config.state_dir / "updates" / "scratch"
        # Build scripts get none of our secrets, and git has nobody to ask for a password.
        env = config.environment(None) | {"GIT_TERMINAL_PROMPT": "0"}
        self._env = trust.safe_environment(config, env)
        package = _package()
        origin = origin_in(package.read_text("direct_url.json"))
        self._origin, self._no_origin = origin, _UNKNOWN_ORIGIN
        if isinstance(origin, Checkout | Wheels) and trust.is_writable(config, origin.path):
            self._origin, self._no_origin = None, _UNSAFE_ORIGIN.format(origin.path)
        by_uv = (package.read_text("INSTALLER") or "").strip() == "uv"
        has_pip = importlib.util.find_spec("pip") is not None
        self._uv = shutil.which("uv", path=self._env.get("PATH")) if by_uv or not has_pip else None
        self._has_installer = bool(self._uv) or has_pip
        self._release: Release | None = None

    @property
    def unavailable_because(self) -> str | None:
        if not self._origin:
            return self._no_origin
        if not self._has_installer:
            return "The gateway's environment has no pip, and uv is not on its PATH."
        return None

    async def installed(self, runner: CommandRunner) -> str:
        return await asyncio.to_thread(lambda: _package().version)

    async def latest(self, runner: CommandRunner) -> str:
        if not self._origin:
            raise UserError(self._no_origin)
        on_prerelease = Version(await self.installed(runner)).is_prerelease
        releases = await self._origin.releases(Git(runner, self._env))
        wanted = [r for r in releases if on_prerelease or not r.version.is_prerelease]
        if not wanted:
            raise UserError("The place that the gateway was installed from has no release.")
        self._release = max(wanted, key=lambda release: release.version)
        return str(self._release.version)

    async def install(self, runner: CommandRunner) -> str:
        assert self._origin and self._release
        started = time.monotonic()
        try:
            await self._run_trial(runner, self._origin, self._release)
            # An installer that is cut off leaves the gateway unable to start.
            if runner.time_left < time.monotonic() - started:
                raise UserError("The trial left too little time. A second attempt may be quicker.")
        except (UserError, OSError, sqlite3.Error) as error:
            raise UserError(f"{error}\nNothing was changed.") from None
        finally:
            await asyncio.to_thread(shutil.rmtree, self._scratch, ignore_errors=True)
        async with self._origin.for_install(Git(runner, self._env), self._release) as arguments:
            return await self._pip_install(runner, Path(sys.executable), arguments)

    async def _run_trial(self, runner: CommandRunner, origin: Origin, release: Release) -> None:
        python = await asyncio.to_thread(self._make_environment)
        package = await origin.for_trial(Git(runner, self._env), release, self._scratch)
        await self._pip_install(runner, python, [package])
        arguments = await asyncio.to_thread(self._trial_arguments)
        trial: list[str | Path] = [python, "-P", "-m", "gateway.updates.trial", *arguments]
        said = await runner.output(trial, dict(os.environ), label=f"The trial of {release.version}")
        if (found := said.strip().rpartition("\n")[2]) != str(release.version):
            raise UserError(f"The release {release.version} calls itself {found}.")

    async def _pip_install(self, runner: CommandRunner, python: Path, arguments: list[str]) -> str:
        installer: list[str | Path] = (
            [self._uv, "pip", "install", "--python", python]
            if self._uv
            else [python, "-P", "-m", "pip", "install", "--no-input", "--disable-pip-version-check"]
        )
        label = "uv" if self._uv else "pip"
        return await runner.last_words([*installer, *arguments], self._env, label=label)

    def _make_environment(self) -> Path:
        """A venv that sees our packages behind its own, so that plugins are tried too."""
        shutil.rmtree(self._scratch, ignore_errors=True)
        self._scratch.mkdir(0o700, parents=True)
        root = self._scratch / "environment"
        venv.create(root, symlinks=True)
        packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(root)}))
        ours = [site.getusersitepackages()] if site.ENABLE_USER_SITE else []
        lines = (f"import site; site.addsitedir({d!a})\n" for d in ours + site.getsitepackages())
        (packages / "installed.pth").write_text("".join(lines))
        return root / "bin" / "python"

    def _trial_arguments(self) -> list[Path]:
        database, copy = self._config.state_dir / FILE_NAME, self._scratch / FILE_NAME
        if database.exists():
            copy_database(database, copy)
        return [copy, self._config.path] if self._config.path.exists() else [copy]


def _package() -> metadata.Distribution:
    """The gateway's package on disk now, and not the egg-info that a build leaves in a checkout."""
    found = list(metadata.distributions(name=DISTRIBUTION))
    return next((package for package in found if package.read_text("INSTALLER")), found[0])
