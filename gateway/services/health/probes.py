"""Tries the parts that would otherwise show a fault, or its end, only when somebody needs them."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from core import descriptors
from core.errors import StoreError

LOOK_SECONDS = 15.0


async def keep_trying(look: Callable[[], Awaitable[object]]) -> None:
    while True:
        await asyncio.sleep(LOOK_SECONDS)
        # Either fault has a row of its own in health, and must not be blamed on this part.
        if not descriptors.shortage():
            with suppress(StoreError):
                await look()
