"""What the live progress message says."""

from gateway.base.markdown import code, escape, shorten
from gateway.base.redaction import Redactor
from gateway.base.wording import counted, span
from gateway.contract.messages import Button, Buttons
from gateway.sessions.machine import background
from gateway.sessions.machine.state import Background, SessionState

_DRAFT_SHOWN = 600
_TASKS_SHOWN = 5


def awaited(state: SessionState) -> list[Background]:
    return [task for task in state.protected if task.kind in background.AWAITED]


def episode(state: SessionState) -> str | None:
    """Names the stretch of work that one progress message covers; None if there is no work."""
    if state.messages and all(message.silent_if for message in state.messages):
        return None  # A check-up shows nothing unless it has something to report.
    if state.busy_since:
        return f"{int(state.busy_since * 1000):x}"
    return f"after-{int(state.used_at * 1000):x}" if awaited(state) else None


def draft(state: SessionState) -> str:
    turn = state.turn
    return (turn.draft or turn.said or turn.aside).strip() if turn else ""


def headline(state: SessionState, now: float) -> str:
    if state.asks:
        return "✋ Waiting for your answer"
    if not state.busy_since:
        tasks = awaited(state)
        since = min(task.started_at for task in tasks)
        return f"⏳ Waiting for {counted(len(tasks), 'background task')} · {span(now - since)}"
    doing = "Stopping" if state.stopping else "Working" if state.process else "Starting"
    tools = state.turn.tools_run if state.turn else 0
    calls = f" · {counted(tools, 'tool call')}" if tools else ""
    return f"⚙️ {doing} · {span(now - state.busy_since)}{calls}"


def body(state: SessionState, redact: Redactor) -> str:
    """Redacted before it is shortened, since a secret cut in two would not be recognised."""

    def brief(text: str, limit: int) -> str:
        return shorten(" ".join(redact(text).split()), limit)

    lines = (
        [f"🔁 {escape(brief(state.turn.retry, 150))}"] if state.turn and state.turn.retry else []
    )
    for use in [use for use in state.tools.values() if use.name and not use.closes_at][-2:]:
        detail = f" {code(brief(use.summary, 100))}" if use.summary.strip() else ""
        lines.append(f"🔧 {escape(brief(use.name or '', 50))}{detail}")
    tasks = awaited(state)
    for task in tasks[:_TASKS_SHOWN]:
        note = f": {brief(task.note, 50)}" if task.note and task.note != task.description else ""
        lines.append(f"🤖 {escape(brief(task.description, 50) + note)}")
    if len(tasks) > _TASKS_SHOWN:
        lines.append(f"and {len(tasks) - _TASKS_SHOWN} more")
    if text := redact.unfinished(draft(state)):
        tail = text if len(text) <= _DRAFT_SHOWN else f"…{text[-_DRAFT_SHOWN:]}"
        lines += ["", escape("\n".join(line.strip() for line in tail.splitlines()))]
    return "\n".join(lines)


def buttons(state: SessionState, session: str) -> Buttons:
    if state.busy_since:
        return ((Button("Stop", f"/stop {session} {episode(state)}"),),)
    return ((Button("Tasks", f"/tasks {session}"),),)
