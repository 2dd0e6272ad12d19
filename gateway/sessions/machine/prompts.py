"""Messages on their way to the agent."""

import uuid
from collections.abc import Callable
from dataclasses import replace

from gateway.base.markdown import escape
from gateway.contract.agent_events import PromptsDropped
from gateway.contract.agent_requests import Interrupt, Prompt
from gateway.contract.backend import Capability
from gateway.contract.extension import UserError
from gateway.contract.settings import is_looser
from gateway.kit.previews import one_line
from gateway.sessions.machine import added_context, lost_context, skills, stale, turn_log
from gateway.sessions.machine.state import Interruption
from gateway.sessions.machine.step import HistoryAdded, Step, Taken
from gateway.sessions.message import PLUGIN_KEY_PREFIX, Message

STOPPED = "⏹ Stopped."


def require_room(step: Step, message: Message) -> None:
    state = step.state
    # Nobody is there to send a plugin's prompt again, so such prompts get more room.
    room = step.policy.max_queue * (5 if message.key.startswith(PLUGIN_KEY_PREFIX) else 1)
    if len(state.held) + len(state.deferred) * message.deferrable >= room:
        raise UserError(
            f"{step.policy.max_queue} messages are already waiting, so this one was not taken. "
            "Send it again later, or see /queue."
        )


def submit(
    step: Step, message: Message, author: str, title: str = "", *, announce_delay: bool = True
) -> None:
    """Take a message from the inbox. `release` decides when the agent gets it."""
    require_room(step, message)
    state = step.state
    message.waiting_since = message.waiting_since or step.now
    if message.sender and state.requester and message.sender.id != state.requester.id:
        message.queued = message.queued or bool(state.turn or state.messages)
    if announce_delay and message.private is not None and (delay := _delay(step, message)):
        # A recalled comment comes again with its key last, and the chat is told only once.
        key = f"{(message.key, *message.other_keys)[-1]}:delay"
        step.post(delay, silent=True, minor=True, reply_to=message.platform_id, key=key)
    if not (state.turn or state.messages):
        state.requester = message.sender or state.requester
    state.messages, state.deferred = [*state.messages, *state.deferred, message], []
    state.used_at, state.was_reset = step.now, False
    if step.reports_to_parent:
        step.open_report(message.sender)
    state.private = state.private if message.private is None else message.private
    step.effects += [
        Taken((message.key, *message.other_keys)),
        HistoryAdded("user", message.text, author, message.key),
    ]
    if not step.record.person:
        step.update(person=author)
    if _lacks_title(step):
        step.update(title=one_line(title or message.text, limit=60) or "Untitled")


def _lacks_title(step: Step) -> bool:
    """A command such as /context is the title only until there is a better one."""
    record = step.record
    return not record.title or (
        not record.title_by_user and skills.names_no_work(step, record.title)
    )


def _delay(step: Step, message: Message) -> str | None:
    """Why a message will not be acted on at once."""
    state = step.state
    if state.outage and state.outage.card:
        return "This waits for the machine too."
    if is_too_loose(step) and (state.turn or state.tasks_in_grace):
        return (
            "This waits for the agent's restart with stricter permissions: see /status and /tasks."
        )
    if (state.turn or state.messages) and not _steers(step, message):
        return "Queued for the next turn."
    if any(not ask.asked.background for ask in state.asks.values()):
        return "The agent will read this once its open request has been answered."
    return None


def is_too_loose(step: Step) -> bool:
    """Whether the running agent may do more than is now wanted, and so must get no new work."""
    process = step.state.process
    return process is not None and (
        process.grants_withdrawn
        or process.reaches_beyond(step.policy.confine)
        or is_looser(process.permissions, step.permissions)
    )


def set_private(step: Step, private: bool) -> None:
    step.state.private = private


def revise(step: Step, edit: Message, text: str) -> bool:
    """Apply an edit to a message that the agent has not seen yet. Whether there was one."""
    for message in step.state.held:
        # The edit of one part must not replace the text of an album, or a comment's forwards.
        single = all(key.startswith(f"{message.key}:") for key in message.other_keys)
        if single and edit.platform_id and message.platform_id == edit.platform_id:
            message.command = False  # The new text has passed no check for commands.
            message.text, message.words = text, edit.words
            message.other_keys += (edit.key,)
            step.effects += [Taken([edit.key]), HistoryAdded("note", f"Edited to: {text}")]
            return True
    return False


