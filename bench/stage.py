"""What the benchmarks and the chaos run share."""

import asyncio
import os
import re
import shutil
import tempfile
from collections import defaultdict
from contextlib import asynccontextmanager
from pathlib import Path

from core.home import Home
from tests.harness import make_world


@asynccontextmanager
async def temporary_world(*platforms, keep=False, **settings):
    folder = Path(tempfile.mkdtemp(prefix="gatehouse-bench-"))
    home = Home(folder / ".gatehouse")
    home.create()
    try:
        async with make_world(home, *platforms, **settings) as world:
            yield world
    finally:
        print(f"Kept {folder}") if keep else shutil.rmtree(folder)


class Screens:
    """Each chat's messages, found without a search through everyone's."""

    def __init__(self, world):
        self._world, self._screens = world, defaultdict(list)

    def of(self, standin, chat):
        return self._screens[standin.platform, chat]

    @asynccontextmanager
    async def following(self):
        task = asyncio.create_task(self._follow())
        try:
            yield
        finally:
            task.cancel()

    async def _follow(self):
        seen = dict.fromkeys(self._world.chats, 0)
        while True:
            for name, standin in self._world.chats.items():
                for message in standin.messages[seen[name] :]:
                    self._screens[name, message.chat].append(message)
                seen[name] = len(standin.messages)
            await asyncio.sleep(0.02)


def mebibytes(pid, key="VmRSS"):
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.search(rf"{key}:\s+(\d+)", status)[1]) / 1024


def count(pid, what):
    """`fd` for open files, `task` for threads."""
    return len(os.listdir(f"/proc/{pid}/{what}"))
