"""Holding a conversation one whole turn at a time."""

from itertools import pairwise, zip_longest

from tests.standins.model_rules import prompt
from tests.support import until

PNG = ("pic.png", "image/png", b"\x89PNG\r\n\x1a\n" + bytes(20))


async def send(world, text, user=None, **more):
    """Return once the gateway has stored the message."""
    before = world.query("SELECT max(id) FROM inbox")
    await world.chat.say(user or world.owner, text, **more)
    await until(lambda: world.query("SELECT max(id) FROM inbox") != before)


async def turn(world, text, user=None, **more):
    """Return the latest request. A command may come before any."""
    await send(world, text, user, **more)
    await world.idle()
    return world.model.requests[-1] if world.model.requests else None


def newest(request):
    """The text of a request's last message, with its note."""
    return request["messages"][-1]["content"]


def assert_extends(earlier, later):
    start = prompt(earlier)
    for at, (was, now) in enumerate(zip_longest(start, prompt(later)[: len(start)], fillvalue="")):
        assert was == now, f"block {at} of {len(start)} was\n{was[:500]}\nand is\n{now[:500]}"


def assert_only_appended(world):
    requests = world.model.requests
    assert len(requests) > 1 and world.model.refused == []
    for earlier, later in pairwise(requests):
        assert_extends(earlier, later)
