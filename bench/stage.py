"""What the benchmarks and the chaos run share."""

import asyncio
import glob
import os
import re
import shutil
import statistics
import tempfile
import time
from collections import defaultdict, deque
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from core.home import Home
from tests.harness import make_world

CROWD = range(100, 300)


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


@asynccontextmanager
async def crowded_world():
    """Telegram with 200 allowed people, and a stopwatch."""
    async with temporary_world("telegram") as world:
        allowed = [world.owner, *map(world.chat.user, CROWD)]
        world.configure(platforms={"telegram": {"allow_from": allowed}})
        # A long run must not fill this process with what the stand-ins record.
        world.model.requests, world.model.headers, world.chat.calls = (
            deque(maxlen=1) for _ in range(3)
        )
        yield world, Stopwatch(world.chat)


class Stopwatch(list):
    """Takes the place of a stand-in's list of messages, to hear of each as it arrives."""

    def __init__(self, chat):
        self._chat, self._waiting = chat, {}
        chat.messages = self

    def append(self, message):
        super().append(message)
        if message.text.startswith(("e", "r")) and message.chat in self._waiting:  # echo, result
            self._waiting.pop(message.chat).set_result(time.monotonic())

    def next_reply(self, user):
        self._waiting[user] = asyncio.get_running_loop().create_future()
        return self._waiting[user]

    async def round_trip(self, user, more=""):
        began, reply = time.monotonic(), self.next_reply(user)
        await self._chat.say(user, f"hello{more}")
        return await asyncio.wait_for(reply, 120) - began

    async def median_ms(self, user, samples=100):
        taken = []
        for _ in range(samples):
            taken.append(await self.round_trip(user))
            await asyncio.sleep(0.05)
        return 1000 * statistics.median(taken)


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
    """Nothing, for a process that has ended."""
    with suppress(FileNotFoundError, ProcessLookupError):
        if found := re.search(rf"{key}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text()):
            return int(found[1]) / 1024
    return 0


def count(pid, what):
    """`fd` for open files, `task` for threads."""
    return len(os.listdir(f"/proc/{pid}/{what}"))


def descendants(pid):
    """The processes below this one, parents first."""
    found = []
    with suppress(FileNotFoundError, ProcessLookupError):
        for thread in os.listdir(f"/proc/{pid}/task"):
            with suppress(FileNotFoundError, ProcessLookupError):
                found += map(int, Path(f"/proc/{pid}/task/{thread}/children").read_text().split())
    return [each for child in found for each in (child, *descendants(child))]


def namespaces(pid):
    """How many this process and its descendants are in or hold open, apart from its own."""

    def named(*folders):
        found = set()
        for link in (link for folder in folders for link in glob.glob(f"/proc/{folder}/*")):
            with suppress(OSError):
                found.add(os.readlink(link))
        return {name for name in found if re.match(r"(net|mnt|user|pid|ipc|uts|cgroup):", name)}

    family = (f"{each}/{what}" for each in (pid, *descendants(pid)) for what in ("ns", "fd"))
    return len(named(*family) - named(f"{pid}/ns"))
