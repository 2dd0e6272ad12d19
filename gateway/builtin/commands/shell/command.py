"""Beginning a shell command at most once, and seeing that it gets its answer."""

import asyncio
import hashlib
import logging
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace

from gateway.api import (
    Command,
    CommandCall,
    Extension,
    Gateway,
    Reply,
    SessionView,
    StoreError,
    UserError,
    Workspace,
    backoff,
    code,
    escape,
)
from gateway.builtin.commands.shell import process, replies, table
from gateway.builtin.commands.typed import as_typed

log = logging.getLogger(__name__)

#: For so long the chat's next message waits, so that quick commands run in the order of sending.
_HOLDS_CHAT = 3.0
_MAX_RUNNING = 10
_MAX_LENGTH = 30_000  # Linux takes 128 KiB in one argument.


@dataclass
class _Job:
    id: str
    session: SessionView
    command: str
    stopped: bool = False
    announced: bool = False  #: The chat may have been told that it is still running.
    #: Held while the chat is told something, so that "still running" never follows the answer.
    posting: asyncio.Lock = field(default_factory=asyncio.Lock)
    answered: asyncio.Event = field(default_factory=asyncio.Event)


class ShellCommand(Extension):
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._jobs: dict[str, _Job] = {}
        self._due: asyncio.Queue[_Job] = asyncio.Queue(_MAX_RUNNING)
        self.commands = [
            Command("sh", "Run a shell command in the workspace", self.sh, admin=True),
            Command("stopsh", "", self.stop, admin=True),
        ]

    async def run(self) -> None:
        await self._answer_lost_commands()
        async with asyncio.TaskGroup() as tasks:
            while True:
                tasks.create_task(self._carry_out(await self._due.get()))

    async def sh(self, call: CommandCall) -> None:
        if not (command := as_typed(call.text)):
            raise UserError("Give a command, as in `/sh git status`.")
        if len(command) > _MAX_LENGTH:
            raise UserError(f"A command has at most {_MAX_LENGTH:,} characters.")
        job = _Job(hashlib.sha256(call.id.encode()).hexdigest()[:24], call.session, command)
        if not await self._begin(job):
            return
        with suppress(TimeoutError):
            await asyncio.wait_for(job.answered.wait(), _HOLDS_CHAT)
        async with job.posting:
            if not job.answered.is_set():
                job.announced = True
                await self._post(
                    job, replies.still_running(job.id, command), f"sh:{job.id}:running"
                )

    async def stop(self, call: CommandCall) -> str | None:
        """Stop the command with this id, or with none all of the chat's. None if one was."""
        here = call.session.address
        running = [job.id for job in self._jobs.values() if job.session.address == here]
        try:
            stopped = [await self._stop(call, i) for i in ([call.text] if call.text else running)]
        except OSError as error:
            raise UserError(f"The command could not be stopped: {error}") from None
        if not any(stopped):
            return "That command has already ended."
        return None if not call.text or call.text in running else "Stopped."

    async def _begin(self, job: _Job) -> bool:
        """False if it was begun before, in which case it gets its answer elsewhere."""
        if len(self._jobs) >= _MAX_RUNNING:
            raise UserError(f"{_MAX_RUNNING} commands are running already, so this one was not.")
        text = self._gateway.redact(job.command)
        is_new = await self._gateway.transaction(
            lambda db: table.begin(db, job.id, job.session.id, text)
        )
        if is_new:
            self._jobs[job.id] = job
            await self._due.put(job)
        return is_new

    async def _carry_out(self, job: _Job) -> None:
        try:
            reply = await self._outcome(job)
        except Exception as error:  # It must not end the other commands' tasks.
            log.warning("a shell command failed", exc_info=not isinstance(error, OSError))
            reply = replies.failed(job.command, f"This did not run to its end: {error}")
        async with job.posting:
            await self._answer(job, reply)
            del self._jobs[job.id]
            job.answered.set()

    async def _outcome(self, job: _Job) -> Reply:
        began, redact = time.monotonic(), self._gateway.redact
        try:
            workspace = await self._workspace(job.session)
        except OSError as error:
            return replies.failed(job.command, f"This was not run: {error}")
        try:
            done = await process.run(workspace, job.id, job.command)
        except ConnectionError:
            if not (machine := job.session.machine):
                raise
            cause = f"The connection to the machine {code(machine)} was lost"
            return replies.lost(job.id, job.command, cause)
        seconds = time.monotonic() - began
        return await asyncio.to_thread(
            replies.ended, job.command, done, seconds, job.stopped, redact
        )

    async def _answer(self, job: _Job, reply: Reply) -> None:
        """Of a command's result and the notice that it is lost, the key lets only one through."""
        key = f"sh:{job.id}"
        for pause in backoff(0.5, 30):
            try:
                await self._post(job, reply, key)
                if job.announced:
                    over = replies.no_longer_awaited(job.command)
                    await self._post(job, over, f"{key}:over", edits=f"{key}:running")
                await self._gateway.transaction(lambda db: table.answered(db, job.id))
                return
            except StoreError as error:
                log.warning("a shell command's answer waits for the store: %s", error)
            except (UserError, OSError) as error:  # Only a file can be refused.
                text = f"{reply.text}\n⚠️ The file could not be sent: {escape(str(error))}"
                reply = replace(reply, text=text, files=())
            await asyncio.sleep(pause)

    async def _post(self, job: _Job, reply: Reply, key: str, edits: str | None = None) -> None:
        reply = replace(reply, session=job.session.id)
        await self._gateway.post(job.session.address, reply, key=key, edits=edits)

    async def _answer_lost_commands(self) -> None:
        for command_id, session_id, command in await self._gateway.transaction(table.unanswered):
            if command_id not in self._jobs:
                session = await self._gateway.session_manager.get(session_id)
                job = _Job(command_id, session.view, command, announced=True)
                await self._answer(job, replies.lost(command_id, command))

    async def _stop(self, call: CommandCall, command_id: str) -> bool:
        if job := self._jobs.get(command_id):
            view, job.stopped = job.session, True
        elif owner := await self._gateway.transaction(lambda db: table.session_of(db, command_id)):
            view = (await self._gateway.session_manager.get(owner)).view
        else:
            return False
        is_here = view.address == call.session.address
        return is_here and await process.stop(await self._workspace(view), command_id)

    async def _workspace(self, session: SessionView) -> Workspace:
        """Another machine's home and environment are known only once it has been reached."""
        if session.machine is not None:
            try:
                await self._gateway.workspace(session).stat()
            except OSError:
                session = (await self._gateway.session_manager.get(session.id)).view
                await self._gateway.workspace(session).stat()
        return self._gateway.workspace(session)
