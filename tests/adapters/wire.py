"""A real adapter, joined to its platform's stand-in and to a sink that records."""

import asyncio
import itertools
from contextlib import asynccontextmanager
from importlib import import_module

import msgspec
import pytest

from core.config import platforms
from core.people import Chat
from tests.support import until

PLATFORMS = ["telegram", "discord", "slack", "whatsapp"]


def standin(platform):
    return getattr(import_module(f"tests.standins.{platform}"), f"{platform.title()}StandIn")


def has(platform, *features):
    """A stand-in lists in `lacks` what it has not, such as edits, groups or "a connection"."""
    return set(features).isdisjoint(getattr(standin(platform), "lacks", ()))


def needs(*features):
    """Mark a contract test that exists only for the platforms that have these."""

    def mark(test):
        test.needs = features
        return test

    return mark


def for_each_platform(metafunc, fixture):
    """For a contract suite's `pytest_generate_tests`."""
    features = getattr(metafunc.function, "needs", ())
    metafunc.parametrize(fixture, [p for p in PLATFORMS if has(p, *features)], indirect=True)


class RecordingSink:
    def __init__(self):
        self.events = []  # Repeats included.
        self.warnings = []
        self.memory = {}
        self.strangers = set()
        self.round_trips = 0
        self.failures = 0  # How many of the next commits fail.

    async def receive(self, events):
        if self.failures:
            self.failures -= 1
            raise OSError("the disk is full")
        self.events += events

    def admits(self, sender):
        return sender.id not in self.strangers

    def alive(self):
        self.round_trips += 1

    def warn(self, problem):
        self.warnings.append(problem)

    interrupted = warn

    async def recall(self, prefix):
        return {key: value for key, value in self.memory.items() if key.startswith(prefix)}

    async def remember(self, key, value):
        if value is None:
            self.memory.pop(key, None)
        else:
            self.memory[key] = value


class Wire:
    def __init__(self, server, **settings):
        self.server, self.sink = server, RecordingSink()
        self.user = server.user(1)
        self.dm = Chat.direct(server.platform, self.user)
        self.running = None
        self._keys = itertools.count()
        self._build(settings)

    def _build(self, settings):
        name = self.server.platform
        kind = getattr(platforms, f"{name.title()}Settings")
        adapter = getattr(import_module(f"adapters.{name}"), f"{name.title()}Adapter")
        self.adapter = adapter(msgspec.convert(self.server.settings() | settings, kind))

    async def start(self):
        """Run the adapter until it is receiving. Raises what `run` raises."""
        before = self.server.connections, self.sink.round_trips

        def receiving():
            return self.server.connections > before[0] and self.sink.round_trips > before[1]

        self.running = asyncio.create_task(self.adapter.run(self.sink))
        await until(lambda: self.running.done() or receiving(), lambda: "it never connected")
        if self.running.done():
            self.running.result()

    async def stop(self):
        if self.running:
            self.running.cancel()
            await asyncio.gather(self.running, return_exceptions=True)
            self.running = None

    async def replace(self, **settings):
        """Swap in a new adapter that is not running, as a restart would. The sink stays."""
        await self.stop()
        await self.adapter.close()
        self._build(settings)

    async def heard(self, matches):
        """Wait for an event with this text, or one that a function accepts."""
        accepts = matches if callable(matches) else lambda e: getattr(e, "text", None) == matches
        return await until(
            lambda: next(filter(accepts, self.sink.events), None),
            lambda: f"{matches!r} is not among {self.sink.events}",
        )

    async def send(self, reply, chat=None):
        """Split and send a reply. Returns its messages as people see them."""
        before = len(self.server.messages)
        for part in self.adapter.split(reply):
            await self.adapter.send(chat or self.dm, part, f"key{next(self._keys)}")
        return self.server.messages[before:]


@asynccontextmanager
async def wired(platform, **settings):
    """A `Wire` whose adapter is not running yet."""
    server = standin(platform)()
    await server.start()
    wire = Wire(server, **settings)
    try:
        yield wire
    finally:
        await wire.stop()
        await wire.adapter.close()
        await server.stop()


@pytest.fixture(name="wire")
async def running_wire(request):
    """Import `running_wire` to get the `wire` fixture, and give it a platform as its parameter."""
    async with wired(request.param) as wire:
        await wire.start()
        yield wire
