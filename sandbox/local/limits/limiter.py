"""Starts commands under their limits, and looks at them while they run."""

import asyncio
import sys
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from typing import IO

import structlog

from core.config.terminal import TerminalSettings
from sandbox.local.confinement import Entrance
from sandbox.local.limits import cgroups, rlimits
from sandbox.local.limits.amounts import MB, Limits
from sandbox.local.limits.census import Census, open_files
from sandbox.local.limits.cgroups import Cgroup
from sandbox.local.limits.limited import Limited, file_time, stopped_at
from sandbox.local.limits.temporary import TemporaryFolder, size
from sandbox.local.supervisor import Supervised, supervise

log = structlog.get_logger()

LOOK_SECONDS = 0.25
LONGEST_REST = 5
FAILURES_TO_REPORT = 3  # In a row.
_REST = 20  # Times as long as the last look took, so that looking stays cheap.
_FIRST_TO_GO = "500"  # When the machine runs out of memory, the kernel ends a command, not us.


class Limiter:
    def __init__(self, settings: TerminalSettings) -> None:
        self._settings = settings
        self._commands: set[Limited] = set()
        self._folders: dict[Path, tuple[TemporaryFolder, asyncio.Lock]] = {}
        self._watchers: list[asyncio.Task[None]] = []
        self._failures = Counter[str]()  # In a row, by what was being measured.

    @cached_property
    def limits(self) -> Limits:
        return Limits.find(self._settings)

    @property
    def problems(self) -> list[str]:
        return [
            f"Measuring commands' {what} keeps failing, so a runaway may not be stopped. "
            "`gatehouse logs` shows why."
            for what, count in self._failures.items()
            if count >= FAILURES_TO_REPORT
        ]

    async def supervise(
        self,
        entrance: Entrance,
        env: Mapping[str, str],
        *,
        sweep: bool,
        stdin: IO[bytes] | None = None,
        keep: Sequence[int] = (),
        temporary: Path | None = None,
    ) -> Limited | Supervised:
        """As `supervisor.supervise`. `temporary` is the command's private folder, if it has one."""
        if sys.platform != "linux":
            return await supervise(entrance, env, sweep=sweep, stdin=stdin, keep=keep)
        cgroup, started = None, file_time()

        def hold(pid: int) -> None:
            nonlocal cgroup
            cgroup = self._hold(pid)

        process = await supervise(entrance, env, sweep=sweep, stdin=stdin, keep=keep, before=hold)
        folder = None
        if temporary and self.limits.temporary:
            fresh = TemporaryFolder(str(temporary), self.limits.temporary), asyncio.Lock()
            folder = self._folders.setdefault(temporary, fresh)[0]
        command = Limited(process, self.limits, cgroup, folder, started, self._ended)
        if not self._commands:
            self._watchers = [
                asyncio.create_task(self._keep("memory and processes", self._look_at_processes)),
                asyncio.create_task(self._keep("temporary files", self._look_at_folders)),
            ]
        self._commands.add(command)
        return command

    def hold_beside(self, pid: int, command: int) -> None:
        """Put a process that works for a command under that command's limits."""
        cgroup = next((each.cgroup for each in self._commands if each.pid == command), None)
        if cgroup:
            cgroup.admit(pid)
        else:
            rlimits.apply(pid, self.limits)

    def _hold(self, pid: int) -> Cgroup | None:
        limits = self.limits
        with suppress(OSError):
            Path(f"/proc/{pid}/oom_score_adj").write_text(_FIRST_TO_GO)
        if parent := cgroups.for_commands():
            cgroup = Cgroup(parent)
            try:
                cgroup.create(
                    pid, memory=limits.memory, swap=limits.swap, processes=limits.processes
                )
                return cgroup
            except OSError as error:
                log.warning("a command is limited without a cgroup", error=str(error))
                cgroup.remove()
        rlimits.apply(pid, limits)
        return None

    async def _ended(self, command: Limited) -> None:
        try:
            if command.temporary:
                await self._look_at_folder(Path(command.temporary.path))
        finally:
            self._commands.discard(command)
            if not self._commands:
                for watcher in self._watchers:
                    watcher.cancel()

    async def _keep(self, what: str, look: Callable[[], Awaitable[None]]) -> None:
        """No fault ends it: a machine that is short of everything is when looking matters most."""
        rest = LOOK_SECONDS
        while True:
            await asyncio.sleep(rest)
            began = time.monotonic()
            try:
                await look()
                del self._failures[what]
            except Exception:
                self._failures[what] += 1
                if self._failures[what] == 1:  # One fault must not fill the log.
                    log.exception("could not measure the commands, and will try again", what=what)
            rest = min(max(LOOK_SECONDS, _REST * (time.monotonic() - began)), LONGEST_REST)

    async def _look_at_processes(self) -> None:
        commands, census = list(self._commands), cache(Census)
        found = await asyncio.to_thread(lambda: [each.excess(census) for each in commands])
        over = ((each, limit) for each, limit in zip(commands, found, strict=True) if limit)
        await asyncio.gather(*(each.stop(stopped_at(limit)) for each, limit in over))

    async def _look_at_folders(self) -> None:
        for path in {each.temporary.path for each in self._commands if each.temporary}:
            await self._look_at_folder(Path(path))

    async def _look_at_folder(self, path: Path) -> None:
        folder, lock = self._folders[path]
        async with lock:
            users = [each for each in self._commands if each.temporary is folder]
            if users and (found := await asyncio.to_thread(self._overfilled, folder, users)):
                command, verdict = found
                await command.stop(verdict)
                await asyncio.to_thread(folder.remove_changed_since, command.started)

    def _overfilled(
        self, folder: TemporaryFolder, users: list[Limited]
    ) -> tuple[Limited, str] | None:
        """The command to blame and what to tell it, if the folder holds too much."""
        with suppress(OSError):  # The folder has gone.
            if not folder.may_have_grown():
                return None
            census, limit = Census(), self.limits.temporary
            held = {each: list(open_files(census.below(each.pid), folder.path)) for each in users}
            files = [*folder.files(), *(file for each in held.values() for file in each)]
            used, latest = size(files), max((file.st_ctime for file in files), default=0)
            suspects = [each for each in users if each.started <= latest]
            if suspects and (used > limit or folder.fills_its_disk(used)):
                # Whoever holds a real share of it open, or else the newest.
                worst = max(
                    suspects, key=lambda each: (size(held[each]) * 10 // used, each.started)
                )
                older = size(file for file in files if file.st_ctime < worst.started)
                return worst, self._of_folder(used, older)
        return None

    def _of_folder(self, used: int, older: int) -> str:
        full = "the end of the disk that holds its temporary files"
        limit = self.limits.of_temporary if used > self.limits.temporary else full
        verdict = f"{stopped_at(limit)} The temporary files it wrote are removed."
        if older * 2 > used:  # Nothing else clears the folder, so the next command would fail too.
            verdict += f" Older files in $TMPDIR take {older // MB:,} MB: delete those not needed."
        return verdict
