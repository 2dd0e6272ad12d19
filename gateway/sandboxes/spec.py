"""From the config to all that one sandbox may read, write and reach."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from urllib.parse import urlsplit

from gateway.base import proxies
from gateway.config import places
from gateway.config.launches import unconfined_launch
from gateway.config.model import Config
from gateway.contract.backend import LaunchError
from gateway.contract.sandbox import Needs, SandboxSpec
from gateway.contract.settings import ADDRESS, Confinement
from gateway.host.paths import runtime_dir
from gateway.hosts.supervision import host_environment
from gateway.links.bridge import default_root
from gateway.projects import naming
from gateway.sandboxes import home, programs
from gateway.sandboxes.paths import Resolver, homes
from gateway.sandboxes.plan import Plan, attachments

_PORTS = {"http": 80, "https": 443}


class SpecBuilder:
    """Also makes the folders that the sandbox needs. It blocks, and raises `LaunchError`."""

    def __init__(self, config: Config, plan: Plan) -> None:
        self.warnings: list[str] = []  #: What the config asks for and does not get.
        self._config, self._plan, self._agent = config, plan, config.agents[plan.agent]
        self._confine = self._agent.confine or Confinement()
        self._resolver = Resolver(config)
        self._real = self._resolver.real
        # A mask on the file alone would be lost when an editor replaces the file.
        self._config_folders = {self._real(config.path.parent), self._real(config.path).parent}
        own = [config.state_dir, places.last_good_dir(), runtime_dir(), default_root()]
        if config.machine:  # Other gateways have hosts there too, and it may run one of its own.
            own += [config.state_dir.parent, places.default_state_dir()]
        self._own = [*map(self._real, own)]

    def build(self, needs: Needs, scratch: Path) -> SandboxSpec:
        config, plan, resolver = self._config, self._plan, self._resolver
        env = host_environment()
        env["PATH"] = resolver.search_path(env.get("PATH", os.defpath))
        folders, readable, git_folder = self._workspace()
        code = [*map(self._real, programs.gateway_code())]
        search = config.environment(plan.agent).get("PATH", os.defpath)
        host_folder = self._made(plan.host_folder(config.state_dir))
        host_folder.touch()  # Its age says when it is deleted.
        write = [*folders, *self._homes(env), host_folder, *self._listed_to_write()]
        read = [*readable, *code, *programs.files_of(needs.programs, search, resolver)]
        read += [self._made(attachments(config, plan.agent, plan.folder))]
        read += self._listed(self._confine.read)
        if exposed := self._config_folders & {Path("/"), *read, *write}:
            raise LaunchError(
                f"the config file is in {min(exposed)}, which its sandbox has to open. "
                "Move it to a folder of its own."
            )
        private = {*self._own, *self._config_folders, *config.protected, Path.home()}
        others = {p for p in self._projects() if not any(map(p.is_relative_to, folders))}
        # Listed under `read`, another project must not become writable by a folder around it.
        only_read = [p for p in others.intersection(read) if not _holds_any(p, write)]
        variables = config.environment(None) | self._agent.env
        return SandboxSpec(
            read=_existing(read),
            write=_existing(write),
            hidden=_existing({*map(_real_path, private), *others} - {*read, *write}),
            read_only=_existing([*code, *only_read, *self._git_settings(folders[0], git_folder)]),
            links=resolver.links,
            network=[*self._addresses(needs), *self._confine.network],
            memory=self._confine.memory,
            processes=self._confine.processes,
            env=env,
            proxies={name: value for name, value in variables.items() if proxies.is_variable(name)},
            scratch=scratch,
            state_dir=config.state_dir,
        )

    def _workspace(self) -> tuple[list[Path], list[Path], Path | None]:
        """The folders to write, those to read, and the repository's `.git` if it is among them.

        That is the configured project's own: a worktree's `.git` says whatever the agent likes.
        """
        config, folder = self._config, self._plan.folder
        # The sandbox that makes and removes a project's worktrees has the folder of them all.
        has_all_worktrees = folder.parent == config.state_dir / "worktrees"
        worktree = folder / "any" if has_all_worktrees else folder
        project = self._real(naming.project_of(config, self._plan.agent, worktree).folder)
        real = self._made(folder) if has_all_worktrees else self._real(folder)
        if not real.is_dir():
            raise LaunchError(f"its workspace {folder} does not exist.")
        if _real_path(Path.home()).is_relative_to(real):
            raise LaunchError(
                f"its workspace {folder} holds the account's home, which a confined agent must "
                "not reach. Give it a project's folder."
            )
        if self._is_ours(real) and not folder.is_relative_to(config.state_dir / "worktrees"):
            raise LaunchError(f"its workspace {folder} is among the gateway's own files.")
        git = project / ".git"
        if git.is_symlink() or not git.is_dir():
            return [real], [project] if has_all_worktrees else [], None
        return [real, *([git] if real != project else [])], [project] * has_all_worktrees, git

    def _git_settings(self, folder: Path, git_folder: Path | None) -> Iterator[Path]:
        """What git would run for the repository's owner."""
        if git_folder:
            if not (hooks := git_folder / "hooks").is_symlink():
                hooks.mkdir(exist_ok=True)
            found = (hooks, git_folder / "config", folder / ".git")
            yield from (path for path in found if path != git_folder and not path.is_symlink())

    def _homes(self, env: dict[str, str]) -> Iterator[Path]:
        config = self._config
        own, *named = homes(config, self._plan.agent)
        home.create(own, env)
        yield self._real(own)
        launches = (unconfined_launch(config, name) for name in config.agents_here) if named else ()
        shared = [_real_path(Path(backend.home(launch))) for backend, launch in launches]
        for folder in map(self._real, named):
            if _holds_any(folder, [*shared, Path.home()]) or self._is_ours(folder):
                raise LaunchError(
                    f"its `env` makes {folder} its home, which is also used outside the sandbox. "
                    "Remove that variable, and it gets a home of its own."
                )
            yield self._made(folder)

    def _listed(self, paths: Iterable[Path]) -> Iterator[Path]:
        for path in paths:
            real = self._real(path)
            if self._is_ours(real) or real in self._config_folders:
                self.warnings.append(f"{path} stays closed: it holds the gateway's own files.")
            elif not real.exists():
                self.warnings.append(f"{path} is listed in the config, and does not exist.")
            else:
                yield real

    def _listed_to_write(self) -> Iterator[Path]:
        for real in self._listed(self._confine.write):
            if real == _real_path(Path.home()):
                self.warnings.append(
                    f"{real} stays closed: the agent could write its .profile. "
                    "List the folders in it that the agent needs."
                )
            else:
                yield real

    def _projects(self) -> Iterator[Path]:
        """Every agent's projects and homes, which even a folder that is opened does not open."""
        for name, agent in self._config.agents_here.items():
            found = [git.parent for root in agent.project_roots for git in root.glob("*/.git")]
            own = homes(self._config, name) if agent.confine else []
            yield from map(_real_path, (agent.workspace, *agent.projects.values(), *found, *own))

    def _addresses(self, needs: Needs) -> Iterator[str]:
        for url in filter(None, (*needs.addresses, self._plan.tools_url)):
            if address := _address(url):
                yield address
            else:
                self.warnings.append("Its model's address is no host's name, and stays closed.")

    def _is_ours(self, real: Path) -> bool:
        return any(map(real.is_relative_to, (*self._own, *self._config.protected)))

    def _made(self, folder: Path) -> Path:
        (real := self._real(folder)).mkdir(parents=True, exist_ok=True)
        return real


def _address(url: str) -> str | None:
    """`HOST:PORT`, of a URL or of that itself."""
    try:
        parts = urlsplit(url if "//" in url else f"https://{url}")
        host, port = parts.hostname or "", parts.port or _PORTS.get(parts.scheme)
    except ValueError:
        return None
    address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    return address if ADDRESS.fullmatch(address) else None


def _holds_any(folder: Path, paths: Iterable[Path]) -> bool:
    return any(path.is_relative_to(folder) for path in paths)


def _real_path(path: Path) -> Path:
    """For what is only ever hidden, where a link can do no harm."""
    return Path(os.path.realpath(path))


def _existing(paths: Iterable[Path]) -> list[Path]:
    return sorted(filter(os.path.exists, set(paths)))
