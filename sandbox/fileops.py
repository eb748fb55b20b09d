"""Read or replace one file, following no link once its real path is known.

This file is also run as a script inside the sandbox, so it uses only the standard library.
"""

import errno
import os
import stat
import sys

_FOLDER = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW


def read(path: str, limit: int) -> bytes:
    folder, name = _open_parent(path, create=False)
    try:
        descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
    finally:
        os.close(folder)
    try:
        _require_regular(os.fstat(descriptor).st_mode)
        with open(descriptor, "rb", closefd=False) as file:
            data = file.read(limit + 1)
    finally:
        os.close(descriptor)
    if len(data) > limit:
        raise OSError(errno.EFBIG, os.strerror(errno.EFBIG))
    return data


def write(path: str, data: bytes) -> None:
    folder, name = _open_parent(path, create=True)
    try:
        _replace(folder, name, data)
    finally:
        os.close(folder)


def _replace(folder: int, name: str, data: bytes) -> None:
    try:
        old = os.stat(name, dir_fd=folder, follow_symlinks=False)
        _require_regular(old.st_mode)
    except FileNotFoundError:
        old = None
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


def _open_parent(path: str, *, create: bool) -> tuple[int, str]:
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
    return folder, name or "."


if __name__ == "__main__":
    try:
        if sys.argv[1] == "read":
            sys.stdout.buffer.write(read(os.path.realpath(sys.argv[2]), int(sys.argv[3])))
        else:
            write(os.path.realpath(sys.argv[2]), sys.stdin.buffer.read())
    except OSError as error:
        print(f"errno {error.errno}")
        sys.exit(1)
