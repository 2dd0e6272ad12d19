"""Making, inspecting and removing the git worktrees under the state directory."""

import asyncio
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol

from gateway.base.markdown import shorten
from gateway.config.model import LiveConfig
from gateway.contract.extension import UserError
from gateway.contract.views import Address
from gateway.hosts.link import Link
from gateway.hosts.workspace import Workspace
from gateway.kit.git import Git
from gateway.projects import naming
from gateway.projects.catalog import Catalog
from gateway.projects.naming import Project

MAX_PER_PROJECT = 40
_MAX_BRANCH = 200
#: How the names begin of the branches that the gateway makes up.
_OUR_BRANCHES = "gateway/"


@dataclass(frozen=True, slots=True)
class Worktree:
    project: Project
    root: Path


@dataclass(frozen=True, slots=True)
class Opened:
    """A worktree for a session, and how it came about."""

    folder: Path  #: Below the worktree's root, if the project is below its repository's.
    branch: str | None  #: None if no branch is checked out.
    #: "existing": it was there. "local": its branch was. "remote": the branch tracks `start`.
    #: "untracked": it would, if git's config could be written. "new": the branch begins at `start`.
    #: "beside": so too, as `start` is checked out elsewhere.
    how: Literal["existing", "local", "remote", "untracked", "new", "beside"]
    start: str = ""


@dataclass(frozen=True, slots=True)
class Contents:
    """What a worktree holds that its project's main folder does not."""

    branch: str | None
    commit: str
    unmerged: int  #: Commits that the main folder's branch lacks.
    changed: tuple[str, ...]  #: Files with uncommitted changes, new ones included.
    ignored: tuple[str, ...]
    submodules: bool  #: It has its own copies of them, and their commits may be nowhere else.

    @property
    def holds_work(self) -> bool:
        return bool(self.unmerged or self.changed or self.submodules)


class Hosts(Protocol):
    """`gateway.sandboxes.hosts.Hosts`, as worktrees see it."""

    def of(self, agent: str, folder: Path) -> Link: ...

    async def discard(self, folder: Path) -> None: ...


