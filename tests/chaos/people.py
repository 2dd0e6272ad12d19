"""People who ask for one thing after another, and wait for its answer or its error."""

import asyncio
import itertools
import re
import time
from contextlib import suppress
from dataclasses import dataclass, field

from gateway.testing import Say, Tool, eventually
from tests.support.delegation import delegate
from tests.support.scripts import bash
from tests.support.stored_sessions import store

RUN_TIMEOUT = 7200  # An answer may take as long as the faults go on.
#: Warnings after which the answer is still owed. Elsewhere, the last two are silent or a toast.
DELAYS = re.compile(
    "cannot save|is not answering|cannot be reached|may collide|This request has expired"
)
#: The platforms refuse every message that holds this.
FORBIDDEN = "forbiddenwords"
KINDS = ("plain", "command", "approval", "reply", "background", "delegation")


@dataclass
class Request:
    name: str
    chat: object
    kind: str
    texts: list  #: What the chat is owed.
    sent_at: float = field(default_factory=time.monotonic)
    error: object = None  #: The message that ended it, if that was no answer.
    saw_childs_words: bool = False

    def copies(self, text):
        """The messages that delivered `text`. A progress message that showed it does not count."""
        return [message for message in self.chat.shown(text) if not message.silent]

    @property
    def answered(self):
        return all(map(self.copies, self.texts))

    def is_ended_by(self, message):
        """A child's failure is silent, so on LINE it comes among other notices."""
        if of_child := re.search(rf"🤖 .*{re.escape(self.name)}.*\s+(⚠️.*)", message.text):
            return not DELAYS.search(of_child[1])
        is_warning = message.text.startswith("⚠️") and not message.silent
        return is_warning and not DELAYS.search(message.text)


class Person:
    def __init__(self, gateway, platform, chat, rng):
        self.gateway, self.model = gateway, gateway.model
        self.platform, self.chat, self.rng = platform, chat, rng
        self.requests = []
        self.must_delegate = False  #: Asks for nothing else until a delegation has been answered.

    async def converse(self, over, longest_pause):
        for number in itertools.count():
            if over.is_set() and not (self.platform.refusals_due or self.must_delegate):
                return
            request = self.script(f"{self.chat.id}n{number}x")
            self.requests.append(request)
            earlier = {message.id for message in self.chat.messages}
            self.chat.say(f"cue-{request.name}")
            await self.wait_for_end(request, earlier)
            if request.kind == "delegation" and request.answered:
                self.must_delegate = False
            await asyncio.sleep(self.rng.uniform(0, longest_pause))

    async def wait_for_end(self, request, earlier):
        def error():
            new = (message for message in self.chat.messages if message.id not in earlier)
            return next(filter(request.is_ended_by, new), None)

        async with asyncio.TaskGroup() as tasks:
            approving = tasks.create_task(self.approve(request))
            watching = tasks.create_task(self.watch(request))
            await self.chat.until(
                lambda: request.answered or error(), "an end", timeout=RUN_TIMEOUT
            )
            if not request.answered:
                ending = error()
                await eventually(self.is_at_rest, "the sessions to rest", timeout=RUN_TIMEOUT)
                request.error = ending  # Only now: an error that leaves a session stuck is no end.
            approving.cancel()  # A child may ask after its parent's turn has been cut off.
            watching.cancel()

    async def watch(self, request):
        """A progress message that showed a child's words would be gone by the end of the run."""
        await self.chat.sees(f"result-{request.name}", silent=True, timeout=RUN_TIMEOUT)
        request.saw_childs_words = True

    async def is_at_rest(self):
        """So that no late word about one request is taken for the end of the next."""
        with suppress(OSError):
            sessions = (await self.gateway.call("status"))["sessions"]
            states = {session["state"] for session in sessions if session["chat"] == self.chat.id}
            if states <= {"idle", "stopped"} and not self.has_messages_due():
                return True
        return await asyncio.sleep(0.5)

    def has_messages_due(self):
        """A parent and its child may each have an error to tell."""
        due = "SELECT 1 FROM outbox WHERE state = 'pending' AND channel = ? AND chat = ?"
        with store(self.gateway) as db:
            return db.execute(due, [self.platform.name, self.chat.id]).fetchall()

    async def approve(self, request):
        """Discord and Slack lose a press while the bot is away, and people then press again."""
        while True:
            card = await self.chat.offered("Allow", about=request.name, timeout=RUN_TIMEOUT)
            # `chat.press` would wait for a toast, which a killed gateway may never send.
            self.platform.press(self.chat.id, self.chat.user, card, "Allow")
            await asyncio.sleep(2)

    def script(self, name):
        kind = "delegation" if self.must_delegate else self.rng.choice(KINDS)
        if self.platform.refusals_due:
            self.platform.refusals_due, kind = self.platform.refusals_due - 1, "refused"
        steps, texts = [], [f"answer-{name}"]
        if kind in ("command", "approval"):
            steps = [bash(f"sh {'allowed' if kind == 'command' else 'guarded'}.sh {name}")]
        elif kind == "reply":
            steps = [Tool("mcp__gateway__reply", {"text": f"aside-{name}"})]
            texts.append(f"aside-{name}")
        elif kind == "background":
            steps = [Tool("Agent", {"description": "task", "prompt": f"task-{name}"})]
            # The task ends only after the turn, so that its report is a turn of its own.
            gate = AfterSecondReply(self.model, f"cue-{name}")
            self.model.script(f"task-{name}", Say(f"found-{name}", 2, 1.0, gate=gate))
            self.model.on_notification(f"found-{name}", Say(f"report-{name}"))
            texts.append(f"report-{name}")
        elif kind == "delegation":
            # The report of a failure quotes the task's start, where a cue would direct the parent.
            task = f"{'Do as follows. ' * 10}task-{name}"
            steps = [delegate(agent="main", task=task, name=name)]
            command = bash(f"sh {self.rng.choice(['allowed', 'guarded'])}.sh {name}")
            self.model.script(f"task-{name}", command, Say(f"result-{name}", 2, 0.5))
            self.model.script(f"result-{name}", Say(f"report-{name}"))
            texts.append(f"report-{name}")
        answer = f"answer-{name} {FORBIDDEN}" if kind == "refused" else f"answer-{name}"
        self.model.script(f"cue-{name}", *steps, Say(answer, chunks=3, delay=0.1))
        return Request(name, self.chat, kind, texts)


class AfterSecondReply:
    """A step's gate, which opens once the model has finished its second reply to a cue."""

    def __init__(self, model, cue):
        self.model, self.cue = model, cue

    async def wait(self):
        await (await self.model.wait_for(self.cue, 2, timeout=RUN_TIMEOUT)).done.wait()
