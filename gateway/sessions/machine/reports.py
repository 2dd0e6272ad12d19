"""A child's side: what it would tell its chat is gathered, and becomes one report when it is done.

A report is opened with the child's work, and closed in the step that ends the last of that work.
It then never changes, and stays in the state until it is acknowledged.
"""

from dataclasses import dataclass, field

from gateway.base.wording import format_count
from gateway.contract.children import ChildReport
from gateway.sessions.machine import access, lifecycle, prompts, settings, tool_uses
from gateway.sessions.machine.state import SessionState
from gateway.sessions.machine.step import Step
from gateway.sessions.message import Message


@dataclass(frozen=True, slots=True, kw_only=True)
class Progress:
    """A child's work, as its parent's task shows it."""

    description: str
    note: str
    paused: bool  #: It waits for a person or a machine, which uses up no grace.
    heard_at: float = field(compare=False)


def send(step: Step, message: Message, author: str, *, private: bool) -> None:
    """A prompt from the parent. It is owed a report, even if the chat is on this session."""
    access.submit(step, message, author)
    step.open_report(message.sender)
    step.update(archived_at=None)
    step.state.private = private


def stop(step: Step, why: str) -> bool:
    """End all work. Whether there was any. The process follows: see `close_if_done`."""
    if not (report := step.state.report) or report.final:
        return False
    if step.state.turn and (words := step.state.turn.last_text or step.state.turn.remark):
        report.add(words)
    report.add(why)
    report.outcome, report.final = "interrupted", True
    prompts.reset(step)
    return True


def is_stopping(state: SessionState) -> bool:
    return state.report is not None and state.report.final


def stop_if_too_loose(step: Step) -> None:
    """No work goes on in a mode that the parent has left, and the process cannot."""
    state = step.state
    if (state.turn or state.tasks) and prompts.is_too_loose(step) and settings.outdated(step):
        stop(step, "It was stopped, as its parent's permissions have become stricter.")


def add_unread(step: Step, text: str) -> bool:
    """Pass up what this child may not be woken for. Whether it has a report open to take it."""
    if (report := step.state.report) and not report.final:
        report.add(text)
        report.outcome, report.error = "failed", text.partition("\n")[0]
    return report is not None


def discard(step: Step) -> None:
    """Nobody waits for this child any more."""
    state = step.state
    stop(step, "")
    state.reports = []
    if state.report:
        state.report.discarded = True


def acknowledge(step: Step, report_id: str) -> None:
    """What the agent has left running would go on unseen, so its process ends."""
    state = step.state
    state.reports = [report for report in state.reports if report.id != report_id]
    if not (state.report or step.current or _at_work(state)):
        lifecycle.end(step, "closed")


def close_if_done(step: Step) -> None:
    state, record = step.state, step.record
    if not (report := state.report):
        return
    if report.final and not state.turn:  # Only a turn that ends by itself tells what it has used.
        lifecycle.end(step, "closed")
    if _at_work(state) or state.ended_turns:
        return
    state.report = None
    if report.discarded:
        return
    closed = ChildReport(
        id=report.id,
        child=record.id,
        parent=record.child_of or None,
        origin=record.request or "",
        requester=report.requester,
        outcome=report.outcome,
        text=report.text,
        receipts=tuple(report.receipts),
        files=tuple(report.files),
    )
    state.reports.append(closed)
    step.effects.append(closed)
    if report.outcome == "failed" and record.child_of and not step.current:
        step.post_always(f"⚠️ {report.error}", silent=True)  # The parent may be unable to say so.


def _at_work(state: SessionState) -> bool:
    """A silent task may be a long build, and is awaited until the process ends as idle."""
    if state.turn or state.messages or state.asks or state.children:
        return True
    has_tasks = any(not task.inferred for task in state.tasks.values())
    return has_tasks or (state.process is not None and not state.idle)


def progress(step: Step) -> Progress | None:
    """None once the parent is owed nothing."""
    state, record = step.state, step.record
    report = state.report if state.report and not state.report.discarded else None
    if not (report or state.reports):
        return None
    tasks = [*state.tasks.values(), *state.children.values()]
    only_waits = not (state.turn or state.messages) and bool(tasks)
    return Progress(
        description=f"{record.agent}: {record.title}",
        note=_note(state) if report else "finished",
        paused=bool(state.asks or state.outage)
        or (only_waits and all(task.paused_since for task in tasks)),
        heard_at=max([state.last_output_at, *(task.progress_at for task in tasks)]),
    )


def _note(state: SessionState) -> str:
    if state.outage:
        return "waiting for its machine"
    if state.asks:
        return "waiting for your answer"
    if is_stopping(state):
        return "stopping"
    if state.messages and not state.process:
        return "waiting to start"
    if not state.turn:
        waits_for = len(state.tasks) + len(state.children)
        return f"waiting for {format_count(waits_for, 'task')}" if waits_for else "working"
    steps = [format_count(state.turn.tools_run, "step")] if state.turn.tools_run else []
    calls = [use.summary or use.name or "" for use in tool_uses.running(state)]
    return " · ".join([*steps, *calls[-1:]]) or "working"
