"""The silent message that a turn leaves behind: what it did, with the buttons to review that."""

from collections.abc import Sequence
from dataclasses import dataclass

from gateway.base.markdown import escape
from gateway.base.wording import format_count
from gateway.contract.messages import Button, Buttons
from gateway.kit.checkpoints import FileChange
from gateway.sessions.machine import turn_log
from gateway.sessions.machine.state import TurnLog
from gateway.sessions.machine.step import Step

_REPORTED = 50
_OUTRUN = "The agent was at work before the checkpoint was taken, so its changes are not known."


@dataclass(frozen=True, slots=True)
class Changes:
    """How a turn's two checkpoints differ."""

    files: Sequence[FileChange] = ()
    edited_since: Sequence[str] = ()  #: See `TurnRecord.edited_since`.
    problem: str = ""  #: Why the checkpoints could not be compared.


def post_early(step: Step, turn_id: int, replaces: str | None) -> None:
    """The checkpoint is slow, and the progress message must not go on saying "Working".

    With no such message the receipt waits: the channel may be unable to add the files by an edit.
    """
    if replaces and (log := _find(step, turn_id)):
        _post(step, log, Changes(), replaces)
        log.posted_as = replaces


def complete(step: Step, turn_id: int, changes: Changes, replaces: str | None) -> None:
    """Store the turn's final record, and post its receipt or add to the one that is there."""
    if not (log := _find(step, turn_id)):
        return
    step.state.ended_turns.remove(log)
    if changes.problem and log.after:
        log.after.id, log.after.problem = None, changes.problem
    elif log.before.late and log.before.id and not changes.files:
        log.before.id, log.before.problem = None, _OUTRUN
    if log.steps or changes.files:
        step.effects.append(turn_log.record(step, log, len(changes.files), changes.edited_since))
    if changes.files or not log.quiet:
        _post(step, log, changes, replaces or log.posted_as)
        if report := step.state.report:
            report.receipts = [*report.receipts, _text(step, log, changes)][-_REPORTED:]
            paths = dict.fromkeys([*report.files, *(file.path for file in changes.files)])
            report.files = list(paths)[:_REPORTED]


def _find(step: Step, turn_id: int) -> TurnLog | None:
    return next((log for log in step.state.ended_turns if log.id == turn_id), None)


def _post(step: Step, log: TurnLog, changes: Changes, replaces: str | None) -> None:
    text, buttons = _text(step, log, changes), _buttons(step, log, changes)
    step.post_always(text, buttons=buttons, silent=True, minor=True, replaces=replaces)


def _text(step: Step, log: TurnLog, changes: Changes) -> str:
    failed = f", {log.failed} failed" if log.failed else ""
    parts = [escape(step.policy.project)] if step.current else []  # Or its label names it.
    if log.steps:
        parts.append(format_count(log.steps, "step") + failed)
    elif log.before.spans_background:
        parts.append("background work")
    if files := changes.files:
        added, removed = sum(file.added for file in files), sum(file.removed for file in files)
        parts.append(f"{format_count(len(files), 'file')} +{added} \N{MINUS SIGN}{removed}")
    elif log.before.problem or (log.after and log.after.problem):
        parts.append("no checkpoint")
    if log.context_used is not None:
        parts.append(f"{log.context_used:.0%} of context")
    return " · ".join(filter(None, parts))


def _buttons(step: Step, log: TurnLog, changes: Changes) -> Buttons:
    turn = f"{step.record.id} {log.id}"
    row = [Button("Steps", f"/steps {turn}")] if log.steps else []
    if changes.files:
        row += [Button("Diff", f"/diff turn {turn}"), Button("Undo", f"/undo {turn}")]
    return (tuple(row),)
