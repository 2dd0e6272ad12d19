"""Which session an item is for, where that may not be the one that its chat is on."""

import time
from contextlib import suppress
from pathlib import Path

from gateway.base.markdown import code, escape, shorten
from gateway.contract.extension import UserError
from gateway.contract.messages import Button, Incoming
from gateway.contract.views import Address
from gateway.hosts.workspace import Workspace
from gateway.inbox import set_up
from gateway.machines.machines import Machines
from gateway.outbox.outbox import Outbox
from gateway.outbox.progress import ProgressMessages
from gateway.projects import naming
from gateway.sessions.launch import session_project
from gateway.sessions.manager import SessionManager
from gateway.sessions.session import Session
from gateway.store import inbox
from gateway.store.database import Database
from gateway.store.inbox import InjectedPrompt, Item
from gateway.store.outbox import OutboxMessage

_REPEAT_NOTICE_AFTER = 86400


class Router:
    """A refusal is a `UserError`: nothing runs in another project than it was meant for."""

    def __init__(
        self,
        db: Database,
        sessions: SessionManager,
        machines: Machines,
        outbox: Outbox,
        progress: ProgressMessages,
    ) -> None:
        self._db, self._sessions = db, sessions
        self._machines, self._outbox, self._progress = machines, outbox, progress

    async def route(self, item: Item, message: Incoming, *, urgent: bool) -> None:
        """Put the chat on the session that a person's message is for.

        An urgent command, such as /stop, leaves the chat's session only for one that is at work.
        """
        if message.parent:
            await self._open_thread(item, message, Address(item.at.channel, message.parent))
        elif meant := await self._meant_for(item, message, item.at, urgent=urgent):
            session = await self._find(meant)
            is_here = session and session.record.address == item.at
            if not urgent or (session and is_here and session.is_busy):
                await self._return_to(session, item, message)

    async def in_folder(
        self, at: Address, prompt: InjectedPrompt, folder: Path, owner: str | None
    ) -> Session:
        """The chat's latest session in a folder, or a new one. The chat stays where it is."""
        machine = self._machines.of(prompt.machine)
        config = machine.config.current
        agent = prompt.agent or config.agent_of(at.channel)
        project = naming.project_of(config, agent, folder)
        if folder != project.folder and await _is_gone(machine.catalog.workspace(agent, folder)):
            notice = f"runs in the main folder of {project.name}: its worktree has been removed."
            await self._tell_daily(at, prompt, notice)
            folder = project.folder
        # What a confined agent has scheduled must not get another agent's rights.
        only = agent if machine.hosts.plan(agent, folder) else None
        if session := await self._sessions.latest_in(at, machine.name, folder, only):
            return session
        settings = config.agents.get(agent)
        if not (settings and (project.found or project in naming.configured(settings))):
            notice = f"was not run: the config no longer gives {agent} the folder {folder}."
            await self._tell_daily(at, prompt, notice)
            raise UserError("")
        return await self._sessions.start_aside(at, owner, agent, machine.name, folder)

    async def _meant_for(
        self, item: Item, message: Incoming, at: Address, *, urgent: bool = False
    ) -> str | None:
        """The id of the session that got the message before its edit, or wrote what it quotes."""
        if message.revision:
            original = item.key.removesuffix(f":{message.revision}")
            if (result := await self._db.read(inbox.result, original)) and result.session:
                return result.session
        if not (quoted := message.quote and message.quote.id):
            return None
        if entry := await self._outbox.shown_as(at, quoted, wait=not urgent):
            return entry.session
        return await self._progress.session_of(at, quoted, wait=not urgent)

    async def _find(self, session_id: str) -> Session | None:
        """A reply to a child's card or receipt does not put the chat on that child."""
        session = await self._sessions.find(session_id)
        return session and await self._sessions.topmost(session)

    async def _return_to(self, session: Session | None, item: Item, message: Incoming) -> None:
        """As /resume would, and with the same rights."""
        left = await self._sessions.current(item.at)
        if session and session is left:
            return
        if not session:
            raise _refusal("has been deleted", message)
        if session.record.address != item.at:
            raise _refusal("has moved to another chat", message)
        if not self._sessions.is_served(session.record):
            raise _refusal("has an agent that no longer serves this chat", message)
        await self._sessions.switch(session.id, item.at, by=message.sender)
        notice = OutboxMessage(
            f"↪️ Now in {naming.label(session.view.project, session.record)}.",
            ((_back_to(left, session),),) if left else (),
            silent=True,
            key=f"{item.key}:session",
        )
        await self._outbox.post(item.at, notice, session.id)

    async def _open_thread(self, item: Item, message: Incoming, parent: Address) -> None:
        """A thread takes after its parent chat, or after the session whose answer it quotes."""
        meant = await self._meant_for(item, message, parent)
        like = await self._find(meant) if meant else None
        if not (like and like.record.address == parent):
            like = await self._sessions.current(parent)
        session = await self._sessions.open_thread(item.at, parent, message.sender.id, like)
        machine = self._machines.of(session.record.machine if session else None)
        config = machine.config.current
        root = session and naming.worktree_of(config.state_dir, session.view.workspace)
        if not (like and session and root and root.name == naming.chat_worktree(item.at)):
            return
        await self._db.write(set_up.note, item.at)  # Even if this message is refused.
        opened = await machine.worktrees.of_chat(
            session.record.agent,
            session_project(config, session.record),
            item.at,
            like=naming.worktree_of(config.state_dir, like.view.workspace),
        )
        if opened.how == "new":
            text = f"🌿 This thread has a worktree of its own, from {code(opened.start)}."
            await session.post(text, silent=True)

    async def _tell_daily(self, at: Address, prompt: InjectedPrompt, what: str) -> None:
        """Once a day, since a schedule may come up every minute."""
        text = f"⚠️ A prompt from {prompt.author} {what}"
        day = int(time.time() // _REPEAT_NOTICE_AFTER)
        key = f"folder:{at.channel}:{at.chat}:{naming.digest(text)}:{day}"
        await self._outbox.post(at, OutboxMessage(escape(text), key=key))


async def _is_gone(workspace: Workspace) -> bool:
    """While its machine is out of reach, a prompt waits in the session that has this folder."""
    with suppress(ConnectionError):
        return not await workspace.stat()
    return False


def _back_to(left: Session, entered: Session) -> Button:
    same_project = left.view.project == entered.view.project
    name = (left.record.title or "the new session") if same_project else left.view.project
    return Button(f"Back to {shorten(name, 30)}", f"/resume {left.id}")


def _refusal(why: str, message: Incoming) -> UserError:
    kind = "edit" if message.revision else "reply"
    return UserError(
        f"That {kind} was not run: its session {why}. "
        "Send it as a new message if it is for the session that this chat is on."
    )
