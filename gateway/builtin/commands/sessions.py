"""Commands that move a chat between sessions, and look after them."""

import time
from contextlib import suppress

from gateway.api import (
    Address,
    Button,
    Buttons,
    Command,
    CommandCall,
    Conversation,
    Extension,
    Gateway,
    NotFound,
    Reply,
    Session,
    SessionOrigin,
    SessionSummary,
    UserError,
    code,
    escape,
    format_duration,
    in_rows,
    shorten,
)

_LISTED = 15
_FROM_TERMINAL = 5
_RECENTLY = 120  # A conversation used this recently may still be open at the terminal.


class SessionCommands(Extension):
    def __init__(self, gateway: Gateway) -> None:
        self._sessions = gateway.session_manager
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
        old = await self._sessions.get(call.session.id)
        senders = {message.sender.id for message in old.details.messages if message.sender}
        for child in (task.id for task in old.view.background if task.child):
            asker = (await self._sessions.get(child)).view.requester
            senders |= {asker.id} if asker else set()
        if not call.admin and senders - {call.sender.id}:
            raise UserError("That would drop another person's work. Wait for it, or ask an admin.")
        new = await self._sessions.reset(old.id, _origin(call))
        if call.text:
            await new.rename(shorten(call.text, 100))
        return Reply("🆕 New session. /sessions lists the earlier ones.")

    async def listing(self, call: CommandCall) -> Reply | str:
        archived = call.text.lower() == "archived"
        lines, targets = await self._list(call, archived)
        if not lines:
            return "No session is archived." if archived else "There are no sessions yet."
        return Reply("\n".join(lines), _resume_buttons(targets))

    async def resume(self, call: CommandCall) -> Reply | str:
        here = await self._sessions.get(call.session.id)
        try:
            conversations, problem = await here.conversations() if _sees_all(call) else [], ""
        except UserError as error:  # The way to sessions on other machines stays open.
            conversations = []
            problem = f"The agent's own conversations cannot be read: {str(error).rstrip('.')}."
        if not call.text:
            outside = [conversation for conversation, holder in conversations if not holder]
            return await self._choices(call, outside, problem)
        for conversation, holder in conversations:
            if call.text in (conversation.resume_id, _button_id(conversation)):
                if holder:
                    return await self._switch(call, await self._sessions.get(holder))
                await self._sessions.adopt(here.id, conversation, _origin(call))
                fresh = time.time() - conversation.updated_at < _RECENTLY
                warning = "\n⚠️ It was in use a moment ago: close it at the terminal first."
                return Reply(f"Continuing {code(conversation.title)}.{warning if fresh else ''}")
        try:
            target = await self._target(call, call.text)
        except UserError as error:
            raise UserError(f"{error} {problem}".strip()) from None
        return await self._switch(call, target)

    async def fork(self, call: CommandCall) -> Reply:
        fork = await self._sessions.fork(call.session.id, _origin(call))
        if call.text:
            await fork.rename(shorten(call.text, 100))
        return Reply(f"🌿 You are now in {_title(fork)}. /sessions leads back.")

    async def rename(self, call: CommandCall) -> str:
        if not call.text:
            raise UserError("Say what to call it: /rename TITLE")
        await (await self._sessions.get(call.session.id)).rename(call.text)
        return "Renamed."

    async def pin(self, call: CommandCall) -> str:
        await (await self._target(call, call.text)).pin(True)
        return "Pinned."

    async def unpin(self, call: CommandCall) -> str:
        await (await self._target(call, call.text)).pin(False)
        return "Unpinned."

    async def archive(self, call: CommandCall) -> Reply:
        session = await self._target(call, call.text, own=True)
        await self._sessions.archive(session.id, _origin(call).cause)
        return Reply(f"Archived {_title(session)}. `/sessions archived` finds it again.")

    async def delete(self, call: CommandCall) -> Reply:
        named, _, confirmed = call.text.partition(" ")
        session = await self._target(call, named, own=True)
        if confirmed != "yes":
            button = Button("Delete it", f"/delete {session.id} yes")
            question = f"Delete {_title(session)} and its history for good?"
            if children := sum(task.child for task in session.view.background):
                are = "1 child is" if children == 1 else f"{children} children are"
                question += f" {are} at work for it, and would be deleted too."
            return Reply(question, ((button,),))
        await self._sessions.delete(session.id, _origin(call).cause)
        return Reply("Deleted. The agent's own transcript stays wherever the agent keeps it.")

    async def search(self, call: CommandCall) -> Reply | str:
        if not call.text:
            raise UserError("Say what to look for: /search WORDS")
        hits = await self._sessions.search(call.text, _scope(call), limit=10)
        if not hits:
            return "Nothing in the history holds all of those words."
        lines = [
            f"{number}. {_title(await self._sessions.get(hit.session))}, {_ago(hit.at)}: "
            + escape(" ".join(hit.text.split()))
            for number, hit in enumerate(hits, 1)
        ]
        return Reply("\n".join(lines), _resume_buttons([hit.session for hit in hits]))

    async def _choices(
        self, call: CommandCall, outside: list[Conversation], problem: str
    ) -> Reply | str:
        lines, targets = await self._list(call, archived=False)
        if problem:
            lines += ["", f"⚠️ {escape(problem)}"]
        if outside:
            lines += ["", "Begun at the terminal:", ""]
        for conversation in outside[:_FROM_TERMINAL]:
            targets.append(_button_id(conversation))
            age = _ago(conversation.updated_at)
            lines.append(f"{len(targets)}. {code(shorten(conversation.title, 60))} · {age}")
        return Reply("\n".join(lines), _resume_buttons(targets)) if lines else "Nothing to resume."

    async def _list(self, call: CommandCall, archived: bool) -> tuple[list[str], list[str]]:
        """The numbered lines of a list of sessions, and the ids of those sessions."""
        found = await self._sessions.listing(_scope(call), archived=archived, children=archived)
        listed = [summary for summary in found if summary.title or summary.pinned]
        lines = [f"{n}. {_line(call, summary)}" for n, summary in enumerate(listed[:_LISTED], 1)]
        if len(listed) > _LISTED:
            lines += ["", "There are more: /search finds them."]
        return lines, [summary.id for summary in listed[:_LISTED]]

    async def _switch(self, call: CommandCall, session: Session) -> Reply:
        await self._sessions.switch(session.id, call.session.address, by=call.sender)
        history = await session.history(20)
        last = next((entry.text for entry in reversed(history) if entry.role == "assistant"), "")
        recap = f" It last said:\n\n{escape(shorten(last, 400))}" if last else ""
        return Reply(f"Now in {_title(session)}.{recap}")

    async def _target(self, call: CommandCall, named: str, *, own: bool = False) -> Session:
        """The named session, or else the current one. With `own`, it must be the caller's."""
        session = None
        with suppress(NotFound):
            session = await self._sessions.get(named or call.session.id)
        if not session or not (_sees_all(call) or session.view.address == call.session.address):
            raise UserError("There is no such session here. /sessions lists them, with their ids.")
        if own and not (call.admin or call.private or session.summary.owner == call.sender.id):
            raise UserError("Only the person who began that session, or an admin, may do this.")
        return session


