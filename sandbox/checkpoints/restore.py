"""Carrying out a plan. Each file is replaced in one step, and no link is followed."""

import errno
import os
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from sandbox.checkpoints import drafts, hard_links, reading
from sandbox.checkpoints.entries import Entry, Kind, Limits, Scope, is_folder, same
from sandbox.checkpoints.plan import CHANGED_SINCE, DAMAGED, Plan
from sandbox.checkpoints.store import Store
from sandbox.checkpoints.turns import Change

_NEW_FILE = os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_NOFOLLOW


class _Leave(Exception):
    """Its text says why."""


class Restore:
    def __init__(self, store: Store, limits: Limits, scope: Scope, plan: Plan) -> None:
        self.left: dict[str, str] = {}
        self.failed = False  # For a reason that may pass, such as a full disk.
        self._store, self._limits, self._steps = store, limits, plan.steps
        self._draft = drafts.new_name()
        self._other_names = hard_links.other_names(store.db, scope, plan.steps)

    def run(self) -> None:
        for step in reversed(self._steps):
            if _must_go_first(step):
                self._attempt(self._remove, step)
        for step in self._steps:
            if step.before:
                self._attempt(self._put, step)
        for step in reversed(self._steps):
            if is_folder(step.before):  # Last, since it may be closed to writing.
                self._attempt(self._close_folder, step)

    def _attempt(self, action: Callable[[int, str, Change], None], step: Change) -> None:
        if step.path in self.left:
            return
        try:
            with reading.parent_of(step.path) as (folder, name):
                action(folder, name, step)
        except _Leave as reason:
            self.left[step.path] = str(reason)
        except OSError as error:
            if error.errno in (*reading.GONE, errno.ENOTEMPTY, errno.EEXIST):
                self.left[step.path] = CHANGED_SINCE
            else:
                self.left[step.path], self.failed = f"it failed: {error.strerror}", True

    def _expect(self, folder: int, name: str, wanted: Entry | None) -> None:
        """Someone may have saved it since the plan was made."""
        if not same(reading.look(folder, name, self._limits.max_file_bytes, wanted), wanted):
            raise _Leave(CHANGED_SINCE)

    def _remove(self, folder: int, name: str, step: Change) -> None:
        self._expect(folder, name, step.after)
        with _writable(folder):
            (os.rmdir if is_folder(step.after) else os.unlink)(name, dir_fd=folder)

    def _put(self, folder: int, name: str, step: Change) -> None:
        assert step.before
        if is_folder(step.before):
            if not is_folder(step.after):
                with _writable(folder):
                    os.mkdir(name, 0o700, dir_fd=folder)
            _set_mode(folder, name, step.before.mode | 0o700)
            return
        with _writable(folder):
            try:
                if not self._link_draft(folder, step.before):
                    self._write_draft(folder, step.before)
                self._expect(folder, name, None if _must_go_first(step) else step.after)
                os.replace(self._draft, name, src_dir_fd=folder, dst_dir_fd=folder)
            finally:
                drafts.remove(folder, self._draft)

    def _close_folder(self, folder: int, name: str, step: Change) -> None:
        assert step.before
        _set_owner(folder, name, step.before)
        _set_mode(folder, name, step.before.mode)

    def _link_draft(self, folder: int, entry: Entry) -> bool:
        """Make a hard link again, if the file still has another name."""
        for other in self._other_names.get(hard_links.identity(entry), ()):
            with suppress(OSError, _Leave), reading.parent_of(other) as (source, name):
                self._expect(source, name, entry)
                os.link(
                    name, self._draft, src_dir_fd=source, dst_dir_fd=folder, follow_symlinks=False
                )
                return True
        return False

    def _write_draft(self, folder: int, entry: Entry) -> None:
        times = (entry.mtime_ns, entry.mtime_ns)
        if entry.kind is Kind.FILE:
            with open(os.open(self._draft, _NEW_FILE, 0o600, dir_fd=folder), "wb") as file:
                for digest in entry.pieces:
                    if (data := self._store.read(digest)) is None:
                        raise _Leave(DAMAGED)
                    file.write(data)
                file.flush()
                mode = entry.mode
                try:
                    os.fchown(file.fileno(), entry.uid, entry.gid)
                except OSError:  # It stays ours, so it must not run with our rights.
                    mode &= ~(stat.S_ISUID | stat.S_ISGID)
                os.fchmod(file.fileno(), mode)
                os.utime(file.fileno(), ns=times)
                os.fsync(file.fileno())
            return
        if entry.kind is Kind.LINK:
            os.symlink(entry.content, self._draft, dir_fd=folder)
        else:
            os.mkfifo(self._draft, 0o600, dir_fd=folder)
        _set_owner(folder, self._draft, entry)
        if entry.kind is Kind.PIPE:
            _set_mode(folder, self._draft, entry.mode)
        os.utime(self._draft, ns=times, dir_fd=folder, follow_symlinks=False)


def _must_go_first(step: Change) -> bool:
    """One rename replaces anything but a folder, with anything but a folder."""
    if step.after is None:
        return False
    return step.before is None or is_folder(step.before) != is_folder(step.after)


@contextmanager
def _writable(folder: int) -> Iterator[None]:
    """Opens a read-only folder of our own for one step."""
    status = os.fstat(folder)
    if status.st_mode & stat.S_IWUSR or status.st_uid != os.geteuid():
        yield
        return
    with reading.opened(".", reading.OPEN_FOLDER, folder) as opened:
        os.fchmod(opened, stat.S_IMODE(status.st_mode) | stat.S_IWUSR)
        try:
            yield
        finally:
            os.fchmod(opened, stat.S_IMODE(status.st_mode))


def _set_mode(folder: int, name: str, mode: int) -> None:
    try:
        os.chmod(name, mode, dir_fd=folder, follow_symlinks=False)
    except (NotImplementedError, ValueError):  # It is a link now, or the C library is old.
        with reading.opened(name, reading.OPEN_FILE, folder) as opened:
            os.fchmod(opened, mode)


def _set_owner(folder: int, name: str, entry: Entry) -> None:
    with suppress(PermissionError):  # Only root may give a file away.
        os.chown(name, entry.uid, entry.gid, dir_fd=folder, follow_symlinks=False)
