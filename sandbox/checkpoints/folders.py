"""The record of each folder, as the latest checkpoint found it."""

import os
import sqlite3
import time
from collections.abc import Iterator
from typing import NamedTuple

from sandbox.checkpoints.entries import WHY_UNKEPT, Entry, Kind, entry_from, pack, unpack

Db = sqlite3.Connection
#: Stands for the folder above a root, with the root as its only name.
TOP = ""
USE_NOTED_SECONDS = 60
_BENEATH = "root = :root AND (path = :path OR path > :first AND path < :last)"


class Summary(NamedTuple):
    """Enough to see that nothing has changed. Names are joined by slashes."""

    stamp: int | None
    names: bytes
    inner: bytes
    reread: bool


def root_id(db: Db, path: str) -> int:
    name = os.fsencode(path)
    if row := db.execute("SELECT id FROM roots WHERE path = ?", (name,)).fetchone():
        return int(row[0])
    return db.execute("INSERT INTO roots VALUES (NULL, ?, 0)", (name,)).lastrowid or 0


def last_scanned(db: Db, path: str) -> float:
    """Roughly when a scan of this root last came to its end. 0 if none has."""
    row = db.execute("SELECT used FROM roots WHERE path = ?", (os.fsencode(path),)).fetchone()
    return row[0] if row else 0


def note_scanned(db: Db, path: str) -> None:
    if (now := time.time()) - last_scanned(db, path) > USE_NOTED_SECONDS:
        db.execute("UPDATE roots SET used = ? WHERE path = ?", (now, os.fsencode(path)))


def summary(db: Db, root: int, path: str) -> Summary | None:
    query = "SELECT stamp, names, inner, reread FROM folders WHERE root = ? AND path = ?"
    row = db.execute(query, (root, os.fsencode(path))).fetchone()
    return Summary(*row) if row else None


def entries(db: Db, root: int, path: str) -> dict[str, Entry]:
    query = "SELECT entries FROM folders WHERE root = ? AND path = ?"
    row = db.execute(query, (root, os.fsencode(path))).fetchone()
    return _decoded(row[0]) if row else {}


def save(db: Db, root: int, path: str, brief: Summary, found: dict[str, Entry]) -> None:
    leaves_out = any(entry.kind in WHY_UNKEPT for entry in found.values())
    row = (root, os.fsencode(path), *brief, leaves_out, pack(found))
    db.execute("INSERT OR REPLACE INTO folders VALUES (?, ?, ?, ?, ?, ?, ?, ?)", row)


def beneath(db: Db, root: int, path: str) -> Iterator[tuple[str, Entry]]:
    query = f"SELECT path, entries FROM folders WHERE {_BENEATH}"
    yield from _flattened(db.execute(query, _range(root, path)))


def forget(db: Db, root: int, path: str) -> None:
    db.execute(f"DELETE FROM folders WHERE {_BENEATH}", _range(root, path))


def everything(db: Db, root: str, *, left_out: bool = False) -> Iterator[tuple[str, Entry]]:
    query = """SELECT folders.path, entries FROM folders JOIN roots ON root = id
        WHERE roots.path = ? AND leaves_out >= ?"""
    for path, entry in _flattened(db.execute(query, (os.fsencode(root), left_out))):
        if entry.kind is not Kind.HIDDEN and (not left_out or entry.kind in WHY_UNKEPT):
            yield (path if path.count("/") > root.count("/") else root), entry


def _flattened(rows: sqlite3.Cursor) -> Iterator[tuple[str, Entry]]:
    for folder, record in rows:
        for name, entry in _decoded(record).items():
            yield f"{os.fsdecode(folder)}/{name}", entry


def _decoded(record: bytes) -> dict[str, Entry]:
    return {name: entry_from(fields) for name, fields in unpack(record).items()}


def _range(root: int, path: str) -> dict[str, int | bytes]:
    name = os.fsencode(path)
    return {"root": root, "path": name, "first": name + b"/", "last": name + b"0"}  # "0" follows.
