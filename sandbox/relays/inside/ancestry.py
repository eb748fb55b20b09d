"""The pre-push hook of a relayed git. It proves that a plain push drops nothing.

git believes that an object is what its name says, and the caller wrote the objects. So each commit
is hashed here. The server then moves a ref only from the commit that this was told of.
"""

import hashlib
import os
import subprocess
import sys
from collections.abc import Iterator

FORCED = "GATEHOUSE_FORCED"  # The refs that the call, as it was judged, may overwrite or delete.


def main() -> None:
    forced = os.environb[FORCED.encode()].split()
    for line in sys.stdin.buffer:
        _, new, ref, old = line.split()
        if ref not in forced and old.strip(b"0") and not descends(new, old):
            sys.exit(
                f"gatehouse: not pushed, as the commits do not show that all of "
                f"{ref.decode(errors='replace')} is kept. Fetch, and look with git fsck."
            )


def descends(new: bytes, old: bytes) -> bool:
    parents, waiting = dict(_commits(new, old)), [new]
    while waiting and old not in waiting[-1:]:
        waiting += parents.pop(waiting.pop(), [])
    return bool(waiting)


def _commits(new: bytes, old: bytes) -> Iterator[tuple[bytes, list[bytes]]]:
    """Those between the two, with their parents. Each is named by what it really holds."""
    algorithm = "sha1" if len(new) == 40 else "sha256"
    listing = [b"git", b"rev-list", new, b"^" + old]
    reading = ["git", "cat-file", "--batch=%(objectsize)", "--buffer"]
    with (
        subprocess.Popen(listing, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as names,
        subprocess.Popen(reading, stdin=names.stdout, stdout=subprocess.PIPE) as objects,
    ):
        while objects.stdout and (size := objects.stdout.readline().strip()).isdigit():
            text = objects.stdout.read(int(size) + 1)[:-1]
            name = hashlib.new(algorithm, b"commit %d\0%b" % (len(text), text)).hexdigest()
            yield name.encode(), list(_parents(text))


def _parents(commit: bytes) -> Iterator[bytes]:
    """git counts only the lines that directly follow the tree's."""
    for line in commit.split(b"\n")[1:]:
        if not line.startswith(b"parent "):
            return
        yield line[7:]
