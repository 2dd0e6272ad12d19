"""What an agent has written is read to its end after the agent has been stopped."""

import asyncio
from contextlib import suppress
from unittest.mock import AsyncMock, Mock

import pytest

from gateway.hosts.client import Exit, Output
from gateway.hosts.errors import ConnectionLost
from gateway.sessions import process
from gateway.sessions.process import AgentProcess

PATIENCE = 0.05
LINES = [b"%d\n" % number for number in range(20)]
STOPPED = Exit(code=0, signal=None, stderr="", cause="stopped")


async def never(*_):
    await asyncio.Future()


async def until(condition):
    return condition() or await never()


def stopped_agent(follow, stop):
    state = AsyncMock(stopping=True, output_offset=0, tool_requests={}, wait_for_deadline=never)
    state.check_rollbacks = state.output_interrupted = Mock()
    launcher = Mock(host_of=lambda *_: AsyncMock(follow=follow, stop=stop))
    return AgentProcess(Mock(process=state, until=until), launcher, Mock(), Mock(), Mock()), state


@pytest.mark.parametrize("ends", [True, False])
async def test_a_slow_backlog_is_given_up_only_if_it_stalls(monkeypatch, ends):
    async def follow(*_, **__):
        end = 0
        for line in LINES:
            await asyncio.sleep(PATIENCE / 5)  # The slow link itself.
            end += len(line)
            yield Output(line, end, None)
        yield Output(b"", end, STOPPED) if ends else await never()

    monkeypatch.setattr(process, "_LAST_OUTPUT_STALL", PATIENCE)
    agent, state = stopped_agent(follow, AsyncMock(return_value=STOPPED))

    await agent._follow("launch")
    assert state.read_output.await_count == len(LINES)
    assert state.output_lost.await_count == (0 if ends else 1)


async def test_a_failure_just_as_the_output_ends_leaves_no_cancellation_pending():
    """Under Python 3.11.2, the next timeout would end the session's task."""

    async def follow(*_, **__):
        yield Output(b"", 0, STOPPED)

    async def stop(_):
        with suppress(asyncio.CancelledError):
            await never()
        raise ConnectionLost("stop")

    agent, _ = stopped_agent(follow, stop)
    with pytest.raises(ExceptionGroup):
        await agent._follow("launch")
    assert not asyncio.current_task().cancelling()
