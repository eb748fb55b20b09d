"""Which process tree holds a socket. It goes by the kernel's word, never the sandbox's."""

import asyncio
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress

MAX_STEPS = 100_000  # Threads and open files that are looked at in one tree.
_STEPS_AT_ONCE = 200


class Holders:
    def __init__(self) -> None:
        self._lock = asyncio.Lock()
        self._seen: dict[int, int] = {}  # Inode -> tree. One search serves a burst of connections.

    async def find(self, inode: int, trees: Iterable[int]) -> int | None:
        """The first process of the tree that has this socket open, if one of them has."""
        async with self._lock:
            if inode and inode not in self._seen:
                self._seen = {}
                for tree in trees:
                    await self._search(tree)
                    if inode in self._seen:
                        break
            return self._seen.get(inode)

    async def settled(self) -> None:
        """Wait for the searches that have been asked for."""
        async with self._lock:
            return

    async def _search(self, tree: int) -> None:
        for step, link in zip(range(1, MAX_STEPS), _open_files(tree), strict=False):
            if link.startswith("socket:["):
                self._seen[int(link[8:-1])] = tree
            if not step % _STEPS_AT_ONCE:
                await asyncio.sleep(0)


def _open_files(tree: int) -> Iterator[str]:
    """No process can leave the tree: its sandbox's first process adopts the orphans."""
    waiting = [str(tree)]
    while waiting:
        process = f"/proc/{waiting.pop()}"
        for thread in _entries(f"{process}/task"):
            with suppress(OSError), open(f"{process}/task/{thread}/children", "rb", 0) as children:
                waiting += children.read().decode().split()
            yield ""
        for descriptor in _entries(f"{process}/fd"):
            with suppress(OSError):
                yield os.readlink(f"{process}/fd/{descriptor}")


def _entries(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:  # It has ended, or has made itself unreadable.
        return []
