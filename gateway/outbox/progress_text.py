"""What the live progress message says."""

from dataclasses import dataclass

from gateway.base.markdown import code, escape
from gateway.base.redaction import Redactor
from gateway.base.wording import format_count, format_duration
from gateway.contract.agent_events import Todo
from gateway.contract.messages import Button, Buttons
from gateway.contract.views import Address
from gateway.kit.previews import one_line

_WORDS_SHOWN = 600
_TASKS_SHOWN = 5
_TODOS_SHOWN = 7


@dataclass(frozen=True, slots=True, kw_only=True)
class Work:
    """The stretch of a session's work that one progress message covers, as it stands now."""

    id: str
    to: Address
    since: float
    busy: bool  #: There is a turn or a message. Otherwise only background tasks are awaited.
    asking: bool
    activity: str  #: "Starting", "Working", "Thinking" or "Stopping".
    tools_run: int
    retry: str
    tools: tuple[tuple[str, str], ...]  #: The name and summary of each open tool call.
    tasks: tuple[tuple[str, str], ...]  #: The description and note of each awaited task.
    text: str  #: The agent's latest words.
    streaming: bool  #: The agent is still writing them.
    todos: tuple[Todo, ...]
    children: tuple[tuple[str, str], ...] = ()  #: The id and description of each awaited child.
    draft: str = ""  #: All of the text that is being written, unless the turn is being stopped.
    said: str = ""  #: The latest words that are finished.


def headline(work: Work, now: float) -> str:
    if work.asking:
        return "✋ Waiting for your answer"
    elapsed = format_duration(now - work.since)
    if not work.busy:
        return f"⏳ Waiting for {format_count(len(work.tasks), 'background task')} · {elapsed}"
    steps = f" · {format_count(work.tools_run, 'step')}" if work.tools_run else ""
    return f"{'💭' if work.activity == 'Thinking' else '⚙️'} {work.activity} · {elapsed}{steps}"


def body(work: Work, redact: Redactor) -> str:
    """Text is redacted before it is shortened, since half a secret would not be recognised."""

    def brief(text: str, limit: int) -> str:
        return one_line(redact(text), limit)

    lines = [f"🔁 {escape(brief(work.retry, 150))}"] if work.retry else []
    lines += [escape(brief(line, 60)) for line in _task_list(work.todos)]
    for name, summary in work.tools[-2:]:
        detail = f" {code(brief(summary, 100))}" if summary.strip() else ""
        lines.append(f"🔧 {escape(brief(name, 50))}{detail}")
    for description, note in work.tasks[:_TASKS_SHOWN]:
        detail = f": {brief(note, 50)}" if note and note != description else ""
        lines.append(f"🤖 {escape(brief(description, 50) + detail)}")
    if len(work.tasks) > _TASKS_SHOWN:
        lines.append(f"and {len(work.tasks) - _TASKS_SHOWN} more")
    if text := redact.unfinished(work.text):
        lines += ["", tail(text)]
    return "\n".join(lines)


def tail(text: str) -> str:
    """The end of a text that is already redacted, as Markdown that shows it literally."""
    end = text if len(text) <= _WORDS_SHOWN else f"…{text[-_WORDS_SHOWN:]}"
    return escape("\n".join(line.strip() for line in end.splitlines()))


def _task_list(todos: tuple[Todo, ...]) -> list[str]:
    """Of a long list, the items from the last that is done."""
    first_open = next((n for n, todo in enumerate(todos) if not todo.done), len(todos))
    start = max(min(first_open - 1, len(todos) - _TODOS_SHOWN), 0)
    lines = [f"✓ {start} more"] if start else []
    for todo in todos[start : start + _TODOS_SHOWN]:
        lines.append(f"{'✓' if todo.done else '▸' if todo.active else '○'} {todo.text}")
    later = len(todos) - start - _TODOS_SHOWN
    return [*lines, f"○ {later} more"] if later > 0 else lines


def buttons(work: Work, session: str, redact: Redactor) -> Buttons:
    own = (
        Button("Stop", f"/stop {session} {work.id}")
        if work.busy
        else Button("Tasks", f"/tasks {session}")
    )
    children = (
        Button(f"Stop {one_line(redact(description), 40)}", f"/stoptask {session} {child}")
        for child, description in work.children[:_TASKS_SHOWN]
    )
    return tuple((button,) for button in (own, *children))
