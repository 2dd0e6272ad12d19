"""Handing a message back to the inbox, because more of it has arrived.

A comment reaches the gateway just ahead of its forwards, and nothing shows that they will follow.
So that no message has to wait, each is submitted at once and recalled if they do.
"""

from gateway.contract.backend import Capability
from gateway.sessions.machine import prompts
from gateway.sessions.machine.step import Recalled, Step
from gateway.sessions.message import Message


def recall(step: Step, key: str) -> bool:
    """Give up a person's message, unless the agent has acted on it. Whether that was done."""
    state = step.state
    message = next((m for m in state.messages if key in (m.key, *m.other_keys)), None)
    if not message or message.command or message.words is None:
        return False
    keys = (message.key, *message.other_keys)
    if message.stage == "held":
        state.messages.remove(message)
    elif _is_only_being_read(step, message):
        prompts.interrupt_turn(step)
        # The end of the turn settles this message, and must leave the inbox's items alone.
        message.key, message.other_keys = f"recalled:{message.key}", ()
    else:
        return False
    step.effects.append(Recalled(keys))
    return True


def _is_only_being_read(step: Step, message: Message) -> bool:
    """Whether the message has a turn to itself, and ending that turn would cost nothing."""
    state, turn = step.state, step.state.turn
    # A program with no conversation to resume, such as a shell, acts at once and reports no tools.
    if state.interruption or state.in_flight != [message] or not step.can(Capability.RESUME):
        return False
    if not turn:
        return True
    its_own = message.stage == "started" and turn.started_at >= state.used_at
    return its_own and not (turn.tools_run or turn.posted or state.asks)
