"""Finding another name of a file that had several, so that a rollback can link them again."""

import sqlite3

from sandbox.checkpoints import folders
from sandbox.checkpoints.entries import Entry, Kind, Scope, pack, unpack
from sandbox.checkpoints.turns import Change

Db = sqlite3.Connection
Identity = tuple[int, int]


def identity(entry: Entry) -> Identity:
    return entry.inode, entry.mtime_ns  # The time too, since an inode's number is used again.


def note_remade(db: Db, rollback: str, steps: list[Change]) -> None:
    """A restored file gets a new inode, while earlier turns still know it by the old one."""
    files = [
        (s.path, *identity(s.before)) for s in steps if s.before and s.before.kind is Kind.FILE
    ]
    db.execute("INSERT INTO remade VALUES (?, ?)", (rollback, pack(files)))


def other_names(db: Db, scope: Scope, steps: list[Change]) -> dict[Identity, list[str]]:
    """Where each may be. The caller checks what is there."""
    found: dict[Identity, list[str]] = {
        identity(step.before): [] for step in steps if step.before and step.before.names > 1
    }
    if found:
        for (record,) in db.execute("SELECT files FROM remade ORDER BY rowid DESC"):
            for path, inode, mtime_ns in unpack(record):
                if (inode, mtime_ns) in found and scope.holds(path):
                    found[inode, mtime_ns].append(path)
        for root in scope.roots:
            for path, entry in folders.everything(db, root):
                if identity(entry) in found:
                    found[identity(entry)].insert(0, path)
    return found
