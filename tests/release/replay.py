"""Carrying a frozen codec on, through the lines that its real agent went on to print."""

import copy
import dataclasses
import json

from gateway.api import Answer, Said, TasksChanged, TurnEnded, Write
from tests.release import names

#: Turns that end while no gateway runs, so that their answers wait in the host's spool.
UNREAD = ("unread-claude", "unread-codex", "unread-acp", "unread-pty")
#: Sessions that wait for the gateway. What their agents print next is recorded.
WAITING = ("approval-claude", "approval-codex", "approval-acp", "question", "own-tool", "owed")


def restored(state):
    process = copy.deepcopy(state["process"])  # A codec may keep its snapshot, and change it.
    return names.backends()[process["backend"]].restore(process["codec"])


def answers(state):
    """Allow each of the agent's open requests, and take the first option of each question."""
    for key, ask in state.get("asks", {}).items():
        if not ask.get("ours"):
            questions = ask["asked"].get("questions", ())
            yield Answer(key, "allow", tuple(question["options"][0] for question in questions))


def carry_on(codec, state, lines):
    """What the agent is told, and what matters to the chat, as JSON data."""
    told = [out for answer in answers(state) for out in codec.encode(answer)]
    events = [out for line in lines for out in codec.decode(line.encode())]
    return {
        "told": [json.loads(out.line) for out in told if isinstance(out, Write)],
        "events": [
            {type(event).__name__: json.loads(json.dumps(dataclasses.asdict(event)))}
            for event in events
            if isinstance(event, Said | TasksChanged | TurnEnded)
        ],
    }