class Worktrees:
    """Git and the folders are the only record. Asking for the same worktree again finds it."""

    def __init__(self, config: LiveConfig, catalog: Catalog, hosts: Hosts) -> None:
        self._config, self._catalog, self._hosts = config, catalog, hosts
        self._locks: defaultdict[Path, asyncio.Lock] = defaultdict(asyncio.Lock)

    def lock(self, project: Project) -> asyncio.Lock:
        """Held while one of the project's worktrees is made or removed."""
        return self._locks[project.folder]

    async def of_chat(
        self, agent: str, project: Project, at: Address, *, like: Path | None = None
    ) -> Opened:
        """A chat's own. A new one begins at the last commit of the worktree `like`."""
        async with self.lock(project):
            repository = await self._open(agent, project)
            return await repository.named(naming.chat_worktree(at), like)

    async def fresh(
        self, agent: str, project: Project, key: str, *, like: Path | None = None
    ) -> Opened:
        """A new one for each key. It begins at the last commit of the worktree `like`."""
        async with self.lock(project):
            repository = await self._open(agent, project)
            return await repository.named(f"task-{naming.digest(key)}", like)

    async def on_branch(self, agent: str, project: Project, branch: str, key: str) -> Opened:
        async with self.lock(project):
            repository = await self._open(agent, project)
            # Git's config is read-only in a sandbox, and the agent could race a write from outside.
            track = not self._config.current.is_confined(agent)
            return await repository.on_branch(branch, key, track=track)

    async def listing(self, agent: str) -> list[Worktree]:
        """The worktrees of the projects that the config leads this agent to."""
        config = self._config.current
        top = config.state_dir / "worktrees"
        found = await self._catalog.workspace(agent, top).glob(".", "*/*/.git")
        roots = [git.path.parent for git in found]
        listed = [Worktree(naming.project_of(config, agent, root), root) for root in roots]
        return [worktree for worktree in listed if worktree.project.folder != worktree.root]

    async def contents(self, agent: str, worktree: Worktree) -> Contents:
        workspace = self._workspace(agent, worktree.project, worktree.root)
        git, main = await Git.open(workspace), self._main(agent, worktree)
        commit, ref, modules = (
            await git.output(
                "rev-parse", "HEAD", "--symbolic-full-name", "HEAD", "--git-path", "modules"
            )
        ).splitlines()
        listed = await git.output(
            *("status", "--porcelain", "-z", "--no-renames", "--ignore-submodules=all"),
            *("--untracked-files=normal", "--ignored=matching"),
        )
        entries = listed.split("\0")[:-1]
        return Contents(
            branch=_branch_of(ref),
            commit=commit,
            unmerged=int(await main.output("rev-list", "--count", f"HEAD..{commit}", "--")),
            changed=tuple(entry[3:] for entry in entries if not entry.startswith("!!")),
            ignored=tuple(entry[3:] for entry in entries if entry.startswith("!!")),
            submodules=bool(await workspace.stat(modules)),
        )

    async def remove(self, agent: str, worktree: Worktree, contents: Contents) -> str | None:
        """Delete the folder, with `lock` held, if it still holds just these `contents`.

        Returns the branch that keeps its unmerged commits, if it has any.
        """
        if await self.contents(agent, worktree) != contents:
            raise UserError("It has changed since you were asked.")
        main, branch = self._main(agent, worktree), contents.branch
        if contents.unmerged and not branch:
            branch = f"{_OUR_BRANCHES}kept-{contents.commit[:8]}"
            if not await main.knows(f"refs/heads/{branch}"):
                await main.output("branch", branch, contents.commit)
        force = ["--force"] if contents.changed or contents.submodules else []
        git = await Git.open(self._workspace(agent, worktree.project, worktree.root))
        await git.output("worktree", "remove", *force, str(worktree.root))
        await self._hosts.discard(worktree.root)
        if branch and branch.startswith(_OUR_BRANCHES) and not contents.unmerged:
            await main.run("branch", "--delete", branch)
        return branch if contents.unmerged else None

    def _main(self, agent: str, worktree: Worktree) -> Git:
        return Git(self._workspace(agent, worktree.project, worktree.project.folder))

    def _workspace(self, agent: str, project: Project, folder: Path) -> Workspace:
        """For a confined agent, in a sandbox that has all of the project's worktrees."""
        config = self._config.current
        host = self._hosts.of(agent, naming.worktrees_folder(config.state_dir, project.folder))
        env = config.environment(agent)
        if config.is_confined(agent):  # The agent writes its home, where git would find commands.
            env["HOME"] = "/nonexistent"
        return Workspace(folder, env, host)

    async def _open(self, agent: str, project: Project) -> "_Repository":
        await self._catalog.require_confirmed(agent, project)
        workspace = self._workspace(agent, project, project.folder)
        git = await Git.open(workspace)
        if self._config.current.is_confined(agent) and not await workspace.stat(".git/HEAD"):
            raise UserError(
                f"{project.name} can have no worktree: for a confined agent, a project must be "
                "the main folder of a repository, and not a subfolder or a worktree of one."
            )
        if (prefix := await git.run("rev-parse", "--show-prefix")).code:
            why = shorten(prefix.stderr.strip().removeprefix("fatal: "), 200)
            raise UserError(f"{project.name} can have no worktree: {why}")
        if not await git.knows("HEAD"):
            raise UserError(f"{project.name} can have no worktree before its first commit.")
        folder = naming.worktrees_folder(self._config.current.state_dir, project.folder)
        [real] = await workspace.resolve(folder)
        repository = _Repository(git, project, folder, prefix.stdout.removesuffix("\n"))
        for path, branch in await _checkouts(git):
            if path.parent != real:
                repository.elsewhere.add(branch)
            elif await workspace.stat(path):
                repository.ours[path.name] = branch
            else:  # Its folder was deleted by hand, or left out of a backup.
                await git.output("worktree", "remove", "--force", str(path))
                await self._hosts.discard(folder / path.name)
        return repository


