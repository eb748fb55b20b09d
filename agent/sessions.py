"""Stored conversations: listing them, ending one and returning to one."""

from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from agent import history, origins
from agent.models.base import Entry
from agent.origins import ENDED, SUB_AGENT
from core.database import Db
from core.people import Conversation


class Session(NamedTuple):
    key: str
    turns: int
    first_at: float
    last_at: float


class Numbered(NamedTuple):
    number: int
    key: str
    last_at: float

    @property
    def has_ended(self) -> bool:
        return ENDED in self.key


def every(db: Db) -> list[Session]:
    """For the operator. The most recently used comes first."""
    rows = db.execute(
        "SELECT conversation, count(DISTINCT turn), min(created_at), max(created_at)"
        " FROM history GROUP BY conversation ORDER BY 4 DESC"
    )
    return [Session(*row) for row in rows if not row[0].startswith(SUB_AGENT)]


def keys(db: Db) -> list[str]:
    rows = db.execute("SELECT DISTINCT conversation FROM history")
    return [key for (key,) in rows if not key.startswith(SUB_AGENT)]


def entries(db: Db, key: str) -> Iterator[tuple[float, Entry]]:
    """Oldest first, with those that a summary now stands for, and without images."""
    query = "SELECT created_at, entry FROM history WHERE conversation = ? ORDER BY id"
    for at, entry in db.execute(query, (key,)):
        yield at, msgspec.json.decode(entry, type=Entry)


def seen_from(db: Db, asker: Conversation) -> list[Numbered]:
    """The asker's own that may be shown where they ask. The most recently used comes first."""
    here, scopes = origins.origin(db, asker.history_key), origins.scopes_seen_from(db, asker)
    rows = db.execute(
        "SELECT number, conversation, (SELECT created_at FROM history"
        " WHERE conversation = sessions.conversation ORDER BY id DESC LIMIT 1)"
        " FROM sessions WHERE person = ? ORDER BY 3 DESC",
        (here.person if here else None,),
    ).fetchall()
    return [Numbered(*row) for row in rows if origins.is_within(db, row[1], scopes)]


def number_of(db: Db, key: str) -> int | None:
    """Gives it one if it has none yet. None unless it is a person's, and holds something."""
    if row := db.execute("SELECT number FROM sessions WHERE conversation = ?", (key,)).fetchone():
        return int(row[0])
    origin = origins.origin(db, key)
    if origin is None or history.last_turn(db, key) is None:
        return None
    query = "INSERT INTO sessions (conversation, person) VALUES (?, ?)"
    return db.execute(query, (key, origin.person)).lastrowid


def end(db: Db, key: str) -> int | None:
    """Put the history aside, without its images. Returns its number, unless it was empty."""
    if number := number_of(db, key):
        history.drop_images(db, key)
        _move(db, key, f"{key}{ENDED}{number}")
    history.forget(db, key)
    return number


def resume(db: Db, ended: str, key: str, now: float) -> int | None:
    """Returns the number of the conversation that made way for it."""
    number = end(db, key)
    _move(db, ended, key)
    db.execute("DELETE FROM conversations WHERE key = ?", (ended,))
    db.execute("UPDATE sessions SET resumed_at = ? WHERE conversation = ?", (now, key))
    return number


def unbroken_since(db: Db, key: str) -> float | None:
    """When it began, or was last resumed."""
    row = db.execute("SELECT resumed_at FROM sessions WHERE conversation = ?", (key,)).fetchone()
    return float(row[0]) if row and row[0] else history.first_at(db, key)


def _move(db: Db, old: str, new: str) -> None:
    for table in ("history", "sessions", "rollback_notes"):
        db.execute(f"UPDATE {table} SET conversation = ? WHERE conversation = ?", (new, old))
    db.execute("DELETE FROM conversations WHERE key = ?", (new,))
    db.execute(
        "INSERT INTO conversations (key, model, summary, summary_end)"
        " SELECT ?, model, summary, summary_end FROM conversations WHERE key = ?",
        (new, old),
    )
