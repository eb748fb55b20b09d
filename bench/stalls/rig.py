"""A real gateway under the probe, and the ways in which the cases drive it."""

import asyncio
import json
import sys
import time
from collections import deque
from contextlib import asynccontextmanager
from functools import partial
from typing import NamedTuple

from bench.stage import temporary_world
from tests import support
from tests.harness import merge
from tests.standins.model import Step, turns

PEOPLE = range(100, 200)
CASES = {}
until = partial(support.until, seconds=400)  # A busy machine takes twenty times as long.


def case(function):
    """It takes a list, to which its rig adds a `Result` for each input."""
    CASES[function.__name__] = function
    return function


class Result(NamedTuple):
    """The longest stall in seconds, by each of three clocks."""

    name: str
    clock: float
    process: float
    loop: float
    places: list[str]
    took: float
    fault: str  # Why the input may not have reached the code that it is meant for.


@asynccontextmanager
async def staged(results, *platforms, **settings):
    """The gateway is not yet started."""
    async with temporary_world(*platforms or ["telegram"]) as world:
        people = {name: list(map(chat.user, (1, *PEOPLE))) for name, chat in world.chats.items()}
        usual = {
            "model": {"context_length": 1_000_000},
            "agent": {"turn_tokens": 10**9, "daily_tokens": 10**9, "max_turns": 200},
            "gateway": {"owners": [f"{name}:{id}" for name in people for id in people[name]]},
            "platforms": {name: {"allow_from": ids} for name, ids in people.items()},
        }
        world.configure(**merge(usual, settings))
        world.model.requests = deque(maxlen=1)
        yield Rig(world, results)


@asynccontextmanager
async def running(results, *platforms, **settings):
    async with staged(results, *platforms, **settings) as rig:
        await rig.start()
        yield rig


class Rig:
    def __init__(self, world, results):
        self.world, self._results = world, results
        self._file = world.home.path.parent / "stalls.jsonl"
        self._people = iter(PEOPLE)
        self._steps = deque()
        world.model.answer = self._answer

    async def start(self):
        program = [sys.executable, "-m", "bench.stalls.probe"]
        await self.world.spawn(str(self._file), program=program)
        async with self.measuring("the first message"):
            await self.turn("hello", on=self.world.chats.get("telegram"))

    @asynccontextmanager
    async def measuring(self, name):
        began, fault = time.monotonic(), ""
        try:
            yield
        except AssertionError as error:
            fault = str(error) or "it did not have the effect that was expected"
        await asyncio.sleep(0.03)  # A stall is written down when it is over.
        stalls = map(json.loads, self._file.read_text().split("\n")[:-1])
        stalls = [each for each in stalls if each["began"] + each["clock"] > began]
        longest = [
            max((each[clock] for each in stalls), default=0)
            for clock in ("clock", "process", "loop")
        ]
        places = max(stalls, key=lambda each: each["process"])["places"] if stalls else []
        self._results.append(Result(name, *longest, places, time.monotonic() - began, fault))

    def person(self, on=None):
        """An owner who has no history yet."""
        return (on or self.world.chat).user(next(self._people))

    def script(self, *steps):
        self._steps = deque(steps)

    async def turn(self, text, *steps, on=None, person=None, press="once", **more):
        """Send a message, answer its cards, and wait for the model's last word to arrive."""
        chat = on or self.world.chat
        person, seen, pressed = person or self.person(chat), len(chat.messages), set()
        self.script(*steps)
        await chat.say(person, text, **more)

        def news():
            new = [each for each in chat.messages[seen:] if each.chat == person]
            if any("Finished" in each.text for each in new):
                return "finished"
            cards = (each for each in new if "Deny" in each.buttons and each.id not in pressed)
            return next(cards, None)

        while (card := await until(news, lambda: self.trouble(chat, person))) != "finished":
            pressed.add(card.id)
            await chat.press(person, card, press)

    async def tool(self, name, expected, /, press="once", **arguments):
        """One call. A result without `expected` means that the input did not reach its code."""
        await self.turn("go", Step(calls=[(name, arguments)]), press=press)
        self.check(expected)

    def check(self, expected):
        """The model was last sent this."""
        said = [text for _, text, _ in turns(self.world.model.requests[-1])][-1]
        assert expected in said, f"{expected!r} is not in {said[:500]!r} ... {said[-300:]!r}"

    async def settled(self, query):
        """Wait until the query finds nothing."""
        await until(lambda: not self.world.query(query), lambda: self.world.output[-2000:])

    def trouble(self, chat, person):
        return f"{chat.screen(person)[-1000:]}\n{self.world.output[-2000:]}"

    def _answer(self, body):
        return self._steps.popleft() if self._steps and body.get("tools") else "Finished"
