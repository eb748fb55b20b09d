"""What each turn changed."""

import os
import sqlite3
import time
from collections.abc import Iterator
from typing import NamedTuple

from sandbox.checkpoints.entries import (
    WHY_UNKEPT,
    Entry,
    Kind,
    NoSuchChange,
    entry_from,
    is_folder,
    pack,
    same,
    unpack,
)
from sandbox.checkpoints.spans import About

Db = sqlite3.Connection
EVERY_CHANGE = 2**62


class Change(NamedTuple):
    path: str
    before: Entry | None
    after: Entry | None
    own: bool = True  # Otherwise it only happened during the turn.
    doubtful: bool = False


class Turn(NamedTuple):
    number: int  # Counts up in each workspace.
    at: float  # When its latest change was recorded.
    about: About


class Order(NamedTuple):
    """A rollback, as it was confirmed."""

    turn: str  # The key of the turn to reverse.
    path: str = ""
    last_change: int = EVERY_CHANGE  # What a running turn changes later was not confirmed.


class Tally(NamedTuple):
    """Of a turn's own changes. A folder counts only if nothing in it does."""

    changed: int = 0
    deleted: int = 0
    added: int = 0
    lost: int = 0  # Of those changed or deleted, how many have no copy.
    contested: int = 0  # Changed while a later command of another turn was running too.
    rebuilt: int = 0  # Of those lost, how many a tool rebuilds.
    doubtful: int = 0  # How many may be someone else's changes.
    folders: int = 0  # Of those changed, deleted or added, how many are folders.


def open_turn(db: Db, workspace: str, about: About) -> None:
    if db.execute("UPDATE turns SET at = ? WHERE key = ?", (time.time(), about.key)).rowcount:
        return
    name = os.fsencode(workspace)
    count = (
        "INSERT INTO numbers VALUES (?, 1) ON CONFLICT (workspace) DO UPDATE SET last = last + 1"
    )
    db.execute(count, (name,))
    db.execute(
        "INSERT INTO turns SELECT ?, workspace, last, ?, ?, NULL FROM numbers WHERE workspace = ?",
        (about.key, time.time(), pack(about), name),
    )


def record(db: Db, key: str, changes: list[Change]) -> None:
    db.execute("INSERT INTO changes (turn, record) VALUES (?, ?)", (key, pack(changes)))


def newest_first(db: Db, workspace: str) -> list[Turn]:
    query = "SELECT number, at, about FROM turns WHERE workspace = ? ORDER BY at DESC"
    rows = db.execute(query, (os.fsencode(workspace),))
    return [Turn(number, at, About(*unpack(about))) for number, at, about in rows]


def by_key(db: Db, workspace: str, key: str) -> Turn | None:
    query = "SELECT number, at, about FROM turns WHERE workspace = ? AND key = ?"
    row = db.execute(query, (os.fsencode(workspace), key)).fetchone()
    return Turn(row[0], row[1], About(*unpack(row[2]))) if row else None


def latest(db: Db, candidates: list[Turn]) -> Turn:
    """The first that changed something."""
    for turn in candidates:
        if any(tally(net(db, turn.about.key))[:3]):
            return turn
    raise NoSuchChange("No turn on record has changed a file in this workspace.")


def find(db: Db, workspace: str, which: int | str) -> Turn:
    """By number or by key, and only in this workspace."""
    for turn in newest_first(db, workspace):
        if which in (turn.number, turn.about.key):
            return turn
    name = f"turn {which}" if isinstance(which, int) else "that turn"
    raise NoSuchChange(
        f"There is no record of {name} in this workspace. The oldest turns go first, under "
        "checkpoints.keep_days and checkpoints.max_mb."
    )


def workspaces(db: Db) -> list[str]:
    rows = db.execute("SELECT workspace FROM turns GROUP BY workspace ORDER BY max(at) DESC")
    return [os.fsdecode(name) for (name,) in rows]


