"""Background tasks that are neither lost nor left running."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from typing import Any, NamedTuple, TypeVar

import structlog

from core.errors import GatehouseError, StoreError
from core.pacing import pauses
from core.wakeup import Wakeup

log = structlog.get_logger()
T = TypeVar("T")
#: Work that has failed this many times in a row shows in health.
FAILURES_TO_REPORT = 3
#: A loop that has run for this long since its last failure counts as well again.
STEADY_SECONDS = 20
_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 10
_YIELD_EVERY = 100


class _Failure(NamedTuple):
    in_a_row: int
    at: float
    why: str
    vital: bool


class Tasks:
    def __init__(self) -> None:
        self._running: set[asyncio.Task[Any]] = set()
        self._failing: dict[str, _Failure] = {}
        self._closed = False

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._ended)
        if self._closed:
            task.cancel()
        return task

    async def keep_running(
        self,
        name: str,
        work: Callable[[], Awaitable[object]],
        retry_now: Wakeup | None = None,
        *,
        vital: bool = True,
    ) -> None:
        """Start `work` again whatever it raises, until it returns. `retry_now` ends a pause.

        The gateway is not ready while `vital` work keeps failing.
        """
        pause, retry_now = pauses(_FIRST_PAUSE, _LONGEST_PAUSE), retry_now or Wakeup()
        try:
            while error := await _error_of(work):
                if self._note_failure(name, error, vital) == 1:
                    pause = pauses(_FIRST_PAUSE, _LONGEST_PAUSE)
                await retry_now.sleep(next(pause))
        finally:
            self._failing.pop(name, None)

    def problems(self, *, only_vital: bool = False) -> list[str]:
        """What keeps failing under `keep_running`. The text is not masked."""
        return [
            f"{name} keeps failing, and is being tried again. {failure.why}"
            for name in self._failing
            if (failure := self._recent_failure(name)) and failure.in_a_row >= FAILURES_TO_REPORT
            if failure.vital or not only_vital
        ]

    async def close(self) -> None:
        self._closed = True
        await cancel(*self._running)

    def _note_failure(self, name: str, error: BaseException, vital: bool) -> int:
        """Returns how many there have been in a row."""
        expected, last = isinstance(error, GatehouseError), self._recent_failure(name)
        why = str(error) if expected else f"`gatehouse logs` shows its {type(error).__name__}."
        if last is None or last.why != why:  # One fault must not fill the log.
            trace = None if expected else error
            log.error("work failed, and is tried again", work=name, error=why, exc_info=trace)
        in_a_row = last.in_a_row + 1 if last else 1
        self._failing[name] = _Failure(in_a_row, time.monotonic(), why, vital)
        return in_a_row

    def _recent_failure(self, name: str) -> _Failure | None:
        failure = self._failing.get(name)
        return failure if failure and time.monotonic() - failure.at < STEADY_SECONDS else None

    def _ended(self, task: asyncio.Task[Any]) -> None:
        self._running.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log.error("a background task failed", exc_info=error)


async def _error_of(work: Callable[[], Awaitable[object]]) -> BaseException | None:
    try:
        await work()
    except asyncio.CancelledError as error:
        if (task := asyncio.current_task()) and task.cancelling():
            raise
        return error  # It only awaited something that was cancelled.
    except Exception as error:
        return error
    return None


async def cancel(*tasks: asyncio.Task[Any]) -> None:
    """Cancel, and wait until they have cleaned up."""
    for task in tasks:
        task.cancel()
    if tasks:
        await asyncio.wait(tasks)


async def consume(queue: asyncio.Queue[T], handle: Callable[[T], object]) -> None:
    """Hand each item on as it comes, until cancelled."""
    while True:
        item = await queue.get()
        try:
            handle(item)
        finally:
            queue.task_done()


async def for_each(items: Iterable[T], work: Callable[[T], Awaitable[object]]) -> None:
    """Give every item its turn even if some fail, and only then raise the first failure."""
    errors = []
    for count, item in enumerate(items, 1):
        try:
            await work(item)
        except Exception as error:
            errors.append(error)
        if count % _YIELD_EVERY == 0:
            await asyncio.sleep(0)
    if errors:
        raise errors[0]


async def retry_on_store_error(
    attempt: Callable[[], Awaitable[T]], on_fault: Callable[[StoreError], object] | None = None
) -> T:
    """Repeat `attempt` until the database works again. `on_fault` hears of the first failure."""
    pause = pauses(_FIRST_PAUSE, _LONGEST_PAUSE)
    while True:
        try:
            return await attempt()
        except StoreError as error:
            log.error("work is held up by the database", error=str(error))
            if on_fault:
                on_fault(error)
                on_fault = None
        await asyncio.sleep(next(pause))
