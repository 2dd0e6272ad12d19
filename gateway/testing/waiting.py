"""The one way in which a test waits. `Chat.sees`, `ModelAPI.wait_for` and the rest build on it."""

import asyncio
import inspect
from collections.abc import Callable
from typing import Any

from gateway.api import backoff

#: Seconds after which a wait fails. It is generous, so that a loaded machine fails no test.
TIMEOUT = 60.0


async def eventually(
    probe: Callable[[], object],
    what: str = "the condition",
    *,
    timeout: float = TIMEOUT,
    changed: asyncio.Event | None = None,
    state: Callable[[], str] | None = None,
) -> Any:
    """Call `probe`, which may be async, until its result is true, and return that result.

    After `timeout` seconds this raises an AssertionError that names `what` was awaited, followed
    by whatever `state` then returns.

    The probe is polled, unless there is an event `changed`, which its owner sets at every change
    and never clears. Any number of waits can share one. An async probe is polled even so, as it
    could miss a change that came while it ran.
    """
    deadline = asyncio.get_running_loop().time() + timeout
    pauses = backoff(0.02, 0.1)  # A probe takes CPU from what it waits for.
    while True:
        if inspect.isawaitable(result := probe()):
            result, changed = await result, None
        if result:
            return result
        try:
            async with asyncio.timeout_at(deadline):
                if changed:
                    changed.clear()
                    await changed.wait()
                else:
                    await asyncio.sleep(next(pauses))
        except TimeoutError:
            details = f"; {state()}" if state else ""
            raise AssertionError(f"waited {timeout:g} s for {what}{details}") from None
