"""The agent's task list. `TodoWrite` gives all of it, and the `Task` tools one item at a time."""

from dataclasses import dataclass, field

from gateway.api import CodecState, Todo, TodosChanged, previews, stored
from gateway_claude.wire import Json, Output

_MAX_ITEMS = 50


@stored("subjects statuses")
@dataclass
class Todos(CodecState):
    subjects: dict[str, str] = field(default_factory=dict)  #: By the item's id.
    statuses: dict[str, str] = field(default_factory=dict)

    def call_ended(self, result: object) -> Output:
        """The tool's name is not in its result, whose shape tells them apart."""
        match result:
            case {"newTodos": list(items)}:
                self._replace(
                    [{"id": n, "subject": item["content"]} | item for n, item in enumerate(items)]
                )
            case {"tasks": list(items)} if all("subject" in item for item in items):
                self._replace(items)
            case {"task": {"id": _, "subject": _} as item}:
                if set(self.statuses.values()) == {"completed"}:  # The agent begins a new list.
                    self._replace([])
                self._add(item)
            case {"taskId": key, "statusChange": {"to": str(status)}} if key in self.subjects:
                self.statuses[key] = status
            case _:
                return
        listed = ((self.subjects[key], status) for key, status in self.statuses.items())
        yield TodosChanged(
            tuple(
                Todo(subject, done=status == "completed", active=status == "in_progress")
                for subject, status in listed
                if status != "deleted"
            )
        )

    def _replace(self, items: list[Json]) -> None:
        self.subjects, self.statuses = {}, {}
        for item in items:
            self._add(item)

    def _add(self, item: Json) -> None:
        if (key := str(item["id"])) in self.subjects or len(self.subjects) < _MAX_ITEMS:
            self.subjects[key] = previews.one_line(item["subject"])
            self.statuses[key] = item.get("status", "pending")
