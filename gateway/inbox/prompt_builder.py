"""Turning items of the inbox into prompts, and submitting them to their session."""

import asyncio
import re
import time
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from gateway.base.markdown import code, escape
from gateway.config.model import API_CHANNEL, LiveConfig
from gateway.contract.backend import Capability
from gateway.contract.extension import UserError
from gateway.contract.messages import Attachment, Incoming, Quote
from gateway.contract.views import Address
from gateway.inbox import prompt_text
from gateway.inbox.attachments import Downloader, Downloads, uploaded
from gateway.inbox.parts import is_forward
from gateway.inbox.routing import Router
from gateway.inbox.shared_folders import SharedFolders
from gateway.outbox.outbox import Outbox
from gateway.sessions.events import Stepped
from gateway.sessions.manager import SessionManager
from gateway.sessions.message import Message
from gateway.sessions.session import Session
from gateway.store.inbox import InjectedPrompt, Item
from gateway.store.outbox import OutboxMessage

#: Longer forwards go in a file, since a prompt that overflows the model ends the conversation.
_MAX_FORWARDED = 100_000
_INDENT = re.compile(r"^[ \t]+", re.MULTILINE)  # Markdown would drop it.
_EMPTY = "What would you like? /help shows the commands."
_UNREADABLE = (
    "This bot cannot read that kind of message, so the agent did not get it. "
    "Send it as text, a picture or a file."
)
_PARTLY_UNREADABLE = "⚠️ This bot cannot read part of that message. The agent gets the rest."
_QUOTE_LEFT_OUT = (
    "The agent's commands take only your own words, so the quoted message is left out."
)


class _Card(NamedTuple):
    session: Session
    key: str  #: In the outbox.


