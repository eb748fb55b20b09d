"""How much one command may use, and the words for having used more."""

import os
import re
from dataclasses import dataclass
from typing import Self

from core.config.terminal import TerminalSettings
from sandbox.local.limits import cgroups

MB = 1 << 20
USUAL_PROCESSES = 2048
#: What programs say when an rlimit refuses them. Nothing else tells of that.
_NO_MEMORY = re.compile(
    rb"\bMemoryError|Cannot allocate memory|bad_alloc|memory allocation of \d+ bytes failed"
    rb"|runtime: out of memory|memory exhausted|allocation failed"
)
_NO_PROCESS = re.compile(
    rb"fork: (retry: )?Resource temporarily|Cannot fork|can't start new thread"
    rb"|unable to create native thread|failed to create new OS thread"
)


@dataclass(frozen=True)
class Limits:
    """0 is no limit."""

    memory: int  # Bytes.
    swap: int  # Beside that, where a cgroup counts it.
    processes: int  # Threads count.
    temporary: int  # Bytes.

    @classmethod
    def find(cls, settings: TerminalSettings) -> Self:
        """What is not set follows from the machine, or from the gateway's service or container."""
        memory, swap, processes = (settings.max_memory_mb or 0) * MB, 0, settings.max_processes
        if settings.max_memory_mb is None:
            machine = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
            memory = swap = min(machine, cgroups.own_limit("memory.max") or machine) * 3 // 4
        if processes is None:
            processes = min(USUAL_PROCESSES, cgroups.own_limit("pids.max") // 2 or USUAL_PROCESSES)
        return cls(memory, swap, processes, settings.max_temporary_mb * MB)

    @property
    def of_memory(self) -> str:
        return f"the limit of {self.memory // MB:,} MB of memory (terminal.max_memory_mb)"

    @property
    def of_processes(self) -> str:
        return f"the limit of {self.processes:,} processes and threads (terminal.max_processes)"

    @property
    def of_temporary(self) -> str:
        size = f"{self.temporary // MB:,} MB"
        return f"the limit of {size} of temporary files (terminal.max_temporary_mb)"

    def complained_of(self, last_words: bytes) -> str:
        if self.memory and _NO_MEMORY.search(last_words):
            return self.of_memory
        return self.of_processes if self.processes and _NO_PROCESS.search(last_words) else ""
