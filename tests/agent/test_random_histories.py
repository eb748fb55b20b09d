"""Whatever happens in a conversation, no server refuses a request, and each extends the last."""

import json
import random
from collections import Counter

import pytest

from tests.agent.talking import PNG, assert_extends, send, turn
from tests.harness import make_world
from tests.standins.model import MODEL, Step
from tests.standins.model_rules import turns
from tests.support import until
from tests.tool_support import put

CONTEXT = 16_000
#: The wire format, whose ways the server has, and two of its models.
DIALECTS = {
    "anthropic": ("anthropic_messages", "", "claude-a", "claude-b"),
    "responses": ("codex_responses", "", MODEL, "stand-in-large"),
    "chat": ("chat_completions", "", MODEL, "stand-in-large"),
    "deepseek": ("chat_completions", "deepseek", "deepseek-v4-a", "deepseek-v4-b"),
    "gemini": ("chat_completions", "gemini", "gemini-3-a", "gemini-3-b"),
    "mistral": ("chat_completions", "mistral", "mistral-a", "mistral-b"),
    "ollama": ("chat_completions", "ollama", "qwen-a", "qwen-b"),
    "openrouter": ("chat_completions", "openrouter", "anthropic/claude-a", "anthropic/claude-b"),
}


class History:
    """Each public method is one thing that can happen, and ends with the gateway idle."""

    def __init__(self, world, dialect, seed):
        self._world, self._model, self._random = world, world.model, random.Random(seed)
        self._plan = []  # The next answers. A summary is not one of them.
        self._served = []  # Each request that was not refused, and the dialect that it was for.
        self._model.answer = self._answer
        self._model.thinks, self._model.context_length = True, CONTEXT
        self._use(dialect)

    def _use(self, dialect):
        self._dialect = dialect
        api, self._model.vendor, *self._names = DIALECTS[dialect]
        model = {"api_mode": api, "default": self._names[0], "context_length": CONTEXT}
        self._world.configure(model=model)

    def _answer(self, body):
        if "the one word: ready" in str(body):  # The gateway's health check, after a fault.
            return "ready"
        self._served.append((self._dialect, body))
        if "WAITING: " in str(body):
            return "It deletes a folder."
        if "tools" not in body:
            return "What happened so far."
        return self._plan.pop(0) if self._plan else f"Answer {len(self._served)}."

    def _reads(self):
        names = self._random.choices(["short", "long", "missing"], k=self._random.randint(1, 4))
        words = self._random.choice(["", "Let me look."])
        return Step(words, [("read_file", {"path": name}) for name in names])

    async def _turn(self, text, *plan, **more):
        self._plan = list(plan)
        await turn(self._world, text, **more)

    async def _while_it_thinks(self):
        """In the turn's first step, or else in its second."""
        late = self._random.random() < 0.5
        self._plan = [self._reads()] * late + [self._random.choice(["Well then.", self._reads()])]
        held = self._plan[-1]

        def answer(body):
            if (step := self._answer(body)) is held:
                self._model.hold()
            return step

        self._model.answer = answer
        await until(lambda: not self._model.held)
        await send(self._world, "think hard")
        await until(lambda: self._model.held)
        self._model.answer = self._answer

    async def _at_a_card(self):
        job = self._world.job()
        self._plan = [Step(calls=[("terminal", {"command": job.command}), *self._reads().calls])]
        await send(self._world, "tidy up")
        return await self._world.card(self._world.owner, job.command)

    async def _choose(self, name):
        """The configured context is the default model's. The other has a large one."""
        self._model.context_length = CONTEXT if name == "default" else None
        await self._turn(f"/model {name}")

    async def _restart(self):
        await self._world.stop()
        self._model.release()
        await self._world.start()

    async def talk(self):
        await self._turn("hello", self._random.choice(["Hello.", "", Step("Hel", truncated=True)]))

    async def work(self):
        await self._turn("look", *(self._reads() for _ in range(self._random.randint(1, 3))))

    async def bad_call(self):
        await self._turn("try", Step(calls=[("nonesuch", {}), ("read_file", '{"path": ')]))

    async def typed_call(self):
        await self._turn(self._random.choice(["read @file:short", "!echo typed"]))

    async def image(self):
        await self._turn(self._random.choice(["", "what is this?"]), file=PNG)

    async def fill_the_context(self):
        for _ in range(3):
            await self._turn("go on", "word " * 2000)

    async def fault(self):
        fault = self._random.choice([503, 401, Step("So", cut=True), Step(error="overloaded")])
        await self._turn("hello", *[self._reads()] * self._random.randint(0, 1), *[fault] * 4)

    async def fault_and_retry(self):
        await self._turn("hello", 401)
        await self._turn("/retry")

    async def save_a_memory(self):
        note = {"action": "add", "content": f"Has {len(self._served)} cats"}
        await self._turn("remember", Step(calls=[("memory", json.dumps(note))]))

    async def change_files(self):
        number, home = len(self._served), self._world.home.path
        put(self._world.workspace / "AGENTS.md", self._random.choice(["", f"Rule {number}."]))
        put(home / "skills/a/SKILL.md", f"---\nname: a\ndescription: Does {number}\n---\nGo.")
        self._world.configure(timezone=self._random.choice(["UTC", "Asia/Tokyo"]))

    async def stop(self):
        await self._while_it_thinks()
        await turn(self._world, "/stop")
        self._model.release()

    async def stop_at_a_card(self):
        await self._at_a_card()
        await turn(self._world, "/stop")

    async def steer(self):
        await self._while_it_thinks()
        for number in range(self._random.randint(1, 2)):
            await send(self._world, f"also this, {number}", file=self._random.choice([None, PNG]))
        self._model.release()
        await self._world.idle()

    async def deny(self):
        await self._world.chat.press(self._world.owner, await self._at_a_card(), "deny")
        await self._world.idle()

    async def ask_about_a_card_and_say_no(self):
        await self._at_a_card()
        before = self._world.chat.screen(self._world.owner).count("It deletes")
        await send(self._world, "what does that do?")
        await until(lambda: self._world.chat.screen(self._world.owner).count("It deletes") > before)
        await turn(self._world, "no, only the logs")

    async def leave_and_resume(self):
        await self._turn("hello")
        if ";base64," in (last := str(self._served[-1])) or "'base64'" in last:
            self._served.append(("", None))  # An ended conversation loses its images.
        await self._turn("/new")
        await self._turn("/resume")

    async def expire(self):
        await self._at_a_card()
        self._world.expire_cards()
        await self._world.idle()

    async def restart_in_a_step(self):
        await self._while_it_thinks()
        await self.change_files()
        await self._restart()
        await self._world.idle()

    async def restart_at_a_card(self):
        card = await self._at_a_card()
        await self.change_files()
        await self._restart()
        await self._world.chat.press(self._world.owner, card, "deny")
        await self._world.idle()

    async def switch_model(self):
        await self._choose(self._random.choice(["default", self._names[1], self._names[1]]))

    async def switch_provider(self):
        """There and back, so that each dialect meets what the others leave in a history."""
        home = self._dialect
        for dialect in (self._random.choice(list(DIALECTS)), home):
            self._use(dialect)
            await self._choose("default")
            await self.work()

    def _check(self):
        assert self._model.refused == []
        seen, latest = Counter(), {}
        for dialect, body in self._served:
            if body is None:
                latest.clear()
                continue
            if "tools" not in body:
                assert "Summarise" in str(body) and len(turns(body)) == 1
                seen["summaries"] += 1
                latest.clear()
                continue
            if earlier := latest.get(key := (dialect, body["model"])):
                assert_extends(earlier, body)
                seen["extensions"] += 1
            if "WAITING: " not in str(body):  # A question about a card is a side branch.
                latest[key] = body
        assert 0 < seen["summaries"] < seen["extensions"] / 3


EVENTS = [name for name in vars(History) if not name.startswith("_")]


@pytest.mark.slow
@pytest.mark.parametrize("seed", [1])
@pytest.mark.parametrize("dialect", DIALECTS)
async def test_no_request_is_refused_and_each_begins_with_the_one_before(home, dialect, seed):
    order = random.Random(f"{dialect} {seed}")
    events = EVENTS + order.choices(EVENTS, k=3)
    order.shuffle(events)
    async with make_world(home, "telegram") as world:
        world.configure(approvals={"destructive_slash_confirm": False})
        history = History(world, dialect, order.random())
        put(world.workspace / "short", "A heron.\n")
        put(world.workspace / "long", "A line about herons, 鷺.\n" * 150)
        await world.start()
        for event in [*events, "switch_provider", "fill_the_context", "talk"]:
            await getattr(history, event)()
            assert world.model.refused == [], f"in {event}, of {events}"
        history._check()
