"""Owners for background work. Unlike a `TaskGroup`, these let one task fail and spare the rest."""

import asyncio
import contextlib
import inspect
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Hashable
from functools import partial
from typing import Any, Generic, TypeVar, cast

from gateway.base.backoff import backoff

log = logging.getLogger(__name__)

K = TypeVar("K", bound=Hashable)
A = TypeVar("A")
T = TypeVar("T")


class ExpectedError(Exception):
    """Its message says all that there is to know, so it is logged without a traceback."""


def describe(error: BaseException) -> str:
    """An error in one line, for people."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return str(error) or type(error).__name__


def log_retry(what: str, error: Exception) -> None:
    _, unexpected = ExceptionGroup("", [error]).split(ExpectedError)
    traceback = error if unexpected else None
    log.error("%s failed, and will be tried again: %s", what, describe(error), exc_info=traceback)


async def wait_for(event: asyncio.Event, seconds: float | None) -> bool:
    """Whether `event` was set in time. It is cleared for the next wait."""
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    was_set = event.is_set()
    event.clear()
    return was_set


async def call_unblocking(function: Callable[[A], T | Awaitable[T]], argument: A) -> T:
    """Await an async function, and run a plain one, which may block, in a worker thread."""
    if inspect.iscoroutinefunction(function):
        return cast(T, await function(argument))
    result = await asyncio.to_thread(function, argument)
    return cast(T, await result) if inspect.isawaitable(result) else result


async def cancel(*tasks: asyncio.Task[Any]) -> None:
    """Cancel tasks and wait for them, cancelling again if a library swallows the first."""
    pending = set(tasks)
    for _ in range(5):
        if not pending:
            return
        for task in pending:
            task.cancel()
        _, pending = await asyncio.wait(pending, timeout=1)
    for task in pending:
        log.error("%s ignores cancellation", task.get_name())


async def unless(work: Coroutine[Any, Any, T], interruption: Coroutine[Any, Any, Any]) -> T | None:
    """The result of `work`, or None if `interruption` ends first. Neither outlives the call."""
    working, interrupting = asyncio.create_task(work), asyncio.create_task(interruption)
    try:
        await asyncio.wait([working, interrupting], return_when=asyncio.FIRST_COMPLETED)
        return working.result() if working.done() else None
    finally:
        await cancel(working, interrupting)


@contextlib.asynccontextmanager
async def task_group() -> AsyncIterator[asyncio.TaskGroup]:
    """An `asyncio.TaskGroup` that raises its first failure as it is, and not in a group."""
    try:
        async with asyncio.TaskGroup() as tasks:
            yield tasks
    except ExceptionGroup as group:
        raise group.exceptions[0] from None


async def keep_running(
    work: Callable[[], Awaitable[None]], failed: Callable[[Exception], None]
) -> None:
    """Run `work` until it returns, starting it again after each failure."""
    pauses = backoff(0.5, 30)
    while True:
        started = time.monotonic()
        try:
            return await work()
        except Exception as error:
            failed(error)
        _forget_cancellation()
        if time.monotonic() - started > 60:
            pauses = backoff(0.5, 30)
        await asyncio.sleep(next(pauses))


def _forget_cancellation() -> None:
    """A failed `TaskGroup` may leave one counted. In Python 3.11.2, a timeout then raises it."""
    task = asyncio.current_task()
    while task and task.cancelling():
        task.uncancel()


class Tasks:
    """Tasks whose failures are logged, and which end when their owner closes."""

    def __init__(self) -> None:
        self._running: set[asyncio.Task[Any]] = set()
        self._closed = False

    def spawn(self, work: Coroutine[Any, Any, Any], name: str) -> asyncio.Task[Any]:
        task = asyncio.create_task(work, name=name)
        self._running.add(task)
        task.add_done_callback(self._finished)
        if self._closed:
            task.cancel()
        return task

    async def drain(self, seconds: float) -> None:
        """Give the tasks some time to finish by themselves."""
        deadline = time.monotonic() + seconds
        while self._running and (left := deadline - time.monotonic()) > 0:
            await asyncio.wait(self._running, timeout=left)

    async def close(self) -> None:
        self._closed = True
        await cancel(*self._running)

    def _finished(self, task: asyncio.Task[Any]) -> None:
        self._running.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log.error("%s failed", task.get_name(), exc_info=error)


class KeyedWorkers(Tasks, Generic[K]):
    """One worker for each key that has work, so that a stuck key delays no other.

    `work` does all that there is to do for a key. It runs again if the key was woken meanwhile,
    or after a pause if it failed.
    """

    def __init__(self, name: str, work: Callable[[K], Awaitable[None]]) -> None:
        super().__init__()
        self._name, self._work = name, work
        self._woken: dict[K, asyncio.Event] = {}
        self._workers: dict[K, asyncio.Task[None]] = {}

    def __contains__(self, key: K) -> bool:
        return key in self._woken

    def wake(self, key: K) -> None:
        if key not in self._woken:
            self._woken[key] = asyncio.Event()
            self._workers[key] = self.spawn(self._serve(key), f"{self._name} {key}")
        self._woken[key].set()

    def active(self) -> list[K]:
        return list(self._woken)

    async def join(self, key: K, seconds: float) -> None:
        """Wait, but only so long, until the key's work is done."""
        if worker := self._workers.get(key):
            await asyncio.wait([worker], timeout=seconds)

    async def pause(self, key: K, seconds: float) -> None:
        """For `work`: sleep, but no longer than until the key is woken."""
        await wait_for(self._woken[key], seconds)

    async def _serve(self, key: K) -> None:
        failed = partial(log_retry, f"{self._name} {key}")
        try:
            while self._woken[key].is_set():
                self._woken[key].clear()
                await keep_running(lambda: self._work(key), failed)
        finally:
            del self._woken[key], self._workers[key]
