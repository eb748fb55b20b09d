"""One command's time behind the gate: its connections, and what the model is told of them."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from approvals.connections import Origin

MAX_NOTES = 10
GRACE_SECONDS = 5  # For what a command sent just before it ended.


class Visit:
    def __init__(self, origin: Origin) -> None:
        self.origin = origin
        self.process: int | None = None  # All of the command's processes lie below this one.
        self._connections: set[asyncio.Task[None]] = set()
        self._undecided = 0
        self._decided = asyncio.Event()
        self._decided.set()
        self._notes: dict[str, None] = {}
        self._has_more_notes = False
        self._grace: float | None = None  # Set once it has ended.

    @property
    def has_ended(self) -> bool:
        return self._grace is not None

    def note(self, text: str) -> bool:
        """Whether this is news, and within the limit."""
        if text in self._notes:
            return False
        if len(self._notes) >= MAX_NOTES:
            self._has_more_notes = True
            return False
        self._notes[text] = None
        return True

    @property
    def notes(self) -> str:
        return " ".join([*self._notes, *["More connections failed."] * self._has_more_notes])

    def renew(self, origin: Origin) -> None:
        self.origin, self._notes, self._has_more_notes = origin, {}, False

    def adopt(self, connection: asyncio.Task[None]) -> None:
        self._connections.add(connection)
        connection.add_done_callback(self._connections.discard)
        if self._grace is not None:
            asyncio.get_running_loop().call_later(self._grace, connection.cancel)

    @contextmanager
    def deciding(self) -> Iterator[None]:
        self._undecided += 1
        self._decided.clear()
        try:
            yield
        finally:
            self._undecided -= 1
            if not self._undecided:
                self._decided.set()

    async def decided(self) -> None:
        """Wait for the open questions, whose answers the model must hear."""
        await self._decided.wait()

    def end(self, *, at_once: bool) -> None:
        self._grace = 0 if at_once else GRACE_SECONDS
        for connection in self._connections:
            asyncio.get_running_loop().call_later(self._grace, connection.cancel)
