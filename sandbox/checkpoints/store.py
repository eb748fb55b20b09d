"""The files of the store: one SQLite database, and the pieces that are reflinks.

Content is kept in pieces of at most 1 MiB, each once, under its SHA-256.
"""

import fcntl
import hashlib
import os
import sqlite3
import struct
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from sandbox.checkpoints.entries import CheckpointError, Limits
from sandbox.checkpoints.reading import opened

VERSION = 1
DATABASE = "store.db"
MIN_REFLINK_BYTES = 256 * 2**10  # Below this, a file of its own costs more than a copy.
MAX_BATCH_BYTES = 8 * 2**20
MAX_RESERVE_BYTES = 2**30
ROW_BYTES = 100  # About what SQLite adds to a piece.
_FICLONERANGE = 0x4020940D
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS pieces (
    digest BLOB NOT NULL UNIQUE, size INTEGER NOT NULL, data BLOB  -- No data: it is a reflink.
);
CREATE TABLE IF NOT EXISTS reflinks (digest BLOB PRIMARY KEY, size INTEGER NOT NULL);
CREATE TABLE IF NOT EXISTS roots (id INTEGER PRIMARY KEY, path BLOB NOT NULL UNIQUE, used REAL);
CREATE TABLE IF NOT EXISTS folders (  -- Each folder as the latest checkpoint found it.
    root INTEGER NOT NULL REFERENCES roots ON DELETE CASCADE,
    path BLOB NOT NULL,
    stamp INTEGER,  -- A hash of the times, sizes and inodes of the folder and all in it.
    names BLOB NOT NULL,
    inner BLOB NOT NULL,  -- The names of the folders to go into.
    reread INTEGER NOT NULL,  -- A piece was lost, so no file counts as already kept.
    leaves_out INTEGER NOT NULL,
    entries BLOB NOT NULL,
    UNIQUE (root, path)
);
CREATE TABLE IF NOT EXISTS turns (
    key TEXT PRIMARY KEY, workspace BLOB NOT NULL, number INTEGER NOT NULL,
    at REAL NOT NULL, about BLOB NOT NULL,
    unfinished BLOB,  -- Of a rollback that is under way: what it was asked to do.
    UNIQUE (workspace, number)
);
CREATE TABLE IF NOT EXISTS numbers (workspace BLOB PRIMARY KEY, last INTEGER NOT NULL);
CREATE TABLE IF NOT EXISTS changes (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    turn TEXT NOT NULL REFERENCES turns ON DELETE CASCADE,
    record BLOB NOT NULL
);
CREATE INDEX IF NOT EXISTS changes_by_turn ON changes (turn);
CREATE TABLE IF NOT EXISTS remade (turn TEXT REFERENCES turns ON DELETE CASCADE, files BLOB);
PRAGMA user_version = {VERSION};
COMMIT;
"""


class Store:
    """Use it inside `shared()` or `exclusive()`. Several processes may have it open."""

    db: sqlite3.Connection

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.found_damage = False
        self._inode: int | None = None

    def path(self, *names: str) -> str:
        return os.path.join(self.folder, *names)

    def reflink_path(self, digest: bytes) -> str:
        return self.path("reflinks", digest.hex())

    @contextmanager
    def lock(self, name: str, how: int = fcntl.LOCK_EX) -> Iterator[None]:
        make_folders(self.folder, "locks")
        with opened(self.path("locks", name), os.O_RDWR | os.O_CREAT) as file:
            fcntl.flock(file, how)
            yield

    @contextmanager
    def shared(self) -> Iterator[None]:
        """Meanwhile, no piece is collected."""
        with self.lock("store", fcntl.LOCK_SH):
            self._connect()
            yield

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        with self.lock("store"):
            self._connect()
            yield

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        self.db.execute("BEGIN IMMEDIATE")
        with self.db:
            yield self.db

    def close(self) -> None:
        if self._inode is not None:
            self._inode = None
            self.db.close()

    def size(self) -> int:
        query = """SELECT page_count * page_size + (SELECT total(size) FROM reflinks)
            FROM pragma_page_count, pragma_page_size"""
        return int(self.db.execute(query).fetchone()[0])

    def capacity(self, limits: Limits) -> int:
        """How far content may fill the store. The rest is for names, and for SQLite's log."""
        disk = os.statvfs(self.folder)
        reserve = min(MAX_RESERVE_BYTES, disk.f_blocks * disk.f_frsize // 5)
        on_disk = self.size() + disk.f_bavail * disk.f_frsize - reserve
        return min(limits.max_bytes * 9 // 10, on_disk)

    def has(self, digest: bytes) -> bool:
        return bool(self.db.execute("SELECT 1 FROM pieces WHERE digest = ?", (digest,)).fetchone())

    def read(self, digest: bytes) -> bytes | None:
        """None if the piece is lost. A damaged one is dropped, to be read anew if it can be."""
        row = self.db.execute("SELECT data FROM pieces WHERE digest = ?", (digest,)).fetchone()
        data = row[0] if row else None
        if row and data is None:
            with suppress(FileNotFoundError), open(self.reflink_path(digest), "rb") as file:
                data = file.read()
        if isinstance(data, bytes) and hashlib.sha256(data).digest() == digest:
            return data
        if row:
            self.found_damage = True
            with self.transaction() as db:
                db.execute("DELETE FROM pieces WHERE digest = ?", (digest,))
                db.execute("UPDATE folders SET stamp = NULL, reread = 1")
        return None

    def reflink(self, digest: bytes, data: bytes, source: int, offset: int) -> bool:
        """Keep a piece as a file that shares its blocks with `source`, if the disk can."""
        if sys.platform != "linux":
            return False
        make_folders(self.folder, "reflinks")
        draft = self.path("reflinks", f"draft-{os.getpid()}")
        with opened(draft, os.O_RDWR | os.O_CREAT | os.O_TRUNC) as file:
            try:
                fcntl.ioctl(file, _FICLONERANGE, struct.pack("qQQQ", source, offset, len(data), 0))
                cloned = os.pread(file, len(data) + 1, 0) == data  # The source may have changed.
            except OSError:
                cloned = False
            if cloned:
                os.replace(draft, self.reflink_path(digest))
                os.fsync(file)
            else:
                os.unlink(draft)
        return cloned

    def shrink_log(self, above_bytes: int = 0) -> None:
        if os.path.getsize(self.path(f"{DATABASE}-wal")) <= above_bytes:
            return
        self.db.execute("PRAGMA busy_timeout = 0")  # Not worth waiting for a reader.
        self.db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        self.db.execute("PRAGMA busy_timeout = 60000")

    def _connect(self) -> None:
        """Anew, if the store was purged since its last use."""
        path = self.path(DATABASE)
        with suppress(FileNotFoundError):
            if os.stat(path).st_ino == self._inode:
                return
        self.close()
        with self.lock("opening"):  # SQLite does not wait when two switch to WAL at once.
            with suppress(FileExistsError):
                os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))
            self.db = sqlite3.connect(path, timeout=60, isolation_level=None)
            try:
                self._prepare()
            except BaseException:
                self.db.close()
                raise
            self._inode = os.stat(path).st_ino

    def _prepare(self) -> None:
        version = self.db.execute("PRAGMA user_version").fetchone()[0]
        if version > VERSION:
            raise CheckpointError(
                "A newer gatehouse wrote these checkpoints. Upgrade, or run "
                "`gatehouse checkpoints purge`."
            )
        if not version:
            self.db.executescript("PRAGMA auto_vacuum = FULL; PRAGMA journal_mode = WAL;" + _SCHEMA)
        self.db.executescript(
            """PRAGMA foreign_keys = ON; PRAGMA synchronous = FULL; PRAGMA secure_delete = FAST;
            PRAGMA journal_size_limit = 0"""
        )


