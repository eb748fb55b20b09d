"""The 24 hours after a person's last message, outside which WhatsApp delivers only templates."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from adapters.base import Held, Sink

#: Short of a day: Meta accepts a late message, and only afterwards reports that it was dropped.
OPEN_SECONDS = 24 * 3600 - 120
_HEARD, _NUDGED = "heard/", "nudged/"


class Windows:
    def __init__(self, sink: Sink) -> None:
        self._sink = sink
        self._changed = asyncio.Condition()
        self._receiving = False

    @asynccontextmanager
    async def receiving(self) -> AsyncIterator[None]:
        """Outside this no window can open, so a wait would only hold up a stop."""
        self._receiving = True
        try:
            yield
        finally:
            self._receiving = False
            async with self._changed:
                self._changed.notify_all()

    async def is_closed(self, user: str) -> bool:
        """For someone who was never heard from, only trying will tell."""
        heard = await self._get(_HEARD + user)
        return heard is not None and time.time() - float(heard) > OPEN_SECONDS

    async def heard(self, user: str, sent_at: float) -> None:
        if sent_at > float(await self._get(_HEARD + user) or 0):
            await self._sink.remember(_HEARD + user, str(sent_at))
            async with self._changed:
                self._changed.notify_all()

    async def close(self, user: str) -> None:
        await self._sink.remember(_HEARD + user, "0")

    async def wait(self, user: str, seconds: float) -> bool:
        """Whether it opened in that time. Raises `Held` once it cannot."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds), self._changed:
                while await self.is_closed(user):
                    if not self._receiving:
                        raise Held("it waits for the person to write again")
                    await self._changed.wait()
                return True
        return False

    async def was_nudged(self, user: str) -> bool:
        """Whether a template has gone out since they last wrote. Each one is charged for."""
        return await self._get(_NUDGED + user) == await self._get(_HEARD + user)

    async def note_nudge(self, user: str) -> None:
        await self._sink.remember(_NUDGED + user, await self._get(_HEARD + user))

    async def _get(self, key: str) -> str | None:
        return (await self._sink.recall(key)).get(key)
