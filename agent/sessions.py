"""Stored conversations, as the operator sees them."""

from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from agent.models.base import Entry
from core.database import Db


class Session(NamedTuple):
    key: str
    turns: int
    first_at: float
    last_at: float


def every(db: Db) -> list[Session]:
    """The most recently used comes first."""
    rows = db.execute(
        "SELECT conversation, count(DISTINCT turn), min(created_at), max(created_at)"
        " FROM history GROUP BY conversation ORDER BY 4 DESC"
    )
    return [Session(*row) for row in rows]


def keys(db: Db) -> list[str]:
    return [key for (key,) in db.execute("SELECT DISTINCT conversation FROM history")]


def entries(db: Db, key: str) -> Iterator[tuple[float, Entry]]:
    """Oldest first, with those that a summary now stands for, and without images."""
    query = "SELECT created_at, entry FROM history WHERE conversation = ? ORDER BY id"
    for at, entry in db.execute(query, (key,)):
        yield at, msgspec.json.decode(entry, type=Entry)
