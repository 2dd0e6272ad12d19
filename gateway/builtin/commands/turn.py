"""Commands and buttons about the work that is under way."""

import time
from dataclasses import replace

from gateway.app.core import Core
from gateway.base.markdown import code, escape, shorten
from gateway.base.wording import counted, span
from gateway.contract.backend import Capability
from gateway.contract.extension import Command, CommandCall, Extension, Reply, UserError
from gateway.contract.messages import Button, Incoming, in_rows
from gateway.outbox import progress_text as progress_card
from gateway.sessions.machine import asks, background, prompts
from gateway.sessions.machine.state import Message
from gateway.sessions.machine.step import Step
from gateway.sessions.session import Runner
from gateway.store import inbox, sessions
from gateway.store.database import Connection
from gateway.store.outbox import Letter

_EXPIRED = "This button has expired."
_TASKS_SHOWN = 20


class TurnCommands(Extension):
    def __init__(self, core: Core) -> None:
        self._core = core
        self.commands = [
            Command("stop", "End the turn; background tasks go on", self.stop),
            Command("queue", "Hold a message for the next turn, or list those held", self.queue),
            Command("tasks", "Background tasks, each with a Stop button", self.tasks),
            Command("compact", "Have the agent summarise its context", self.compact),
            Command("answer", "", self.answer),
            Command("stoptask", "", self.stop_task),
            Command("unqueue", "", self.unqueue),
            Command("late", "", self.late),
        ]

    async def stop(self, call: CommandCall) -> str | None:
        session, _, episode = call.text.partition(" ")
        pressed = sessions.is_id(session)
        runner = await self._named(call, session if pressed else "")

        def stop(step: Step) -> bool:
            if pressed and progress_card.episode(step.state) != episode:
                raise UserError("That turn is already over.")
            return prompts.stop(step)

        if await runner.step(stop):
            return None
        tasks = " /tasks shows the background work." if runner.state.tasks else ""
        return f"No turn is running.{tasks}"

    async def queue(self, call: CommandCall) -> Reply | str:
        """With text, the dispatcher treats it as a message, and this never sees it."""
        held = (await self._named(call, "")).state.held
        if not held:
            return "Nothing is waiting. /queue TEXT holds a message for the next turn."
        text = f"{counted(len(held), 'message')} waiting:\n{prompts.quoted(held)}"
        return Reply(text, ((Button("Clear", f"/unqueue {call.session.id}"),),))

    async def unqueue(self, call: CommandCall) -> str | None:
        def theirs(message: Message) -> bool:
            return call.admin or bool(message.sender and message.sender.id == call.sender.id)

        runner = await self._named(call, call.text)
        return (
            None if await runner.step(prompts.withdraw, theirs) else "Nothing of yours is waiting."
        )

    async def tasks(self, call: CommandCall) -> Reply | str:
        runner = await self._named(call, call.text if sessions.is_id(call.text) else "")
        tasks, now = runner.view.background[:_TASKS_SHOWN], time.time()
        if not tasks:
            return "There are no background tasks."
        lines, buttons = [], []
        for number, task in enumerate(tasks, 1):
            grace = (
                "no longer awaited"
                if task.expired
                else f"{span(task.grace_ends_at - now)} of grace"
            )
            note = f": {escape(shorten(task.note, 80))}" if task.note else ""
            age = span(now - task.started_at)
            lines.append(
                f"{number}. {code(task.description)} ({task.kind}, {age} old, {grace}){note}"
            )
            buttons.append(Button(f"Stop {number}", f"/stoptask {runner.id} {task.id[-40:]}"))
        if Capability.STOP_TASK not in runner.policy.capabilities:
            return Reply("\n".join([*lines, "", "This agent cannot stop a single task."]))
        rows = in_rows(buttons, 4)
        return Reply("\n".join(lines), rows)

    async def stop_task(self, call: CommandCall) -> str:
        session, _, ending = call.text.partition(" ")
        runner = await self._named(call, session)
        task = next((key for key in runner.state.tasks if key[-40:] == ending), "")
        return f"Stopping {await runner.step(background.stop, task)}"

    async def compact(self, call: CommandCall) -> None:
        runner = await self._named(call, "")
        if Capability.COMPACT not in runner.policy.capabilities:
            raise UserError("This agent cannot compact its context.")
        text = f"/compact {call.text}".strip()
        message = Message(key=call.id, text=text, sender=call.sender, command=True, queued=True)
        await runner.step(prompts.submit, message, call.sender.name)

    async def answer(self, call: CommandCall) -> str:
        if len(words := call.text.split()) != 3:
            raise UserError(_EXPIRED)
        runner = await self._named(call, words[0])
        return await runner.step(asks.pressed, words[1], words[2], call.sender, call.admin)

    async def late(self, call: CommandCall) -> None:
        """Run or discard a message that was too old to run unasked."""
        at, words = call.session.address, call.text.split()
        if len(words) != 3 or not all(word.isdecimal() and len(word) < 16 for word in words[:2]):
            raise UserError(_EXPIRED)

        def decide(db: Connection) -> None:
            items = inbox.parked(db, at, int(words[0]), int(words[1]))
            if not items:
                raise UserError(_EXPIRED)
            for item in items:
                assert isinstance(item.body, Incoming)
                if not call.admin and item.body.sender.id != call.sender.id:
                    raise UserError("Only its sender, or an admin, can decide this.")
                if words[2] == "run":
                    inbox.unpark(db, item, replace(item.body, sent_at=time.time()))
                else:
                    inbox.settle(db, [item.key], "refused")
            verdict = "Running the old message." if words[2] == "run" else "Discarded."
            self._core.courier.enclose(db, at, Letter(verdict, amends=f"{items[0].key}:late"))

        await self._core.db.write(decide)
        self._core.dispatcher.wake(at)

    async def _named(self, call: CommandCall, session: str) -> Runner:
        """The session that a button names, which must be of this chat; or else the current one."""
        session = session or call.session.id
        runner = await self._core.registry.find(session) if sessions.is_id(session) else None
        if not runner or runner.session.address != call.session.address:
            raise UserError(_EXPIRED)
        return runner
