"""Turning items of the inbox into prompts, and submitting them to their session."""

import asyncio
import time
from dataclasses import replace
from weakref import WeakSet

from gateway.base.markdown import code
from gateway.config.model import API_CHANNEL, LiveConfig
from gateway.contract.backend import Capability
from gateway.contract.extension import UserError
from gateway.contract.messages import Incoming
from gateway.contract.views import Address
from gateway.inbox import prompt_text
from gateway.inbox.attachments import Downloader, Downloads
from gateway.outbox.outbox import Outbox
from gateway.sessions.launch import attachments_folder
from gateway.sessions.manager import SessionManager
from gateway.sessions.message import Message
from gateway.sessions.session import Session
from gateway.store.inbox import InjectedPrompt, Item
from gateway.store.outbox import OutboxMessage

_SHARED_FOLDER = (
    "⚠️ Another session is at work in this same folder, so their edits may collide. "
    "`/project worktree` gives this chat a checkout of its own."
)


class PromptBuilder:
    """Builds a `Message` from items of the inbox, and submits it to their session.

    A refusal is a `UserError`. One with no text drops the items without a word to the chat.
    """

    def __init__(
        self, config: LiveConfig, sessions: SessionManager, downloader: Downloader, outbox: Outbox
    ) -> None:
        self._config, self._sessions = config, sessions
        self._downloader, self._outbox = downloader, outbox
        self._downloading: dict[Address, asyncio.Timeout] = {}
        self._warned_of_shared_folder: WeakSet[Session] = WeakSet()

    def cancel_downloads(self, at: Address) -> None:
        if (deadline := self._downloading.get(at)) and not deadline.expired():
            deadline.reschedule(0)

    async def submit(
        self, items: list[Item], parts: list[Incoming], text: str, *, admin: bool, queued: bool
    ) -> None:
        """One message of a person, in `parts` if it is an album or a split paste."""
        first, keys = parts[0], [item.key for item in items]
        session = await self._sessions.for_message(items[0].at, first.sender.id)
        command = None if first.revision else prompt_text.split_command(text)
        plain = not any(part.attachments or part.forwarded_from is not None for part in parts)
        if plain and text and not (queued or command or first.revision):
            for_anybody = admin and bool(first.quote)  # By replying, an admin answers for others.
            if await session.answer_in_words(keys, text, first.sender, admin=for_anybody):
                return

        files = await self._download(session, items[0], parts)
        forwarded = any(part.forwarded_from is not None and part.text for part in parts)
        if not (text.strip() or files.usable or forwarded or (plain and first.quote)):
            raise UserError(
                "" if files.notices else "What would you like? /help shows the commands."
            )
        if command and plain:
            self._check_agent_command(session, command[0], admin)
        message = Message(
            key=keys[0],
            other_keys=tuple(keys[1:]),
            text=text if command and plain else prompt_text.compose(parts, text, files.lines),
            words=text,
            command=bool(command and plain),
            sender=first.sender,
            platform_id=first.id if first.quotable else None,
            private=first.private,
            images=tuple(files.images) if session.can(Capability.IMAGES) else (),
            queued=queued,
        )
        if first.revision:
            unlabelled = prompt_text.compose([replace(first, revision=None)], text, files.lines)
            if await session.revise(message, unlabelled):
                return
        warning = self._shared_folder_warning(session)
        await session.submit(message, first.sender.name, text, notice=warning)
        if warning:
            self._warned_of_shared_folder.add(session)

    async def submit_injected(self, item: Item, prompt: InjectedPrompt) -> None:
        if prompt.session:
            session = await self._sessions.find(prompt.session)
            if not session or (session.record.reset_at or 0) > (prompt.since or time.time()):
                raise UserError("")
            if session.record.archived_at:
                notice = f"An archived session was not woken for this: {code(prompt.text[:200])}"
                await self._outbox.post(item.at, OutboxMessage(notice, key=f"{item.key}:archived"))
                raise UserError("")
        else:
            owner = prompt.on_behalf.id if prompt.on_behalf else None
            # An HTTP key may be limited to the agent that an API chat is named for.
            agent = item.at.chat.partition(".")[0] if item.at.channel == API_CHANNEL else None
            if agent is not None and agent not in self._config.current.agents:
                raise UserError(f"There is no agent {agent}.")
            session = await self._sessions.for_message(item.at, owner, agent)
        message = Message(
            key=item.key,
            text=prompt.text,
            # An admin may have moved the session to a channel that does not know this person.
            sender=prompt.on_behalf if session.record.channel == item.at.channel else None,
            waiting_since=item.created_at,
            queued=not prompt.steer,
            silent_if=prompt.silent_if,
            deferrable=prompt.since is not None,
        )
        await session.submit(message, prompt.author, prompt.text)

    def _shared_folder_warning(self, session: Session) -> str:
        shared = session not in self._warned_of_shared_folder and any(
            other is not session
            and other.view.typing
            and other.view.workspace == session.view.workspace
            for other in self._sessions.active()
        )
        return _SHARED_FOLDER if shared else ""

    async def _download(self, session: Session, item: Item, parts: list[Incoming]) -> Downloads:
        attachments = [attachment for part in parts for attachment in part.attachments]
        if not attachments:
            return Downloads()
        folder = attachments_folder(self._config.current, session.id) / str(item.id)
        try:
            async with asyncio.timeout(None) as self._downloading[item.at]:
                files = await self._downloader.fetch(
                    item.at, attachments, session.workspace, folder
                )
        except TimeoutError:
            raise UserError("A message was stopped while its files were being fetched.") from None
        finally:
            del self._downloading[item.at]
        if files.images and not session.can(Capability.IMAGES):
            files.notices.append("This agent takes no images, so it gets only the file's path.")
        if files.notices:
            text = "\n\n".join(files.notices)
            notice = OutboxMessage(text, silent=files.usable, key=f"{item.key}:files")
            await self._outbox.post(item.at, notice)
        return files

    def _check_agent_command(self, session: Session, name: str, admin: bool) -> None:
        config = self._config.current
        agent = config.agents.get(session.record.agent)
        if agent and not admin and name.lower() in config.backends[agent.backend].admin_commands:
            raise UserError(f"Only an admin may use the agent's /{name}.")
