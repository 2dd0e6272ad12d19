"""Running git in a folder whose config and hooks the agent may have written."""

from pathlib import Path

from gateway.app.context import Context
from gateway.base.markdown import shorten
from gateway.contract.extension import UserError
from gateway.hosts.client import Completed, HostError

_PATIENCE = 45.0
_FILTER_COMMANDS = r"^filter\..*\.(clean|smudge|process|required)$"


class Git:
    """Nobody approves these commands, so they run no program that the repository names."""

    def __init__(self, context: Context, folder: Path) -> None:
        self._context, self._folder = context, folder
        self._overrides = {"core.fsmonitor": "false", "core.hooksPath": "/dev/null"}

    @classmethod
    async def disarmed(cls, context: Context, folder: Path) -> "Git":
        git = cls(context, folder)
        listed = await git.run(
            "config", "-z", "--show-scope", "--name-only", "--get-regexp", _FILTER_COMMANDS
        )
        fields = listed.stdout.split("\0")
        for scope, key in zip(fields[::2], fields[1::2], strict=False):
            if scope in ("local", "worktree"):
                git._overrides[key] = ""
        return git

    async def knows(self, revision: str) -> bool:
        return not (await self.run("rev-parse", "--verify", "-q", revision)).code

    async def output(self, *arguments: str) -> str:
        done = await self.run(*arguments)
        if done.timed_out:
            raise UserError(f"git {arguments[0]} did not finish in time.")
        if done.code:
            raise UserError(f"git {arguments[0]} failed: {shorten(done.stderr.strip(), 300)}")
        return done.stdout

    async def run(self, *arguments: str) -> Completed:
        env = self._context.config.environment(None)
        env["GIT_CONFIG_COUNT"] = str(len(self._overrides))
        for number, (key, value) in enumerate(self._overrides.items()):
            env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        argv = ["git", "--no-optional-locks", *arguments]
        try:
            return await self._context.host.run(
                argv, cwd=str(self._folder), env=env, timeout=_PATIENCE
            )
        except HostError as error:
            raise UserError(f"git could not run: {error}") from None
