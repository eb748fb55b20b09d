"""The words of each audit entry, and the turn that it belongs to.

It is filled behind the log, so that no decision waits for it, and just before each search. It
always holds one unbroken range of entries, which grows at the new end first.
"""

import asyncio
import hashlib
from functools import lru_cache

from agent.past import words
from core import audit
from core.database import Db
from core.errors import StoreError
from core.store import Store

MAX_INDEXED = 20_000  # Characters of an entry's subject, and of the rest of it.
_EVERY_SECONDS = 5
#: One transaction's share, which other writes wait behind.
_BATCH_ENTRIES, _BATCH_CHARACTERS = 200, 200_000
_BATCHES_WHILE_SOMEONE_WAITS = 10
#: In nearly every entry, so a search for "work" or "sandbox" would find them all.
_UNSEARCHED = ("directory", "backend", "place", "role", "kind", "step", "seconds", "decision")


def missing(db: Db) -> tuple[int, int]:
    """How many entries are older than the index, and how many are newer."""
    first, last = _range(db, "audit_index_turns")
    oldest, newest = _range(db, "audit")
    return (max(0, first - oldest), max(0, newest - last)) if last else (0, newest)


def is_far_behind(db: Db) -> bool:
    """By more than a busy gateway writes between `catch_up` and a search."""
    older, newer = missing(db)
    return older > 0 or newer > _BATCH_ENTRIES


def extend(db: Db) -> None:
    """Index the next few entries."""
    first, last = _range(db, "audit_index_turns")
    if last and missing(db)[1]:
        which, bound = "id > ? ORDER BY id", last
    else:
        which, bound = "id < ? ORDER BY id DESC", first or audit.LAST_ID
    batch, room = [], _BATCH_CHARACTERS
    for row in db.execute(f"SELECT * FROM audit WHERE {which} LIMIT ?", (bound, _BATCH_ENTRIES)):
        batch.append(row)
        if (room := room - len(row["subject"]) - len(row["details"])) < 0:
            break
    for row in sorted(batch, key=lambda row: row["id"]):  # FTS5 is quick only in this order.
        try:
            _add(db, audit.entry(row))
        except StoreError:  # It must not hold up the others. Whoever lists it is told.
            db.execute("INSERT INTO audit_index_turns VALUES (?1, '#' || ?1, NULL)", (row["id"],))


async def catch_up(store: Store) -> None:
    """With the new entries, as far as someone can wait for that."""
    for _ in range(_BATCHES_WHILE_SOMEONE_WAITS):
        older, newer = store.peek(missing)
        if not newer and not 0 < older <= _BATCH_ENTRIES * _BATCHES_WHILE_SOMEONE_WAITS:
            return
        await store.write(extend)


async def keep_up(store: Store) -> None:
    while True:
        await asyncio.sleep(_EVERY_SECONDS)
        while any(store.peek(missing)):
            await store.write(extend)


@lru_cache(1024)
def token(field: str, value: str) -> str:
    """One word for a filter's value, so that the index alone answers a search with filters."""
    return hashlib.sha256(f"{field} {value}".encode()).hexdigest()[:16]


def _range(db: Db, table: str) -> tuple[int, int]:
    query = f"SELECT (SELECT min(id) FROM {table}), (SELECT max(id) FROM {table})"
    first, last = db.execute(query).fetchone()
    return first or 0, last or 0


def _add(db: Db, entry: audit.Entry) -> None:
    details = (str(value) for name, value in entry.details.items() if name not in _UNSEARCHED)
    rest = " ".join((entry.event, entry.outcome, entry.person, *entry.rules, *details))
    text = words.indexed(f"{entry.subject[:MAX_INDEXED]}\n{rest[:MAX_INDEXED]}")
    names = [token(field, getattr(entry, field)) for field in ("person", "outcome", "event")]
    names += [token("rule", rule) for rule in entry.rules]
    db.execute(
        "INSERT INTO audit_index (rowid, words, names) VALUES (?, ?, ?)",
        (entry.id, text.encode(errors="replace").decode(), " ".join(names)),
    )
    answers = entry.details.get("request") if entry.event == "decision" else None
    db.execute(
        "INSERT INTO audit_index_turns VALUES (?, ?, ?)", (entry.id, _turn(db, entry), answers)
    )


def _turn(db: Db, entry: audit.Entry) -> str:
    """Version 0.1.0 named no turn, but a request knows its own for as long as it is kept."""
    if turn := entry.details.get("undoes") or entry.details.get("turn"):
        return str(turn)
    if entry.event == "pairing" or not (request := entry.details.get("request")):
        return f"#{entry.id}"
    row = db.execute("SELECT turn FROM requests WHERE id = ?", (request,)).fetchone()
    return str(row[0]) if row else f"#{request}"
