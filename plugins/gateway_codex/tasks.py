"""Background work: commands that outlast their turn, and sub-agents."""

from dataclasses import dataclass, field

from gateway.api import Task, TaskProgress, TasksChanged, Write
from gateway_codex import items, wire
from gateway_codex.wire import Json, Output


@dataclass
class Tasks:
    #: The current turn's running commands, by item.
    commands: dict[str, str] = field(default_factory=dict)
    #: Those of earlier turns.
    shells: dict[str, str] = field(default_factory=dict)
    #: Sub-agents at work, by thread: their turn, and what they were asked to do.
    agents: dict[str, Json] = field(default_factory=dict)

    def command_ended(self, item: str) -> Output:
        self.commands.pop(item, None)
        if self.shells.pop(item, None) is not None:
            yield self._changed()

    def turn_ended(self, thread: str, *, interrupted: bool) -> Output:
        """Codex leaves a turn's commands running, even if the turn was interrupted."""
        running, self.commands = self.commands, {}
        if running and interrupted:
            yield _find_processes(thread, *running)
        elif running:
            self.shells |= running
            yield self._changed()

    def stop(self, task: str, thread: str) -> Output:
        if agent := self.agents.get(task):
            yield wire.request("turn/interrupt", task, threadId=task, turnId=agent["turn"])
        elif task in self.shells:
            yield _find_processes(thread, task)

    def processes_found(self, doomed: str, processes: list[Json], thread: str) -> Output:
        for process in processes:
            if (item := process["itemId"]) in doomed.split():
                method, number = "thread/backgroundTerminals/terminate", process["processId"]
                yield wire.request(method, item, threadId=thread, processId=number)

    def sub_agent(self, thread: str, method: str, params: Json) -> Output:
        """Take a notification about a thread other than the conversation's own."""
        agent = self.agents.get(thread)
        if method == "turn/started":
            self.agents[thread] = {"turn": params["turn"]["id"], "about": ""}
            yield self._changed()
        elif agent and method in ("turn/completed", "thread/closed"):
            del self.agents[thread]
            yield self._changed()
        elif agent and method == "item/started":
            item = params["item"]
            if item["type"] == "userMessage" and not agent["about"]:
                agent["about"] = items.one_line(
                    " ".join(c.get("text", "") for c in item["content"])
                )
                yield self._changed()
            call = items.call(item, "")
            yield TaskProgress(thread, call.summary if call else "")

    def _changed(self) -> TasksChanged:
        shells = (Task(item, "shell", command) for item, command in self.shells.items())
        agents = (Task(key, "agent", a["about"] or "Sub-agent") for key, a in self.agents.items())
        return TasksChanged((*shells, *agents))


def _find_processes(thread: str, *doomed: str) -> Write:
    return wire.request("thread/backgroundTerminals/list", " ".join(doomed), threadId=thread)
