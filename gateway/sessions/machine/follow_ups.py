"""Which messages an agent is working for, also after their answers.

A background task remembers the messages whose turn began it. A turn that no message begins
reports on such tasks, and so follows those messages up. So does one that a child's report begins.
"""

from collections.abc import Iterable, Sequence

from gateway.sessions.machine.state import BackgroundTask, SessionState
from gateway.sessions.message import Message

_MAX_MESSAGES = 50


def worked_for(state: SessionState) -> tuple[str, ...]:
    """The keys of the messages that the agent's work at this moment belongs to."""
    started = _keys(message for message in state.messages if message.stage == "started")
    following = state.turn.follows if state.turn else ()
    return (*following, *started) or _keys(state.in_flight) or _of(state.tasks.values())


def followed(state: SessionState, joining: Sequence[Message]) -> tuple[str, ...]:
    """For a turn that these begin. With none, a task that still runs may have woken the agent."""
    if joining:
        return _followed_by(joining)
    return _of(state.unreported) or _of(state.tasks.values())


def owed(state: SessionState) -> tuple[str, ...]:
    """The keys of the messages for which a follow-up is awaited from the agent's process."""
    following = state.turn.follows if state.turn else ()
    return tuple(dict.fromkeys([*following, *_of([*state.tasks_in_grace, *state.unreported])]))


def awaited(state: SessionState) -> tuple[str, ...]:
    """Those, and the ones for which a child works or has reported."""
    return (*owed(state), *_of(state.awaited_children), *_followed_by(state.messages))


def _followed_by(messages: Iterable[Message]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(key for message in messages for key in message.follows))


def _keys(messages: Iterable[Message]) -> tuple[str, ...]:
    return tuple(key for message in messages for key in (message.key, *message.other_keys))


def _of(tasks: Iterable[BackgroundTask]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(key for task in tasks for key in task.messages))[-_MAX_MESSAGES:]
