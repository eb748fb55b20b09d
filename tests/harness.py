"""A whole gateway between stand-ins: in this process, or as a real one that can be killed."""

import asyncio
import functools
import importlib
import itertools
import signal
import tempfile
import time
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

import yaml

from core import audit
from core.config.source import ConfigSource
from core.database import connect, reading, transaction
from core.home import Home
from core.textfiles import write_atomically
from gateway.app import Gateway
from tests.standins.model import ModelStandIn
from tests.support import GATEHOUSE, clean_env, cli, until

PLATFORMS = ["telegram", "discord", "slack"]


def merge(base, more):
    for key, value in more.items():
        if isinstance(value, dict) and isinstance(base.get(key), dict):
            merge(base[key], value)
        else:
            base[key] = value
    return base


@functools.cache
def _new_database():
    """Migrated once for each worker, not for each test."""
    with tempfile.TemporaryDirectory() as folder:
        home = Home(Path(folder))
        connect(home).close()
        return home.database.read_bytes()


class Job:
    """A harmless command that looks dangerous, and counts its own runs."""

    def __init__(self, workspace, number):
        (workspace / f"victim{number}").mkdir(parents=True)
        self.marker = workspace / f"marker{number}"
        self.command = f"echo x >> marker{number} && rm -r victim{number}"

    @property
    def runs(self):
        return len(self.marker.read_text().split()) if self.marker.exists() else 0


class World:
    """On each platform, `owner` is the owner, `user` and `other` are users, `stranger` is not."""

    def __init__(self, home, chats, model):
        self.home, self.chats, self.model = home, chats, model
        self.chat = next(iter(chats.values()), None)  # The first platform's stand-in.
        if self.chat:
            self.owner, self.user, self.other, self.stranger = map(self.chat.user, (1, 2, 3, 9))
        self.workspace = home.path.parent / "work"
        self.workspace.mkdir(exist_ok=True)
        self.gateway = None  # While it runs in this process.
        self.process = None
        self._running = AsyncExitStack()
        self._jobs = itertools.count(1)
        self.config = {
            "model": model.settings(),
            "approvals": {"mode": "manual", "facts_seconds": 0},  # A look starts a process.
            "security": {"tirith_enabled": False},
            "checkpoints": {"enabled": False},  # Each would start a process. Their own tests do.
            "terminal": {"cwd": str(self.workspace)},
            "gateway": {
                "owners": [f"{name}:{chat.user(1)}" for name, chat in chats.items()],
                "drain_seconds": 0,
                "http_port": 0,
            },
            "platforms": {
                name: {**chat.settings(), "allow_from": [chat.user(n) for n in (1, 2, 3)]}
                for name, chat in chats.items()
            },
        }

    def configure(self, **settings):
        merge(self.config, settings)
        write_atomically(self.home.config, yaml.safe_dump(self.config).encode())

    async def start(self):
        """Run the gateway in this process, which is quick."""
        before = self._connections()
        if not any(self.home.path.glob("state.db*")):
            write_atomically(self.home.database, _new_database())
        self.gateway = Gateway(ConfigSource(self.home), daemon=True)
        await self._running.enter_async_context(self.gateway.running())
        await self._connected(before)

    async def spawn(self, *args, wait=True, program=GATEHOUSE, **env):
        """Run the real program."""
        before = self._connections()
        with (self.home.path.parent / "output.txt").open("ab") as output:
            self.process = await asyncio.create_subprocess_exec(
                *program,
                *(args or ("gateway", "run")),
                env=clean_env(self.home, **env),
                cwd=self.workspace,
                stdin=asyncio.subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        if wait:
            await self._connected(before)

    async def kill(self, how=signal.SIGKILL):
        self.process.send_signal(how)
        return await self.process.wait()

    async def stop(self):
        await self._running.aclose()
        self.gateway = None
        if self.process and self.process.returncode is None:
            await self.kill()

    async def cli(self, *args, **more):
        return await asyncio.to_thread(cli, self.home, *args, **more)

    @property
    def output(self):
        path = self.home.path.parent / "output.txt"
        return path.read_text() if path.exists() else ""

    def job(self):
        return Job(self.workspace, next(self._jobs))

    async def card(self, chat, text="", *, on=None, label="once"):
        """Wait for a message that holds `text` and offers a button now, and for its record."""
        on = on or self.chat

        def find():
            offering = (m for m in on.history(chat) if any(label in b.lower() for b in m.buttons))
            return next((m for m in offering if text in m.text), None)

        found = await until(find, lambda: f"no card in:\n{on.screen(chat)}\n{self.output}")
        await until(
            lambda: self.query("SELECT 1 FROM outbox WHERE instr(shown, ?)", f'"{found.id}"')
        )
        return found

    async def ask(self, user=None, **where):
        """Have the model try a new job. Returns the job and its card."""
        job, user = self.job(), user or self.owner
        await self.chat.say(user, f"run: {job.command}", **where)
        return job, await self.card(where.get("chat") or user, job.command)

    def expire_cards(self):
        """Bring every open request to its deadline. A short timeout could end before its card."""
        with transaction(self.home) as db:
            now = time.time()
            db.execute(
                "UPDATE requests SET deadline = ?, due = ? WHERE state = 'pending'", (now, now)
            )

    async def idle(self):
        """Wait until every event that has arrived is handled, and every reply is sent."""
        busy = "SELECT 1 FROM inbox WHERE event NOT NULL UNION SELECT 1 FROM parts"
        busy += " UNION SELECT 1 FROM outbox WHERE reply NOT NULL"
        await until(lambda: not self.query(busy), lambda: self.output)

    def query(self, sql, *values):
        with reading(self.home) as db:
            return [tuple(row) for row in db.execute(sql, values)]

    def audit(self, **filters):
        """Matching audit rows, oldest first."""
        with reading(self.home) as db:
            return list(reversed(audit.search(db, **filters)))

    def _connections(self):
        return {name: chat.connections for name, chat in self.chats.items()}

    async def _connected(self, before):
        def connected():
            assert not self.process or self.gateway or self.process.returncode is None, self.output
            return all(count > before[name] for name, count in self._connections().items())

        await until(connected, lambda: self.output)


@asynccontextmanager
async def make_world(home, *platforms, **settings):
    """Stand-ins and settings, with the gateway not yet started."""
    async with AsyncExitStack() as stack:
        model, chats = ModelStandIn(), {}
        for name in platforms:
            module = importlib.import_module(f"tests.standins.{name}")
            chats[name] = getattr(module, f"{name.title()}StandIn")()
        for standin in (model, *chats.values()):
            await standin.start()
            stack.push_async_callback(standin.stop)
        world = World(home, chats, model)
        world.configure(**settings)
        stack.push_async_callback(world.stop)
        yield world
