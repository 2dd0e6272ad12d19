"""The helpers that own background work."""

import asyncio

import pytest

from gateway.base import tasks
from gateway.base.tasks import keep_running, unless


async def fail():
    raise ValueError


async def test_work_that_is_tried_again_does_not_count_as_cancelled(monkeypatch):
    """A group that fails as it exits leaves that count raised, in Python 3.11."""
    monkeypatch.setattr(tasks, "backoff", lambda *_: iter([0]))
    counts = []

    async def work():
        counts.append(asyncio.current_task().cancelling())
        if len(counts) == 1:
            async with asyncio.TaskGroup() as group:
                group.create_task(fail())

    await asyncio.create_task(keep_running(work, lambda _: None))
    assert counts == [0, 0]


async def test_a_race_gives_the_works_outcome_and_leaves_no_task():
    before, never = asyncio.all_tasks(), asyncio.Event().wait
    assert await unless(asyncio.sleep(0, "done"), never()) == "done"
    assert await unless(never(), asyncio.sleep(0, "interrupted")) is None
    with pytest.raises(ValueError):
        await unless(fail(), never())
    assert asyncio.all_tasks() == before
