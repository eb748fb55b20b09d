"""What a checkpoint knows about one name in a folder, and which folders it looks at."""

import json
import zlib
from enum import StrEnum
from typing import Any, NamedTuple

from core.errors import GatehouseError


class CheckpointError(GatehouseError):
    """A checkpoint could not be taken, read or restored."""


class NoSuchChange(GatehouseError):
    """The turn or path that was asked for is not on record. Nothing is wrong with the store."""


class Kind(StrEnum):
    """The values are stored."""

    FILE = "file"
    FOLDER = "folder"
    LINK = "link"
    PIPE = "pipe"
    # Of the rest, only the name is kept.
    TOO_LARGE = "large"
    NO_ROOM = "no room"
    UNREADABLE = "unreadable"
    UNSTEADY = "unsteady"
    REBUILT = "rebuilt"
    CLOSED = "closed"
    TOO_DEEP = "deep"
    HIDDEN = "hidden"


UNKEPT_FILES = frozenset({Kind.TOO_LARGE, Kind.NO_ROOM, Kind.UNREADABLE, Kind.UNSTEADY})
FOLDERS = frozenset({Kind.FOLDER, Kind.REBUILT, Kind.CLOSED, Kind.TOO_DEEP})
#: Completes "No copy is kept, because ...".
WHY_UNKEPT = {
    Kind.TOO_LARGE: "it is over checkpoints.max_file_mb",
    Kind.NO_ROOM: "the store or its disk was full",
    Kind.UNREADABLE: "it could not be read",
    Kind.UNSTEADY: "it kept changing while it was read",
    Kind.REBUILT: "a tool rebuilds it",
    Kind.CLOSED: "it could not be opened",
    Kind.TOO_DEEP: "it lies too deep",
}
DIGEST_CHARS = 64


class Entry(NamedTuple):
    kind: Kind
    mode: int
    content: str = ""  # A link's target, or the SHA-256 of each of a file's pieces, joined.
    size: int = 0
    mtime_ns: int = 0
    inode: int = 0
    names: int = 1  # More than one for a hard link.
    uid: int = 0
    gid: int = 0
    ctime_ns: int = 0  # 0 if too recent to prove that the file has not changed again.

    @property
    def pieces(self) -> list[bytes]:
        text = self.content if self.kind is Kind.FILE else ""
        starts = range(0, len(text), DIGEST_CHARS)
        return [bytes.fromhex(text[at : at + DIGEST_CHARS]) for at in starts]


def same(one: Entry | None, other: Entry | None) -> bool:
    """Whether nothing changed that a rollback would put back. A new time alone is no change."""
    if one is None or other is None:
        return one is other
    if one.mode != other.mode:
        return False
    if one.kind in UNKEPT_FILES or other.kind in UNKEPT_FILES:
        return looks_unwritten(one, other)
    return (one.kind, one.content) == (other.kind, other.content)


def looks_unwritten(one: Entry, other: Entry) -> bool:
    """The best that can be said without the content."""
    return (one.size, one.mtime_ns, one.inode) == (other.size, other.mtime_ns, other.inode)


def is_folder(entry: Entry | None) -> bool:
    return entry is not None and entry.kind in FOLDERS


class Scope(NamedTuple):
    """What one workspace's checkpoints hold. Paths are absolute, with links resolved."""

    workspace: str
    roots: tuple[str, ...]  # The workspace and `terminal.writable`.
    hidden: frozenset[str] = frozenset()  # Never entered, unless as a root.

    def holds(self, path: str) -> bool:
        """The nearest root or hidden folder above it decides."""
        while path and path not in self.roots and path not in self.hidden:
            path = path.rpartition("/")[0]
        return path in self.roots


class Limits(NamedTuple):
    max_bytes: int
    max_file_bytes: int
    keep_seconds: float


def pack(value: Any) -> bytes:
    """Compressed, which also gives the record a checksum."""
    return zlib.compress(json.dumps(value, separators=(",", ":")).encode(), 1)


def unpack(record: bytes) -> Any:
    return json.loads(zlib.decompress(record))


def entry_from(fields: list[Any]) -> Entry:
    return Entry(Kind(fields[0]), *fields[1:])
