"""Commands that move a chat between sessions, and look after them."""

import time

from gateway.app.core import Core
from gateway.base.markdown import code, escape, shorten
from gateway.base.wording import span
from gateway.contract.backend import Conversation
from gateway.contract.extension import Command, CommandCall, Extension, Reply, UserError
from gateway.contract.messages import Button, Buttons, in_rows
from gateway.contract.views import Address
from gateway.sessions.session import Runner
from gateway.store import history, sessions
from gateway.store.outbox import Letter
from gateway.store.sessions import Listed, Session

_LISTED = 15
_FROM_TERMINAL = 5
_STILL_OPEN = 120


class SessionCommands(Extension):
    def __init__(self, core: Core) -> None:
        self._core, self._db = core, core.db
        self._registry, self._catalog = core.registry, core.catalog
        self.commands = [
            Command("new", "Begin a new session", self.new),
            Command("sessions", "List sessions; add “archived” for those put away", self.listing),
            Command("resume", "Continue an earlier session", self.resume),
            Command("fork", "Branch off from this conversation", self.fork),
            Command("rename", "Give this session a title", self.rename),
            Command("pin", "Keep a session at the top of the list", self.pin),
            Command("unpin", "Take a session off the top of the list", self.unpin),
            Command("archive", "Put a session away, keeping its history", self.archive),
            Command("delete", "Delete a session and its history", self.delete),
            Command("search", "Search the history", self.search),
        ]

    async def new(self, call: CommandCall) -> Reply:
        old = await self._registry.get(call.session.id)
        senders = {message.sender.id for message in old.state.messages if message.sender}
        if not call.admin and senders - {call.sender.id}:
            raise UserError("That would drop another person's work. Wait for it, or ask an admin.")
        new = await self._catalog.reset(old, _cause(call), call.id, call.sender.id)
        if call.text:
            await self._catalog.rename(new, shorten(call.text, 100))
        return Reply("🆕 New session. /sessions lists the earlier ones.")

    async def listing(self, call: CommandCall) -> Reply | str:
        archived = call.text.lower() == "archived"
        lines, targets = await self._own(call, archived)
        if not lines:
            return "No session is archived." if archived else "There are no sessions yet."
        return Reply("\n".join(lines), _resume_buttons(targets))

    async def resume(self, call: CommandCall) -> Reply | str:
        here = await self._registry.get(call.session.id)
        outside = await self._catalog.outside(here) if _sees_all(call) else []
        if not call.text:
            return await self._choices(call, [c for c, holder in outside if not holder])
        for conversation, holder in outside:
            if call.text in (conversation.resume_id, f"t:{conversation.resume_id[-48:]}"):
                if holder:
                    return await self._switch(call, await self._registry.get(holder))
                await self._catalog.adopt(here, conversation, _cause(call), call.id, call.sender.id)
                fresh = time.time() - conversation.updated_at < _STILL_OPEN
                warning = "\n⚠️ It was in use a moment ago: close it at the terminal first."
                return Reply(f"Continuing {code(conversation.title)}.{warning if fresh else ''}")
        return await self._switch(call, await self._target(call))

    async def fork(self, call: CommandCall) -> Reply:
        parent = await self._registry.get(call.session.id)
        fork = await self._catalog.fork(parent, _cause(call), call.id, call.sender.id)
        if call.text:
            await self._catalog.rename(fork, shorten(call.text, 100))
        return Reply(f"🌿 You are now in {_title(fork.session)}. /sessions leads back.")

    async def rename(self, call: CommandCall) -> str:
        if not call.text:
            raise UserError("Say what to call it: /rename TITLE")
        await self._catalog.rename(await self._registry.get(call.session.id), call.text)
        return "Renamed."

    async def pin(self, call: CommandCall) -> str:
        await self._catalog.pin(await self._target(call), True)
        return "Pinned."

    async def unpin(self, call: CommandCall) -> str:
        await self._catalog.pin(await self._target(call), False)
        return "Unpinned."

    async def archive(self, call: CommandCall) -> Reply:
        runner = await self._target(call, own=True)
        await self._catalog.archive(runner, _cause(call))
        return Reply(f"Archived {_title(runner.session)}. `/sessions archived` finds it again.")

    async def delete(self, call: CommandCall) -> Reply:
        session, _, confirmed = call.text.partition(" ")
        runner = await self._target(call, session, own=True)
        if confirmed != "yes":
            button = Button("Delete it", f"/delete {runner.id} yes")
            return Reply(f"Delete {_title(runner.session)} and its history for good?", ((button,),))
        await self._catalog.delete(runner, _cause(call))
        return Reply("Deleted. The agent's own transcript stays wherever the agent keeps it.")

    async def search(self, call: CommandCall) -> Reply | str:
        if not call.text:
            raise UserError("Say what to look for: /search WORDS")
        hits = await self._db.read(history.search, call.text, _scope(call), 10)
        if not hits:
            return "Nothing in the history holds all of those words."
        lines = [
            f"{number}. {code(hit['title'] or 'Untitled')}, {span(time.time() - hit['at'])} ago: "
            + escape(" ".join(hit["text"].split()))
            for number, hit in enumerate(hits, 1)
        ]
        return Reply("\n".join(lines), _resume_buttons([hit["session"] for hit in hits]))

    async def _choices(self, call: CommandCall, outside: list[Conversation]) -> Reply | str:
        lines, targets = await self._own(call, archived=False)
        if outside:
            lines += ["", "Begun at the terminal:", ""]
        for conversation in outside[:_FROM_TERMINAL]:
            targets.append(f"t:{conversation.resume_id[-48:]}")
            age = span(time.time() - conversation.updated_at)
            lines.append(f"{len(targets)}. {code(shorten(conversation.title, 60))} · {age} ago")
        return Reply("\n".join(lines), _resume_buttons(targets)) if lines else "Nothing to resume."

    async def _own(self, call: CommandCall, archived: bool) -> tuple[list[str], list[str]]:
        listed = await self._db.read(sessions.listing, at=_scope(call), archived=archived)
        listed = [entry for entry in listed if entry.session.title or entry.session.pinned_at]
        lines = [f"{n}. {self._line(call, entry)}" for n, entry in enumerate(listed[:_LISTED], 1)]
        if len(listed) > _LISTED:
            lines += ["", "There are more: /search finds them."]
        return lines, [entry.session.id for entry in listed[:_LISTED]]

    def _line(self, call: CommandCall, entry: Listed) -> str:
        session, runner = entry.session, self._registry.loaded.get(entry.session.id)
        elsewhere = session.address != call.session.address
        facts = [
            ("📌 " if session.pinned_at else "") + f"**{escape(session.title or 'Untitled')}**",
            "current" if session.id == call.session.id else "",
            f"🔵 unread {entry.unread}" if entry.unread else "",
            runner.view.state if runner and runner.view.state not in ("stopped", "idle") else "",
            f"{span(time.time() - entry.used_at)} ago",
            escape(f"{session.channel}:{session.chat}") if elsewhere else "",
            code(session.id),
        ]
        return " · ".join(filter(None, facts))

    async def _switch(self, call: CommandCall, runner: Runner) -> Reply:
        here, there = call.session.address, runner.session.address
        taken_away = here != there and runner.current
        if here != there and (runner.state.turn or runner.state.messages or runner.state.asks):
            raise UserError("That session is at work in another chat. Wait for it to finish.")
        await self._registry.switch(runner, here)
        if taken_away:
            notice = "An admin moved this conversation to another chat. A message begins a new one."
            await self._core.courier.post(there, Letter(notice, key=f"{call.id}:moved"))
        said = await self._db.read(history.latest, runner.id, 20)
        last = next((e["text"] for e in reversed(said) if e["role"] == "assistant"), "")
        recap = f" It last said:\n\n{escape(shorten(last, 400))}" if last else ""
        return Reply(f"Now in {_title(runner.session)}.{recap}")

    async def _target(
        self, call: CommandCall, session: str | None = None, *, own: bool = False
    ) -> Runner:
        session = (call.text if session is None else session) or call.session.id
        runner = await self._registry.find(session) if sessions.is_id(session) else None
        if not runner or not (_sees_all(call) or runner.session.address == call.session.address):
            raise UserError("There is no such session here. /sessions lists them, with their ids.")
        if own and not (call.admin or call.private or runner.session.owner == call.sender.id):
            raise UserError("Only the person who began that session, or an admin, may do this.")
        return runner


def _sees_all(call: CommandCall) -> bool:
    return call.admin and call.private


def _scope(call: CommandCall) -> Address | None:
    return None if _sees_all(call) else call.session.address


def _cause(call: CommandCall) -> str:
    return f"{call.session.address.channel} user {call.sender.id}"


def _title(session: Session) -> str:
    return code(session.title or session.id)


def _resume_buttons(targets: list[str]) -> Buttons:
    buttons = [Button(str(number), f"/resume {target}") for number, target in enumerate(targets, 1)]
    return in_rows(buttons, 5)