class PromptBuilder:
    """Builds a `Message` from items of the inbox, and submits it to their session.

    A refusal is a `UserError`. One with no text drops the items without a word to the chat.
    """

    def __init__(
        self,
        config: LiveConfig,
        sessions: SessionManager,
        router: Router,
        downloader: Downloader,
        outbox: Outbox,
    ) -> None:
        self._config, self._sessions, self._router = config, sessions, router
        self._downloader, self._outbox = downloader, outbox
        self._downloading: dict[Address, asyncio.Timeout] = {}
        self._shared_folders = SharedFolders()

    def stepped(self, event: Stepped) -> None:
        if session := self._sessions.loaded(event.session):
            self._shared_folders.note(session)

    def cancel_downloads(self, at: Address) -> None:
        if (deadline := self._downloading.get(at)) and not deadline.expired():
            deadline.reschedule(0)

    async def submit(
        self, items: list[Item], parts: list[Incoming], text: str, *, admin: bool, queued: bool
    ) -> None:
        """One message of a person, in `parts` if it is an album, a split paste or has forwards."""
        item, first, keys = items[0], parts[0], [item.key for item in items]
        session = await self._sessions.for_message(item.at, first.sender.id)
        plain = not any(p.attachments or p.unreadable or is_forward(p) for p in parts)
        text = session.as_the_agent_spells(text)
        command = prompt_text.split_command(text) if plain and not first.revision else None
        # A command takes no quotation, so in a reply only a name that the agent lists is one.
        if command and prompt_text.quotes(parts) and not session.has_command(command[0]):
            command = None
        may_answer = not (queued or command or first.revision)
        askers = await self._askers(item.at, first, session) if may_answer else []
        card = await self._card_denied_by(item.at, first, askers)
        if card:
            session, parts = card.session, [replace(part, quote=None) for part in parts]
        elif plain and text:
            for_anybody = admin and bool(first.quote)  # By replying, an admin answers for others.
            for asker in askers:
                if await asker.answer_in_words(keys, text, first.sender, admin=for_anybody):
                    return
        images: list[tuple[str, str]] = []
        if command:
            self._check_agent_command(session, command[0], admin)
            if first.quote:
                await self._tell(item, "quote", _QUOTE_LEFT_OUT)
            prompt = text
        else:
            prompt, images = await self._compose(session, item, parts, text)
        if any(map(is_forward, parts)):
            keys.reverse()  # A recalled comment has been sent under its key, which is good once.
        message = Message(
            key=keys[0],
            other_keys=tuple(keys[1:]),
            text=prompt,
            words=text,
            command=bool(command),
            sender=first.sender,
            platform_id=first.id if first.quotable else None,
            private=first.private,
            images=tuple(images) if session.can(Capability.IMAGES) else (),
            queued=queued,
        )
        if card:
            await session.deny_by_reply(card.key, message, plain=plain)
            return
        if first.revision and await session.revise(message, prompt_text.unedited(prompt)):
            return
        warning = self._shared_folders.warning(session)
        title = text or first.text  # Without a comment, the first forward's words.
        await session.submit(message, first.sender.name, title, notice=warning)
        if warning:
            self._shared_folders.warned(session)

    async def submit_injected(self, item: Item, prompt: InjectedPrompt) -> None:
        owner = prompt.on_behalf.id if prompt.on_behalf else None
        if prompt.session:
            session = await self._sessions.find(prompt.session)
            if not session or (session.record.reset_at or 0) > (prompt.since or time.time()):
                raise UserError("That session has been deleted." if prompt.in_person else "")
            if session.record.archived_at and not prompt.in_person:
                notice = f"An archived session was not woken for this: {code(prompt.text[:200])}"
                await self._outbox.post(item.at, OutboxMessage(notice, key=f"{item.key}:archived"))
                raise UserError("")
        elif prompt.workspace:
            session = await self._router.in_folder(item.at, prompt, Path(prompt.workspace), owner)
        else:
            # An HTTP key may be limited to the agent that an API chat is named for.
            agent = item.at.chat.partition(".")[0] if item.at.channel == API_CHANNEL else None
            if agent is not None and agent not in self._config.current.agents:
                raise UserError(f"There is no agent {agent}.")
            session = await self._sessions.for_message(item.at, owner, agent)
        files = await uploaded(session.files, prompt.files)
        message = Message(
            key=item.key,
            text="\n".join(filter(None, [prompt.text, *files.lines.values()])),
            words=prompt.text if prompt.files else None,
            images=tuple(files.images) if session.can(Capability.IMAGES) else (),
            # An admin may have moved the session to a channel that does not know this person.
            sender=prompt.on_behalf if session.record.channel == item.at.channel else None,
            waiting_since=item.created_at,
            queued=not prompt.steer,
            silent_if=prompt.silent_if,
            deferrable=prompt.since is not None,
        )
        names = [file.name for file in files.lines]
        title = prompt_text.without_labels(prompt.text) or ", ".join(names)
        notice = _as_shown_in_chat(prompt, names) if prompt.in_person else ""
        await session.submit(message, prompt.author, title, notice=notice)

    async def _askers(self, at: Address, reply: Incoming, session: Session) -> list[Session]:
        """Whose open asks a message may answer: the session's, and those of its children.

        A reply to a child's message is for that child alone.
        """
        askers = [s for s in (session, *self._sessions.working_for(session)) if s.open_asks]
        if askers not in ([], [session]) and reply.quote and reply.quote.id:
            quoted = await self._outbox.shown_as(at, reply.quote.id)
            author = quoted.session if quoted and quoted.session else session.id
            return [asker for asker in askers if asker.id == author]
        return askers

    async def _card_denied_by(
        self, at: Address, reply: Incoming, askers: list[Session]
    ) -> _Card | None:
        """The approval that this message replies to, and may deny."""
        cards = {key: asker for asker in askers for key in asker.deniable_cards(reply.sender)}
        key = await self._outbox.replied_to(at, reply, list(cards)) if cards else None
        return _Card(cards[key], key) if key else None

    async def _compose(
        self, session: Session, item: Item, parts: list[Incoming], text: str
    ) -> tuple[str, list[tuple[str, str]]]:
        """The prompt and its images: the person's words, and all that they point at."""
        quotes = prompt_text.quotes(parts)
        holders: list[Incoming | Quote] = [*parts, *quotes]
        attachments = dict.fromkeys(file for holder in holders for file in holder.attachments)
        files = await self._download(session, item, list(attachments))
        unreadable = any(part.unreadable for part in parts)
        forwarded_words = any(is_forward(part) and part.text for part in parts)
        only_points = not (unreadable or any(part.attachments for part in parts))
        pointed_words = only_points and any(quote.text for quote in quotes)
        if not (text.strip() or files.usable or forwarded_words or pointed_words):
            raise UserError("" if files.notices else _UNREADABLE if unreadable else _EMPTY)
        if unreadable:
            await self._tell(item, "unreadable", _PARTLY_UNREADABLE)
        forwarded = prompt_text.forwards(parts, files.lines)
        if len(forwarded) > _MAX_FORWARDED:
            path = _folder_for(session, item) / "forwarded-messages.txt"
            await session.attachments.write(path, forwarded.encode())
            forwarded = f"[The forwarded messages, which are not the user's own words: {path}]"
        return prompt_text.compose(parts, text, files.lines, forwarded), files.images

    async def _tell(self, item: Item, about: str, text: str, *, silent: bool = True) -> None:
        notice = OutboxMessage(text, silent=silent, key=f"{item.key}:{about}")
        await self._outbox.post(item.at, notice)

    async def _download(
        self, session: Session, item: Item, attachments: list[Attachment]
    ) -> Downloads:
        if not attachments:
            return Downloads()
        try:
            async with asyncio.timeout(None) as self._downloading[item.at]:
                files = await self._downloader.fetch(
                    item.at, attachments, session.attachments, _folder_for(session, item)
                )
        except TimeoutError:
            raise UserError("A message was stopped while its files were being fetched.") from None
        finally:
            del self._downloading[item.at]
        if files.images and not session.can(Capability.IMAGES):
            files.notices.append("This agent takes no images, so it gets only the file's path.")
        if files.notices:
            await self._tell(item, "files", "\n\n".join(files.notices), silent=files.usable)
        return files

    def _check_agent_command(self, session: Session, name: str, admin: bool) -> None:
        config = self._config.current
        agent = config.agents.get(session.record.agent)
        if agent and not admin and name.lower() in config.backends[agent.backend].admin_commands:
            raise UserError(f"Only an admin may use the agent's /{name}.")


def _folder_for(session: Session, item: Item) -> Path:
    return session.attachments.root / str(item.id)


def _as_shown_in_chat(prompt: InjectedPrompt, files: list[str]) -> str:
    text = _INDENT.sub(lambda spaces: "\N{NO-BREAK SPACE}" * len(spaces[0]), prompt.text.strip())
    lines = [*map(escape, text.splitlines()), *(f"📎 {code(name)}" for name in files)]
    return "\n".join([f"💻 From {escape(prompt.author)}:", *(f"> {line}" for line in lines)])
