"""The gateway's process, as the chaos run starts, starves and kills it."""

import asyncio
import os
import resource
import signal
import sqlite3
import sys
from asyncio.subprocess import PIPE
from contextlib import asynccontextmanager, closing, suppress

from bench.stage import descendants
from tests.support import clean_env, until


class Daemon:
    def __init__(self, world, launcher):
        self._world, self._launcher = world, launcher
        self.pid, self._ending, self._before = 0, None, {}

    async def connected(self):
        def on_every_platform():
            self.must_be_alive()
            return all(chat.connections > n for chat, n in self._before.items())

        await until(on_every_platform, lambda: self._world.output[-3000:])

    def must_be_alive(self):
        if self._ending.done():
            raise SystemExit(f"The gateway died by itself:\n{self._world.output[-3000:]}")

    async def start(self):
        # So many starts in an hour would rightly meet Discord's daily cap on new sessions.
        with closing(sqlite3.connect(self._world.home.database, 60)) as db, db:
            db.execute("DELETE FROM adapter_state WHERE key LIKE 'identif%'")
        self._before = {chat: chat.connections for chat in self._world.chats.values()}
        self._launcher.stdin.write(b"start\n")
        if not (line := await self._launcher.stdout.readline()):
            raise SystemExit(f"The gateway cannot start:\n{self._world.output[-3000:]}")
        self.pid = int(line)
        self._ending = asyncio.create_task(self._launcher.stdout.readline())

    async def kill(self, *, with_children=False):
        """A service manager kills the children too. The kernel, short of memory, does not."""
        for pid in self._family() if with_children else [self.pid]:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        await self._ending
        self.pid = 0
        self._launcher.stdin.write(b"reap\n")

    def jump_the_clock(self):
        os.kill(self.pid, signal.SIGUSR1)

    def limit_files(self, size):
        """To this many bytes, or with None, not at all."""
        for pid in self._family():
            with suppress(ProcessLookupError, PermissionError):
                _, most = resource.prlimit(pid, resource.RLIMIT_FSIZE)
                resource.prlimit(pid, resource.RLIMIT_FSIZE, (size or most, most))

    def _family(self):
        return [self.pid, *descendants(self.pid)]


@asynccontextmanager
async def launching(world, sabotage, **env):
    # -B, because the "full disk" would leave a bytecode file cut short for every later run.
    program = [sys.executable, "-B", "-P", "-m", "bench.chaos.launcher", *sabotage]
    with (world.home.path.parent / "output.txt").open("ab") as output:
        launcher = await asyncio.create_subprocess_exec(
            *program,
            env=clean_env(world.home, **env),
            cwd=world.workspace,
            stdin=PIPE,
            stdout=PIPE,
            stderr=output,
        )
    daemon = Daemon(world, launcher)
    try:
        yield daemon
    finally:
        if daemon.pid:
            await daemon.kill(with_children=True)
        launcher.stdin.close()
        await launcher.wait()