def workspace_of(db: Db, key: str) -> str | None:
    row = db.execute("SELECT workspace FROM turns WHERE key = ?", (key,)).fetchone()
    return os.fsdecode(row[0]) if row else None


def named(db: Db, conversation: str, name: str, since: float) -> tuple[str, Turn] | None:
    """With its workspace. A name comes again in a home that was restored, hence `since`."""
    query = "SELECT workspace, number, at, about FROM turns WHERE at >= ? ORDER BY at"
    for workspace, number, at, packed in db.execute(query, (since,)).fetchall():
        about = About(*unpack(packed))
        if (about.conversation, about.turn) == (conversation, name):
            return os.fsdecode(workspace), Turn(number, at, about)
    return None


def last_change(db: Db, key: str) -> int:
    return db.execute("SELECT max(id) FROM changes WHERE turn = ?", (key,)).fetchone()[0] or 0


def steps(db: Db, key: str, last: int = EVERY_CHANGE) -> Iterator[Change]:
    """Every change that a checkpoint saw, in order."""
    query = "SELECT record FROM changes WHERE turn = ? AND id <= ? ORDER BY id"
    for (packed,) in db.execute(query, (key, last)).fetchall():
        for path, before, after, *flags in unpack(packed):
            yield Change(path, before and entry_from(before), after and entry_from(after), *flags)


def net(db: Db, key: str, last: int = EVERY_CHANGE) -> list[Change]:
    """One change a path, from before the turn to after it, sorted by path."""
    merged: dict[str, Change] = {}
    for step in steps(db, key, last):
        earlier = merged.get(step.path)
        if earlier and earlier.own and not step.own:
            continue
        # If someone else edited between two steps, a rollback goes back only as far as that edit.
        if earlier and earlier.own == step.own and same(earlier.after, step.before):
            step = step._replace(before=earlier.before, doubtful=earlier.doubtful or step.doubtful)
        merged[step.path] = step
    return [change for _, change in sorted(merged.items()) if not same(change.before, change.after)]


def worth_naming(changes: list[Change]) -> list[Change]:
    """Without the folders that came or went together with something in them."""
    parents = {os.path.dirname(change.path) for change in changes}
    return [
        change
        for change in changes
        if change.path not in parents
        or not (is_folder(change.before or change.after) and None in (change.before, change.after))
    ]


def tally(changes: list[Change]) -> Tally:
    own = [c for c in worth_naming([c for c in changes if c.own]) if not _is_routine(c)]
    return Tally(
        changed=sum(1 for c in own if c.before and c.after),
        deleted=sum(1 for c in own if not c.after),
        added=sum(1 for c in own if not c.before),
        lost=sum(1 for c in own if c.before and c.before.kind in WHY_UNKEPT),
        contested=sum(1 for c in changes if c.doubtful and not c.own and c.before),
        rebuilt=sum(1 for c in own if c.before and c.before.kind is Kind.REBUILT),
        doubtful=sum(1 for c in own if c.doubtful),
        folders=sum(1 for c in own if is_folder(c.before or c.after)),
    )


def is_worth_listing(db: Db, key: str) -> bool:
    """Also if it made a file and deleted it again, since that can be brought back."""
    return any((c.own or c.doubtful) and not _is_routine(c) for c in steps(db, key))


def _is_routine(change: Change) -> bool:
    """Even `git status` rewrites the index, and running a program fills `__pycache__`."""
    if change.before is None:
        return change.after is not None and change.after.kind is Kind.REBUILT
    return change.after is not None and change.path.endswith("/.git/index")


def set_unfinished(db: Db, key: str, order: Order | None) -> None:
    db.execute("UPDATE turns SET unfinished = ? WHERE key = ?", (order and pack(order), key))


def unfinished(db: Db, workspace: str) -> list[tuple[About, Order]]:
    query = """SELECT about, unfinished FROM turns
        WHERE workspace = ? AND unfinished IS NOT NULL ORDER BY at DESC"""
    rows = db.execute(query, (os.fsencode(workspace),))
    return [(About(*unpack(about)), Order(*unpack(order))) for about, order in rows]
