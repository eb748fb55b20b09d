"""Which outgoing messages show a request's card."""

from typing import NamedTuple

from core.database import Db


class SentCard(NamedTuple):
    message: int
    request: str
    person: str  # Empty on the notice that tells the requester whom they are waiting for.
    may_always: bool

    @property
    def reminder_tag(self) -> str:
        return f"reminder/{self.message}"

    @property
    def details_tag(self) -> str:
        return f"details/{self.message}"


_COLUMNS = "SELECT message, request, person, may_always FROM cards"


def add(db: Db, card: SentCard) -> None:
    db.execute("INSERT INTO cards (message, request, person, may_always) VALUES (?, ?, ?, ?)", card)


def close(db: Db, request_id: str) -> None:
    db.execute("UPDATE cards SET open = 0 WHERE request = ?", (request_id,))


def of_request(db: Db, request_id: str) -> list[SentCard]:
    return [SentCard(*row) for row in db.execute(f"{_COLUMNS} WHERE request = ?", (request_id,))]


def of_message(db: Db, message: int) -> SentCard | None:
    row = db.execute(f"{_COLUMNS} WHERE message = ?", (message,)).fetchone()
    return SentCard(*row) if row else None


def open_for(db: Db, person: str) -> list[SentCard]:
    rows = db.execute(f"{_COLUMNS} WHERE person = ? AND open ORDER BY message", (person,))
    return [SentCard(*row) for row in rows]
