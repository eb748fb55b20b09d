"""Looking at the workspace through open folders, so that no link is ever followed."""

import errno
import hashlib
import os
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from sandbox.checkpoints.entries import Entry, Kind, looks_unwritten

PIECE_BYTES = 2**20
#: Some file systems count time in steps this long, and one write can last a while.
SETTLE_NS = 2 * 10**9
READ_ATTEMPTS = 3
OPEN_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
OPEN_FILE = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
#: What `open` says of a name that is gone, or has become a link or something else.
GONE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENXIO)
_PASS_THROUGH = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW
_CACHE_TAG = b"Signature: 8a477f597d28d172789f06886806bc55"  # https://bford.info/cachedir/
_IN_A_VENV = frozenset(
    {"pyvenv.cfg", "bin", "include", "lib", "lib64", "share", "etc", "man"}
    | {".gitignore", ".lock", "CACHEDIR.TAG"}
)

#: Given a piece's digest and bytes, and the open file and offset that it came from.
Keep = Callable[[bytes, bytes, int, int], None]


@contextmanager
def opened(name: str, flags: int, folder: int | None = None) -> Iterator[int]:
    descriptor = os.open(name, flags, 0o600, dir_fd=folder)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def parent_of(path: str) -> Iterator[tuple[int, str]]:
    """The folder that holds `path`, reached one step at a time, and the name within it."""
    *steps, name = path.split("/")[1:]
    folder = os.open("/", _PASS_THROUGH)
    try:
        for step in steps:
            outer, folder = folder, os.open(step, _PASS_THROUGH, dir_fd=folder)
            os.close(outer)
        yield folder, name
    finally:
        os.close(folder)


def described(kind: Kind, status: os.stat_result, content: str = "") -> Entry:
    settled = status.st_ctime_ns < time.time_ns() - SETTLE_NS
    return Entry(
        *(kind, stat.S_IMODE(status.st_mode), content, status.st_size, status.st_mtime_ns),
        *(status.st_ino, status.st_nlink, status.st_uid, status.st_gid),
        status.st_ctime_ns if settled else 0,
    )


def is_untouched(known: Entry, status: os.stat_result) -> bool:
    """No program can set `ctime` back, so this sees an edit that keeps size and `mtime`."""
    return (
        known.ctime_ns == status.st_ctime_ns != 0
        and known.mtime_ns == status.st_mtime_ns
        and known.size == status.st_size
        and known.inode == status.st_ino
    )


def look(
    folder: int, name: str, max_bytes: int, known: Entry | None, keep: Keep | None = None
) -> Entry | None:
    """What is there now. None for nothing, a socket or a device."""
    status = None
    for _ in range(READ_ATTEMPTS):
        try:
            status = os.lstat(name, dir_fd=folder)
            if stat.S_ISDIR(status.st_mode):
                return described(Kind.FOLDER, status)
            if stat.S_ISLNK(status.st_mode):
                return described(Kind.LINK, status, os.readlink(name, dir_fd=folder))
            if stat.S_ISFIFO(status.st_mode):
                return described(Kind.PIPE, status)
            if not stat.S_ISREG(status.st_mode):
                return None
            if status.st_size > max_bytes:
                return described(Kind.TOO_LARGE, status)
            if entry := _read(folder, name, status, known, keep):
                return entry
        except FileNotFoundError:
            return None
        except OSError as error:
            if error.errno not in (*GONE, errno.EINVAL):  # Those mean that it was swapped.
                raise
    return described(Kind.UNSTEADY, status)._replace(ctime_ns=0) if status else None


def _read(
    folder: int, name: str, status: os.stat_result, known: Entry | None, keep: Keep | None
) -> Entry | None:
    """None if the file changed meanwhile."""
    entry = described(Kind.FILE, status)  # Now, since a long read proves nothing about its start.
    try:
        file = os.open(name, OPEN_FILE, dir_fd=folder)
    except PermissionError:
        if known and known.kind is Kind.FILE and looks_unwritten(known, entry):
            return entry._replace(content=known.content)  # It was only given another mode.
        return entry._replace(kind=Kind.UNREADABLE)
    try:
        if _stamp(os.fstat(file)) != _stamp(status):
            return None
        digests = []
        for offset in range(0, status.st_size, PIECE_BYTES):
            wanted = min(PIECE_BYTES, status.st_size - offset)
            data = os.pread(file, wanted, offset)
            if len(data) != wanted:
                return None
            digests.append(hashlib.sha256(data).digest())
            if keep:
                keep(digests[-1], data, file, offset)
        if _stamp(os.fstat(file)) != _stamp(status):
            return None
    finally:
        os.close(file)
    return entry._replace(content=b"".join(digests).hex())


def _stamp(status: os.stat_result) -> tuple[int, ...]:
    return status.st_mode, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def folder_kind(above: int, name: str) -> Kind:
    """`REBUILT` if a tool made this folder, and can make it again."""
    if name in ("node_modules", "__pycache__"):
        return Kind.REBUILT
    if not os.access(name, os.R_OK | os.X_OK, dir_fd=above):
        return Kind.CLOSED
    with suppress(OSError), opened(name, OPEN_FOLDER, above) as folder:
        names = os.listdir(folder)
        # After `python -m venv .`, a project's own files lie beside the environment's.
        if "pyvenv.cfg" in names:
            return Kind.REBUILT if _IN_A_VENV.issuperset(names) else Kind.FOLDER
        with opened("CACHEDIR.TAG", OPEN_FILE, folder) as tag:
            if os.read(tag, len(_CACHE_TAG)) == _CACHE_TAG:
                return Kind.REBUILT
    return Kind.FOLDER
