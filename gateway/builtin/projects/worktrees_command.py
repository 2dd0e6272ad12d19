"""/worktrees."""

import asyncio
import time
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from gateway.base.markdown import code, escape, shorten
from gateway.base.tasks import describe
from gateway.base.wording import ago, format_count, prose
from gateway.builtin.commands.shell import table as shell_commands
from gateway.contract.extension import Command, CommandCall, Extension, Reply, UserError
from gateway.contract.messages import Button, in_rows
from gateway.contract.sessions import SessionOrigin
from gateway.hosts.client import HostError
from gateway.machines.machine import Machine
from gateway.machines.machines import Machines
from gateway.projects import naming
from gateway.projects.worktrees import MAX_PER_PROJECT, Contents, Worktree
from gateway.sessions.manager import SessionManager
from gateway.sessions.terminal import OpenTerminal
from gateway.store import sessions
from gateway.store.database import Database
from gateway.store.sessions import ListedSession

_LISTED = 15
_NAMED_FILES = 5
_READ_AT_ONCE = 4
_UNUSED = "unused"
_UNUSED_AFTER = 3600

_Found = tuple[Worktree, list[ListedSession]]


@dataclass(frozen=True, slots=True)
class _Entry:
    """A worktree, with what it holds and who works there."""

    worktree: Worktree
    contents: Contents | str  #: Or why git cannot tell.
    sessions: list[ListedSession]  #: The most recently used first.

    @property
    def name(self) -> str:
        branch = self.contents.branch if isinstance(self.contents, Contents) else None
        return f"{escape(self.worktree.project.name)} · {code(branch or self.worktree.root.name)}"

    @property
    def is_unused(self) -> bool:
        empty = isinstance(self.contents, Contents) and not self.contents.holds_work
        return empty and time.time() - _used_at(self.sessions) > _UNUSED_AFTER


