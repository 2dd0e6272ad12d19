"""What came of the requests in which an agent delegates. A child has its request's name."""

from contextlib import suppress

from gateway.testing import eventually
from tests.support.scripts import agent_calls, transcript
from tests.support.stored_sessions import store

_UNFINISHED = """
    SELECT session, state FROM session_states JOIN sessions ON id = session
    WHERE (child_of IS NOT NULL AND json_extract(state, '$.process') IS NOT NULL)
        OR json_extract(state, '$.report') IS NOT NULL
        OR json_array_length(state, '$.reports')
        OR json_extract(state, '$.children') != '{}'
"""
#: A gateway that is killed with its host may have made a child, and not yet given it its task.
_GIVEN_A_TASK = """
    SELECT id FROM sessions WHERE child_of IS NOT NULL AND title = ?
        AND EXISTS (SELECT 1 FROM history WHERE session = sessions.id)
"""


def count_children(tally, gateway, requests):
    calls = [c for c in agent_calls(gateway.model) if not c.position and "Your child " in c.text]
    for request in (request for request in requests if request.kind == "delegation"):
        with store(gateway) as db:
            children = [child for (child,) in db.execute(_GIVEN_A_TASK, [request.name])]
        tally.repeated += [f"child {request.name}"] * (len(children) > 1)
        if request.answered and not children:
            tally.lost.append(f"child {request.name}")
        if request.saw_childs_words or request.chat.shown(f"result-{request.name}"):
            tally.childs_words_shown.append(request.name)
        for child in children:
            count_wakes(tally, request, f"Your child {child} ", calls)


def count_wakes(tally, request, wake, calls):
    """By the transcript, since an agent sends a prompt that was cut off again with the next one."""
    times = max((transcript(call).count(wake) for call in calls if wake in call.text), default=0)
    named = f"The report of main: {request.name}"
    if times > 1:
        tally.repeated.append(f"wake {request.name}")
    elif times:
        failed = any(f"{wake}(main) has failed" in call.text for call in calls)
        tally.children["failed" if failed else "finished"] += 1
    elif request.error and any("⚠️" in m.text for m in request.chat.shown(named)):
        tally.children["wake cut off"] += 1
    else:
        shown = [message.text for message in request.chat.shown(request.name)]
        tally.lost.append(f"wake {request.name}, of which the chat shows {shown}")


async def unfinished(gateway):
    """The sessions that keep a report, a child's task or a child's process."""

    def found():
        with store(gateway) as db:
            return [f"session {id}: {state}" for id, state in db.execute(_UNFINISHED)]

    with suppress(AssertionError):  # The last answer may arrive before its child has been ended.
        await eventually(lambda: not found())
    return found()
