"""Measuring a private temporary folder, and clearing a runaway's files out of it."""

import os
import shutil
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress

from sandbox.local.limits.amounts import MB

NEARLY_FULL = 512 * MB
_LEAST = 4096  # Even an empty file uses something up.


class TemporaryFolder:
    def __init__(self, path: str, limit: int) -> None:
        self.path, self._limit = path, limit
        self._free: int | None = None  # On its disk, when it was last measured.

    def may_have_grown(self) -> bool:
        """Far cheaper than measuring it."""
        free = shutil.disk_usage(self.path).free
        if self._free is not None and abs(free - self._free) < min(self._limit // 100, 32 * MB):
            return False
        self._free = free
        return True

    def files(self) -> Iterator[os.stat_result]:
        return (status for _, _, status in self._entries())

    def fills_its_disk(self, used: int) -> bool:
        return shutil.disk_usage(self.path).free < min(used, NEARLY_FULL)

    def remove_changed_since(self, moment: float) -> None:
        with suppress(OSError, RecursionError):
            for _, _, _, folder in os.fwalk(self.path):
                # Go's modules and unpacked archives lie in folders that cannot be written.
                status = os.fstat(folder)
                if status.st_ctime >= moment and not status.st_mode & stat.S_IWUSR:
                    with suppress(OSError):
                        os.fchmod(folder, status.st_mode | stat.S_IWUSR)
        for folder, name, status in self._entries():
            if status.st_ctime >= moment:
                remove = os.rmdir if stat.S_ISDIR(status.st_mode) else os.unlink
                with suppress(OSError):  # Such as a folder that holds older files.
                    remove(name, dir_fd=folder)

    def _entries(self) -> Iterator[tuple[int, str, os.stat_result]]:
        """Deepest first, and by descriptor, so that no link planted meanwhile leads out of it."""
        with suppress(OSError, RecursionError):
            for _, folders, files, descriptor in os.fwalk(self.path, topdown=False):
                for name in (*folders, *files):
                    with suppress(OSError):
                        yield descriptor, name, os.lstat(name, dir_fd=descriptor)


def size(files: Iterable[os.stat_result]) -> int:
    """On disk, with each file counted once."""
    return sum({file.st_ino: max(file.st_blocks * 512, _LEAST) for file in files}.values())
