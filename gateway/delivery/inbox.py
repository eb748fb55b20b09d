"""Events that have been acknowledged. One stays open until its handling is committed."""

import asyncio
import time
from dataclasses import dataclass
from typing import Generic, TypeVar

import msgspec

from core.database import Db
from core.events import Event, Message
from core.people import Chat
from core.store import Store
from gateway.delivery.registry import AdapterRegistry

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
    is_command: bool = False  # Set by the router. A command never enters the history.
    about_card: str = ""  # Set by the router: what the card that it asks about would do.
    held: bool = False  # Set by the router, on the text of a `/queue`.
    wake: str = ""  # On the news that a background command ended: the turn that started it.

    @property
    def turn(self) -> str:
        return f"message-{self.id}"


class Inbox:
    def __init__(self, store: Store, adapters: AdapterRegistry) -> None:
        self._store, self._adapters = store, adapters
        #: What has been committed, and has yet to reach the router.
        self.arrivals: asyncio.Queue[Item[Event]] = asyncio.Queue()

    def accept(self, db: Db, event: Event, repeats: str = "", wake: str = "") -> bool:
        """From inside `Store.write`. False if the event has come before."""
        if item := add(db, event, time.time(), repeats, wake):
            self._store.after_commit(lambda: self.submit(item))
        return item is not None

    def submit(self, item: Item[Event]) -> None:
        """Hand it on, unless another process serves its chat."""
        if self._adapters.adapter_for(item.event.chat):
            self.arrivals.put_nowait(item)

    def own_unfinished(self, db: Db) -> list[Item[Event]]:
        return [item for item in unfinished(db) if self._adapters.adapter_for(item.event.chat)]


def add(db: Db, event: Event, now: float, repeats: str = "", wake: str = "") -> Item[Event] | None:
    """None if it has come before."""
    member = msgspec.json.encode(event.conversation).decode() if event.shared else ""
    added = db.execute(
        "INSERT OR IGNORE INTO inbox"
        " (platform, key, event, repeats, received_at, shared, member, wake)"
        " VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
        (
            event.chat.platform,
            event.key,
            msgspec.json.encode(event),
            repeats,
            now,
            event.shared,
            member,
            wake,
        ),
    )
    return Item(added.lastrowid or 0, event, now, repeats, wake=wake) if added.rowcount else None


def note(db: Db, event: Event, now: float) -> None:
    """Record only that it has come, so that a repeat is recognised."""
    query = "INSERT INTO inbox (platform, key, received_at) VALUES (?, ?, ?)"
    db.execute(query, (event.chat.platform, event.key, now))


def has(db: Db, event: Event) -> bool:
    query = "SELECT 1 FROM inbox WHERE platform = ? AND key = ?"
    return db.execute(query, (event.chat.platform, event.key)).fetchone() is not None


def forget(db: Db, event: Event) -> None:
    db.execute("DELETE FROM inbox WHERE platform = ? AND key = ?", (event.chat.platform, event.key))


def finish(db: Db, item: Item[Event]) -> bool:
    """False if it was finished already."""
    done = db.execute(
        "UPDATE inbox SET event = NULL WHERE id = ? AND event IS NOT NULL", (item.id,)
    )
    db.execute("DELETE FROM asides WHERE turn_item = ?", (item.id,))
    return done.rowcount == 1


def withdraw_wake(db: Db, chat: Chat, key: str, unless_turn: str) -> None:
    db.execute(
        "UPDATE inbox SET event = NULL"
        " WHERE platform = ? AND key = ? AND wake != '' AND 'message-' || id != ?",
        (chat.platform, key, unless_turn),
    )


def is_open(db: Db, item: Item[Event]) -> bool:
    query = "SELECT 1 FROM inbox WHERE id = ? AND event IS NOT NULL"
    return db.execute(query, (item.id,)).fetchone() is not None


def text_of(db: Db, turn: str) -> str:
    """What a person wrote to begin a turn that is still running. Not what they quoted."""
    kind, _, number = turn.partition("-")
    query = "SELECT event FROM inbox WHERE id = ? AND event IS NOT NULL AND repeats || wake = ''"
    row = db.execute(query, (number,)).fetchone() if kind == "message" else None
    event = _EVENT.decode(row[0]) if row else None
    return event.text if isinstance(event, Message) else ""


def unfinished(db: Db) -> list[Item[Event]]:
    rows = db.execute(
        "SELECT id, event, received_at, repeats, crashes, wake FROM inbox"
        " WHERE event IS NOT NULL ORDER BY id"
    )
    return [
        Item(id, _EVENT.decode(event), received_at, repeats, crashes, recovered=True, wake=wake)
        for id, event, received_at, repeats, crashes, wake in rows
    ]


def set_crashes(db: Db, item: Item[Event], crashes: int) -> None:
    db.execute("UPDATE inbox SET crashes = ? WHERE id = ?", (crashes, item.id))
