"""Events that have been acknowledged. One stays open until its handling is committed."""

from dataclasses import dataclass
from typing import Generic, TypeVar

import msgspec

from core.database import Db
from core.events import Event

_EVENT = msgspec.json.Decoder(Event)
E = TypeVar("E", bound=Event, covariant=True)


@dataclass(frozen=True)
class Item(Generic[E]):
    id: int
    event: E
    received_at: float
    repeats: str = ""
    crashes: int = 0
    recovered: bool = False  # It was first seen before a restart.

    @property
    def turn(self) -> str:
        return f"message-{self.id}"


def add(db: Db, event: Event, now: float, repeats: str = "") -> Item[Event] | None:
    """None if it has come before."""
    added = db.execute(
        "INSERT OR IGNORE INTO inbox (platform, key, event, repeats, received_at)"
        " VALUES (?, ?, ?, ?, ?)",
        (event.chat.platform, event.key, msgspec.json.encode(event), repeats, now),
    )
    return Item(added.lastrowid or 0, event, now, repeats) if added.rowcount else None


def finish(db: Db, item: Item[Event]) -> bool:
    """False if it was finished already."""
    done = db.execute(
        "UPDATE inbox SET event = NULL WHERE id = ? AND event IS NOT NULL", (item.id,)
    )
    return done.rowcount == 1


def is_open(db: Db, item: Item[Event]) -> bool:
    query = "SELECT 1 FROM inbox WHERE id = ? AND event IS NOT NULL"
    return db.execute(query, (item.id,)).fetchone() is not None


def unfinished(db: Db) -> list[Item[Event]]:
    rows = db.execute(
        "SELECT id, event, received_at, repeats, crashes FROM inbox"
        " WHERE event IS NOT NULL ORDER BY id"
    )
    return [
        Item(id, _EVENT.decode(event), received_at, repeats, crashes, recovered=True)
        for id, event, received_at, repeats, crashes in rows
    ]


def set_crashes(db: Db, item: Item[Event], crashes: int) -> None:
    db.execute("UPDATE inbox SET crashes = ? WHERE id = ?", (crashes, item.id))