class Batch:
    """New pieces, held in memory until they are committed with what refers to them."""

    def __init__(self, store: Store, limits: Limits) -> None:
        self._store, self._limits = store, limits
        self._pieces: dict[bytes, tuple[int, bytes | None]] = {}
        self._can_reflink = True
        self._pending = 0
        self._measure()

    def fits(self, size: int) -> bool:
        return size + self._pending <= self._room

    @property
    def is_empty(self) -> bool:
        return not self._pending

    @property
    def is_due(self) -> bool:
        return self._pending > self._most

    def count(self, size: int) -> None:
        self._pending += size + ROW_BYTES

    def add(self, digest: bytes, data: bytes, source: int, offset: int) -> bool:
        """False if the piece is new and there is no room for it."""
        if digest in self._pieces or self._store.has(digest):
            return True
        if not self.fits(len(data)):
            return False
        cloned = False
        if self._can_reflink and len(data) >= MIN_REFLINK_BYTES:
            cloned = self._can_reflink = self._store.reflink(digest, data, source, offset)
        self._pieces[digest] = (len(data), None if cloned else data)
        self.count(len(data))
        return True

    @contextmanager
    def committing(self) -> Iterator[sqlite3.Connection]:
        rows = [(digest, size, data) for digest, (size, data) in self._pieces.items()]
        with self._store.transaction() as db:
            db.executemany("INSERT OR IGNORE INTO pieces VALUES (?, ?, ?)", rows)
            cloned = [(digest, size) for digest, size, data in rows if data is None]
            db.executemany("INSERT OR IGNORE INTO reflinks VALUES (?, ?)", cloned)
            yield db
        self._pieces, self._pending = {}, 0
        self._store.shrink_log(min(self._most, self._limits.max_bytes // 100))
        self._measure()

    def _measure(self) -> None:
        self._room = self._store.capacity(self._limits) - self._store.size()
        # SQLite writes a batch twice, first to its log, so batches shrink as the room does.
        self._most = min(MAX_BATCH_BYTES, max(self._room // 8, 2**16))


def make_folders(store: str, inner: str) -> None:
    for path in (store, os.path.join(store, inner)):
        if not os.path.isdir(path):
            os.makedirs(path, 0o700, exist_ok=True)
