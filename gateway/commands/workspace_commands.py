"""Commands about the folder in which the agent works."""

import asyncio
import hashlib
import re
from pathlib import Path

from gateway.commands.setting_commands import choices
from gateway.config.problems import unknown
from gateway.contract.extension import Command, CommandCall, Extension, Reply, UserError
from gateway.contract.markdown import code, code_block, shorten
from gateway.core import Core
from gateway.delivery import enclosures
from gateway.host.client import Completed, HostError

_GIT_PATIENCE = 45.0
_SHOWN_INLINE = 3000
_NEW_FILES_NAMED = 30
_HOST_KEEPS = 2**20
_DIFF = ("diff", "--no-color", "--no-ext-diff", "--no-textconv")


class WorkspaceCommands(Extension):
    def __init__(self, core: Core) -> None:
        self._core, self._context = core, core.context
        self.commands = [
            Command(
                "project", "Change folder; add “worktree” for a checkout of its own", self.project
            ),
            Command("diff", "Show the uncommitted changes in the workspace", self.diff),
        ]

    async def project(self, call: CommandCall) -> Reply:
        if not (agent := self._context.config.agents.get(call.session.agent)):
            raise UserError("This session's agent is no longer configured. Begin afresh with /new.")
        projects = {"default": agent.workspace} | agent.projects
        words = call.text.split()
        if not words:
            lines = [f"Working in {code(str(call.session.workspace))}.", ""]
            lines += [f"- {code(name)}: {code(str(folder))}" for name, folder in projects.items()]
            return Reply("\n".join(lines), choices("project", projects))
        worktree = words[-1] == "worktree"
        name = " ".join(words[:-1] if worktree else words)
        if name and name not in projects:
            raise UserError(unknown("project", name, projects).capitalize())
        folder = projects[name] if name else call.session.workspace
        if worktree:
            if folder not in projects.values():
                raise UserError("This chat has a worktree already.")
            folder = await self._worktree(call, folder)
        await self._core.catalog.begin(
            await self._core.registry.get(call.session.id),
            "/project",
            workspace=None if folder == agent.workspace else str(folder),
            request=call.id,
            owner=call.sender.id,
        )
        return Reply(f"🆕 New session in {code(str(folder))}. /sessions leads back.")

    async def diff(self, call: CommandCall) -> Reply | str:
        folder = call.session.workspace
        listed = await self._git(folder, "ls-files", "--others", "--exclude-standard", "-z")
        has_commits = not (await self._run(folder, "rev-parse", "--verify", "-q", "HEAD")).code
        base = ("HEAD" if has_commits else "--cached", "--", ".")
        patch = self._context.redact(await self._git(folder, *_DIFF, *base))
        new = [code(name) for name in listed.split("\0") if name]
        more = f" and {len(new) - _NEW_FILES_NAMED} more" if len(new) > _NEW_FILES_NAMED else ""
        untracked = f"\n\nNot yet tracked: {', '.join(new[:_NEW_FILES_NAMED])}{more}" if new else ""
        if not patch:
            return Reply(untracked.strip() or "There are no uncommitted changes.")
        if len(patch) <= _SHOWN_INLINE:
            return Reply(code_block(patch, "diff") + untracked)
        summary = code_block(await self._git(folder, *_DIFF, "--stat=60,40,25", *base))
        data = patch.encode()
        if len(data) >= _HOST_KEEPS - 1024:
            return Reply(f"{summary}\nThe diff itself is over 1 MiB, and is not sent.{untracked}")
        file = await asyncio.to_thread(enclosures.keep, self._context, "changes.diff", data)
        return Reply(summary + untracked, files=(file,))

    async def _worktree(self, call: CommandCall, project: Path) -> Path:
        """One for each chat and project, on a branch of its own. Asking again finds the same."""
        at = call.session.address
        chat = re.sub(r"[^\w-]", "-", f"{at.channel}-{at.chat}")
        place = hashlib.sha256(bytes(project)).hexdigest()[:6]
        root = self._context.config.state_dir / "worktrees" / f"{project.name}-{place}" / chat
        inside = (await self._git(project, "rev-parse", "--show-prefix")).strip()
        if not await asyncio.to_thread((root / ".git").exists):
            branch = f"gateway/{chat}"
            known = not (await self._run(project, "rev-parse", "--verify", "-q", branch)).code
            how = ("--force", str(root), branch) if known else ("-b", branch, str(root))
            await self._git(project, "worktree", "add", *how)
        return root / inside

    async def _git(self, folder: Path, *arguments: str) -> str:
        done = await self._run(folder, *arguments)
        if done.timed_out:
            raise UserError(f"git {arguments[0]} did not finish in time.")
        if done.code:
            raise UserError(f"git {arguments[0]} failed: {shorten(done.stderr.strip(), 300)}")
        return done.stdout

    async def _run(self, folder: Path, *arguments: str) -> Completed:
        # The agent may have written the repository's config; looking must not run what that names.
        argv = ["git", "--no-optional-locks", "-c", "core.fsmonitor=false", *arguments]
        env = self._context.config.environment(None)
        try:
            return await self._context.host.run(
                argv, cwd=str(folder), env=env, timeout=_GIT_PATIENCE
            )
        except HostError as error:
            raise UserError(f"git could not run: {error}") from None