def _steers(step: Step, message: Message) -> bool:
    return step.can(Capability.STEER) and not (message.queued or message.command)


def release(step: Step) -> None:
    """Hand the agent each held message that may go now."""
    state = step.state
    assert state.process
    for message in [] if is_too_loose(step) else state.held:
        if state.interruption or ((state.turn or state.in_flight) and not _steers(step, message)):
            continue
        if not state.turn and not state.in_flight:
            state.last_output_at = step.now
            state.requester = message.sender or state.requester
            turn_log.prompted(step)
        # An agent drops an id that it has seen, so each launch gets its own.
        name = f"{state.process.launch_id}/{message.key}"
        message.stage, message.prompt_id = "sent", str(uuid.uuid5(uuid.NAMESPACE_OID, name))
        state.last_platform_id = message.platform_id or state.last_platform_id
        images = tuple(step.images[path] for path, _ in message.images if path in step.images)
        prompt = Prompt(message.prompt_id, message.text, images, message.command, message.words)
        prompt = lost_context.add_history(step, added_context.prepend(step, prompt))
        if folders := step.policy.attachments:
            prompt = replace(prompt, text=prompt.text.replace(str(folders[0]), str(folders[1])))
        step.requests.append(prompt)


def stop(step: Step, notice: str = STOPPED, *, gave_up: bool = False) -> bool:
    """End the turn, sparing background work and queued messages. Whether there was one."""
    state = step.state
    running = bool(state.turn or state.in_flight)
    unsent = [message for message in state.held if not message.queued]
    if running:
        interrupt_turn(step, notice, gave_up=gave_up)
        withdraw(step, lambda message: not message.queued)
    elif not unsent and state.held and state.held[0].deferrable:
        step.post(notice + defer(step), urgent=True)
        return True
    elif unsent := unsent or state.held[:1]:
        step.settle(unsent, "interrupted", notice)
        step.effects.append(HistoryAdded("note", "Interrupted before the agent began."))
        step.post(notice, urgent=True)
    return running or bool(unsent)


def defer(step: Step) -> str:
    """Keep the results that wait for the agent for the next message. Returns words for the chat."""
    state = step.state
    kept = [message for message in state.held if message.deferrable]
    state.deferred += kept
    state.messages = [message for message in state.messages if message not in kept]
    return f"\n\nIt will be told this with your next message:\n{quoted(kept)}" if kept else ""


def interrupt_turn(step: Step, notice: str = "", *, gave_up: bool = False) -> None:
    """Have the turn ended. If several ask for that, the chat gets the first notice."""
    state = step.state
    if state.interruption:
        state.interruption.notice = state.interruption.notice or notice
    else:
        state.interruption = Interruption(since=step.now, notice=notice, gave_up=gave_up)


def interrupt(step: Step) -> None:
    """An interrupt that overtakes its turn would miss it, so it waits for the turn to start."""
    state = step.state
    if not state.interruption:
        return
    if not state.turn and not state.in_flight:
        state.interruption = None
    elif state.turn and not state.interruption.sent:
        state.interruption.sent = True
        step.requests.append(Interrupt())


def withdraw(step: Step, which: Callable[[Message], bool]) -> int:
    """Drop held messages, and say so. Returns how many."""
    messages = [message for message in step.state.held if which(message)]
    _report_dropped(step, messages)
    return len(messages)


def dropped(step: Step, event: PromptsDropped) -> None:
    _report_dropped(step, [m for m in step.state.messages if m.prompt_id in event.prompts])


def _report_dropped(step: Step, messages: list[Message]) -> None:
    if messages:
        step.post(f"Not run:\n{quoted(messages)}", silent=True)
        step.effects.append(
            HistoryAdded("note", f"{len(messages)} waiting message(s) did not run.")
        )
        step.settle(messages, "interrupted", "Not run.")


def quoted(messages: list[Message]) -> str:
    """A Markdown list that lets a person recognise these messages."""
    return "\n".join(f"- {escape(m.excerpt)}" for m in messages)


def stop_all(step: Step) -> None:
    """End the turn, and drop every message that has not been sent, queued or not."""
    withdraw(step, lambda _: True)
    stop(step)
    step.update(reset_at=step.now)
    step.state.was_reset = True


def reset(step: Step) -> None:
    """The chat begins afresh, so only the agent's own background work may still report."""
    stop_all(step)
    for message in [*step.state.deferred, *step.state.parked]:
        stale.drop(step, message, "interrupted", "Not run.")
