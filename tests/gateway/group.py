"""Talking in one thread, or one direct chat, on any platform."""

import json
import re

from tests.standins.model import Step, turns
from tests.support import until

_QUOTES = re.compile(r"\[(These messages came|This thread begins).*?</untrusted>")


class Place:
    """With no thread and no chat, each person's own direct chat."""

    def __init__(self, world, chat=None, thread=""):
        self.world, self.chat, self.thread = world, chat, thread

    async def send(self, user, text):
        if self.thread and self.world.chat.platform == "slack":  # It has no / in threads.
            text = f"!{text[1:]}" if text.startswith("/") else text
        await self.world.chat.say(user, text, chat=self.chat, thread=self.thread)

    async def say(self, user, text, expected="echo:"):
        """Returns all that the bot said in answer, once it has finished."""
        world, seen = self.world, len(self.world.chat.messages)
        await self.send(user, text)

        def said():
            return "\n".join(message.text for message in world.chat.messages[seen:])

        await until(lambda: expected in said(), lambda: f"{expected!r} is not in:\n{said()}")
        await world.idle()
        return said()

    async def search(self, user, **arguments):
        """What the tool gave the model."""
        self.world.model.script(Step(calls=[("session_search", arguments)]), "Searched.")
        await self.say(user, "look it up", "Searched.")
        return turns(self.world.model.requests[-1])[-1][1]

    async def shown(self, user):
        """What the model is sent for this person's next message, less quotes from the thread."""
        await self.say(user, "and now?", "echo: and now?")
        return _QUOTES.sub("", json.dumps(self.world.model.requests[-1], ensure_ascii=False))


def new_thread(world):
    return Place(world, world.chat.group, world.chat.new_thread())


async def restart(world):
    await world.stop()
    await world.start()
