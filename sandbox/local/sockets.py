"""Other programs' Unix sockets in plain sight: a read-only mount does not stop `connect`."""

import os
import re
import stat

from sandbox.base import patience
from sandbox.base.folders import within
from sandbox.base.view import Access, View

MAX_COVERED = 200  # Each costs a mount.
_TABLE = "/proc/net/unix"
#: What precedes each name. A name may hold any byte, a line break too.
_RECORD = re.compile(rb"\n[0-9a-f]+: (?:[0-9A-F]+ ){5} *\d+ ?")


def in_sight(view: View) -> list[str] | None:
    """The real paths to cover. None if they are too many, or cannot all be found."""
    try:
        with open(_TABLE, "rb") as table:
            records = _RECORD.split(table.read().removesuffix(b"\n"))
    except OSError:
        return None
    names = {os.fsdecode(name) for name in records if name.startswith(b"/")}
    names = {name for name in names if view.access(name) != Access.HIDDEN}
    if not names:
        return []
    try:
        found = patience.answer("sockets", lambda: {_exposed(view, name) for name in names} - {""})
    except TimeoutError:
        return None
    return sorted(found) if len(found) <= MAX_COVERED else None


def _exposed(view: View, name: str) -> str:
    """Where the socket really is, if a command could connect to it and was not meant to."""
    try:
        path = os.path.realpath(name, strict=True)
        status = os.stat(path)
    except (OSError, ValueError):  # Then a command cannot reach it either.
        return ""
    if path in view.rules or within(path, ["/dev", "/proc"]) or view.access(path) != Access.READ:
        return ""
    opens = status.st_uid == os.geteuid() or os.access(path, os.W_OK)
    return path if opens and stat.S_ISSOCK(status.st_mode) else ""
