"""Reading a request's body where that holds up no chat."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

from core import apart
from gateway.runtime.side_server import Rejected

T = TypeVar("T")
MAX_IN_A_THREAD = 2**19  # Bytes.


class BodyReader:
    def __init__(self) -> None:
        self._turn = asyncio.Lock()  # Parsed, a body can take thirty times its size.

    async def read(self, reader: Callable[..., T], body: bytes, *more: object) -> T:
        """`reader(body, *more)`, which may raise `Rejected`, and should return little."""
        if len(body) <= MAX_IN_A_THREAD:
            return await asyncio.to_thread(reader, body, *more)
        await self._turn.acquire()
        reading = asyncio.create_task(asyncio.to_thread(apart.call, reader, body, *more))
        # The process goes on if its sender hangs up, and keeps its turn until it ends.
        reading.add_done_callback(lambda _: self._turn.release())
        try:
            return await asyncio.shield(reading)
        except OSError as error:
            text = f"The body could not be read just now: {error}. Send it again later."
            raise Rejected(503, text, {"Retry-After": "60"}) from error
