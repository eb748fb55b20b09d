"""Both contract suites, run on the console's chat. It has no settings and no remote server, so
its fixtures differ from those of the other platforms; the tests are the same functions."""

import asyncio

import pytest

from adapters.console.adapter import CHAT, OWNER
from core.config.source import ConfigSource
from gateway.app import Gateway
from gateway.console.door import Door
from tests.adapters import test_contract
from tests.adapters.wire import RecordingSink, Wire, has
from tests.gateway import test_platform_contract
from tests.harness import make_world
from tests.standins.console import ConsoleStandIn
from tests.support import until

#: About what only a remote platform does, or about strangers, who cannot sign in.
CANNOT_HAPPEN = {
    "test_a_rate_limit_is_handed_up_and_stalls_no_other_chat",
    "test_a_rate_limit_resumes_at_the_part_that_was_refused",
    "test_an_outage_is_handed_up_and_sending_recovers",
    "test_an_outage_loses_no_reply_and_no_message",
    "test_refused_buttons_are_told_apart",
    "test_a_card_whose_buttons_are_refused_is_answered_by_typing",
    "test_a_person_who_blocks_the_bot_is_a_permanent_failure",
    "test_a_revoked_token_is_fatal_and_never_quoted",
    "test_a_revoked_token_is_named_and_leaves_connected",
    "test_diagnosis_needs_no_connection_and_names_a_bad_token",
    "test_a_stranger_is_paired_from_the_owners_notice",
}
globals().update(
    (name, test)
    for suite in (test_contract, test_platform_contract)
    for name, test in vars(suite).items()
    if name.startswith("test_")
    and name not in CANNOT_HAPPEN
    and has("console", *getattr(test, "needs", ()))
)


class ConsoleWire(Wire):
    def __init__(self, server):
        self.server, self.sink, self.adapter = server, RecordingSink(), server.adapter
        self.user, self.dm, self.running = OWNER.id, CHAT, None
        self._keys = iter(range(10_000))

    def _build(self, settings):
        """The routes hold this adapter, so it loses its memory in place."""
        listeners = self.adapter.on_change
        self.adapter.__init__(self.server.gateway.store)
        self.adapter.on_change = listeners

    async def start(self):
        before = self.sink.round_trips
        self.running = asyncio.create_task(self.adapter.run(self.sink))
        await until(lambda: self.sink.round_trips > before)


@pytest.fixture
async def wire(home):
    home.config.write_text("gateway: {http_port: 0}")
    gateway = Gateway(ConfigSource(home), daemon=True)
    Door(gateway)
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
