"""What is kept of a turn for its review: its steps, and the checkpoints around it.

The machine only asks for checkpoints, each under a number. `sessions/checkpointer.py` takes them.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from gateway.contract.turns import TurnRecord, TurnStep
from gateway.sessions.machine.state import Checkpoint, SessionState, Turn, TurnLog, work_id
from gateway.sessions.machine.step import Step, StepAdded
from gateway.sessions.policy import CHECKPOINT_WAIT

_MAX_ENDED = 50
_PROMPT = 0.5  # After a checkpoint that is later than this, a person may have been quicker.
_UNDER_WAY = "The checkpoint after that turn is still being taken. Try again in a moment."
_NONE_TAKEN = "No checkpoint was taken before that turn."
_NO_REPOSITORY = "That turn ran in a folder that is in no git repository."
_LATE = "The agent began before the checkpoint was complete, so its first changes may be missing."
_BACKGROUND = "This includes whatever changed while background tasks were at work before the turn."
_UNSEEN = (
    "The turn ended while the gateway was away, so this includes all changes until its return."
)


def prompted(step: Step) -> None:
    """A prompt is about to open a turn. Background work that is under way keeps its checkpoint."""
    if not (step.state.next_checkpoint and step.state.awaited_tasks):
        step.state.next_checkpoint = _ask_for_checkpoint(step)


def started(step: Step) -> TurnLog:
    state = step.state
    before, state.next_checkpoint = state.next_checkpoint or _ask_for_checkpoint(step), None
    state.turns_begun += 1
    requester = state.requester.id if state.requester else None
    return TurnLog(id=state.turns_begun, before=before, requester=requester)


def call_started(step: Step, turn: Turn) -> int:
    """Count a tool call, and return the id of its turn."""
    if not turn.log:  # The turn began under a release that kept no log.
        step.state.turns_begun += 1
        turn.log = TurnLog(id=step.state.turns_begun, before=_missing(step))
    turn.log.steps += 1
    if turn.log.steps == 1:
        step.effects.append(record(step, turn.log))
    return turn.log.id


def call_ended(step: Step, turn_id: int, call: TurnStep) -> None:
    step.effects.append(StepAdded(turn_id, call))
    for log in _logs(step.state):
        if log.id == turn_id:
            log.failed += call.outcome == "failed"
            log.before.late |= not log.before.taken


def remarked(step: Step, turn: Turn, text: str) -> None:
    if turn.log:
        step.effects.append(StepAdded(turn.log.id, TurnStep(text=text)))


def ended(step: Step, turn: Turn, *, silent: bool, cut_short: bool) -> None:
    """A turn that can have changed no file needs no second checkpoint, and leaves no record.

    One that is cut short may have begun a call that it never came to report.
    """
    state, log = step.state, turn.log
    if not log or not (log.steps or log.before.spans_background or (cut_short and log.before.id)):
        return
    log.after, log.ended_at = _ask_for_checkpoint(step), step.output_at or step.now
    log.after.late = not (step.caught_up or step.output_at)
    log.work_id, log.context_used = work_id(state), state.context_used
    log.quiet = silent or not log.steps
    state.ended_turns = [*state.ended_turns, log][-_MAX_ENDED:]
    if state.awaited_tasks or state.unreported:
        state.next_checkpoint = replace(log.after, late=False, spans_background=True)
    if log.steps:
        step.effects.append(record(step, log))


def due(state: SessionState) -> Checkpoint | None:
    """The latest checkpoint that has been asked for, unless it has been taken."""
    return max(
        (c for c in _checkpoints(state) if not c.taken), key=lambda c: c.number, default=None
    )


def taken(step: Step, number: int, checkpoint_id: str | None, problem: str = "") -> None:
    """One checkpoint serves for all that had been asked for when it began."""
    for log in _logs(step.state):
        if log.steps and not log.before.taken:
            log.before.late |= step.now - log.before.asked_at > CHECKPOINT_WAIT
    for checkpoint in _checkpoints(step.state):
        if not checkpoint.taken and checkpoint.number <= number:
            checkpoint.taken, checkpoint.id, checkpoint.problem = True, checkpoint_id, problem
            checkpoint.taken_at = step.now


def unwatched(log: TurnLog) -> tuple[float, float] | None:
    """From when until when others' writes got into the turn's last checkpoint, if that was late."""
    if log.after and log.ended_at and log.after.taken_at - log.ended_at > _PROMPT:
        return log.ended_at, log.after.taken_at
    return None


def holds_back_input(state: SessionState) -> bool:
    """Whether the agent's next line might let it change files before a checkpoint is complete."""
    if not (state.process and due(state)) or state.interruption:
        return False
    return not state.process.holds_tools or bool(state.turn and state.turn.tools_run)


def record(
    step: Step, log: TurnLog, files: int = 0, edited_since: Sequence[str] = ()
) -> TurnRecord:
    before, after = log.before, log.after
    caveats = {
        _LATE: before.late,
        _BACKGROUND: before.spans_background,
        _UNSEEN: after and after.late,
    }
    return TurnRecord(
        id=log.id,
        session=step.record.id,
        requester=log.requester,
        workspace=step.policy.workspace,
        started_at=before.asked_at,
        ended_at=log.ended_at,
        before=before.id,
        after=after.id if after else None,
        problem=_problem(before) or _problem(after) if after else "",
        caveats=tuple(caveat for caveat, holds in caveats.items() if holds),
        files=files,
        edited_since=tuple(edited_since),
    )


def _problem(checkpoint: Checkpoint) -> str:
    if not checkpoint.taken:
        return _UNDER_WAY
    return "" if checkpoint.id else checkpoint.problem or _NO_REPOSITORY


def _ask_for_checkpoint(step: Step) -> Checkpoint:
    state = step.state
    if state.process and state.process.terminal:  # It reports no tool calls, so it has no log.
        return _missing(step)
    state.checkpoints_asked += 1
    return Checkpoint(number=state.checkpoints_asked, asked_at=step.now)


def _missing(step: Step) -> Checkpoint:
    return Checkpoint(number=0, asked_at=step.now, taken=True, problem=_NONE_TAKEN)


def _logs(state: SessionState) -> list[TurnLog]:
    return [*state.ended_turns, *([state.turn.log] if state.turn and state.turn.log else [])]


def _checkpoints(state: SessionState) -> Iterator[Checkpoint]:
    for log in _logs(state):
        yield from filter(None, (log.before, log.after))
    if state.next_checkpoint:
        yield state.next_checkpoint
