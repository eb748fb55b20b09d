"""Read, replace, delete or move one file, following no link once its real path is known.

This file is also run as a script inside the sandbox, so it uses only the standard library.
"""

import errno
import os
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager

MAX_COPIED_BYTES = 100 * 2**20  # For a move between file systems.
_FOLDER = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW


def read(path: str, limit: int, *, sole_name: bool = False) -> bytes:
    """`sole_name` refuses a hard link, whose other name may be a protected one."""
    with _parent(path) as (folder, name):
        descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
    try:
        status = os.fstat(descriptor)
        _require_regular(status.st_mode)
        if sole_name and status.st_nlink > 1:
            raise OSError(errno.EMLINK, os.strerror(errno.EMLINK))
        with open(descriptor, "rb", closefd=False) as file:
            data = file.read(limit + 1)
    finally:
        os.close(descriptor)
    if len(data) > limit:
        raise OSError(errno.EFBIG, os.strerror(errno.EFBIG))
    return data


def write(path: str, data: bytes) -> None:
    with _parent(path, create=True) as (folder, name):
        _replace(folder, name, data)


def delete(path: str) -> None:
    with _parent(path) as (folder, name):
        _require_regular(os.stat(name, dir_fd=folder, follow_symlinks=False).st_mode)
        os.unlink(name, dir_fd=folder)


def move(path: str, to: str) -> None:
    """Never replaces a file."""
    with _parent(path) as (folder, name):
        old = os.stat(name, dir_fd=folder, follow_symlinks=False)
        _require_regular(old.st_mode)
        with _parent(to, create=True) as (new_folder, new_name):
            if os.access(new_name, os.F_OK, dir_fd=new_folder, follow_symlinks=False):
                raise OSError(errno.EEXIST, os.strerror(errno.EEXIST))
            try:
                os.rename(name, new_name, src_dir_fd=folder, dst_dir_fd=new_folder)
            except OSError as error:
                if error.errno != errno.EXDEV:
                    raise
                _replace(new_folder, new_name, read(path, MAX_COPIED_BYTES, sole_name=True), old)
                os.unlink(name, dir_fd=folder)


def perform(words: list[str], data: bytes) -> bytes:
    """Do one operation by name. Only the `-through` ones follow links."""
    match words:
        case ["read-through", path, limit]:
            return read(os.path.realpath(path), int(limit))
        case ["write-through", path]:
            write(os.path.realpath(path), data)
        case ["read", path, limit]:
            return read(path, int(limit), sole_name=True)
        case ["write", path]:
            write(path, data)
        case ["delete", path]:
            delete(path)
        case ["move", path, to]:
            move(path, to)
        case _:
            raise ValueError(words)
    return b""


def _replace(folder: int, name: str, data: bytes, like: os.stat_result | None = None) -> None:
    try:
        old: os.stat_result | None = os.stat(name, dir_fd=folder, follow_symlinks=False)
    except FileNotFoundError:
        old = like
    if old:
        _require_regular(old.st_mode)
    draft = f".gatehouse-{os.urandom(8).hex()}"
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
    descriptor = os.open(draft, flags, 0o600 if old else 0o666, dir_fd=folder)
    try:
        with open(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            if old:
                _keep_owner(descriptor, old)
                os.fchmod(descriptor, old.st_mode & 0o777)
            os.fsync(descriptor)
        os.replace(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
    except BaseException:
        os.unlink(draft, dir_fd=folder)
        raise


def _keep_owner(descriptor: int, old: os.stat_result) -> None:
    try:
        os.fchown(descriptor, old.st_uid, old.st_gid)
    except OSError:  # Only root may give a file away.
        return


def _require_regular(mode: int) -> None:
    if not stat.S_ISREG(mode):
        code = errno.EISDIR if stat.S_ISDIR(mode) else errno.EINVAL
        raise OSError(code, os.strerror(code))


@contextmanager
def _parent(path: str, *, create: bool = False) -> Iterator[tuple[int, str]]:
    *steps, name = path.split("/")[1:]
    folder = os.open("/", _FOLDER)
    for step in steps:
        try:
            try:
                inner = os.open(step, _FOLDER, dir_fd=folder)
            except FileNotFoundError:
                if not create:
                    raise
                os.mkdir(step, dir_fd=folder)
                inner = os.open(step, _FOLDER, dir_fd=folder)
        finally:
            os.close(folder)
        folder = inner
    try:
        yield folder, name or "."
    finally:
        os.close(folder)


if __name__ == "__main__":
    try:
        sys.stdout.buffer.write(perform(sys.argv[1:], sys.stdin.buffer.read()))
    except OSError as error:
        print(f"errno {error.errno}")
        sys.exit(1)
