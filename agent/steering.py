"""How a running turn hears what its requester says meanwhile."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass

from agent.models.base import Entry, Image
from core.database import Db

#: Has the model answer, without tools, what was said while a card is open.
Answerer = Callable[[list[Entry]], Awaitable[str]]


class Held(Exception):
    """A call that was about to start must wait for a message. The model is given the text."""

    def __init__(self) -> None:
        super().__init__(
            "NOT RUN: The user wrote before this call started. Read their message, and make the "
            "call again only if it is still wanted."
        )


@dataclass(frozen=True)
class Steer:
    """One or more messages, as one entry for the history."""

    text: str
    images: tuple[Image, ...]
    typed: str  # As in a `Prompt`.
    taken: Callable[[Db], None]  # Must run in the transaction that stores the entry.


class Steering:
    """As it stands, that of a turn which nobody can steer."""

    async def holds(self, call: str) -> bool:
        """Whether the call with this name must not start, since a message waits. Takes nothing."""
        return False

    async def questions(self) -> list[str] | None:
        """Those that were answered beside a card. None if anything else has been said."""
        return []

    async def spoken(self) -> None:
        """Return once a message waits."""
        await asyncio.Event().wait()

    async def take(self, going_on: bool) -> Steer | None:
        """Unless the turn is `going_on`, only what has been answered beside a card."""
        return None

    def answering(self, answer: Answerer) -> AbstractAsyncContextManager[None]:
        """Meanwhile, whatever is said while one of the turn's cards is open goes to `answer`."""
        return nullcontext()


NO_STEERING = Steering()
