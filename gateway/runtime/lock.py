"""One gateway to a home. The kernel frees the lock however its holder ends, so none is stale."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from core.errors import GatehouseError
from core.home import Home

_ATTEMPTS = 200


class Locked(GatehouseError):
    """Another process holds the lock."""


def gateway_lock(home: Home) -> Path:
    return home.path / "gateway.lock"


@contextmanager
def hold(path: Path) -> Iterator[None]:
    try:
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
    except OSError as error:
        raise GatehouseError(f"Cannot open {path}: {error.strerror}. Run as its owner.") from error
    try:
        if os.geteuid() == 0:
            owner = path.parent.stat()
            os.fchown(descriptor, owner.st_uid, owner.st_gid)
        if not _acquire(descriptor):
            pid = os.pread(descriptor, 20, 0).decode(errors="replace").strip() or "unknown"
            raise Locked(
                f"A gateway is already running on {path.parent} (process {pid}). "
                "Stop it first, or set GATEHOUSE_HOME to another folder."
            )
        os.ftruncate(descriptor, 0)
        os.pwrite(descriptor, f"{os.getpid()}\n".encode(), 0)
        yield
    finally:
        os.close(descriptor)


def holder(home: Home) -> int | None:
    """The process id of the gateway that runs on this home, or 0 if it has yet to write it."""
    path = gateway_lock(home)
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW)
    except FileNotFoundError:
        return None
    except OSError as error:
        raise GatehouseError(f"Cannot open {path}: {error.strerror}. Run as its owner.") from error
    try:
        if _try(descriptor, fcntl.LOCK_SH):
            return None
        pid = os.pread(descriptor, 20, 0).strip()
        return int(pid) if pid.isdigit() else 0
    finally:
        os.close(descriptor)


def _acquire(descriptor: int) -> bool:
    for _ in range(_ATTEMPTS):
        if _try(descriptor, fcntl.LOCK_EX):
            return True
        if not _try(descriptor, fcntl.LOCK_SH):
            break
        # Only `holder` shares the lock, and only for an instant.
        fcntl.flock(descriptor, fcntl.LOCK_UN)
        time.sleep(0.01)
    return False


def _try(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
