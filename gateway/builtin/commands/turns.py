"""Commands and buttons about the work that is under way."""

import re
import time

from gateway.api import (
    Button,
    Capability,
    Command,
    CommandCall,
    Extension,
    Gateway,
    MemoryFile,
    Reply,
    ToAgent,
    UserError,
    code,
    escape,
    format_count,
    format_duration,
    in_rows,
    shorten,
)
from gateway.builtin.commands.buttons import EXPIRED, session_of

_SESSION_ID = re.compile(r"[0-9a-f]{10}")
_TASKS_SHOWN = 20


class TurnCommands(Extension):
    def __init__(self, gateway: Gateway) -> None:
        self._gateway, self._sessions = gateway, gateway.session_manager
        self.commands = [
            Command("stop", "End the turn; background tasks go on", self.stop, urgent=True),
            Command("queue", "Hold a message for the next turn, or list those held", self.queue),
            Command("tasks", "Background tasks, each with a Stop button", self.tasks),
            Command("compact", "Have the agent summarise its context", self.compact),
            Command("answer", "", self.answer),
            Command("request", "", self.request),
            Command("stoptask", "", self.stop_task),
            Command("unqueue", "", self.unqueue),
        ]

    async def stop(self, call: CommandCall) -> str | None:
        session_id, _, work_id = call.text.partition(" ")
        pressed = _SESSION_ID.fullmatch(session_id)
        session = await session_of(self._sessions, call, session_id if pressed else "")
        if await session.stop(work_id if pressed else None):
            return None
        if call.admin and not call.text and not await self._gateway.commands["stopsh"].run(call):
            return None
        tasks = " /tasks shows the background work." if session.view.background else ""
        return f"No turn is running.{tasks}"

    async def queue(self, call: CommandCall) -> Reply | ToAgent | str:
        if call.text:
            return ToAgent(call.text, queued=True)
        held = (await session_of(self._sessions, call)).details.held
        if not held:
            return "Nothing is waiting. /queue TEXT holds a message for the next turn."
        lines = [f"{format_count(len(held), 'message')} waiting:"]
        lines += [f"- {escape(message.excerpt)}" for message in held]
        return Reply("\n".join(lines), ((Button("Clear", f"/unqueue {call.session.id}"),),))

    async def unqueue(self, call: CommandCall) -> str | None:
        session = await session_of(self._sessions, call, call.text)
        dropped = await session.withdraw(None if call.admin else call.sender.id)
        return None if dropped else "Nothing of yours is waiting."

    async def tasks(self, call: CommandCall) -> Reply | str:
        session = await session_of(
            self._sessions, call, call.text if _SESSION_ID.fullmatch(call.text) else ""
        )
        tasks, now = session.view.background[:_TASKS_SHOWN], time.time()
        if not tasks:
            return "There are no background tasks."
        lines, buttons = [], []
        for number, task in enumerate(tasks, 1):
            left = f"{format_duration(task.grace_ends_at - now)} of grace"
            if task.paused or session.view.state in ("asking", "unreachable"):
                left = "grace paused"
            grace = "no longer awaited" if task.expired else left
            note = f": {escape(shorten(task.note, 80))}" if task.note else ""
            age = format_duration(now - task.started_at)
            kind = "child" if task.child else task.kind
            lines.append(f"{number}. {code(task.description)} ({kind}, {age} old, {grace}){note}")
            if task.child or Capability.STOP_TASK in session.details.capabilities:
                buttons.append(Button(f"Stop {number}", f"/stoptask {session.id} {task.id[-40:]}"))
        if len(buttons) < len(tasks):
            lines += ["", "This agent cannot stop a single task."]
        return Reply("\n".join(lines), in_rows(buttons, 4))

    async def stop_task(self, call: CommandCall) -> str:
        session_id, _, suffix = call.text.partition(" ")
        session = await session_of(self._sessions, call, session_id)
        task = next((task.id for task in session.view.background if task.id[-40:] == suffix), "")
        return f"Stopping {await session.stop_task(task)}"

    async def compact(self, call: CommandCall) -> None:
        await (await session_of(self._sessions, call)).compact(call.text, call.sender, key=call.id)

    async def answer(self, call: CommandCall) -> None:
        """The card itself shows what became of it, so nothing is said."""
        if len(words := call.text.split()) != 3:
            raise UserError(EXPIRED)
        session = await session_of(self._sessions, call, words[0])
        await session.answer(words[1], words[2], call.sender, admin=call.admin)

    async def request(self, call: CommandCall) -> Reply:
        if len(words := call.text.split()) != 2:
            raise UserError(EXPIRED)
        session = await session_of(self._sessions, call, words[0])
        named = {"session": session.id, "approval": words[1]}
        whole = await self._gateway.call("approvals.get", named)
        return Reply("", files=(MemoryFile("request.txt", whole["text"]),))
