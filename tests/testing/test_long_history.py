"""A long history costs the test servers nothing. Lines run are counted, since time is noisy."""

import sys

import pytest

from tests.support.long_history import WORKLOADS


async def lines_run(work):
    count = 0

    def trace(frame, event, argument):
        nonlocal count
        count += 1
        return trace

    def enter(frame, event, argument):
        ours = frame.f_globals.get("__name__", "").startswith(("gateway.testing", "tests.support"))
        return trace if ours else None

    previous = sys.gettrace()
    sys.settrace(enter)
    try:
        await work()
    finally:
        sys.settrace(previous)
    return count


@pytest.mark.parametrize("name", WORKLOADS)
async def test_a_call_and_the_waits_that_it_wakes_do_not_read_the_history(name):
    counts = []
    for length in (100, 1000):
        async with WORKLOADS[name](length) as work:
            await work()
            counts.append(await lines_run(work))
    assert 0 < counts[1] < 1.2 * counts[0]
