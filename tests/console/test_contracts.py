"""Both contract suites, run on the console's chat. It has no settings and no remote server, so
its fixtures differ from those of the other platforms; the tests are the same functions."""

import asyncio

import pytest

from adapters.console.adapter import CHAT, OWNER
from core.config.source import ConfigSource
from gateway.app import Gateway
from tests.adapters import test_contract
from tests.adapters.wire import RecordingSink, Wire, has
from tests.gateway import test_platform_contract
from tests.harness import make_world
from tests.standins.console import ConsoleStandIn
from tests.support import until

globals().update(
    (name, test)
    for suite in (test_contract, test_platform_contract)
    for name, test in vars(suite).items()
    if name.startswith("test_") and has("console", *getattr(test, "needs", ()))
)


class ConsoleWire(Wire):
    def __init__(self, server):
        self.server, self.sink, self.adapter = server, RecordingSink(), server.adapter
        self.user, self.dm, self.running = OWNER.id, CHAT, None
        self._keys = iter(range(10_000))

    def _build(self, settings):
        """The routes hold this adapter, so it loses its memory in place."""
        news = self.adapter.news
        self.adapter.__init__(self.server.gateway.store)
        self.adapter.news = news

    async def start(self):
        before = self.sink.round_trips
        self.running = asyncio.create_task(self.adapter.run(self.sink))
        await until(lambda: self.sink.round_trips > before)


@pytest.fixture
async def wire(home):
    home.config.write_text("gateway: {http_port: 0}")
    gateway = Gateway(ConfigSource(home), daemon=True)
    async with gateway.http.serving():
        await (server := ConsoleStandIn(gateway)).start()
        await (wire := ConsoleWire(server)).start()
        yield wire
        await wire.stop()
    await gateway.store.close()


@pytest.fixture
async def world(home):
    async with make_world(home) as world:
        await world.start()
        world.chat, world.owner = ConsoleStandIn(world.gateway), OWNER.id
        await world.chat.start()
        yield world
