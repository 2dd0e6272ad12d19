"""Background work: commands that outlast their turn, and sub-agents."""

from dataclasses import dataclass, field

from gateway.api import (
    CodecState,
    Task,
    TaskProgress,
    TasksChanged,
    ToolUpdated,
    Write,
    jsonrpc,
    previews,
    stored,
)
from gateway_codex import items
from gateway_codex.wire import Json, Output


@stored("turn", description="about")
@dataclass
class SubAgent(CodecState):
    turn: str
    description: str = ""  #: What it was asked to do.


@stored("commands left_running shells agents")
@dataclass
class Tasks(CodecState):
    #: The current turn's running commands, by item.
    commands: dict[str, str] = field(default_factory=dict)
    #: The items of the current turn's commands that the model has gone on without.
    left_running: list[str] = field(default_factory=list)
    #: The running commands of earlier turns, by item.
    shells: dict[str, str] = field(default_factory=dict)
    #: Sub-agents at work, by thread.
    agents: dict[str, SubAgent] = field(default_factory=dict)

    def calls_returned(self, longest_poll: float) -> Output:
        """The model is called again, so it no longer waits for a command that has not ended."""
        for item, command in self.commands.items():
            if item not in self.left_running:
                yield ToolUpdated(item, command, max_wait=longest_poll)
        self.left_running = list(self.commands)

    def command_ended(self, item: str) -> Output:
        self.commands.pop(item, None)
        if self.shells.pop(item, None) is not None:
            yield self._changed()

    def turn_ended(self, thread: str, *, interrupted: bool) -> Output:
        """Codex leaves a turn's commands running, even if the turn was interrupted."""
        running, self.commands, self.left_running = self.commands, {}, []
        if running and interrupted:
            yield _find_processes(thread, *running)
        elif running:
            self.shells |= running
            yield self._changed()

    def stop(self, task: str, thread: str) -> Output:
        if agent := self.agents.get(task):
            yield jsonrpc.request("turn/interrupt", task, threadId=task, turnId=agent.turn)
        elif task in self.shells:
            yield _find_processes(thread, task)

    def processes_found(self, to_end: str, processes: list[Json], thread: str) -> Output:
        for process in processes:
            if (item := process["itemId"]) in to_end.split():
                method, number = "thread/backgroundTerminals/terminate", process["processId"]
                yield jsonrpc.request(method, item, threadId=thread, processId=number)

    def sub_agent(self, thread: str, method: str, params: Json) -> Output:
        """Take a notification about a thread other than the conversation's own."""
        agent = self.agents.get(thread)
        if method == "turn/started":
            self.agents[thread] = SubAgent(params["turn"]["id"])
            yield self._changed()
        elif agent and method in ("turn/completed", "thread/closed"):
            del self.agents[thread]
            yield self._changed()
        elif agent and method == "item/started":
            item = params["item"]
            if item["type"] == "userMessage" and not agent.description:
                agent.description = previews.one_line(
                    " ".join(c.get("text", "") for c in item["content"])
                )
                yield self._changed()
            call = items.call(item, "")
            yield TaskProgress(thread, call.summary if call else "")

    def _changed(self) -> TasksChanged:
        shells = (Task(item, "shell", command) for item, command in self.shells.items())
        agents = (
            Task(key, "agent", a.description or "Sub-agent") for key, a in self.agents.items()
        )
        return TasksChanged((*shells, *agents))


def _find_processes(thread: str, *to_end: str) -> Write:
    return jsonrpc.request("thread/backgroundTerminals/list", " ".join(to_end), threadId=thread)
