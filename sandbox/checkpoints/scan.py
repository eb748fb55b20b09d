"""One checkpoint of one root: keep what is new, and record each change under its turn.

A folder's record is committed with its changes and its files' content, so a scan that is cut
short loses nothing: the next one finds the rest.
"""

import os
import stat
import zlib
from contextlib import ExitStack, suppress
from operator import attrgetter
from typing import NamedTuple

from sandbox.checkpoints import drafts, folders, reading, turns
from sandbox.checkpoints.entries import Entry, Kind, Limits, is_folder, same
from sandbox.checkpoints.folders import TOP, Summary
from sandbox.checkpoints.spans import Span, claims
from sandbox.checkpoints.store import Batch, Store
from sandbox.checkpoints.turns import Change

MAX_DEPTH = 200
_STAMP = attrgetter("st_ctime_ns", "st_mtime_ns", "st_size", "st_ino")
_EMPTY = Summary(None, b"", b"", False)


class _Update(NamedTuple):
    path: str
    brief: Summary
    found: dict[str, Entry]
    changes: list[Change]
    came: list[str]  # Folders.
    went: list[str]


class _NoRoom(Exception):
    pass


class Scan:
    def __init__(
        self, store: Store, limits: Limits, root: str, hidden: frozenset[str], spans: list[Span]
    ) -> None:
        self.room_wanted = 0  # For new content that did not fit.
        self._db, self._limits, self._root, self._spans = store.db, limits, root, spans
        self._id = folders.root_id(store.db, root)
        self._batch = Batch(store, limits)
        self._updates: list[_Update] = []
        self._hidden: dict[str, list[str]] = {}
        for path in sorted(hidden - {root}):
            self._hidden.setdefault(os.path.dirname(path), []).append(os.path.basename(path))

    def run(self) -> None:
        known = folders.summary(self._db, self._id, TOP)
        with ExitStack() as stack:
            try:
                above, name = stack.enter_context(reading.parent_of(self._root))
                statuses = _statuses(above, [name])
            except OSError as error:
                if error.errno not in reading.GONE:
                    raise
                above, statuses = -1, {}
            inner, came = self._compare(above, TOP, statuses, known, None, depth=0)
            for name in inner:
                self._visit(above, name, self._root, name in came, depth=1)
        self._commit()
        folders.note_scanned(self._db, self._root)

    def _visit(self, above: int, name: str, path: str, is_new: bool, depth: int) -> None:
        try:
            folder = os.open(name, reading.OPEN_FOLDER, dir_fd=above)
        except OSError as error:
            # Its record stays as it is. The next scan of the folder above sees what it became.
            if isinstance(error, PermissionError) or error.errno in reading.GONE:
                return
            raise
        try:
            known = _EMPTY if is_new else folders.summary(self._db, self._id, path)
            own = os.fstat(folder)
            if known and self._is_unchanged(folder, path, own, known):
                inner, came = _split(known.inner), set[str]()
            else:
                # Judged before the names are listed, or a name made meanwhile could be missed.
                settled = reading.described(Kind.FOLDER, own).ctime_ns != 0
                try:
                    statuses = _statuses(folder, os.listdir(folder))
                except PermissionError:
                    return
                stamp = self._stamp(path, [own, *statuses.values()]) if settled else None
                inner, came = self._compare(folder, path, statuses, known, stamp, depth)
            for child in inner:
                self._visit(folder, child, f"{path}/{child}", child in came, depth + 1)
        finally:
            os.close(folder)

    def _is_unchanged(self, folder: int, path: str, own: os.stat_result, known: Summary) -> bool:
        """Nearly all of a checkpoint's time is spent here. A new name changes `own`."""
        if known.stamp is None:
            return False
        names, lstat = known.names.split(b"/") if known.names else (), os.lstat
        try:
            statuses = [lstat(name, dir_fd=folder) for name in names]
        except (OSError, ValueError):
            return False
        return self._stamp(path, [own, *statuses]) == known.stamp

    def _stamp(self, path: str, statuses: list[os.stat_result]) -> int:
        """Python's hash of whole numbers is the same in every process."""
        hidden = zlib.crc32(_joined(self._hidden[path])) if path in self._hidden else 0
        return hash((self._limits.max_file_bytes, hidden, *map(_STAMP, statuses)))

    def _compare(
        self,
        folder: int,
        path: str,
        statuses: dict[str, os.stat_result],
        known: Summary | None,
        stamp: int | None,
        depth: int,
    ) -> tuple[list[str], set[str]]:
        """Update one folder's record. Returns the folders in it, and which of them are new."""
        old = folders.entries(self._db, self._id, path) if known and known is not _EMPTY else {}
        reread = bool(known and known.reread)
        found: dict[str, Entry] = {}
        for name, status in statuses.items():
            if name in self._hidden.get(path, ()):
                found[name] = Entry(Kind.HIDDEN, 0)
            elif entry := self._entry(folder, name, status, old.get(name), reread, depth):
                found[name] = entry
                if not reading.is_untouched(entry, status):
                    stamp = None
        inner = [name for name, entry in found.items() if entry.kind is Kind.FOLDER]
        brief = Summary(stamp, _joined(list(statuses)), _joined(inner), False)
        update = _Update(path, brief, found, [], [], [])
        if known:  # What is seen for the first time may have been there all along.
            for name in old.keys() | found.keys():
                where = f"{path}/{name}" if path != TOP else self._root
                self._note(update, where, old.get(name), found.get(name))
        if brief != known or found != old:
            self._updates.append(update)
            self._batch.count(100 * (len(found) + len(update.changes)))
            if self._batch.is_due:
                self._commit()
        return inner, set(map(os.path.basename, update.came))

    def _note(self, update: _Update, path: str, before: Entry | None, after: Entry | None) -> None:
        was, now = (entry.kind if entry else None for entry in (before, after))
        if was is Kind.FOLDER and now is not Kind.FOLDER:
            update.went.append(path)
        if Kind.HIDDEN in (was, now) or same(before, after):
            return
        if is_folder(before) and is_folder(after) and not (was is now is Kind.FOLDER):
            return  # Only whether it is kept has changed.
        if before or path != self._root:  # A workspace is made for its first command.
            update.changes.append(Change(path, before, after))
        if now is Kind.FOLDER and was is not Kind.FOLDER:
            update.came.append(path)
        elif was is Kind.FOLDER and now is not Kind.FOLDER and self._spans:
            for inner, entry in folders.beneath(self._db, self._id, path):
                if entry.kind is not Kind.HIDDEN:
                    update.changes.append(Change(inner, entry, None))

    def _entry(
        self,
        folder: int,
        name: str,
        status: os.stat_result,
        old: Entry | None,
        reread: bool,
        depth: int,
    ) -> Entry | None:
        if stat.S_ISDIR(status.st_mode):
            # A folder that has been kept stays kept, or one new file could end its cover.
            if depth == 0 or (old and old.kind is Kind.FOLDER):
                return reading.described(Kind.FOLDER, status)
            kind = reading.folder_kind(folder, name) if depth < MAX_DEPTH else Kind.TOO_DEEP
            return reading.described(kind, status)
        if old and old.kind is Kind.FILE and not reread and reading.is_untouched(old, status):
            return old
        no_room = reading.described(Kind.NO_ROOM, status)._replace(ctime_ns=0)
        waiting = old is not None and old.kind is Kind.NO_ROOM and same(old, no_room)
        if waiting and not self._batch.fits(status.st_size):
            return no_room
        try:
            return reading.look(folder, name, self._limits.max_file_bytes, old, self._keep)
        except _NoRoom:
            if status.st_size < self._limits.max_bytes * 0.8:  # Or no room would be enough.
                self.room_wanted += status.st_size
            return no_room

    def _keep(self, digest: bytes, data: bytes, source: int, offset: int) -> None:
        if not self._batch.add(digest, data, source, offset):
            raise _NoRoom
        if self._batch.is_due:
            self._commit()

    def _commit(self) -> None:
        claimed: dict[str, tuple[Span, list[Change]]] = {}
        for update in self._updates if self._spans else ():
            for change in update.changes:
                for span, own, doubtful in claims(self._spans, change.path):
                    theirs = claimed.setdefault(span.turn.key, (span, []))[1]
                    theirs.append(change._replace(own=own, doubtful=doubtful))
        if self._batch.is_empty:
            return
        with self._batch.committing() as db:
            for update in self._updates:
                for path in update.went:
                    folders.forget(db, self._id, path)
                for path in update.came:
                    folders.save(db, self._id, path, _EMPTY, {})
                folders.save(db, self._id, update.path, update.brief, update.found)
            for key, (span, changes) in claimed.items():
                turns.open_turn(db, span.workspace, span.turn)
                turns.record(db, key, changes)
        self._updates.clear()


def _statuses(folder: int, names: list[str]) -> dict[str, os.stat_result]:
    found = {}
    for name in drafts.without(names):
        with suppress(FileNotFoundError):
            found[name] = os.lstat(name, dir_fd=folder)
    return found


def _joined(names: list[str]) -> bytes:
    return os.fsencode("/".join(names))


def _split(names: bytes) -> list[str]:
    return os.fsdecode(names).split("/") if names else []
