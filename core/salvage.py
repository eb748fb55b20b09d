"""Copying what can still be read from a damaged database into a new one."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec

from core import audit, database
from core.database import Db, quoted

Row = tuple[Any, ...]
_BATCH = 200
_REBUILT = ("migrations", "audit_days", "audit_rules", "audit_head")
#: Each begins several names. Left empty, the gateway fills them anew.
_SEARCH_INDEXES = ("history_index", "audit_index")
#: Columns of JSON or MessagePack. SQLite cannot tell when part of a page has changed under one,
#: and a single garbled value would stop all that reads its table.
_ENCODED = {
    "asides": {"aside"},
    "audit": {"rules", "details"},
    "background": {"caller"},
    "client_requests": {"asked"},
    "console_messages": {"reply", "event"},
    "history": {"entry", "images"},
    "inbox": {"event"},
    "job_grants": {"action"},
    "outbox": {"reply", "shown"},
    "parts": {"message"},
    "prefixes": {"prefix"},
    "requests": {"question"},
}
_END = 2**63 - 1
_UNREADABLE = sqlite3.DatabaseError


def salvage(old: Db, new: Db) -> dict[str, int]:
    """Fill the empty `new`. Returns the tables that lost rows, with how many each has kept.

    Raises `sqlite3.DatabaseError` if not even the list of tables can be read.
    """
    # It stops there, since a file that was cut short has lost the end of the list.
    if not old.execute("SELECT 1 FROM sqlite_master WHERE name = 'audit_head' LIMIT 1").fetchall():
        raise sqlite3.DatabaseError("it holds none of gatehouse's data")
    version = None
    with suppress(_UNREADABLE):
        (version,) = old.execute("SELECT max(number) FROM migrations").fetchone()
    database.lay_out(new, version)
    schema = new.execute("SELECT type, name, sql FROM sqlite_master WHERE sql NOT NULL").fetchall()
    triggers = {name: sql for kind, name, sql in schema if kind == "trigger"}
    tables = {name: sql for kind, name, sql in schema if kind == "table"}
    tables = {name: sql for name, sql in tables.items() if not name.startswith(_SEARCH_INDEXES)}
    damaged = {}
    with new:
        new.execute("BEGIN")
        for name in triggers:  # What they wrote is copied too.
            new.execute(f"DROP TRIGGER {quoted(name)}")
        # Last, since inserting into the others moves these counters.
        for name in sorted(tables, key=lambda name: name == "sqlite_sequence"):
            table = _Table(old, name, has_rowid="WITHOUT ROWID" not in tables[name])
            kept = table.copy_to(new)
            if table.is_damaged:
                damaged[name] = kept
        for sql in triggers.values():
            new.execute(sql)
        audit.reindex(new)
    return {name: kept for name, kept in damaged.items() if name not in _REBUILT}


class _Table:
    def __init__(self, db: Db, name: str, *, has_rowid: bool) -> None:
        self._db, self._name, self._has_rowid = db, quoted(name), has_rowid
        self._encoded = _ENCODED.get(name, set())
        self.is_damaged = False

    def copy_to(self, new: Db) -> int:
        described = new.execute(f"PRAGMA table_info({self._name})").fetchall()
        names = [quoted(column[1]) for column in described]
        columns = ", ".join(["rowid"] * self._has_rowid + names)
        select = f"SELECT {columns} FROM {self._name} NOT INDEXED"
        marks = ", ".join("?" * (len(names) + self._has_rowid))
        key = [quoted(column[1]) for column in sorted(described, key=lambda c: c[5]) if column[5]]
        encoded = [c[0] + self._has_rowid for c in described if c[1] in self._encoded]
        for row in self._by_rowid(select) if self._has_rowid else self._from_both_ends(select, key):
            if not all(_decodes(row[at]) for at in encoded if row[at]):
                self.is_damaged = True
                continue
            try:
                new.execute(f"REPLACE INTO {self._name} ({columns}) VALUES ({marks})", row)
            except sqlite3.IntegrityError:  # Its bytes are not what was written.
                self.is_damaged = True
        return int(new.execute(f"SELECT count(*) FROM {self._name}").fetchone()[0])

    def _read(self, query: str, *values: object) -> list[Row] | None:
        try:
            return self._db.execute(query, values).fetchall()
        except _UNREADABLE:
            self.is_damaged = True
            return None

    def _by_rowid(self, select: str) -> Iterator[Row]:
        """At a bad page it leaps ever further until a row can be read, and then walks back."""
        onwards = f"{select} WHERE rowid >= ? ORDER BY rowid LIMIT ?"
        back = f"{select} WHERE rowid BETWEEN ? AND ? ORDER BY rowid DESC LIMIT 1"
        start, leap, size = 0, 0, _BATCH
        while start + leap <= _END:
            rows = self._read(onwards, start + leap, size)
            if rows is None:
                leap, size = (leap * 2 or 1) * (size == 1), 1
                continue
            end = start + leap - 1
            while leap and (behind := self._read(back, start, end)):
                yield behind[0]
                end = behind[0][0] - 1
            if not rows:
                return
            yield from rows
            # A garbled row can have any number, which must not send it round again.
            start = max(start + leap, rows[-1][0]) + 1
            leap, size = 0, min(size * 2, _BATCH)

    def _from_both_ends(self, select: str, key: list[str]) -> Iterator[Row]:
        for direction in ("ASC", "DESC"):
            order = ", ".join(f"{column} {direction}" for column in key)
            try:
                yield from self._db.execute(f"{select} ORDER BY {order}")
                return
            except _UNREADABLE:
                self.is_damaged = True


def _decodes(value: Any) -> bool:
    for decode in (json.loads, msgspec.msgpack.decode):
        with suppress(ValueError, TypeError, RecursionError, msgspec.DecodeError):
            decode(value)
            return True
    return False
