"""Background tasks that are neither lost nor left running."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

import structlog

from core.errors import StoreError
from core.pacing import pauses

log = structlog.get_logger()
T = TypeVar("T")
_LONGEST_STORE_PAUSE = 10


class Tasks:
    def __init__(self) -> None:
        self._running: set[asyncio.Task[Any]] = set()
        self._closed = False

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._ended)
        if self._closed:
            task.cancel()
        return task

    async def close(self) -> None:
        self._closed = True
        await cancel(*self._running)

    def _ended(self, task: asyncio.Task[Any]) -> None:
        self._running.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log.error("a background task failed", exc_info=error)


async def cancel(*tasks: asyncio.Task[Any]) -> None:
    """Cancel, and wait until they have cleaned up."""
    for task in tasks:
        task.cancel()
    if tasks:
        await asyncio.wait(tasks)


async def keep_running(service: Callable[[], Awaitable[object]]) -> None:
    """Keep a loop going that the gateway cannot do without, whatever it raises."""
    while True:
        try:
            await retry_on_store_error(service)
        except Exception:
            log.exception("a background loop failed, and is started again")
        await asyncio.sleep(1)


async def retry_on_store_error(
    attempt: Callable[[], Awaitable[T]], on_fault: Callable[[StoreError], object] | None = None
) -> T:
    """Repeat `attempt` until the database works again. `on_fault` hears of the first failure."""
    pause = pauses(0.25, _LONGEST_STORE_PAUSE)
    while True:
        try:
            return await attempt()
        except StoreError as error:
            log.error("work is held up by the database", error=str(error))
            if on_fault:
                on_fault(error)
                on_fault = None
        await asyncio.sleep(next(pause))
