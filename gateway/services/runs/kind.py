"""What the runner needs to know of jobs and of webhook routes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from approvals.actions import Caller
from core.database import Db
from core.people import Chat
from core.replies import Reply
from gateway.services.runs.sql import Outcome, Run


@dataclass(frozen=True)
class Order:
    text: str
    skills: Sequence[str]


@dataclass(frozen=True)
class Result:
    outcome: Outcome
    reply: Reply
    speaks: bool  # False if the answer asks for nothing to be sent.
    acted: bool  # Whether any tool was called.


class Kind(Protocol):
    """Jobs, or routes."""

    def caller(self, db: Db, run: Run) -> Caller | None:
        """With the rights that it has just now. None if it may not run."""

    def order(self, db: Db, run: Run) -> Order: ...

    def chats(self, db: Db, run: Run) -> list[Chat]:
        """Where its words go. Raises `GatehouseError`."""

    def conclude(self, db: Db, run: Run, result: Result) -> None:
        """Deliver, in the transaction that ends the run."""

    def cut_off(self, db: Db, run: Run) -> None:
        """The run is about to be cancelled, because its rights ended or changed."""
