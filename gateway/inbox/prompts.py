"""Turning items of the inbox into prompts, and handing them to their session."""

import asyncio
import time
from dataclasses import replace

from gateway.app.context import Context
from gateway.base.markdown import code
from gateway.config.model import API_CHANNEL
from gateway.contract.backend import Capability
from gateway.contract.extension import UserError
from gateway.contract.messages import Incoming
from gateway.contract.views import Address
from gateway.inbox import prompt_text as phrasing
from gateway.inbox.attachments import Fetched, Fetcher
from gateway.outbox.sender import Courier
from gateway.sessions import launch as launching
from gateway.sessions.machine import asks, prompts
from gateway.sessions.machine.state import Message
from gateway.sessions.machine.step import Step
from gateway.sessions.manager import Registry
from gateway.sessions.session import Runner
from gateway.store.inbox import Injected, Item
from gateway.store.outbox import Letter

_SHARED_CHECKOUT = (
    "⚠️ Another session is at work in this same folder, so their edits may collide. "
    "`/project worktree` gives this chat a checkout of its own."
)


class Handover:
    def __init__(
        self,
        context: Context,
        registry: Registry,
        courier: Courier,
        fetcher: Fetcher,
    ) -> None:
        self._context, self._registry = context, registry
        self._courier, self._fetcher = courier, fetcher
        self._fetching: dict[Address, asyncio.Timeout] = {}

    def abandon_files(self, at: Address) -> None:
        if (fetching := self._fetching.get(at)) and not fetching.expired():
            fetching.reschedule(0)

    async def message(
        self, items: list[Item], parts: list[Incoming], text: str, *, admin: bool, queued: bool
    ) -> None:
        first, at, keys = parts[0], items[0].at, [item.key for item in items]
        if first.parent:
            await self._registry.branch(at, Address(at.channel, first.parent), first.sender.id)
        runner = await self._session_for(at, first.sender.id)
        command = None if first.revision else phrasing.split_command(text)
        plain = not any(part.attachments or part.forwarded_from is not None for part in parts)
        may_answer = plain and text and not (queued or command or first.revision)
        if (
            may_answer
            and runner.state.asks
            and await runner.step(asks.typed, keys, text, first.sender, admin and bool(first.quote))
        ):
            return

        fetched = await self._fetch(runner, items[0], parts)
        forwarded = any(part.forwarded_from is not None and part.text for part in parts)
        if not (text.strip() or fetched.usable or forwarded or (plain and first.quote)):
            raise UserError(
                "" if fetched.notices else "What would you like? /help shows the commands."
            )
        if command and plain:
            self._check_command(runner, command[0], admin)
        message = Message(
            key=keys[0],
            also=tuple(keys[1:]),
            text=text if command and plain else phrasing.compose(parts, text, fetched.lines),
            words=text,
            command=bool(command and plain),
            sender=first.sender,
            source=first.id if first.quotable else None,
            private=first.private,
            images=tuple(fetched.images) if Capability.IMAGES in runner.policy.capabilities else (),
            queued=queued,
        )
        if first.revision:
            unlabelled = phrasing.compose([replace(first, revision=None)], text, fetched.lines)
            if await runner.step(prompts.revise, message, unlabelled):
                return
        await self._submit(runner, message, first.sender.name, text)

    async def injected(self, item: Item, prompt: Injected) -> None:
        if prompt.session:
            runner = await self._registry.find(prompt.session)
            if not runner or (runner.session.reset_at or 0) > (prompt.since or time.time()):
                raise UserError("")
            if runner.session.archived_at:
                notice = f"An archived session was not woken for this: {code(prompt.text[:200])}"
                await self._courier.post(item.at, Letter(notice, key=f"{item.key}:archived"))
                raise UserError("")
        else:
            owner = prompt.on_behalf.id if prompt.on_behalf else None
            # A key may be limited to the agent that an API chat is named for.
            agent = item.at.chat.partition(".")[0] if item.at.channel == API_CHANNEL else None
            if agent is not None and agent not in self._context.config.agents:
                raise UserError(f"There is no agent {agent}.")
            runner = await self._session_for(item.at, owner, agent)
        message = Message(
            key=item.key,
            text=prompt.text,
            sender=prompt.on_behalf,
            queued=not prompt.steer,
            silent_if=prompt.silent_if,
            patient=prompt.since is not None,
        )
        await self._submit(runner, message, prompt.author, prompt.text)

    async def _submit(self, runner: Runner, message: Message, author: str, title: str) -> None:
        folder = runner.view.workspace
        crowded = not runner.warned_of_crowd and any(
            other is not runner and other.view.typing and other.view.workspace == folder
            for other in self._registry.loaded.values()
        )

        def submit(step: Step) -> None:
            prompts.submit(step, message, author, self._context.redact(title))
            if crowded and message.private is not None:
                runner.warned_of_crowd = True
                step.tell(_SHARED_CHECKOUT, silent=True)

        await runner.step(submit)

    async def _session_for(
        self, at: Address, owner: str | None, agent: str | None = None
    ) -> Runner:
        """The chat's session, or a new one if the config has since given the chat another agent."""
        config = self._context.config
        runner = await self._registry.of_chat(at, owner, agent)
        session, wanted = runner.session, agent or config.agent_of(at.channel)
        kept = session.agent == wanted or (session.agent_chosen and session.agent in config.agents)
        if kept or runner.state.turn or runner.state.messages:
            return runner
        runner = await self._registry.create(
            at, "create", "agent changed", owner=owner, agent=wanted
        )
        notice = f"This chat is now served by the agent {code(wanted)}, in a new session."
        await runner.step(Step.tell, notice, silent=True)
        return runner

    async def _fetch(self, runner: Runner, item: Item, parts: list[Incoming]) -> Fetched:
        attachments = [attachment for part in parts for attachment in part.attachments]
        if not attachments:
            return Fetched()
        folder = launching.attachments(self._context.config, runner.id) / str(item.id)
        try:
            async with asyncio.timeout(None) as self._fetching[item.at]:
                fetched = await self._fetcher.fetch(item.at, attachments, folder)
        except TimeoutError:
            raise UserError("A message was stopped while its files were being fetched.") from None
        finally:
            del self._fetching[item.at]
        if fetched.images and Capability.IMAGES not in runner.policy.capabilities:
            fetched.notices.append("This agent takes no images, so it gets only the file's path.")
        if fetched.notices:
            text = "\n\n".join(fetched.notices)
            letter = Letter(text, silent=fetched.usable, key=f"{item.key}:files")
            await self._courier.post(item.at, letter)
        return fetched

    def _check_command(self, runner: Runner, name: str, admin: bool) -> None:
        config = self._context.config
        agent = config.agents.get(runner.session.agent)
        if agent and not admin and name.lower() in config.backends[agent.backend].admin_commands:
            raise UserError(f"Only an admin may use the agent's /{name}.")
