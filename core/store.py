"""The daemon's way into `state.db`.

Writes run on one thread of their own and share their commits. They do not use aiosqlite, because
one await for each statement made a grouped commit nine times slower.
"""

import asyncio
import contextvars
import os
import queue
import sqlite3
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

import aiosqlite

from core.database import Db, Unusable, connect, explained
from core.errors import StoreError
from core.home import Home
from core.trouble import Trouble

P = ParamSpec("P")
T = TypeVar("T")
_BATCH = 256
_WATCH_SECONDS = 0.2


@dataclass
class _Job:
    work: Callable[[], Any]
    future: asyncio.Future[Any]
    result: Any = None
    error: Exception | None = None
    afterwards: list[Callable[[], object]] = field(default_factory=list)


class Store:
    """`write`, `peek` and `scan` take a plain function whose first argument is the connection."""

    def __init__(self, home: Home) -> None:
        self.home = home
        self._writer, self._reader = connect(home), connect(home)
        self._reader.execute("PRAGMA query_only = ON")
        self._opened = _identities(home.database)
        #: Of reads and writes that SQLite failed, until `note_mended`.
        self.trouble = Trouble()
        self.is_damaged = False
        self._writing = threading.Lock()
        self._read_only = f"{home.database.absolute().as_uri()}?mode=ro"
        self._loop = asyncio.get_running_loop()
        self._jobs: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()
        self._running: _Job | None = None
        self._closed = False
        self._watchers: list[Callable[[], object]] = []
        self._outside_version = self._data_version()
        # Turns are started from this thread's callbacks, and must log as their own profile.
        in_context = contextvars.copy_context().run
        self._thread = threading.Thread(
            target=in_context, args=(self._serve,), name="store", daemon=True
        )
        self._thread.start()

    async def write(
        self, work: Callable[Concatenate[Db, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Run `work` atomically, and return once its changes would survive a power cut.

        If it raises, nothing of it is kept. Cancelling the caller does not cancel the write.
        """
        return await self.submit(work, *args, **kwargs)

    def submit(
        self, work: Callable[Concatenate[Db, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> asyncio.Future[T]:
        """As `write`, for a caller that cannot wait. Writes happen in the order of these calls."""
        future: asyncio.Future[T] = self._loop.create_future()
        if self._closed:
            future.set_exception(StoreError("The gateway is stopping."))
        else:
            self._jobs.put(_Job(lambda: work(self._writer, *args, **kwargs), future))
        return future

    def after_commit(self, callback: Callable[[], object]) -> None:
        """From inside `write`: call this on the event loop if that work is committed."""
        assert self._running is not None and threading.current_thread() is self._thread
        self._running.afterwards.append(callback)

    def peek(self, work: Callable[Concatenate[Db, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Read a few indexed rows on the event loop. In WAL mode a reader waits for no lock."""
        with self._watched():
            return work(self._reader, *args, **kwargs)

    @asynccontextmanager
    async def reading(self) -> AsyncIterator[aiosqlite.Connection]:
        """One consistent view for searches, exports and totals, which holds up nothing else."""
        self._require_in_place()
        with self._watched():
            async with aiosqlite.connect(self._read_only, uri=True) as db:
                await db.execute("BEGIN")
                yield db

    async def scan(
        self, work: Callable[Concatenate[Db, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Like `reading`, for a plain function that transactions or the command line share."""

        def read() -> T:
            with closing(sqlite3.connect(self._read_only, uri=True)) as db:
                db.row_factory = sqlite3.Row
                db.execute("BEGIN")
                return work(db, *args, **kwargs)

        self._require_in_place()
        with self._watched():
            return await asyncio.to_thread(read)

    def displacement(self) -> str:
        """The cause and the fix, if the files at the database's path are not the open ones."""
        now = _identities(self.home.database)
        if gone := [path for path, opened in self._opened.items() if now.get(path) != opened]:
            return (
                f"{gone[0]} was moved, deleted or replaced while in use, so nothing can be "
                "recorded and nothing runs. Put state.db* back. If they are lost, stop the gateway "
                f"and run `gatehouse repair {self.home.rescued}`."
            )
        return ""

    async def save_copy(self, path: Path) -> None:
        """Of the open database, whatever has become of its file."""

        def copy() -> None:
            path.unlink(missing_ok=True)
            path.touch(0o600)
            with self._writing, closing(sqlite3.connect(path)) as target:
                self._writer.backup(target)
                target.execute("PRAGMA journal_mode = DELETE")

        with explained(path):
            await asyncio.to_thread(copy)

    def note_mended(self) -> None:
        self.trouble.clear()
        self.is_damaged = False

    def watch(self, callback: Callable[[], object]) -> None:
        """Call this on the event loop soon after another process changes the database."""
        self._watchers.append(callback)

    async def close(self) -> None:
        self._closed = True
        self._jobs.put(None)
        await asyncio.to_thread(self._thread.join)
        with self._writing:
            for db in (self._reader, self._writer):
                db.close()

    def _require_in_place(self) -> None:
        if why := self.displacement():
            raise StoreError(why)

    @contextmanager
    def _watched(self) -> Iterator[None]:
        try:
            with explained(self.home.database):
                yield
        except StoreError as error:
            damaged = isinstance(error, Unusable)
            # Not the caller's own errors, such as a lost client in the middle of an export.
            if damaged or isinstance(error.__cause__, sqlite3.Error):
                if damaged or not self.is_damaged:  # Damage is the worse news.
                    self.trouble.note(str(error))
                self.is_damaged |= damaged
            raise

    def _serve(self) -> None:
        while True:
            try:
                batch = [self._jobs.get(timeout=_WATCH_SECONDS)]
            except queue.Empty:
                batch = []
            while len(batch) < _BATCH and not self._jobs.empty():
                batch.append(self._jobs.get())
            if jobs := [job for job in batch if job]:
                self._commit(jobs)
                self._loop.call_soon_threadsafe(self._finish, jobs)
            if len(jobs) < len(batch):
                return
            if (version := self._data_version()) != self._outside_version:
                self._outside_version = version
                for watcher in self._watchers:
                    self._loop.call_soon_threadsafe(watcher)

    def _data_version(self) -> int:
        try:
            with explained(self.home.database):
                return int(self._writer.execute("PRAGMA data_version").fetchone()[0])
        except StoreError:
            return -1  # The next write reports it to someone who can act.

    def _commit(self, jobs: list[_Job]) -> None:
        try:
            with self._writing, self._watched(), self._writer:
                if self.is_damaged:  # Or a page that has been mended stays bad in the cache.
                    self._writer.execute("PRAGMA shrink_memory")
                self._writer.execute("BEGIN IMMEDIATE")
                for job in jobs:
                    self._attempt(job)
                self._require_in_place()  # Or this would go to a file that nobody will read.
        except Exception as error:
            for job in jobs:
                job.error = job.error or error

    def _attempt(self, job: _Job) -> None:
        self._running = job
        self._writer.execute("SAVEPOINT job")
        try:
            with self._watched():
                job.result = job.work()
        except Exception as error:
            if not self._writer.in_transaction:
                raise  # SQLite gave up the whole batch, as it does on a full disk.
            job.error = error
            self._writer.execute("ROLLBACK TO job")
        self._writer.execute("RELEASE job")

    def _finish(self, jobs: list[_Job]) -> None:
        for job in jobs:
            if job.error is None:
                for callback in job.afterwards:
                    self._loop.call_soon(callback)
            if job.future.cancelled():
                continue
            if job.error is None:
                job.future.set_result(job.result)
            else:
                job.future.set_exception(job.error)


def _identities(database: Path) -> dict[str, tuple[int, int]]:
    """The journal holds the latest commits, so it matters as much as the file itself."""
    found = {}
    for path in (str(database), f"{database}-wal", f"{database}-shm"):
        try:
            stat = os.stat(path)
        except OSError:
            continue
        found[path] = stat.st_dev, stat.st_ino
    return found
