"""The agent's open tool calls, whose events may come in any order."""

from gateway.base.markdown import shorten
from gateway.contract.agent_events import ToolEnded, ToolStarted, ToolUpdated
from gateway.contract.turns import TurnStep
from gateway.kit.secret_files import may_print_secrets
from gateway.sessions.machine import background, turn_log
from gateway.sessions.machine.state import SessionState, ToolUse
from gateway.sessions.machine.step import HistoryAdded, Step

_CLOSE_DELAY = 1.0  # Seconds in which a cancelled call may still report.
_MAX_OPEN = 200
_SUMMARY_KEPT = 1000
_OUTPUT_KEPT = 8000  # The store keeps less, once it has masked the secrets in this much.
_WITHHELD = "[not kept, in case of secrets]"


def started(step: Step, event: ToolStarted) -> None:
    use = _find(step, event.id)
    if use.name is None and (turn := step.state.turn):
        turn.tools_run, turn.thinking = turn.tools_run + 1, False
        use.turn = turn_log.call_started(step, turn)
    use.name, use.dispatches = event.name, event.dispatches
    use.opened_at = use.opened_at or step.now
    use.summary = use.summary or shorten(event.summary, _SUMMARY_KEPT)
    _finish_if_complete(step, event.id)


def updated(step: Step, event: ToolUpdated) -> None:
    use = _find(step, event.id)
    use.summary = shorten(event.summary, _SUMMARY_KEPT)
    if event.max_wait is not None:
        use.max_wait = event.max_wait


def ended(step: Step, event: ToolEnded) -> None:
    use = _find(step, event.id)
    use.ok, use.exit_code, use.output = event.ok, event.exit_code, event.output[-_OUTPUT_KEPT:]
    _finish_if_complete(step, event.id)


def running(state: SessionState) -> list[ToolUse]:
    """The calls that the turn may be waiting for."""
    return [use for use in state.tools.values() if use.name is not None and not use.closes_at]


def close_soon(step: Step) -> None:
    for use in step.state.tools.values():
        use.closes_at = use.closes_at or step.now + _CLOSE_DELAY


def close_overdue(step: Step, now: float) -> None:
    for call, use in list(step.state.tools.items()):
        if use.closes_at and use.closes_at <= now:
            _close(step, call, "interrupted")


def _find(step: Step, call: str) -> ToolUse:
    tools = step.state.tools
    if call not in tools and len(tools) >= _MAX_OPEN:
        _close(step, next(iter(tools)), "unknown")
    return tools.setdefault(call, ToolUse())


def _finish_if_complete(step: Step, call: str) -> None:
    use = step.state.tools[call]
    if use.name is not None and use.ok is not None:
        _close(step, call, "ok" if use.ok else "failed")
        if use.dispatches and use.ok:
            background.infer(step, call, use.dispatches, use.summary or use.name)


def _close(step: Step, call: str, status: str) -> None:
    use = step.state.tools.pop(call)
    if use.name is not None:
        step.effects.append(HistoryAdded("tool", f"{use.summary} [{status}]".strip(), use.name))
        if use.turn:
            turn_log.call_ended(step, use.turn, _as_step(step, use))


def _as_step(step: Step, use: ToolUse) -> TurnStep:
    if step.state.interruption and step.state.interruption.sent and use.exit_code is None:
        # Agents report a stopped call as rejected or as a success, in words meant for the model.
        return TurnStep(text=use.summary, tool=use.name, outcome="unfinished")
    failed = not use.ok or bool(use.exit_code)
    return TurnStep(
        text=use.summary,
        tool=use.name,
        outcome="unfinished" if use.ok is None else "failed" if failed else "ok",
        exit_code=use.exit_code,
        output=_WITHHELD
        if use.output and may_print_secrets(use.summary, use.output)
        else use.output,
    )
