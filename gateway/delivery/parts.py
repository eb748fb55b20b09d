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


class Part(NamedTuple):
    reply: Reply
    digest: str

    @classmethod
    def of(cls, reply: Reply) -> "Part":
        return cls(reply, hashlib.blake2b(msgspec.msgpack.encode(reply), digest_size=8).hexdigest())


class Parts:
    def __init__(self, uncut: Iterator[Reply]) -> None:
        self._uncut = uncut
        self._cut: list[Part] = []
        self._worked = 0.0

    async def at(self, index: int) -> Part | None:
        """None past the end."""
        while len(self._cut) <= index:
            if len(self._cut) > 1 and self._worked > _NEGLIGIBLE_SECONDS:
                await asyncio.sleep(self._worked * _REST)
                self._worked = 0
            began = time.thread_time()
            reply = next(self._uncut, None)
            self._worked += time.thread_time() - began
            if reply is None:
                return None
            self._cut.append(Part.of(reply))
        return self._cut[index]
