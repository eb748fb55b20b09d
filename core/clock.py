"""A command's time limit, which does not run while a person is being asked."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class Clock:
    def __init__(self) -> None:
        self._waiting = 0  # Pauses overlap when several questions are open.
        self._paused_at = 0.0
        self._paused_for = 0.0
        self._running = asyncio.Event()
        self._running.set()

    @property
    def is_paused(self) -> bool:
        return bool(self._waiting)

    @contextmanager
    def paused(self) -> Iterator[None]:
        if not self._waiting:
            self._paused_at = time.monotonic()
            self._running.clear()
        self._waiting += 1
        try:
            yield
        finally:
            self._waiting -= 1
            if not self._waiting:
                self._paused_for += time.monotonic() - self._paused_at
                self._running.set()

    def now(self) -> float:
        """Seconds from an arbitrary start, leaving out the pauses."""
        return (self._paused_at if self._waiting else time.monotonic()) - self._paused_for

    async def wait(self, task: asyncio.Future[Any], seconds: float | None) -> None:
        """Like `asyncio.wait([task], timeout=seconds)`, by this clock."""
        if seconds is None:
            await asyncio.wait([task])
            return
        deadline = self.now() + seconds
        while not task.done() and (left := deadline - self.now()) > 0:
            if not self._waiting:
                await asyncio.wait([task], timeout=left)
                continue
            resumed = asyncio.ensure_future(self._running.wait())
            try:
                await asyncio.wait([task, resumed], return_when=asyncio.FIRST_COMPLETED)
            finally:
                resumed.cancel()
