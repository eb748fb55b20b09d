"""Measures how long the event loop is held up. Every chat waits meanwhile."""

import asyncio
import time

#: A stall can be up to this much longer than it is measured. Each tick costs an idle gateway CPU.
TICK_SECONDS = 0.05
LONG_SECONDS = 0.1


class Stalls:
    def __init__(self) -> None:
        self.longest = 0.0
        self.long_ones = 0

    async def keep_measuring(self) -> None:
        while True:
            due = time.monotonic() + TICK_SECONDS
            await asyncio.sleep(TICK_SECONDS)
            late = time.monotonic() - due
            self.longest = max(self.longest, late)
            self.long_ones += late > LONG_SECONDS
