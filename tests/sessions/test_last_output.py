"""What an agent has written is read to its end after the agent has been stopped."""

import asyncio
from unittest.mock import AsyncMock, Mock

import pytest

from gateway.hosts.client import Exit, Output
from gateway.sessions import process
from gateway.sessions.process import AgentProcess

PATIENCE = 0.05
LINES = [b"%d\n" % number for number in range(20)]
STOPPED = Exit(code=0, signal=None, stderr="", cause="stopped")


async def never(*_):
    await asyncio.Future()


async def until(condition):
    return condition() or await never()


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
    state = AsyncMock(stopping=True, output_offset=0, tool_requests={}, wait_for_deadline=never)
    state.check_rollbacks = state.output_interrupted = Mock()
    launcher = Mock(host_of=lambda *_: AsyncMock(follow=follow, **{"stop.return_value": STOPPED}))
    agent = AgentProcess(Mock(process=state, until=until), launcher, Mock(), Mock(), Mock())

    await agent._follow("launch")
    assert state.read_output.await_count == len(LINES)
    assert state.output_lost.await_count == (0 if ends else 1)
