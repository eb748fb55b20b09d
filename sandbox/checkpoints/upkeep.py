"""Keeping the store within its limits, finding damage, and emptying it."""

import os
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from sandbox.checkpoints import folders, spans, turns
from sandbox.checkpoints.entries import CheckpointError, Entry, Limits
from sandbox.checkpoints.store import DATABASE, ROW_BYTES, Store

DELETED_AT_ONCE_BYTES = 4 * 2**20  # Deleting needs room in SQLite's log too.


class _Holder(NamedTuple):
    """A turn, or the latest checkpoint of a root. Either keeps pieces alive."""

    in_use: bool
    at: float
    turn: str = ""
    root: str = ""
    size: int = 0  # Of its own records.


def trim(store: Store, limits: Limits, room_wanted: int = 0, roots: Iterable[str] = ()) -> None:
    """Drop what is too old, and then the oldest until there is room. Needs `exclusive()`."""
    sizes = dict(store.db.execute("SELECT digest, size FROM pieces"))
    holders = sorted(_holders(store, set(roots)), reverse=True)
    counted = sum(sizes.values()) + ROW_BYTES * len(sizes) + sum(each.size for each in holders)
    # With a margin, so that the next checkpoint need not come here again.
    room = store.capacity(limits) * 0.9 - room_wanted
    room *= min(1, (counted + 2**16) / store.size())  # Pages are never quite full.
    kept: set[bytes] = set()
    for holder in holders:
        if holder.in_use or (room > 0 and holder.at > time.time() - limits.keep_seconds):
            needs = {digest for entry in _entries(store, holder) for digest in entry.pieces} - kept
            room -= holder.size + sum(sizes.get(digest, 0) + ROW_BYTES for digest in needs)
            if holder.in_use or room > 0:
                kept |= needs
                continue
        store.db.execute("DELETE FROM turns WHERE key = ?", (holder.turn,))
        store.db.execute("DELETE FROM roots WHERE path = ?", (os.fsencode(holder.root),))
    _delete(store, {digest: size for digest, size in sizes.items() if digest not in kept})


def _holders(store: Store, roots: set[str]) -> list[_Holder]:
    running = spans.current(store.folder)
    keys = {span.turn.key for span in running}
    roots = roots.union(*(span.roots for span in running))
    query = (
        "SELECT key, at, (SELECT total(length(record)) FROM changes WHERE turn = key) FROM turns"
    )
    found = [_Holder(key in keys, at, key, "", size) for key, at, size in store.db.execute(query)]
    query = """SELECT path, used,
        (SELECT total(length(entries) + length(names)) FROM folders WHERE root = id) FROM roots"""
    for name, at, size in store.db.execute(query):
        root = os.fsdecode(name)
        found.append(_Holder(root in roots, at + folders.USE_NOTED_SECONDS, "", root, size))
    return found


def _entries(store: Store, holder: _Holder) -> Iterable[Entry]:
    if holder.root:
        return (entry for _, entry in folders.everything(store.db, holder.root))
    steps = turns.steps(store.db, holder.turn)
    return (entry for step in steps for entry in (step.before, step.after) if entry)


def _delete(store: Store, unused: dict[bytes, int]) -> None:
    while unused:
        with store.transaction() as db:
            freed = 0
            while unused and freed < DELETED_AT_ONCE_BYTES:
                digest, size = unused.popitem()
                db.execute("DELETE FROM pieces WHERE digest = ?", (digest,))
                freed += size + ROW_BYTES
    store.db.execute("DELETE FROM reflinks WHERE digest NOT IN (SELECT digest FROM pieces)")
    wanted = {digest.hex() for (digest,) in store.db.execute("SELECT digest FROM reflinks")}
    _empty(store.path("reflinks"), wanted)
    store.shrink_log()


def check(store: Store) -> None:
    if store.db.execute("PRAGMA quick_check(1)").fetchone()[0] != "ok":
        raise damaged()


def verify(store: Store) -> int:
    """Read everything. Returns how many pieces were damaged. Needs `shared()`."""
    check(store)
    digests = [digest for (digest,) in store.db.execute("SELECT digest FROM pieces")]
    lost = sum(store.read(digest) is None for digest in digests)
    for holder in _holders(store, set()):
        needs = {digest for entry in _entries(store, holder) for digest in entry.pieces}
        if holder.root and not all(map(store.has, needs)):
            store.db.execute("UPDATE folders SET stamp = NULL, reread = 1")
            lost = lost or 1
    return lost


def damaged() -> CheckpointError:
    return CheckpointError(
        "The checkpoint store is damaged. Run `gatehouse checkpoints purge` to start it afresh."
    )


def purge(store: Store) -> None:
    """Delete every copy. It does not open the database, so it works on a damaged one."""
    with store.lock("store"):
        store.close()
        for name in (f"{DATABASE}-wal", DATABASE):
            with suppress(FileNotFoundError):
                os.truncate(store.path(name), 0)  # A gateway may still have it open.
        for name in (f"{DATABASE}-wal", f"{DATABASE}-shm", DATABASE):
            with suppress(FileNotFoundError):
                os.unlink(store.path(name))
        _empty(store.path("reflinks"))
        _empty(store.path(spans.FOLDER))


def _empty(folder: str, wanted: Iterable[str] = ()) -> None:
    if os.path.isdir(folder):
        for name in set(os.listdir(folder)).difference(wanted):
            with suppress(FileNotFoundError):
                os.unlink(os.path.join(folder, name))
