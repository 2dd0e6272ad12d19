"""The set of background work: what Claude Code lists as tasks, and the wake-ups it does not."""

from dataclasses import dataclass, field, replace
from datetime import datetime

from gateway.api import (
    Asked,
    CodecState,
    Heartbeat,
    Task,
    TaskKind,
    TaskProgress,
    TasksChanged,
    ToolEnded,
    ToolStarted,
    previews,
    stored,
)
from gateway_claude.tools import DISPATCHERS
from gateway_claude.wire import Json, Output

#: Tools that change the wake-ups, which no event reports.
SCHEDULERS = frozenset({"CronCreate", "CronDelete", "ScheduleWakeup"})

#: The seconds that a task with no known end is said to last.
_OPEN_ENDED = 86400.0
_MONITOR_DEFAULT_MS = 300_000
_KINDS: tuple[TaskKind, ...] = ("workflow", "monitor", "agent")


@stored("kind description lasts")
@dataclass
class KnownTask(CodecState):
    """A `Task` without its id."""

    kind: TaskKind
    description: str
    lasts: float = 0.0


@stored("description lasts")
@dataclass
class MonitorCall(CodecState):
    description: str | None
    lasts: float


@stored("listed wakeups monitors parents dispatching agent_time names")
@dataclass
class Tasks(CodecState):
    """Each task keeps the fields that it had when it was first seen."""

    listed: dict[str, KnownTask] = field(default_factory=dict)
    wakeups: dict[str, KnownTask] = field(default_factory=dict)
    #: Open `Monitor` calls by id. On the wire a monitor is a shell with its call's description.
    monitors: dict[str, MonitorCall] = field(default_factory=dict)
    #: For work that a task is doing in its own foreground: that task.
    parents: dict[str, str] = field(default_factory=dict)
    #: The main agent's open calls that run sub-agents, with the name of each one's tool.
    dispatching: dict[str, str] = field(default_factory=dict)
    #: The latest time on the agent's own clock, in ISO format.
    agent_time: str = ""
    #: The descriptions of the sub-agents at work, those in the foreground too.
    names: dict[str, str] = field(default_factory=dict)

    def main_call_began(self, call: ToolStarted) -> Output:
        if call.name in DISPATCHERS:
            self.dispatching[call.id] = call.name
        yield call

    def main_call_ended(self, call: ToolEnded, result: object) -> Output:
        """Only its result tells for certain that a sub-agent ran in the foreground."""
        name = self.dispatching.pop(call.id, None)
        if name and isinstance(result, dict) and result.get("status") == "completed":
            yield ToolStarted(call.id, name, dispatches=None)
        yield call

    def call_began(self, call: Json) -> None:
        if call["name"] == "Monitor":
            arguments = call["input"]
            timeout = float(arguments.get("timeout_ms") or _MONITOR_DEFAULT_MS) / 1000
            lasts = _OPEN_ENDED if arguments.get("persistent") else timeout
            self.monitors[call["id"]] = MonitorCall(arguments.get("description"), lasts)

    def call_ended(self, call_id: str) -> None:
        self.monitors.pop(call_id, None)

    def name_asker(self, outputs: Output, worker: str | None) -> Output:
        """Have each `Asked` say which sub-agent it is from, or else which task that works for."""
        task = self.listed.get(self.parents.get(worker or "") or worker or "")
        name = self.names.get(worker or "") or (task.description if task else "")
        for output in outputs:
            yield replace(output, agent=name) if isinstance(output, Asked) else output

    def started(self, line: Json) -> None:
        if "agent" in (line.get("task_type") or ""):
            self.names[line["task_id"]] = previews.one_line(line.get("description") or "")
        if parent := line.get("parent_task_id"):
            self.parents[line["task_id"]] = self.parents.get(parent) or parent

    def ended(self, line: Json) -> None:
        self.parents.pop(line["task_id"], None)
        self.names.pop(line["task_id"], None)

    def changed(self, line: Json) -> Output:
        current = {task["task_id"]: self._classify(task) for task in line["tasks"]}
        # An agent that has finished but for its own background children will run again.
        for task_id in line.get("waiting_task_ids") or ():
            current.setdefault(task_id, KnownTask("agent", "Background agent"))
        if current.keys() != self.listed.keys():
            self.listed = {key: self.listed.get(key, task) for key, task in current.items()}
            yield self._all()

    def scheduled(self, jobs: list[Json]) -> Output:
        current = {job["id"]: self._wakeup(job) for job in jobs}
        if current.keys() != self.wakeups.keys():
            self.wakeups = {key: self.wakeups.get(key, job) for key, job in current.items()}
            yield self._all()

    def progress(self, worker: str, note: str, call: str | None) -> Output:
        """Credit a sign of life to the task that it came from, or to the turn that waits for it."""
        for task_id in (worker, self.parents.get(worker, worker)):
            if task_id in self.listed:
                yield TaskProgress(task_id, previews.one_line(note))
                return
        if self.dispatching:
            yield Heartbeat()
        elif call:  # With no task events, the task has the id of the call that began it.
            yield TaskProgress(call)

    def _all(self) -> TasksChanged:
        tasks = (self.listed | self.wakeups).items()
        return TasksChanged(tuple(Task(key, t.kind, t.description, t.lasts) for key, t in tasks))

    def _classify(self, task: Json) -> KnownTask:
        description, task_type = task.get("description"), task.get("task_type") or ""
        kind: TaskKind = next((kind for kind in _KINDS if kind in task_type), "shell")
        summary = previews.one_line(description or f"Background {kind}")
        if kind in ("shell", "monitor"):
            for monitor in self.monitors.values():
                if monitor.description == description:
                    return KnownTask("monitor", summary, monitor.lasts)
        return KnownTask(kind, summary)

    def _wakeup(self, job: Json) -> KnownTask:
        lasts = _OPEN_ENDED
        if self.agent_time and job.get("next_fire_at") and not job.get("recurring"):
            now = datetime.fromisoformat(self.agent_time).timestamp()
            lasts = max(0.0, job["next_fire_at"] / 1000 - now)
        description = previews.one_line(job.get("prompt") or "Scheduled wake-up")
        return KnownTask("wakeup", description, lasts)


def progress_note(line: Json) -> str:
    """What a `task_progress` line says is happening."""
    agents = [step for step in line.get("workflow_progress") or () if "state" in step]
    if not agents:
        return str(line.get("description") or "")
    finished = sum(agent["state"] in ("done", "error") for agent in agents)
    count = f"{finished} of {len(agents)} agents finished"
    return f"{phase}: {count}" if (phase := agents[-1].get("phaseTitle")) else count
