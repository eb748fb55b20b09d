"""One command's time behind the gate: its connections, and what the model is told of them."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from approvals.connections import Attempt, Origin

MAX_NOTES = 10
GRACE_SECONDS = 5  # For what a command sent just before it ended.
_RUN_AGAIN = "{} is now allowed, but the program had stopped waiting, so run it again unchanged."
_TRIED_AGAIN = "{} was allowed after one try had stopped waiting. A later try went through."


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
        self._late: dict[str, Attempt | None] = {}  # Yeses that came too late. None once made good.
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

    def gave_up(self, attempt: Attempt) -> None:
        self._late[attempt.label] = attempt

    def went_ahead(self, attempt: Attempt) -> None:
        """A program that has tried again by itself would do its work twice if it were run again."""
        if attempt.label in self._late:
            self._late[attempt.label] = None

    @property
    def missed(self) -> list[Attempt]:
        return list(filter(None, self._late.values()))

    @property
    def notes(self) -> str:
        late = [
            (_RUN_AGAIN if missed else _TRIED_AGAIN).format(label)
            for label, missed in self._late.items()
        ]
        return " ".join([*self._notes, *["More connections failed."] * self._has_more_notes, *late])

    def forget_notes(self) -> None:
        self._notes, self._has_more_notes, self._late = {}, False, {}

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
