"""/project."""

import hashlib
import re
from pathlib import Path

from gateway.api import (
    Command,
    CommandCall,
    Extension,
    Gateway,
    Git,
    Reply,
    SessionOrigin,
    UserError,
    code,
    unknown_name,
)
from gateway.builtin.commands.buttons import choices


class ProjectCommand(Extension):
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        description = "Change folder; add “worktree” for a checkout of its own"
        self.commands = [Command("project", description, self.project)]

    async def project(self, call: CommandCall) -> Reply:
        if not (agent := self._gateway.agents.get(call.session.agent)):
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
            raise UserError(unknown_name("project", name, projects).capitalize())
        folder = projects[name] if name else call.session.workspace
        if worktree:
            if folder not in projects.values():
                raise UserError("This chat has a worktree already.")
            folder = await self._worktree(call, folder)
        origin = SessionOrigin(key=call.id, cause="/project", owner=call.sender.id)
        await self._gateway.session_manager.start(call.session.address, origin, workspace=folder)
        return Reply(f"🆕 New session in {code(str(folder))}. /sessions leads back.")

    async def _worktree(self, call: CommandCall, project: Path) -> Path:
        """One for each chat and project, on a branch of its own. Asking again finds the same."""
        at = call.session.address
        chat = re.sub(r"[^\w-]", "-", f"{at.channel}-{at.chat}")
        digest = hashlib.sha256(bytes(project)).hexdigest()[:6]
        root = self._gateway.state_dir / "worktrees" / f"{project.name}-{digest}" / chat
        workspace = self._gateway.workspace(call.session.agent, project)
        git = await Git.open(workspace)
        inside = (await git.output("rev-parse", "--show-prefix")).strip()
        if not await workspace.stat(root / ".git"):
            branch = f"gateway/{chat}"
            known = await git.knows(branch)
            how = ("--force", str(root), branch) if known else ("-b", branch, str(root))
            await git.output("worktree", "add", *how)
        return root / inside
