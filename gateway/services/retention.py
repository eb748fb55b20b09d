"""Deleting what is older than `gateway.retention_days`, a little at a time."""

import json
import time
from contextlib import closing
from itertools import groupby
from typing import NamedTuple

import structlog

from core.config.source import ConfigSource
from core.database import Db
from core.store import Store
from core.wakeup import Wakeup

log = structlog.get_logger()
DAY = 86_400
_EVERY_SECONDS = 3600
BATCH = 200  # Rows in one transaction, which other writes wait behind.
#: What stops a repeat is kept this long at least. WhatsApp, the slowest, redelivers for 7 days.
REDELIVERY_DAYS = 14
#: `chat -q`, the API and ACP record no open turn, so theirs count as open for this long.
SHORTEST_DAYS = 1

# An inbox row or a run names its turn. A turn begins the name of each of its calls and messages.
_OPEN_TURNS = """
    SELECT 'message-' || id FROM inbox WHERE event IS NOT NULL
    UNION SELECT 'run-' || id FROM runs WHERE outcome IS NULL
    UNION SELECT turn FROM requests WHERE state IN ('pending', 'approved')
"""


def _of_ended_turn(name: str) -> str:
    return f"ifnull(substr({name}, 1, instr({name}, '/') - 1), '') NOT IN ({_OPEN_TURNS})"


class _Sweep(NamedTuple):
    table: str
    key: str
    spent: str  # When a row may go.
    dependents: tuple[str, ...] = ()  # Tables whose `request` column holds the key.


# Requests come first: their cards keep messages from going.
_SWEEPS = (
    _Sweep(
        "requests",
        "id",
        f"max(created_at, decided_at) < :before AND turn NOT IN ({_OPEN_TURNS})",
        ("votes", "cards"),
    ),
    _Sweep(
        "outbox",
        "id",
        f"reply IS NULL AND queued_at < :before AND {_of_ended_turn('tag')}"
        " AND NOT EXISTS (SELECT 1 FROM cards WHERE message = outbox.id)",
    ),
    # The newest stays, since revisions count on from it. An open card may be among the others.
    _Sweep(
        "console_messages",
        "id",
        "event IS NULL AND at < :before AND revision < (SELECT max(revision) FROM console_messages)"
        " AND NOT EXISTS (SELECT 1 FROM requests WHERE state = 'pending' AND created_at <= at)",
    ),
    _Sweep("claims", "call", f"claimed_at < :unrepeatable AND {_of_ended_turn('call')}"),
    _Sweep("inbox", "id", "event IS NULL AND received_at < :unrepeatable"),
)


class Retention:
    """Prunes at the start, after an edit of the setting, and every hour."""

    def __init__(self, store: Store, source: ConfigSource) -> None:
        self._store, self._source = store, source
        self._wakeup = Wakeup()
        self._days = source.current.gateway.retention_days

    async def keep_pruning(self) -> None:
        while True:
            days = self._days = self._source.current.gateway.retention_days
            if days and (rows := await prune(self._store, days, time.time())):
                log.info("deleted old rows", rows=rows, retention_days=days)
            await self._wakeup.sleep(_EVERY_SECONDS if days else None)

    async def follow(self) -> None:
        if self._source.current.gateway.retention_days != self._days:
            self._wakeup.ring()


async def prune(store: Store, days: float, now: float) -> int:
    """Returns how many rows went. Rows are found by a reader, so no search holds up a write."""
    before = now - max(days, SHORTEST_DAYS) * DAY
    limits = {"before": before, "unrepeatable": min(before, now - REDELIVERY_DAYS * DAY)}
    total = 0
    for conversation in await store.scan(_begun_before, before):
        while count := await store.write(_forget_oldest, conversation, before):
            total += count
    for sweep in _SWEEPS:
        keys: list[int | str] = [0]  # In SQLite's order, 0 comes before any text too.
        while keys := await store.scan(_find, sweep, limits, keys[-1]):
            total += await store.write(_delete, sweep, limits, keys)
    return total


def open_turns(db: Db) -> set[str]:
    return {turn for (turn,) in db.execute(_OPEN_TURNS)}


def _find(db: Db, sweep: _Sweep, limits: dict[str, float], after: int | str) -> list[int | str]:
    rows = db.execute(
        f"SELECT {sweep.key} FROM {sweep.table} WHERE {sweep.key} > :after AND {sweep.spent}"
        f" ORDER BY {sweep.key} LIMIT {BATCH}",
        {**limits, "after": after},
    )
    return [key for (key,) in rows]


def _delete(db: Db, sweep: _Sweep, limits: dict[str, float], keys: list[int | str]) -> int:
    """The condition is tested again: a row may have come back into use since it was found."""
    gone = db.execute(
        f"DELETE FROM {sweep.table} WHERE {sweep.key} IN (SELECT value FROM json_each(:keys))"
        f" AND {sweep.spent} RETURNING {sweep.key}",
        {**limits, "keys": json.dumps(keys)},
    ).fetchall()
    for table in sweep.dependents:
        db.executemany(f"DELETE FROM {table} WHERE request = ?", map(tuple, gone))
    return len(gone)


def _begun_before(db: Db, before: float) -> list[str]:
    rows = db.execute(
        "SELECT conversation FROM history WHERE created_at < ?"
        " AND id IN (SELECT min(id) FROM history GROUP BY conversation)",
        (before,),
    )
    return [conversation for (conversation,) in rows]


def _forget_oldest(db: Db, conversation: str, before: float) -> int:
    """Whole turns only, so that no tool result is left without its call."""
    needed = open_turns(db)
    query = "SELECT id, turn, created_at FROM history WHERE conversation = ? ORDER BY id"
    last = count = 0
    with closing(db.execute(query, (conversation,))) as rows:
        for turn, group in groupby(rows, key=lambda row: row["turn"]):
            entries = list(group)
            if count >= BATCH or turn in needed or entries[-1]["created_at"] >= before:
                break
            last, count = entries[-1]["id"], count + len(entries)
    db.execute("DELETE FROM history WHERE conversation = ? AND id <= ?", (conversation, last))
    # A summary goes with the last entry that it stands for.
    db.execute(
        "UPDATE conversations SET summary = '' WHERE key = ? AND summary_end <= ?",
        (conversation, last),
    )
    return count