class WorktreesCommand(Extension):
    """Removal always asks first, and the answer holds only while the worktree stays as it was."""

    def __init__(self, db: Database, machines: Machines, sessions: SessionManager) -> None:
        self._db, self._machines, self._sessions = db, machines, sessions
        self.commands = [Command("worktrees", "List and remove worktrees", self.worktrees)]

    async def worktrees(self, call: CommandCall) -> Reply | str:
        try:
            match call.text.split():
                case ["remove", key, *seen]:
                    return await self._remove(call, key, "".join(seen))
                case ["after", skipped, *name] if skipped.isdecimal() and len(skipped) < 5:
                    return await self._listing(call, " ".join(name), int(skipped))
                case _:
                    return await self._listing(call, call.text, 0)
        except (OSError, HostError) as error:
            raise UserError(f"The worktrees cannot be read: {describe(error)}") from None

    async def _listing(self, call: CommandCall, name: str, skipped: int) -> Reply | str:
        found = [
            f for f in await self._find(call) if name.casefold() in f[0].project.name.casefold()
        ]
        if not (entries := await self._inspect(call, found[skipped : skipped + _LISTED])):
            which = "such " if name or skipped else ""
            return f"There are no {which}worktrees. “/project NAME worktree” makes one."
        lines, buttons = [], []
        for number, entry in enumerate(entries, skipped + 1):
            lines.append(f"{number}. {await self._line(call, entry)}")
            buttons.append(Button(f"🗑 {number}", f"/worktrees remove {_key(entry.worktree)}"))
        last_row, shown = [], skipped + len(entries)
        if more := len(found) - shown:
            last_row.append(Button(f"{more} more", f"/worktrees after {shown} {name}".strip()))
        if more or any(entry.is_unused and _may_remove(call, entry) for entry in entries):
            last_row.append(Button("Remove the unused", f"/worktrees remove {_UNUSED}"))
        fitting = [button for button in last_row if button.fits]
        return Reply("\n".join(lines), in_rows(buttons, 5) + in_rows(fitting, 2))

    async def _line(self, call: CommandCall, entry: _Entry) -> str:
        root, used_at = entry.worktree.root, _used_at(entry.sessions)
        parts = [
            entry.name,
            escape(await self._title(call, entry)),
            "current" if call.session.workspace.is_relative_to(root) else "",
            "working" if self._is_at_work(entry) else "",
            _summary(entry.contents),
            ago(used_at) if used_at else "",
        ]
        return " · ".join(filter(None, parts))

    async def _title(self, call: CommandCall, entry: _Entry) -> str:
        """Of the latest session there that the caller, and whoever reads along, may know of."""
        at = call.session.address
        for record in (listed.record for listed in entry.sessions if listed.record.title):
            if record.address == at or (call.admin and call.private):
                return record.title
            theirs = (record.channel, record.owner) == (at.channel, call.sender.id)
            if theirs and (call.private or not (await self._sessions.get(record.id)).private):
                return record.title
        return ""

    async def _remove(self, call: CommandCall, key: str, seen: str) -> Reply | str:
        found = await self._find(call)
        if key == _UNUSED:
            entries = await self._inspect(call, found[-MAX_PER_PROJECT:])
            entries = [e for e in entries if e.is_unused and _may_remove(call, e)]
            entries = [e for e in entries if not self._is_at_work(e)][-_LISTED:]
        else:
            entries = await self._inspect(call, [f for f in found if _key(f[0]) == key])
            for entry in entries:
                await self._check(call, entry)
        if not entries:
            return "No worktree is unused." if key == _UNUSED else "That worktree is gone."
        if seen != (state := _state(entries)):
            return _question(entries, f"/worktrees remove {key} {state}", again=bool(seen))
        lines = []
        for entry in entries:
            try:
                lines.append(await self._remove_one(call, entry))
            except UserError as error:
                lines.append(f"⚠️ {entry.name} stays. {prose(str(error))}")
        return Reply("\n".join(lines))

    async def _remove_one(self, call: CommandCall, entry: _Entry) -> str:
        worktree, agent = entry.worktree, call.session.agent
        # No agent starts in the worktree while the lock is held, and none is left running.
        async with self._machine(call).worktrees.lock(worktree.project):
            now = _Entry(worktree, entry.contents, (await self._sessions_in(call))[worktree.root])
            contents = await self._check(call, now)
            for listed in now.sessions:
                if session := self._sessions.loaded(listed.record.id):
                    await session.close()
            kept = await self._machine(call).worktrees.remove(agent, worktree, contents)
        line = f"🗑 Removed {entry.name}." + (f" Its commits stay on {code(kept)}." if kept else "")
        if call.session.workspace.is_relative_to(worktree.root):
            origin = SessionOrigin(key=call.id, cause="/worktrees", owner=call.sender.id)
            at, project = call.session.address, worktree.project
            await self._sessions.start(at, origin, workspace=project.folder)
            line += f"\n🆕 New session in the main folder of **{escape(project.name)}**."
        return line

    async def _check(self, call: CommandCall, entry: _Entry) -> Contents:
        """What a worktree holds, if it may be removed now."""
        if not _may_remove(call, entry):
            raise UserError("Only an admin, or whoever began all its sessions, may remove it.")
        if isinstance(entry.contents, str):
            raise UserError(f"There is no telling what that worktree holds: {entry.contents}")
        if self._is_at_work(entry):
            raise UserError("A session is at work in that worktree. Let it finish, or stop it.")
        in_shell = {session for _, session, _ in await self._db.read(shell_commands.unanswered)}
        if any(listed.record.id in in_shell for listed in entry.sessions):
            raise UserError("A /sh command runs in that worktree. Let it finish, or stop it.")
        if service := await self._service_in(call, entry.worktree):
            raise UserError(f"The service {service} runs in that worktree. Stop it first.")
        return entry.contents

    def _machine(self, call: CommandCall) -> Machine:
        return self._machines.of(call.session.machine)

    def _is_at_work(self, entry: _Entry) -> bool:
        state_dir = self._machines.own.config.current.state_dir
        ids = [listed.record.id for listed in entry.sessions]
        views = [session.view for id in ids if (session := self._sessions.loaded(id))]
        return any(v.state not in ("stopped", "idle") or v.background for v in views) or any(
            OpenTerminal.of(state_dir, id) for id in ids
        )

    async def _service_in(self, call: CommandCall, worktree: Worktree) -> str | None:
        """A service is known by its folder's real path, which ends as the worktree's does."""
        ending = "/{}/{}/".format(*worktree.root.parts[-2:])
        for service in (await self._machine(call).services.request("service.list"))["services"]:
            ended = service["state"] in ("exited", "failed")
            if ending in f"{service['workspace']}/" and not ended:
                return str(service["name"])
        return None

    async def _find(self, call: CommandCall) -> list[_Found]:
        """The agent's worktrees, the most recently used first."""
        found, within = (
            await self._machine(call).worktrees.listing(call.session.agent),
            await self._sessions_in(call),
        )
        found.sort(key=lambda worktree: _used_at(within[worktree.root]), reverse=True)
        return [(worktree, within[worktree.root]) for worktree in found]

    async def _sessions_in(
        self, call: CommandCall
    ) -> defaultdict[Path | None, list[ListedSession]]:
        """By the root of each worktree."""
        state_dir = self._machine(call).config.current.state_dir
        below = state_dir / "worktrees"
        listed = await self._db.read(sessions.listing, archived=None, below=below, limit=-1)
        within: defaultdict[Path | None, list[ListedSession]] = defaultdict(list)
        for entry in sorted(listed, key=lambda entry: entry.used_at, reverse=True):
            within[naming.worktree_of(state_dir, Path(entry.record.workspace or ""))].append(entry)
        return within

    async def _inspect(self, call: CommandCall, found: list[_Found]) -> list[_Entry]:
        slots = asyncio.Semaphore(_READ_AT_ONCE)

        async def inspect(worktree: Worktree, listed: list[ListedSession]) -> _Entry:
            try:
                async with slots:
                    contents = await self._machine(call).worktrees.contents(
                        call.session.agent, worktree
                    )
            except UserError as error:
                return _Entry(worktree, str(error), listed)
            return _Entry(worktree, contents, listed)

        return await asyncio.gather(*(inspect(*each) for each in found))


