"""Finding what was said while the bot was away, on platforms that do not keep it for us."""

import asyncio
import json
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from typing import Any, TypeVar

import structlog

from adapters.base import BadMarkup, Permanent, RetryAfter, Sink, ThreadGone

SAVE_SECONDS = 1  # However much is said, the position is written no more often than this.
REFRESH_SECONDS = 3600  # A chat's place in the order of use is written no more often than this.
MAX_MISSED = 1000  # Messages read back from one chat.
MAX_NEWCOMERS = 50  # Chats heard from and not yet answered. Strangers can fill only this list.
PARALLEL_READS = 4

T = TypeVar("T")
log = structlog.get_logger()


class Bookmark:
    """The newest message handled, and the chats that the bot last wrote in.

    Both platforms order messages by one clock across all chats, so one position serves for all.
    A position that is behind only causes repeats, which the gateway drops.
    """

    def __init__(self, max_chats: int) -> None:
        self.position = 0
        self._newcomers: dict[str, str] = {}
        self._saved = ""
        self._max_chats = max_chats
        self._chats: dict[str, tuple[int, str]] = {}  # Name -> when it was used, and its value.
        self._moved = asyncio.Event()
        self._sink: Sink | None = None

    async def load(self, sink: Sink, now: int) -> None:
        """On the very first start, begin at `now`: what was said before was not said to us."""
        if not self.position:
            self._saved = (await sink.recall("position")).get("position", "")
            self.position, self._newcomers = json.loads(self._saved) if self._saved else (now, {})
        early = dict(self._chats) if self._sink is None else {}
        for key, stored in (await sink.recall("chat:")).items():
            used, value = json.loads(stored)
            self._chats[key.removeprefix("chat:")] = (used, value)
        self._sink = sink
        for name, (used, value) in early.items():
            await self._store(name, used, value)
        await self._save(sink)

    @property
    def chats(self) -> dict[str, str]:
        """The most recently used comes first."""
        newest = sorted(self._chats.items(), key=lambda chat: chat[1][0])[::-1]
        return {name: value for name, (_, value) in newest} | self._newcomers

    async def use(self, name: str, value: str = "") -> None:
        """Remember a chat, forgetting the one unused for longest if there are too many."""
        now = int(time.time())
        if name not in self._chats or now - self._chats[name][0] > REFRESH_SECONDS:
            try:
                await self._store(name, now, value)
            except Exception as error:  # A reply matters more than the next back-fill.
                log.warning("chat not remembered", error=type(error).__name__)

    def hear(self, name: str, value: str) -> None:
        """Note a chat that may be a stranger's. It is written with the position, not by itself."""
        if name not in self._chats and name not in self._newcomers:
            keep(self._newcomers, name, value, MAX_NEWCOMERS)

    def advance(self, position: int) -> None:
        """Call once everything up to `position` is committed, in every chat.

        A back-fill reads chats at different moments, so it vouches only for when it began.
        """
        if position > self.position:
            self.position = position
            self._moved.set()

    async def keep_saving(self, sink: Sink) -> None:
        try:
            while True:
                await self._moved.wait()
                self._moved.clear()
                await self._save(sink)
                await asyncio.sleep(SAVE_SECONDS)
        except asyncio.CancelledError:
            await self._save(sink)
            raise

    async def _save(self, sink: Sink) -> None:
        if (state := json.dumps([self.position, self._newcomers])) != self._saved:
            await sink.remember("position", state)
            self._saved = state

    async def _store(self, name: str, used: int, value: str) -> None:
        if self._sink:
            await self._sink.remember(f"chat:{name}", json.dumps([used, value]))
        self._chats.pop(name, None)
        self._chats[name] = (used, value)
        while len(self._chats) > self._max_chats:
            oldest = min(self._chats, key=lambda chat: self._chats[chat][0])
            del self._chats[oldest]
            if self._sink:
                await self._sink.remember(f"chat:{oldest}", None)


async def patiently(call: Callable[[], Awaitable[T]]) -> T:
    """Make a call, waiting out any rate limit."""
    while True:
        try:
            return await call()
        except RetryAfter as pause:
            await asyncio.sleep(pause.seconds)


async def read_all(read: Callable[[str], Awaitable[list[T]]], chats: Iterable[str]) -> list[T]:
    """Read a few chats at a time. One that is gone or closed to the bot has nothing."""
    found: list[T] = []
    remaining = iter(chats)

    async def reader() -> None:
        for chat in remaining:
            try:
                found.extend(await read(chat))
            except (Permanent, ThreadGone, BadMarkup) as error:
                log.info("history not read", chat=chat, reason=str(error))

    await together(*(reader() for _ in range(PARALLEL_READS)), until=asyncio.FIRST_EXCEPTION)
    return found


async def together(*jobs: Coroutine[Any, Any, None], until: str = asyncio.FIRST_COMPLETED) -> None:
    """Run jobs side by side, cancel those left, and raise the first one's error as it is."""
    tasks = [asyncio.create_task(job) for job in jobs]
    try:
        done, _ = await asyncio.wait(tasks, return_when=until)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    for task in tasks:
        if task in done:
            task.result()


def keep(cache: dict[str, T], key: str, value: T, limit: int = 2000) -> T:
    """Add to a cache, dropping its oldest entry once it is full."""
    cache[key] = value
    if len(cache) > limit:
        del cache[next(iter(cache))]
    return value
