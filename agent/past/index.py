"""The full-text index of people's conversations. A trigger takes deleted entries out of it.

It is filled behind the turns, so that no answer waits for it, and just before each search.
"""

import asyncio
import hashlib
import itertools
from collections.abc import Iterable
from contextlib import closing, suppress
from typing import NamedTuple

import msgspec

from agent import origins, sessions
from agent.models.base import Entry
from agent.past import words
from core.database import Db
from core.people import Conversation
from core.store import Store

TOOL = "session_search"
#: Begins what that tool returns. Copies must not be found again once their source is deleted.
HEADING = "From past conversations"
MAX_SAID = 100_000
MAX_OF_A_TOOL = 2000
MAX_HITS = 10
_EVERY_SECONDS = 5
#: One transaction's share, which other writes wait behind.
_BATCH_ENTRIES, _BATCH_CHARACTERS = 200, 100_000
_BATCHES_WHILE_SOMEONE_WAITS = 10


class Found(NamedTuple):
    id: int
    number: int  # Its conversation's.
    at: float
    role: str
    text: str


def is_behind(db: Db) -> bool:
    query = "SELECT 1 FROM history WHERE id > (SELECT last FROM history_indexed) LIMIT 1"
    return db.execute(query).fetchone() is not None


def extend(db: Db) -> None:
    """Index the next few entries."""
    query = (
        "SELECT id, conversation, entry FROM history"
        " WHERE id > (SELECT last FROM history_indexed) ORDER BY id LIMIT ?"
    )
    scopes: dict[str, str] = {}
    added, last, room = [], 0, _BATCH_CHARACTERS
    for id, key, stored in db.execute(query, (_BATCH_ENTRIES,)).fetchall():
        if key not in scopes:
            origin = origins.origin(db, key)
            scopes[key] = " ".join(_tokens(origin.scopes)) if origin else ""
            sessions.number_of(db, key)
        if scopes[key] and (text := words.indexed(_text(stored))):
            added.append((id, text, scopes[key]))
            room -= len(text)
        last = id
        if room < 0:
            break
    db.executemany("INSERT INTO history_index (rowid, words, scopes) VALUES (?, ?, ?)", added)
    db.execute("UPDATE history_indexed SET last = max(last, ?)", (last,))


async def catch_up(store: Store) -> bool:
    """False if much is left, as just after an upgrade."""
    for _ in range(_BATCHES_WHILE_SOMEONE_WAITS):
        if not store.peek(is_behind):
            return True
        await store.write(extend)
    return not store.peek(is_behind)


async def keep_up(store: Store) -> None:
    while True:
        if await catch_up(store):
            await asyncio.sleep(_EVERY_SECONDS)


def compact(db: Db) -> bool:
    """A step of rewriting the index without the words of deleted entries. False once it is done."""
    before = db.total_changes
    db.execute("INSERT INTO history_index (history_index, rank) VALUES ('merge', -500)")
    return db.total_changes - before > 1


def search(
    db: Db, asker: Conversation, terms: list[str], *, before: int, not_in_turn: str = ""
) -> list[Found]:
    """The newest entries that hold every term. To rank them, SQLite would read every match."""
    scopes = origins.scopes_seen_from(db, asker)
    if not (scopes and terms):
        return []
    query = (
        "SELECT history.id, number, created_at, entry, conversation FROM history_index"
        " CROSS JOIN history ON history.id = history_index.rowid JOIN sessions USING (conversation)"
        " WHERE history_index MATCH ? AND history_index.rowid < ? AND turn != ?"
        " ORDER BY history_index.rowid DESC"
    )
    match = f"scopes: ({' OR '.join(_tokens(scopes))}) AND words: ({words.expression(terms)})"
    with closing(db.execute(query, (match, before, not_in_turn))) as rows:
        # Asked again: a conversation may have been resumed somewhere more private.
        seen = (row for row in rows if origins.is_within(db, row[4], scopes))
        return [_found(*row[:4]) for row in itertools.islice(seen, MAX_HITS)]


def around(db: Db, asker: Conversation, id: int) -> list[Found]:
    """An entry with its neighbours, oldest first. Nothing unless it may be shown here."""
    query = "SELECT conversation, number FROM history JOIN sessions USING (conversation) WHERE id=?"
    row = db.execute(query, (id,)).fetchone()
    if not (row and origins.is_within(db, row[0], origins.scopes_seen_from(db, asker))):
        return []
    query = "SELECT id, ?3, created_at, entry FROM history WHERE conversation = ?1"
    earlier = db.execute(f"{query} AND id < ?2 ORDER BY id DESC LIMIT 3", (row[0], id, row[1]))
    later = db.execute(f"{query} AND id >= ?2 ORDER BY id LIMIT 7", (row[0], id, row[1]))
    return sorted(_found(*each) for each in (*earlier, *later))


def _found(id: int, number: int, at: float, stored: bytes) -> Found:
    return Found(id, number, at, msgspec.json.decode(stored, type=Entry).role, _text(stored))


def _text(stored: bytes) -> str:
    with suppress(msgspec.DecodeError):  # One damaged entry must not hold up all the later ones.
        entry = msgspec.json.decode(stored, type=Entry)
        if entry.role == "tool":
            return "" if HEADING in entry.text[:100] else entry.text[:MAX_OF_A_TOOL]
        calls = (call.arguments[:MAX_OF_A_TOOL] for call in entry.calls if call.name != TOOL)
        return "\n".join([entry.text, *calls]).strip()[:MAX_SAID]
    return ""


def _tokens(scopes: Iterable[str]) -> list[str]:
    """One word for each, which ends in a digit so that it is not stemmed."""
    return [f"{hashlib.sha256(scope.encode()).hexdigest()[:15]}0" for scope in sorted(scopes)]
