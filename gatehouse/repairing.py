"""Replacing a damaged `state.db` with a sound one that holds all that could be read."""

import shutil
import sqlite3
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from core import audit, database
from core.errors import GatehouseError
from core.home import Home
from core.salvage import salvage
from gatehouse import backups, homes, restoring

#: These say what has been answered, run or sent. With a gap in one, open work could repeat.
_GUARDS = {"claims", "requests", "votes", "cards", "inbox", "outbox", "runs", "client_requests"}
_WHY = "The database was repaired."


def repair(home: Home, source: Path, confirm: Callable[[dict[str, int], bool], object]) -> Path:
    """Returns the folder that holds the files that were replaced.

    `confirm` is given the tables that lost rows, with how many each keeps, and whether open work
    is cancelled. It may raise.
    """
    with (
        homes.explained("Nothing was changed"),
        homes.unused(home),
        tempfile.TemporaryDirectory(".tmp", dir=home.path) as scratch,
    ):
        staged = Home(Path(scratch))
        damaged = _rebuild(source, staged)
        cancels, now = bool(damaged.keys() & _GUARDS), time.time()
        with database.transaction(staged) as db:
            database.check(db, staged.database)
            if cancels:
                restoring.end_open_work(db, _WHY, now)
            audit.record(db, "repair", now=now, outcome="repaired", details={"kept": damaged})
        confirm(damaged, cancels)
        home.hand_over(staged.path)
        name = f"before-repair-{backups.stamp()}-"
        aside = Path(tempfile.mkdtemp(prefix=name, dir=backups.make_folder(home)))
        home.hand_over(aside)
        # The old journal must never meet the new file, and the name must never stand empty.
        if home.database.exists():
            shutil.copy2(home.database, aside)
        for path in list(home.path.glob(f"{home.database.name}-*")):
            shutil.move(path, aside)
        staged.database.replace(home.database)
        return aside


def _rebuild(source: Path, staged: Home) -> dict[str, int]:
    """It reads a copy, since even opening a database can write to it."""
    copy, journal = staged.path / "damaged.db", Path(f"{source}-wal")
    shutil.copyfile(source, copy)
    if journal.exists():
        shutil.copyfile(journal, f"{copy}-wal")
    staged.database.touch(0o600)
    try:
        with (
            closing(sqlite3.connect(copy)) as old,
            closing(sqlite3.connect(staged.database, isolation_level=None)) as new,
        ):
            old.execute("PRAGMA writable_schema = ON")  # Or a file that is cut short won't open.
            return salvage(old, new)
    except sqlite3.Error as error:
        raise GatehouseError(
            f"Nothing was changed: {source} cannot be rebuilt ({error}). Check the free space, "
            "or run `gatehouse restore` to go back to a backup."
        ) from error
