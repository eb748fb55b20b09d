"""One revision of a reply, cut into messages only as they are needed, and only once."""

import asyncio
import hashlib
import time
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from core.replies import Reply

#: Cutting dense markup is slow, so it rests this many times as long as it has worked.
_REST = 4
_NEGLIGIBLE_SECONDS = 0.002
#: Characters, and a file's bytes. One part of a longer reply may be rendered many times before it
#: fits, and a file is hashed whole.
MAX_CUT_ON_THE_LOOP = 1000


class Part(NamedTuple):
    reply: Reply
    digest: str

    @classmethod
    def of(cls, reply: Reply) -> "Part":
        return cls(reply, hashlib.blake2b(msgspec.msgpack.encode(reply), digest_size=8).hexdigest())


class Parts:
    def __init__(self, uncut: Iterator[Reply], size: int = 0) -> None:
        self._uncut, self._is_long = uncut, size > MAX_CUT_ON_THE_LOOP
        self._cut: list[Part] = []
        self._cutting: asyncio.Task[None] | None = None
        self._worked, self._ended = 0.0, False

    async def at(self, index: int) -> Part | None:
        """None past the end."""
        while len(self._cut) <= index and not self._ended:
            if len(self._cut) > 1 and self._worked > _NEGLIGIBLE_SECONDS:
                await asyncio.sleep(self._worked * _REST)
                self._worked = 0
            if not self._is_long:
                self._cut_one()
                continue
            # A thread cannot be cancelled, so the next caller waits for the same one.
            if not self._cutting or self._cutting.done():
                self._cutting = asyncio.create_task(asyncio.to_thread(self._cut_one))
            await asyncio.shield(self._cutting)
        return self._cut[index] if index < len(self._cut) else None

    def _cut_one(self) -> None:
        began = time.thread_time()
        if (reply := next(self._uncut, None)) is None:
            self._ended = True
        else:
            self._cut.append(Part.of(reply))
        self._worked += time.thread_time() - began