class _Repository:
    """A project's repository, for the making of one worktree."""

    def __init__(self, git: Git, project: Project, folder: Path, inside: str) -> None:
        self._git, self._project, self._folder, self._inside = git, project, folder, inside
        self.ours: dict[str, str | None] = {}  #: Each worktree's branch, by the worktree's name.
        self.elsewhere: set[str | None] = set()  #: The branches of all other checkouts.

    async def named(self, name: str, like: Path | None = None) -> Opened:
        if name in self.ours:
            return self._existing(name)
        branch = f"{_OUR_BRANCHES}{name}"
        if await self._has(branch):
            return await self._check_out(name, branch)
        return await self._branch_off(name, branch, await self._start(like))

    async def on_branch(self, wanted: str, key: str, *, track: bool) -> Opened:
        await self._check_name(wanted)
        branch, remote = (wanted, None) if await self._has(wanted) else await self._remote(wanted)
        if name := next((name for name, its in self.ours.items() if its == branch), None):
            return self._existing(name)
        name = naming.branch_worktree(branch, branch)
        if name in self.ours or branch in self.elsewhere:
            name = naming.branch_worktree(branch, key)
        if name in self.ours:
            return self._existing(name)
        if await self._has(branch):
            return await self._check_out(name, branch)
        if remote:
            option = "--track" if track else "--no-track"
            folder = await self._add(name, f"refs/remotes/{remote}", option, "-b", branch)
            return Opened(folder, branch, "remote" if track else "untracked", remote)
        return await self._branch_off(name, branch, await self._start(None))

    def _existing(self, name: str) -> Opened:
        return Opened(self._folder / name / self._inside, self.ours[name], "existing")

    async def _check_out(self, name: str, branch: str) -> Opened:
        """Two checkouts of one branch would each see the other's commits as changes to undo."""
        if branch not in self.elsewhere and branch not in self.ours.values():
            return Opened(await self._add(name, branch), branch, "local")
        beside = f"{_OUR_BRANCHES}{name}"
        while await self._has(beside):
            beside = f"{_OUR_BRANCHES}{name}-{naming.digest(beside)}"
        folder = await self._add(name, f"refs/heads/{branch}", "--no-track", "-b", beside)
        return Opened(folder, beside, "beside", branch)

    async def _branch_off(self, name: str, branch: str, start: str) -> Opened:
        folder = await self._add(name, start, "--no-track", "-b", branch)
        return Opened(folder, branch, "new", _branch_of(start) or start[:8])

    async def _add(self, name: str, revision: str, *options: str) -> Path:
        if len(self.ours) >= MAX_PER_PROJECT:
            raise UserError(
                f"{self._project.name} has {len(self.ours)} worktrees, and may have no more. "
                "/worktrees removes some."
            )
        root = self._folder / name
        await self._git.output("worktree", "add", "--quiet", *options, str(root), revision)
        return root / self._inside

    async def _start(self, like: Path | None) -> str:
        """Where a new branch begins: where `like` is, or else where the main folder is.

        A branch of the gateway's that has no commits of its own only shows where that once was.
        """
        if like and (branch := self.ours.get(like.name)):
            ref = f"refs/heads/{branch}"
            if not branch.startswith(_OUR_BRANCHES):
                return ref
            if (await self._git.run("merge-base", "--is-ancestor", ref, "HEAD")).code:
                return ref
        commit, ref = (
            await self._git.output("rev-parse", "HEAD", "--symbolic-full-name", "HEAD")
        ).splitlines()
        return ref if _branch_of(ref) else commit

    async def _has(self, branch: str) -> bool:
        return await self._git.knows(f"refs/heads/{branch}")

    async def _remote(self, wanted: str) -> tuple[str, str | None]:
        """The local name for `wanted`, and the fetched branch that it stands for, if any."""
        remotes = (await self._git.output("remote")).split()
        for remote in remotes:
            if wanted.startswith(f"{remote}/") and await self._git.knows(f"refs/remotes/{wanted}"):
                await self._check_name(local := wanted.removeprefix(f"{remote}/"))
                return local, wanted
        named = (f"{remote}/{wanted}" for remote in remotes)
        found = [name for name in named if await self._git.knows(f"refs/remotes/{name}")]
        if len(found) > 1:
            options = " or ".join(f"`@{name}`" for name in found)
            raise UserError(f"Several remotes have that branch. Say which: {options}.")
        return wanted, next(iter(found), None)

    async def _check_name(self, branch: str) -> None:
        plausible = len(branch) <= _MAX_BRANCH and branch.isprintable()
        if (
            not plausible
            or branch in ("HEAD", "@")
            or branch.startswith(("-", "refs/"))
            or (await self._git.run("check-ref-format", f"refs/heads/{branch}")).code
        ):
            raise UserError(f"“{shorten(branch, 60)}” cannot be the name of a branch.")


async def _checkouts(git: Git) -> list[tuple[Path, str | None]]:
    """The real path and the branch of the main folder, and of every worktree."""
    found = []
    for entry in (await git.output("worktree", "list", "--porcelain")).split("\n\n"):
        fields = dict(line.partition(" ")[::2] for line in entry.splitlines())
        if "worktree" in fields:
            found.append((Path(fields["worktree"]), _branch_of(fields.get("branch", ""))))
    return found


def _branch_of(ref: str) -> str | None:
    return ref.removeprefix("refs/heads/") if ref.startswith("refs/heads/") else None
