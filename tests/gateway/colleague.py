"""For promises that hold on Telegram, Discord and Slack, with and without a restart on the way."""

import pytest

from tests.harness import PLATFORMS, make_world
from tests.standins.model import turns
from tests.support import until

UNTIL_GO = "until [ -e go ]; do sleep 0.02; done"
_QUICK = ("telegram", "straight")


@pytest.fixture(
    name="world",
    params=[
        pytest.param(each, id="-".join(each), marks=() if each == _QUICK else pytest.mark.slow)
        for each in ((name, way) for name in PLATFORMS for way in ("straight", "restarted"))
    ],
)
async def world_each_way(home, request):
    """Import this to get the `world` fixture."""
    platform, way = request.param
    async with make_world(home, platform) as world:
        world.restarts = way == "restarted"
        await world.start()
        yield world


@pytest.fixture(name="telegram", params=[pytest.param("telegram", marks=pytest.mark.slow)])
async def telegram_world(home, request):
    """Import this to get the `telegram` fixture, for finer points that no platform changes."""
    async with make_world(home, request.param) as world:
        world.restarts = False
        await world.start()
        yield world


async def restart(world):
    await until(lambda: not world.query("SELECT 1 FROM outbox WHERE reply NOT NULL"))
    await world.stop()
    await world.start()


async def maybe_restart(world):
    if world.restarts:
        await restart(world)


async def thinking(world, text, *steps, user=None):
    """Begin a turn, and return while the model writes the first of these answers."""
    world.model.script(*steps[:1] * world.restarts, *steps)  # A restart asks for it again.
    world.model.hold()
    await world.chat.say(user or world.owner, text)
    await until(lambda: world.model.held)


def told(world, *kinds):
    """The text of these kinds in the model's latest request."""
    return "\n".join(text for kind, text, _ in turns(world.model.requests[-1]) if kind in kinds)


def turn_count(world):
    return len(world.query("SELECT DISTINCT turn FROM history"))
