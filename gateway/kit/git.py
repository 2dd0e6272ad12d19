"""Running git in a folder whose config and hooks the agent may have written."""

from collections.abc import Container, Mapping
from typing import Self

from gateway.base.markdown import shorten
from gateway.contract.extension import UserError
from gateway.host.results import CompletedProcess
from gateway.hosts.workspace import Workspace

_TIMEOUT = 45.0
_FILTER_COMMANDS = r"^filter\..*\.(clean|smudge|process|required)$"


class Git:
    """Runs git with the repository's hooks and filters off: nobody approves these commands."""

    def __init__(self, workspace: Workspace, env: Mapping[str, str] | None = None) -> None:
        self._workspace = workspace
        self._env = env or {}
        self._overrides = {"core.fsmonitor": "false", "core.hooksPath": "/dev/null"}

    @classmethod
    async def open(cls, workspace: Workspace, env: Mapping[str, str] | None = None) -> Self:
        """Also switch off the filters that the repository's own config defines."""
        git = cls(workspace, env)
        listed = await git.run(
            "config", "-z", "--show-scope", "--name-only", "--get-regexp", _FILTER_COMMANDS
        )
        fields = listed.stdout.split("\0")
        for scope, key in zip(fields[::2], fields[1::2], strict=False):
            if scope in ("local", "worktree"):
                git._overrides[key] = ""
        return git

    async def knows(self, revision: str) -> bool:
        """Whether the revision names anything."""
        return not (await self.run("rev-parse", "--verify", "-q", revision)).code

    async def output(self, *arguments: str, good_codes: Container[int | None] = (0,)) -> str:
        """What the command prints. If it fails, a `UserError` gives git's reason."""
        done = await self.run(*arguments)
        name = next(word for word in arguments if word != "-c" and "=" not in word)
        if done.timed_out:
            raise UserError(f"git {name} did not finish in time.")
        if done.code not in good_codes:
            raise UserError(f"git {name} failed: {shorten(done.stderr.strip(), 300)}")
        return done.stdout

    async def run(self, *arguments: str) -> CompletedProcess:
        """Run a command, whatever its exit code."""
        env = {**self._env, "GIT_CONFIG_COUNT": str(len(self._overrides))}
        for number, (key, value) in enumerate(self._overrides.items()):
            env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        argv = ["git", "--no-optional-locks", *arguments]
        try:
            return await self._workspace.run(argv, env=env, timeout=_TIMEOUT)
        except OSError as error:
            raise UserError(f"git could not run: {error}") from None
