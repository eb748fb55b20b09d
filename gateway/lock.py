"""One gateway to a home. The kernel frees the lock however its holder ends, so none is stale."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from core.errors import GatehouseError
from core.home import Home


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
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            pid = os.pread(descriptor, 20, 0).decode(errors="replace").strip() or "unknown"
            raise Locked(
                f"A gateway is already running on {path.parent} (process {pid}). "
                "Stop it first, or set GATEHOUSE_HOME to another folder."
            ) from None
        os.ftruncate(descriptor, 0)
        os.pwrite(descriptor, f"{os.getpid()}\n".encode(), 0)
        yield
    finally:
        os.close(descriptor)
