"""One command that is held to its limits."""

import asyncio
import os
import signal
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Self

from sandbox.base.backend import LimitExceeded
from sandbox.local.limits.amounts import Limits
from sandbox.local.limits.census import Census, uses_more_memory
from sandbox.local.limits.cgroups import Cgroup
from sandbox.local.limits.temporary import TemporaryFolder
from sandbox.local.supervisor import Supervised

_LAST_WORDS = 600  # Bytes.
_KILLING_ROUNDS = 10
_FILE_CLOCK = 5  # CLOCK_REALTIME_COARSE, which files are stamped from.


def file_time() -> float:
    return time.clock_gettime(_FILE_CLOCK)


class Limited:
    """A `Process` whose `wait` raises `LimitExceeded` if it met a limit."""

    def __init__(
        self,
        process: Supervised,
        limits: Limits,
        cgroup: Cgroup | None,
        temporary: TemporaryFolder | None,
        started: float,
        on_end: Callable[[Self], Awaitable[None]],
    ) -> None:
        self._process, self._limits, self.pid = process, limits, process.pid
        self.cgroup, self.temporary, self.started = cgroup, temporary, started
        self.verdict = ""
        self._last_words = b""
        self._ended = asyncio.create_task(self._end(on_end))

    def excess(self, census: Callable[[], Census]) -> str:
        """The limit on memory or processes that it has met, if any. Blocks."""
        limits = self._limits
        if self.cgroup:
            if self.cgroup.count("memory", "oom_kill"):
                own = self.cgroup.count("memory", "oom")
                return limits.of_memory if own else "the end of the memory that commands share"
            return limits.of_processes if self.cgroup.count("pids", "max") else ""
        members = census().below(self.pid)
        if limits.processes and sum(member.threads for member in members) > limits.processes:
            return limits.of_processes
        over = limits.memory and uses_more_memory(members, limits.memory)
        return limits.of_memory if over else ""

    async def stop(self, verdict: str) -> None:
        self.verdict = self.verdict or verdict
        if not self._process.has_ended:
            await asyncio.to_thread(self._cut_down)
            await self._process.end()

    async def skip_past(self, mark: bytes) -> str | None:
        if (complaint := await self._process.skip_past(mark)) is not None:
            await self.wait()  # Perhaps the limits leave no room even for the sandbox.
        return complaint

    async def read(self) -> bytes:
        piece = await self._process.read()
        self._last_words = (self._last_words + piece[-_LAST_WORDS:])[-_LAST_WORDS:]
        return piece

    async def wait(self) -> int:
        status = await asyncio.shield(self._ended)
        if self.verdict:
            raise LimitExceeded(self.verdict, status)
        if status and not self.cgroup and (limit := self._limits.complained_of(self._last_words)):
            raise LimitExceeded(f"It failed, probably at {limit}.", status)
        return status

    async def kill(self) -> None:
        await self._process.kill()
        if self._process.has_ended:
            await asyncio.wait([self._ended])

    def _cut_down(self) -> None:
        """The supervisor alone would be slow, and may be unable to start the programs it needs."""
        if self.cgroup:
            self.cgroup.kill()
        killed: set[int] = set()
        for _ in range(_KILLING_ROUNDS):
            # Oldest first, so that no shell goes on to its next step. The very oldest is the
            # supervisor's own, and sweeps up what has left the tree.
            members = sorted(Census().below(self.pid))
            sweeper = members[:1] if members and members[0].parent == self.pid else []
            pids = [m.pid for m in members[len(sweeper) :] if m.pid not in killed]
            if not pids:
                return
            for pid in pids:
                with suppress(ProcessLookupError, PermissionError):
                    os.kill(pid, signal.SIGKILL)
            killed.update(pids)

    async def _end(self, on_end: Callable[[Self], Awaitable[None]]) -> int:
        status = await self._process.wait()
        if self.cgroup and (limit := self.excess(Census)):
            await self.stop(stopped_at(limit))
        await on_end(self)
        if self.cgroup:
            await asyncio.to_thread(self.cgroup.remove)
        return status


def stopped_at(limit: str) -> str:
    return f"It was stopped at {limit}."