def _question(entries: list[_Entry], data: str, *, again: bool) -> Reply:
    lines = ["Something has changed since you were asked.", ""] if again else []
    held = [entry.contents for entry in entries if isinstance(entry.contents, Contents)]
    if len(entries) == 1:
        lines.append(f"Remove the worktree {entries[0].name}?")
    else:
        lines += [f"Remove these {len(entries)} worktrees?", ""]
        lines += [*(f"- {entry.name}" for entry in entries), ""]
    changed = [file for contents in held for file in contents.changed]
    submodules = any(contents.submodules for contents in held)
    if changed:
        lines.append(f"⚠️ **Uncommitted changes will be lost for good:** {_files(changed)}.")
    if submodules:
        lines.append("⚠️ **Whatever is only in its submodules will be lost for good.**")
    if unmerged := sum(contents.unmerged for contents in held):
        lines.append(f"{format_count(unmerged, 'unmerged commit')} will stay, on a branch.")
    if not any(contents.holds_work for contents in held):
        lines.append("Nothing there is uncommitted or unmerged.")
    if ignored := list(dict.fromkeys(file for contents in held for file in contents.ignored)):
        lines.append(f"Files that git ignores go too: {_files(ignored)}.")
    label = "Remove, and lose the changes" if changed or submodules else "Remove"
    return Reply("\n".join(lines), ((Button(label, data),),))


def _summary(contents: Contents | str) -> str:
    if isinstance(contents, str):
        return "⚠️ unreadable"
    counts = (len(contents.changed), "changed file"), (contents.unmerged, "unmerged commit")
    return ", ".join(format_count(count, noun) for count, noun in counts if count) or "clean"


def _files(names: list[str]) -> str:
    more = f" and {len(names) - _NAMED_FILES} more" if len(names) > _NAMED_FILES else ""
    return ", ".join(code(shorten(name, 60)) for name in names[:_NAMED_FILES]) + more


def _may_remove(call: CommandCall, entry: _Entry) -> bool:
    owners = {(listed.record.channel, listed.record.owner) for listed in entry.sessions}
    return call.admin or owners == {(call.session.address.channel, call.sender.id)}


def _used_at(listed: list[ListedSession]) -> float:
    return listed[0].used_at if listed else 0


def _key(worktree: Worktree) -> str:
    return naming.digest(worktree.root, 10)


def _state(entries: list[_Entry]) -> str:
    """Changes with whatever a question told, and with each further turn in those worktrees."""
    told = [(entry.worktree.root, entry.contents, _used_at(entry.sessions)) for entry in entries]
    return naming.digest(repr(told), 10)
