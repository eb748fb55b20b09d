"""Opening and migrating `state.db`. The command line uses this directly; the daemon, `Store`."""

import errno
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from core import descriptors
from core.errors import ConfigError, StoreError
from core.home import Home

Db = sqlite3.Connection
LOCK_WAIT_SECONDS = 10
_MIGRATIONS = Path(__file__).with_name("migrations")

RESTORE = (
    "The file is damaged: stop the gateway, and run `gatehouse repair` to keep what can be read, "
    "or `gatehouse restore` to go back to a backup."
)
_AFRESH = "With no backup, delete state.db* to start afresh."


class Unusable(StoreError):
    """The file is damaged, or from a newer version."""

    exit_status = ConfigError.exit_status  # Restarting will not help.


def connect(home: Home) -> Db:
    """Open the database, creating or upgrading it. Raises `StoreError`."""
    path = home.database
    with explained(path):
        _create(home)
        db = sqlite3.connect(
            path, timeout=LOCK_WAIT_SECONDS, isolation_level=None, check_same_thread=False
        )
        try:
            db.row_factory = sqlite3.Row
            _require_schema(db, path)
            _migrate(db, path)
        except BaseException:
            db.close()
            raise
        return db


@contextmanager
def transaction(home: Home) -> Iterator[Db]:
    """One durable transaction on a connection of its own."""
    with closing(connect(home)) as db, explained(home.database), db:
        db.execute("BEGIN IMMEDIATE")
        yield db


@contextmanager
def reading(home: Home) -> Iterator[Db]:
    """One consistent view, which does not hold up a running gateway."""
    with closing(connect(home)) as db, explained(home.database), db:
        db.execute("BEGIN")
        yield db


@contextmanager
def explained(path: Path) -> Iterator[None]:
    """Turn SQLite's and the system's errors into a `StoreError` that names the fix."""
    try:
        yield
    except (sqlite3.Error, OSError) as error:
        fix = _fix(path, error)
        kind = Unusable if fix == RESTORE else StoreError
        raise kind(f"Cannot use {path}: {error}. {fix}") from error


def check(db: Db, path: Path) -> None:
    """Read every page. Raises `StoreError` if one is damaged."""
    with explained(path):
        _require_schema(db, path)
        (finding,) = db.execute("PRAGMA quick_check(1)").fetchone()
    if finding != "ok":
        raise Unusable(f"Cannot use {path}: {' '.join(finding.split())}. {RESTORE}")


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _fix(path: Path, error: Exception) -> str:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
        return RESTORE
    if code in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
        return "Another program holds it locked: close that program."
    if shortage := descriptors.shortage(error):
        return shortage
    full = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
    if full or code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
        return "Check that the disk has free space."
    if code in (sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY) or isinstance(error, OSError):
        return f"Run this as its owner, {_owner(path)}, and check its permissions."
    return "This may be a fault in gatehouse: please report it."


def _owner(path: Path) -> str:
    existing = next(each for each in (path, *path.parents) if os.path.exists(each))
    try:
        return existing.owner()
    except KeyError:
        return f"uid {existing.stat().st_uid}"


def _create(home: Home) -> None:
    """It gets its name only once it is whole, so an empty `state.db` is never a new one."""
    path = home.database
    has_journal = os.path.exists(f"{path}-wal")  # Asked first: another process may make both.
    if path.exists():
        return
    if has_journal:  # SQLite would apply it to the new file.
        raise Unusable(f"Cannot use {path}: only its journal is left. {RESTORE} {_AFRESH}")
    if home.rescued.exists():
        raise Unusable(
            f"Cannot use {path}: it was taken from a running gateway. Put it back, or stop the "
            f"gateway and run `gatehouse repair {home.rescued}`. {_AFRESH}"
        )
    from tempfile import TemporaryDirectory

    home.create()
    with TemporaryDirectory(".tmp", dir=home.path) as scratch:
        draft = Path(scratch, path.name)
        with open(os.open(draft, os.O_CREAT | os.O_EXCL, 0o600)) as file:
            if os.geteuid() == 0:
                # Root may be acting for the gateway's user. SQLite's side files get this owner too.
                owner = home.path.stat()
                os.fchown(file.fileno(), owner.st_uid, owner.st_gid)
        with closing(sqlite3.connect(draft, isolation_level=None)) as db:
            lay_out(db)
            db.execute("PRAGMA journal_mode = WAL")  # Last, so that the file alone holds it all.
        try:
            os.link(draft, path)  # Unlike a rename, this replaces nothing.
        except FileExistsError:
            path.stat()  # Another process was first, unless this is a link that leads nowhere.
        except OSError:  # Some shared folders and volumes have no hard links.
            if not os.path.lexists(path):
                draft.rename(path)


def _require_schema(db: Db, path: Path) -> None:
    """Starting afresh unasked would erase the audit log, and make the next one paired an owner."""
    if not _applied(db):
        raise Unusable(f"Cannot use {path}: it holds none of gatehouse's data. {RESTORE} {_AFRESH}")


def _migrate(db: Db, path: Path) -> None:
    scripts, applied = _scripts(), _applied(db)
    if applied - scripts.keys():
        raise Unusable(
            f"{path} was written by a newer gatehouse, and has been left untouched. "
            "Upgrade gatehouse, or restore a backup made by this version."
        )
    db.execute("PRAGMA journal_mode = WAL")
    db.execute("PRAGMA synchronous = FULL")
    db.execute("PRAGMA fullfsync = ON")
    if applied != scripts.keys():
        _upgrade(db, scripts)


def lay_out(db: Db, version: int | None = None) -> None:
    """Give an empty database the tables of that migration, or of the latest."""
    _upgrade(db, {n: path for n, path in _scripts().items() if version is None or n <= version})


def _upgrade(db: Db, scripts: dict[int, Path]) -> None:
    with db:
        db.execute("BEGIN IMMEDIATE")
        db.execute("CREATE TABLE IF NOT EXISTS migrations (number INTEGER PRIMARY KEY)")
        # Asked again under the lock: another process may have got here first.
        for number in sorted(scripts.keys() - _applied(db)):
            for statement in _statements(scripts[number].read_text(encoding="utf-8")):
                db.execute(statement)
            db.execute("INSERT INTO migrations VALUES (?)", (number,))


def _scripts() -> dict[int, Path]:
    return {int(each.name.partition("_")[0]): each for each in _MIGRATIONS.glob("*.sql")}


def _applied(db: Db) -> set[int]:
    if not db.execute("SELECT 1 FROM sqlite_master WHERE name = 'migrations'").fetchone():
        return set()
    return {number for (number,) in db.execute("SELECT number FROM migrations")}


def _statements(script: str) -> Iterator[str]:
    """`executescript` would commit halfway through a migration."""
    statement = ""
    for line in script.splitlines(keepends=True):
        statement += line
        if sqlite3.complete_statement(statement):
            yield statement
            statement = ""
