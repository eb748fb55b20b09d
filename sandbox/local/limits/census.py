"""Which processes belong to a command, and what they hold, from /proc."""

import os
import re
import shutil
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_PAGE = os.sysconf("SC_PAGE_SIZE")
_SUPERVISING = 8  # At most this many of the oldest are not yet in the sandbox.
_OWN_SHARE = re.compile(r"^(Pss_Anon|Pss_Shmem|SwapPss): +(\d+) kB", re.M)


class Member(NamedTuple):
    """They sort from the oldest."""

    born: int
    pid: int
    parent: int
    threads: int
    resident: int  # Bytes, with all that it shares.


class Census:
    def __init__(self) -> None:
        self._under: defaultdict[int, list[Member]] = defaultdict(list)
        for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
            with suppress(OSError, IndexError), open(f"/proc/{pid}/stat", "rb", 0) as file:
                fields = file.read(4096).rpartition(b")")[2].split()
                parent, session, threads, born, pages = (int(fields[n]) for n in (1, 3, 17, 19, 21))
                member = Member(born, pid, parent, threads, pages * _PAGE)
                for leader in {parent, session} - {pid}:
                    self._under[leader].append(member)

    def below(self, supervisor: int) -> list[Member]:
        """Its descendants, and the orphans that are still in a session of theirs."""
        found: dict[int, Member] = {}
        waiting = [supervisor]
        while waiting:
            fresh = {m.pid: m for m in self._under.get(waiting.pop(), ()) if m.pid not in found}
            found |= fresh
            waiting += fresh
        return list(found.values())


def uses_more_memory(members: list[Member], limit: int) -> bool:
    """The quick sum counts mapped files and shared pages too, so it only rules out."""
    in_files = _in_own_dev(members)
    if sum(member.resident for member in members) + in_files <= limit:
        return False
    private, shared = map(sum, zip(*map(_own_share, members), strict=True))
    return bool(private + max(shared, in_files) > limit)  # A file that is mapped is in both.


def _in_own_dev(members: list[Member]) -> int:
    """bubblewrap gives a command its own /dev, with /dev/shm, and files there are memory."""
    for member in sorted(members)[:_SUPERVISING]:
        with suppress(OSError):
            own = f"/proc/{member.pid}/root/dev"
            if os.stat(own).st_dev != os.stat("/dev").st_dev:
                return shutil.disk_usage(own).used
    return 0


def _own_share(member: Member) -> tuple[int, int]:
    """Its private memory, and its part of shared memory."""
    try:
        text = Path(f"/proc/{member.pid}/smaps_rollup").read_text()
    except PermissionError:  # Another user's, as under sudo.
        return member.resident, 0
    except OSError:
        return 0, 0
    sizes = {name: int(size) << 10 for name, size in _OWN_SHARE.findall(text)}
    shared = sizes.pop("Pss_Shmem", 0)
    return sum(sizes.values()), shared


def open_files(members: Iterable[Member], folder: str) -> Iterator[os.stat_result]:
    """Those in the folder, by its real name or as /tmp. Deleted ones too."""
    for member in members:
        with suppress(OSError), os.scandir(f"/proc/{member.pid}/fd") as descriptors:
            for descriptor in descriptors:
                with suppress(OSError):
                    if os.readlink(descriptor).startswith((f"{folder}/", "/tmp/")):
                        yield os.stat(descriptor)
