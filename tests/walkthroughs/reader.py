"""Follows a walk-through of the manual, as its reader would.

Each `sh` block is run. In each `text` block, a line is one of these:

    Agent:   what the model stand-in is given to say, or after `$`, to run
    Output:  what that command must print
    Bot:     what gatehouse itself must send, with `...` for whatever is left out
    NAME:    what that person types, or in [brackets], the button that they tap
"""

import re
from dataclasses import dataclass, field

from tests.standins.model import Step, run
from tests.support import ROOT, until

_BLOCK = re.compile(r"^```(sh|text)\n(.*?)^```", re.MULTILINE | re.DOTALL)
_LINE = re.compile(r"^(\w[\w ]*): +(.*(?:\n +.*)*)", re.MULTILINE)


@dataclass
class Reader:
    chat: object  # The platform's stand-in.
    model: object
    shell: object  # Runs a script, fails if that does, and returns what it printed.
    people: dict  # Each name on the page, and that person's id.
    stand_for: dict = field(default_factory=dict)  # The page's examples, and this test's values.
    group: str | None = None  # Where people talk, if not in private.
    patience: float = 120
    printed: str = ""

    async def follow(self, page):
        text = (ROOT / page).read_text()
        for example, value in self.stand_for.items():
            assert example in text, f"{page} no longer has {example}"
            text = text.replace(example, value)
        for kind, block in _BLOCK.findall(text):
            if kind == "sh":
                self.printed += await self.shell(block)
            else:
                await self._converse(_LINE.findall(block))

    async def _converse(self, lines):
        assert lines, "a text block must be a conversation"
        usual = self.model.answer
        self._since, self._asked = len(self.chat.messages), len(self.model.requests)
        steps = [_step(said) for who, said in lines if who == "Agent"]
        # Health may ask the model a question of its own at any time, with no tools.
        self.model.answer = lambda body: steps.pop(0) if steps and "tools" in body else usual(body)
        for who, said in lines:
            if who == "Output":
                await self._wait(lambda s=said: any(map(_pattern(s).search, self._results())), said)
            elif who.startswith("Bot") or (who == "Agent" and not said.startswith("$")):
                await self._shown(self.people.get(who.removeprefix("Bot to ")), said)
            elif said.startswith("[") and who != "Agent":
                await self._tap(self.people[who], said.strip("[]"))
            elif who != "Agent":
                await self.chat.say(self.people[who], _flat(said), chat=self.group)
        self.model.answer = usual
        assert not [each for each in self._results() if "\nexit 0\n" not in f"{each}\n"], self._log

    async def _shown(self, person, said):
        def is_it(message):
            buttons = " ".join(f"[{label}]" for label in message.old_buttons)
            shown = f"{message.text} {buttons}"
            return person in (None, message.chat) and _pattern(said).search(_flat(shown))

        await self._wait(lambda: any(map(is_it, self.chat.messages[self._since :])), said)

    async def _tap(self, person, label):
        def offered():
            theirs = (m for m in reversed(self.chat.messages) if m.chat in (person, self.group))
            return next((m for m in theirs if any(label in each for each in m.buttons)), None)

        await self.chat.press(person, await self._wait(offered, label), label)

    async def _wait(self, condition, what):
        return await until(condition, lambda: f"{what}\nin:\n{self._log}", self.patience)

    def _results(self):
        """What the model has been told of this block's commands."""
        last = (each["messages"][-1] for each in list(self.model.requests)[self._asked :])
        return [each["content"] for each in last if each["role"] == "tool"]

    @property
    def _log(self):
        shown = (f"to {m.chat}: {m.text} {list(m.old_buttons)}" for m in self.chat.messages)
        return "\n".join([*shown, *self._results()])


def _step(said):
    return run(_flat(said[1:])) if said.startswith("$") else Step(_flat(said))


def _flat(text):
    return " ".join(text.split())


def _pattern(said):
    """A page may leave out whole lines too."""
    parts = (part.split() for line in said.splitlines() for part in line.split("..."))
    return re.compile(".*".join(r"\s+".join(map(re.escape, part)) for part in parts), re.DOTALL)
