"""The time in which the machine that runs the session's agent is out of reach.

Sleep and death look alike from here, so the session never moves. Its messages wait, and then fail.
"""

import math

from gateway.base.markdown import code
from gateway.base.wording import format_duration
from gateway.sessions.machine import asks, background, clocks, lifecycle, prompts
from gateway.sessions.machine.state import Outage
from gateway.sessions.machine.step import Step
from gateway.sessions.message import Message
from gateway.store.sessions import UNPLACED

_NOT_WAITING = "📡 Nothing here waits for {} any more."


def begin(step: Step, since: float) -> None:
    step.state.outage = step.state.outage or Outage(since=since)


def follow(step: Step) -> None:
    """Tell the chat once somebody waits. An idle agent on a laptop that sleeps is no news."""
    state = step.state
    if not (outage := state.outage):
        return
    if state.process and state.process.stop_reason == "shutdown" and state.in_flight:
        why = "The turn was interrupted: the gateway was shut down"
        _give_up_in_flight(step, f"{why}, and {_machine(step)} is out of reach.")
        if not _somebody_waits(step):
            _settle_card(step, outage, _NOT_WAITING.format(_machine(step)))
    if not (state.process or state.messages):
        _close(step, _NOT_WAITING.format(_machine(step)))
    elif not outage.card and _somebody_waits(step):
        outage.card = f"{step.record.id}:outage:{step.now}"
        step.post_always(_notice(step), key=outage.card)
    if state.interruption and outage.card and not outage.told_of_stop:
        outage.told_of_stop = True
        step.post_always(f"⏹ The turn is stopped when {_machine(step)} is back.")


def _somebody_waits(step: Step) -> bool:
    state = step.state
    if state.messages:
        return not all(message.silent_if for message in state.messages)
    at_work = state.turn or state.asks or state.tasks_in_grace
    return bool(at_work and state.process and not state.process.stop_reason)


def _notice(step: Step) -> str:
    state, wait = step.state, format_duration(step.policy.machine_wait)
    if step.record.machine == UNPLACED:
        return f"📡 Waiting for {_machine(step)}: none is in reach. Messages wait for up to {wait}."
    text = f"📡 Waiting for {_machine(step)}, which is out of reach."
    if state.turn or state.in_flight or state.tasks_in_grace:
        text += " If it is awake, the agent works on there."
    return f"{text} Messages wait for up to {wait}."


def end(step: Step) -> None:
    """None of that time counts towards a deadline, or ages a message."""
    if not (outage := step.state.outage):
        return
    clocks.slept(step, step.now - outage.since)
    for ask in step.state.asks.values():
        ask.asked_at += step.now - max(ask.asked_at, outage.since)
    for message in step.state.messages:
        since = message.waiting_since
        if since is not None and not step.rights.staleness.predates_restore(since):
            message.waiting_since = since + step.now - max(since, outage.since)
    _close(step, f"📡 The machine {code(step.record.machine or '')} is in reach.")


def _close(step: Step, text: str) -> None:
    if step.state.outage:
        _settle_card(step, step.state.outage, text)
    step.state.outage = None


def _settle_card(step: Step, outage: Outage, text: str) -> None:
    if outage.card:
        step.post_always(text, edits=outage.card)
    outage.card = None


def flaps(step: Step, since: float) -> None:
    """The machine keeps coming back, but nothing has got through since then."""
    if _somebody_waits(step):
        wait = format_duration(step.policy.machine_wait)
        text = f"📡 The link to {_machine(step)} keeps failing. Messages wait for up to {wait}."
        step.post_always(text, key=f"{step.record.id}:flaps:{since}")
    _give_up_waiting(step, since)


def next_deadline(step: Step) -> float:
    if not (outage := step.state.outage):
        return math.inf
    return min((_deadline(step, m, outage.since) for m in step.state.messages), default=math.inf)


def _deadline(step: Step, message: Message, since: float) -> float:
    """The age of a message that has been sent begins anew with each sign of life."""
    arrived = (message.waiting_since or 0) if message.stage == "held" else 0
    return max(since, arrived) + step.policy.machine_wait


def give_up_overdue(step: Step) -> None:
    if outage := step.state.outage:
        _give_up_waiting(step, outage.since)


def _give_up_waiting(step: Step, since: float) -> None:
    state = step.state
    overdue = [message for message in state.messages if _deadline(step, message, since) <= step.now]
    why = f"Gave up waiting for {_machine(step)} after {format_duration(step.policy.machine_wait)}."
    if any(message.stage != "held" for message in overdue):
        lifecycle.end(step, "unreachable")
        _give_up_in_flight(step, why)
    if held := [message for message in overdue if message.stage == "held"]:
        step.fail(held, f"{why} Not run:\n{prompts.quoted(held)}")
    if overdue and state.outage and not _somebody_waits(step):
        _settle_card(step, state.outage, _NOT_WAITING.format(_machine(step)))


def _give_up_in_flight(step: Step, why: str) -> None:
    step.fail(
        step.state.in_flight,
        f"{why} When it is back, its agent is stopped, and any answer that it has finished is "
        f"posted.\n\nNot answered:\n{prompts.quoted(step.state.in_flight)}",
    )
    asks.withdraw_where(step, lambda _: True, "Its machine is out of reach.")


def forgotten(step: Step) -> None:
    """Whatever runs there is never heard of again."""
    state = step.state
    messages, lost, in_turn = list(state.messages), background.lose_all(step), bool(state.turn)
    if messages or lost or in_turn:
        notice = f"The operator has given up {_machine(step)}, with this conversation.{lost}"
        notice += step.advice(
            " Begin afresh with /new, or with /agent if this agent has no other machine."
        )
        if messages:
            notice += f"\n\nNot answered:\n{prompts.quoted(messages)}"
        step.fail(messages, notice)
    if state.process:
        lifecycle.clear_process(step)


def _machine(step: Step) -> str:
    if machine := step.record.machine:
        return f"the machine {code(machine)}"
    label = step.policy.machine_wanted
    return f"a machine labelled {code(label)}" if label else "this session's machine"
