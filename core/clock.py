"""A command's time limit, which does not run while a person is being asked."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager


class Clock:
    def __init__(self) -> None:
        self._waiting = 0  # Pauses overlap when several questions are open.
        self._paused_at = 0.0
        self._paused_for = 0.0
        self._deadlines: dict[asyncio.Timeout, float] = {}

    @property
    def is_paused(self) -> bool:
        return bool(self._waiting)

    def now(self) -> float:
        """Seconds from an arbitrary start, leaving out the pauses."""
        return (self._paused_at if self._waiting else time.monotonic()) - self._paused_for

    @contextmanager
    def paused(self) -> Iterator[None]:
        if not self._waiting:
            self._paused_at = time.monotonic()
        self._waiting += 1
        self._reschedule()
        try:
            yield
        finally:
            self._waiting -= 1
            if not self._waiting:
                self._paused_for += time.monotonic() - self._paused_at
            self._reschedule()

    @asynccontextmanager
    async def limit(self, seconds: float | None) -> AsyncIterator[None]:
        """Like `asyncio.timeout`, by this clock."""
        async with asyncio.timeout(None) as timeout:
            if seconds is not None:
                self._deadlines[timeout] = self.now() + seconds
                self._reschedule()
            try:
                yield
            finally:
                self._deadlines.pop(timeout, None)

    def _reschedule(self) -> None:
        for timeout, deadline in self._deadlines.items():
            if not timeout.expired():
                when = asyncio.get_running_loop().time() + deadline - self.now()
                timeout.reschedule(None if self._waiting else when)