def _line(call: CommandCall, summary: SessionSummary) -> str:
    at = summary.address
    state = "open in a terminal" if summary.in_terminal else summary.state
    parts = [
        ("📌 " if summary.pinned else "") + escape(summary.project),
        f"**{escape(summary.title or 'Untitled')}**",
        f"on {escape(summary.machine)}" if summary.machine else "",
        "current" if summary.id == call.session.id else "",
        f"🔵 unread {summary.unread}" if summary.unread else "",
        "" if state in ("stopped", "idle") else state,
        _ago(summary.used_at),
        escape(f"{at.channel}:{at.chat}") if at != call.session.address else "",
        code(summary.id),
    ]
    return " · ".join(filter(None, parts))


def _ago(moment: float) -> str:
    return f"{format_duration(time.time() - moment)} ago"


def _sees_all(call: CommandCall) -> bool:
    return call.admin and call.private


def _scope(call: CommandCall) -> Address | None:
    return None if _sees_all(call) else call.session.address


def _origin(call: CommandCall) -> SessionOrigin:
    cause = f"{call.session.address.channel} user {call.sender.id}"
    return SessionOrigin(key=call.id, cause=cause, owner=call.sender.id)


def _title(session: Session) -> str:
    summary = session.summary
    return f"{escape(summary.project)} · {code(summary.title or summary.id)}"


def _button_id(conversation: Conversation) -> str:
    return f"t:{conversation.resume_id[-48:]}"


def _resume_buttons(targets: list[str]) -> Buttons:
    buttons = [Button(str(number), f"/resume {target}") for number, target in enumerate(targets, 1)]
    return in_rows(buttons, 5)
