"""A sleep that can be cut short."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager


class Wakeup:
    def __init__(self) -> None:
        self._rung = asyncio.Event()

    def ring(self) -> None:
        """End the current sleep or, if there is none, the next."""
        self._rung.set()

    async def sleep(self, seconds: float | None) -> None:
        loop = asyncio.get_running_loop()
        timer = None if seconds is None else loop.call_later(seconds, self._rung.set)
        try:
            await self._rung.wait()
        finally:
            self._rung.clear()
            if timer:
                timer.cancel()


class Broadcast:
    """News for any number of sleepers. It runs none of their code."""

    def __init__(self) -> None:
        self._wakeups: set[Wakeup] = set()

    def ring(self) -> None:
        for wakeup in self._wakeups:
            wakeup.ring()

    @contextmanager
    def waking(self, wakeup: Wakeup) -> Iterator[None]:
        self._wakeups.add(wakeup)
        try:
            yield
        finally:
            self._wakeups.remove(wakeup)
