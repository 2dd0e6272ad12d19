"""What a session learns of its agent's login, and what it does about a new one."""

from gateway.contract.agent_events import TurnEnded
from gateway.sessions.machine.state import Process
from gateway.sessions.machine.step import LoginTried, Step

#: No policy has this fingerprint, so the process is replaced once its work is done.
_OLD_LOGIN = "old login"


def changed(step: Step) -> None:
    if process := step.state.process:
        process.fingerprint = _OLD_LOGIN


def refused(step: Step, process: Process) -> None:
    if process.fingerprint != _OLD_LOGIN:
        step.effects.append(LoginTried(works=False))


def turn_ended(step: Step, event: TurnEnded) -> None:
    """An agent may answer a command of its own without its model, which proves nothing."""
    prompted = any(m.prompt_id in event.prompts and not m.command for m in step.state.messages)
    if event.outcome == "done" and (prompted or event.usage.output_tokens):
        step.effects.append(LoginTried(works=True))
