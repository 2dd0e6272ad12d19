"""Where the gateway was installed from, and the newest release to be had there.

The installer wrote that down in direct_url.json. The gateway's name is never looked up in an index.
"""

import asyncio
import contextlib
import json
import tomllib
from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol
from urllib.parse import unquote, urlsplit

from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from packaging.version import InvalidVersion, Version

from gateway.base.version import DISTRIBUTION
from gateway.builtin.updates.runner import CommandRunner
from gateway.builtin.updates.target import LOOKUP_TIMEOUT
from gateway.contract.extension import UserError

_ROLLBACK_TIMEOUT = 30.0


@dataclass(frozen=True)
class Release:
    version: Version
    #: A commit or a wheel's path. For a folder that already holds the release, empty.
    ref: str


@dataclass(frozen=True)
class Git:
    runner: CommandRunner
    env: Mapping[str, str]

    async def __call__(self, *arguments: str | Path, limit: float = float("inf")) -> str:
        return await self.runner.output(["git", *arguments], self.env, limit=limit)

    async def releases(self, *ls_remote: str | Path) -> list[Release]:
        """The tags that are versions, such as v1.2.0."""
        commits = {}
        for line in (await self(*ls_remote, limit=LOOKUP_TIMEOUT)).splitlines():
            commit, _, tag = line.partition("\trefs/tags/")
            commits[tag.removesuffix("^{}")] = commit  # An annotated tag's commit comes second.
        found = []
        for tag, commit in commits.items():
            with contextlib.suppress(InvalidVersion):
                if len((version := Version(tag)).release) > 1:
                    found.append(Release(version, commit))
        return found


class Origin(Protocol):
    async def releases(self, git: Git) -> list[Release]: ...

    async def for_trial(self, git: Git, release: Release, scratch: Path) -> str:
        """What to give the installer, having changed nothing outside `scratch`."""

    def for_install(self, git: Git, release: Release) -> AbstractAsyncContextManager[list[str]]:
        """The installer's arguments. If the block fails, the origin is put back as it was."""


@dataclass(frozen=True)
class Repository:
    url: str
    subdirectory: str | None

    async def releases(self, git: Git) -> list[Release]:
        return await git.releases("ls-remote", "--tags", "--", self.url)

    async def for_trial(self, git: Git, release: Release, scratch: Path) -> str:
        return self._requirement(release)

    @contextlib.asynccontextmanager
    async def for_install(self, git: Git, release: Release) -> AsyncIterator[list[str]]:
        yield [self._requirement(release)]

    def _requirement(self, release: Release) -> str:
        fragment = f"#subdirectory={self.subdirectory}" if self.subdirectory else ""
        return f"git+{self.url}@{release.ref}{fragment}"


@dataclass(frozen=True)
class Checkout:
    """A folder of source. It offers what it holds now, and if it is a clone, its remote's tags."""

    path: Path
    editable: bool

    async def releases(self, git: Git) -> list[Release]:
        found = [await asyncio.to_thread(self._own_release)]
        if await self._is_clone() and (await git("-C", self.path, "remote")).strip():
            found += await git.releases("-C", self.path, "ls-remote", "--tags")
        return found

    async def for_trial(self, git: Git, release: Release, scratch: Path) -> str:
        if not release.ref:
            return str(self.path)
        if (await git("-C", self.path, "status", "--porcelain", "--untracked-files=no")).strip():
            raise UserError(f"{self.path} has uncommitted changes.")
        await git("-C", self.path, "fetch", "--quiet", "--tags")
        if (await git("-C", self.path, "rev-list", "-1", f"{release.ref}..HEAD")).strip():
            raise UserError(f"{self.path} has commits that {release.version} lacks. Merge it.")
        copy = scratch / "source"
        await git("clone", "--quiet", "--shared", "--no-checkout", self.path, copy)
        await git("-C", copy, "checkout", "--quiet", release.ref)
        return str(copy)

    @contextlib.asynccontextmanager
    async def for_install(self, git: Git, release: Release) -> AsyncIterator[list[str]]:
        arguments = ["--editable", str(self.path)] if self.editable else [str(self.path)]
        if not release.ref:
            yield arguments
            return
        before = (await git("-C", self.path, "rev-parse", "HEAD")).strip()
        await git("-C", self.path, "merge", "--quiet", "--ff-only", release.ref)
        try:
            yield arguments
        except UserError:
            git = Git(git.runner.renewed(_ROLLBACK_TIMEOUT), git.env)
            await git("-C", self.path, "reset", "--quiet", "--keep", before)
            raise

    async def _is_clone(self) -> bool:
        return await asyncio.to_thread((self.path / ".git").exists)

    def _own_release(self) -> Release:
        file = self.path / "pyproject.toml"
        try:
            return Release(Version(tomllib.loads(file.read_text())["project"]["version"]), "")
        except (OSError, ValueError, KeyError) as error:
            raise UserError(f"{file} gives no version: {error}") from None


@dataclass(frozen=True)
class Wheels:
    """The folder that held the installed wheel."""

    path: Path

    async def releases(self, git: Git) -> list[Release]:
        found = []
        for file in await asyncio.to_thread(list, self.path.glob("*.whl")):
            with contextlib.suppress(InvalidWheelFilename, InvalidVersion):
                name, version, _, _ = parse_wheel_filename(file.name)
                if name == DISTRIBUTION:
                    found.append(Release(version, str(file)))
        return found

    async def for_trial(self, git: Git, release: Release, scratch: Path) -> str:
        return release.ref

    @contextlib.asynccontextmanager
    async def for_install(self, git: Git, release: Release) -> AsyncIterator[list[str]]:
        yield [release.ref]


def origin_in(direct_url: str | None) -> Origin | None:
    match record := json.loads(direct_url or "null"):
        case {"url": str(url), "vcs_info": {"vcs": "git"}}:
            return Repository(url, record.get("subdirectory"))
        case {"url": str(url), "dir_info": dict(info)}:
            return Checkout(_path(url), bool(info.get("editable")))
        case {"url": str(url)} if url.startswith("file:") and url.endswith(".whl"):
            return Wheels(_path(url).parent)
    return None


def _path(url: str) -> Path:
    return Path(unquote(urlsplit(url).path))
