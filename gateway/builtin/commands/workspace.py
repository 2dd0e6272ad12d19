"""Commands about the folder in which the agent works."""

import asyncio
import hashlib
import re
from pathlib import Path

from gateway.app.core import Core
from gateway.base.markdown import code, code_block
from gateway.builtin.commands.git import Git
from gateway.builtin.commands.setting import choices
from gateway.config.problems import unknown
from gateway.contract.extension import Command, CommandCall, Extension, Reply, UserError
from gateway.outbox import files as enclosures

_SHOWN_INLINE = 3000
_NEW_FILES_NAMED = 30
_HOST_KEEPS = 2**20
_DIFF = ("diff", "--no-color", "--no-ext-diff", "--no-textconv", "--ignore-submodules=dirty")
_SECRET_FILES = (
    ".env*",
    "*.env",
    "*.key",
    "*.pem",
    "id_*sa",
    "id_ed25519",
    ".netrc",
    ".npmrc",
    ".pypirc",
)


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
            return Reply("\n".join(lines), choices(call, "project", projects))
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
        git = await Git.disarmed(self._context, call.session.workspace)
        listed = await git.output("ls-files", "--others", "--exclude-standard", "-z")
        everything = ("HEAD" if await git.knows("HEAD") else "--cached", "--", ".")
        base = (*everything, *(f":(exclude,glob,icase)**/{name}" for name in _SECRET_FILES))
        withheld = await self._changed(git, everything) - await self._changed(git, base)
        patch = self._context.redact(await git.output(*_DIFF, *base))
        new = [code(name) for name in listed.split("\0") if name]
        more = f" and {len(new) - _NEW_FILES_NAMED} more" if len(new) > _NEW_FILES_NAMED else ""
        notes = f"\n\nNot yet tracked: {', '.join(new[:_NEW_FILES_NAMED])}{more}" if new else ""
        if withheld:
            names = ", ".join(map(code, sorted(withheld)[:_NEW_FILES_NAMED]))
            notes += f"\n\nChanged, but not shown in case of secrets: {names}"
        if not patch:
            return Reply(notes.strip() or "There are no uncommitted changes.")
        if len(patch) <= _SHOWN_INLINE:
            return Reply(code_block(patch, "diff") + notes)
        summary = code_block(await git.output(*_DIFF, "--stat=60,40,25", *base))
        data = patch.encode()
        if len(data) >= _HOST_KEEPS - 1024:
            return Reply(f"{summary}\nThe diff itself is over 1 MiB, and is not sent.{notes}")
        file = await asyncio.to_thread(enclosures.keep, self._context, "changes.diff", data)
        return Reply(summary + notes, files=(file,))

    async def _changed(self, git: Git, what: tuple[str, ...]) -> set[str]:
        return set((await git.output(*_DIFF, "--name-only", "-z", *what)).split("\0")) - {""}

    async def _worktree(self, call: CommandCall, project: Path) -> Path:
        """One for each chat and project, on a branch of its own. Asking again finds the same."""
        at = call.session.address
        chat = re.sub(r"[^\w-]", "-", f"{at.channel}-{at.chat}")
        place = hashlib.sha256(bytes(project)).hexdigest()[:6]
        root = self._context.config.state_dir / "worktrees" / f"{project.name}-{place}" / chat
        git = await Git.disarmed(self._context, project)
        inside = (await git.output("rev-parse", "--show-prefix")).strip()
        if not await asyncio.to_thread((root / ".git").exists):
            branch = f"gateway/{chat}"
            known = await git.knows(branch)
            how = ("--force", str(root), branch) if known else ("-b", branch, str(root))
            await git.output("worktree", "add", *how)
        return root / inside
