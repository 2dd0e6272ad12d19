"""Messages that wait while their conversation is open in a terminal."""

from gateway.contract.messages import Button
from gateway.sessions.machine.step import Step


def begin(step: Step, pid: int, place: str) -> None:
    """Tell the chat, once for each wait: a restart of the gateway begins the same one again."""
    state, session = step.state, step.record.id
    if not state.messages:
        return
    terminal = f"{session}:terminal:{pid}:"
    if not (state.terminal_card or "").startswith(terminal):
        end(step)
        state.terminal_card = f"{terminal}{step.now}"
        step.post(
            f"💻 This conversation is open in a terminal {place}. Your message waits until it is "
            "closed there.\n\nTaking over ends the terminal's agent, even in the middle of a turn.",
            buttons=((Button("Take over", f"/takeover {session} {pid}"),),),
            key=state.terminal_card,
        )


def end(step: Step) -> None:
    """The terminal has closed, or no message is left to wait for it."""
    state = step.state
    if state.terminal_card:
        back = "💻 This conversation is back from the terminal."
        text = back if state.messages else "💻 No message is waiting for the terminal any more."
        step.post(text, edits=state.terminal_card)
        state.terminal_card = None
