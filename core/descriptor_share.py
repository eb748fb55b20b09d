"""Rations file descriptors between kinds of work."""

import asyncio

from core.descriptors import limit


class DescriptorShare:
    """`async with` this admits one piece of work for each `per` descriptors of the limit. The
    rest wait in order, so that one kind of work cannot take what the others need."""

    def __init__(self, per: int) -> None:
        self._per, self._inside = per, 0
        self._queue, self._left = asyncio.Lock(), asyncio.Event()

    async def __aenter__(self) -> None:
        async with self._queue:
            while self._inside >= max(1, limit() // self._per):
                self._left.clear()
                await self._left.wait()
            self._inside += 1

    async def __aexit__(self, *_: object) -> None:
        self._inside -= 1
        self._left.set()
