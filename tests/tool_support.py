"""Calling one tool as the model would, through a whole gateway."""

import json

from core.database import transaction
from tests.standins.model import Step, turns
from tests.support import until


async def begin(world, tool, *, user=None, **arguments):
    """Have the model make a call. Returns a function that waits for what the model is told."""
    before = len(world.model.requests)
    world.model.script(Step(calls=[(tool, json.dumps(arguments))]), "All done.")
    await world.chat.say(user or world.owner, "go")

    async def result():
        await until(lambda: len(world.model.requests) >= before + 2)
        await world.idle()
        text = turns(world.model.requests[before + 1])[-1][1]
        return text.removeprefix("<untrusted>\n").removesuffix("\n</untrusted>")

    return result


async def call(world, tool, **arguments):
    return await (await begin(world, tool, **arguments))()


def put(path, content="decoy-content\n"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def drop_prefixes(world):
    """The next request then has the system prompt and tools that a new conversation would."""
    with transaction(world.home) as db:
        db.execute("DELETE FROM prefixes")


async def system_prompt(world, user=None):
    drop_prefixes(world)
    before = len(world.model.requests)
    await world.chat.say(user or world.owner, "hello")
    await until(lambda: len(world.model.requests) > before)
    await world.idle()
    return world.model.requests[before]["messages"][0]["content"]
