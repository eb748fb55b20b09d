"""What people do. Each has one errand at a time, and judges by their screen and their files."""

import asyncio
import json
import re
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from bench.chaos.record import Errand
from core.errors import StoreError

ANYONES = {"talk": 8, "run": 2, "ask": 3, "steer": 3, "split": 2, "background": 2, "delegate": 2}
#: Only an owner may reach this machine's services. Owners share a workspace, so users roll back.
OWNERS_PLANS = ANYONES | {"connect": 6, "relay": 6}
USERS_PLANS = ANYONES | {"undo": 7}
ANSWERS = {"once": 74, "deny": 25, "ignore": 1}
REPORTS = ("set it aside", "/retry")
ROLLBACK_TRIES = 10
_FINAL = (
    "Rolled back turn",
    "Nothing of turn",
    "There is no record",
    "No turn on",
    "did not change",
)
_BUSY = """
    SELECT 1 FROM inbox WHERE event NOT NULL AND instr(event, ?1)
    UNION SELECT 1 FROM parts WHERE instr(message, ?1)
    UNION SELECT 1 FROM background WHERE instr(caller, ?1)
    UNION SELECT 1 FROM outbox WHERE reply NOT NULL AND chat = ?2"""


class Seat(NamedTuple):
    chat: object
    user: str
    screen: list
    workspace: Path
    plans: dict  # Each with its weight, as in `answers`.
    answers: dict


class Folder:
    """Files that a turn wrecks, and that a rollback must bring back byte for byte."""

    def __init__(self, path, chance):
        self.path = path
        for part in ("deleted", "changed"):
            (path / part).mkdir(parents=True)
            for number in range(6):
                (path / part / str(number)).write_bytes(chance.randbytes(chance.randint(1, 3000)))
        self._original = self.read()

    @property
    def is_whole(self):
        return self.read() == self._original

    def read(self):
        found = {}
        with suppress(FileNotFoundError):  # A rollback is at work.
            for file in sorted(self.path.glob("*/*")):
                found[file] = file.read_bytes(), file.stat().st_mode
        return found


class Person:
    def __init__(self, world, record, outside, chance, seat):
        self._world, self._record, self._outside, self._chance = world, record, outside, chance
        self._chat, self._user, self._screen, self._workspace, self._plans, self._answers = seat
        (self._workspace / "runs").mkdir(parents=True, exist_ok=True)
        self._errand, self._seen, self._pressed = None, 0, {}
        self._wrecked = None  # The folder that a rollback is wanted for.

    async def live(self):
        while True:
            plan = self._pick(self._plans)
            self._errand, self._seen = Errand(plan, self._chat, self._user), len(self._screen)
            self._record.errands.append(self._errand)
            await getattr(self, f"_{plan}")()
            await self._until(lambda: all(note.outcome for note in self._errand.notes))
            await self._until(self._is_quiet)
            self._errand.open = False
            if self._record.calm:
                return
            await asyncio.sleep(self._chance.random())

    async def _talk(self):
        await self._say()

    async def _run(self):
        deed, command = self._command(asks=False)
        note = await self._say(f"run: {command}")
        await self._until(lambda: note.outcome or deed.times)
        self._record.happened("running")

    async def _ask(self):
        await self._say(f"run: {self._command(asks=True)[1]}")

    async def _connect(self):
        deed = self._record.deed(self._errand, "connection", self._pick(self._answers))
        await self._say(f"run: {self._outside.connection(deed.mark)}")

    async def _relay(self):
        deed = self._record.deed(self._errand, "relayed call", self._pick(self._answers))
        await self._say(f"run: {self._outside.relayed(deed.mark)}")

    async def _steer(self):
        """The second message comes while the command runs, or while its card is open."""
        deed, command = self._command(asks=self._chance.random() < 0.5)
        first = await self._say(f"run: {command}")
        await self._until(lambda: first.outcome or deed.times or self._cards(), press=False)
        second = await self._say("how is it going?")
        self._record.happened("steer")
        if self._chance.random() < 0.5:
            await self._until(lambda: second.outcome or not self._cards(), press=False)

    async def _split(self):
        """Discord has no split paste, so there these are two messages in quick succession."""
        await self._say("word " * (380 if self._chat.platform == "discord" else 700))
        self._record.happened("split")
        await asyncio.sleep(self._chance.uniform(0, 0.5))
        await self._say()

    async def _background(self):
        deed, command = self._command(self._chance.random() < 0.3, "background command")
        deed.wake = self._record.note(self._errand)
        first = await self._say(
            f"tool: terminal {json.dumps({'command': command, 'background': True})}"
        )
        await self._until(lambda: first.outcome and self._is_quiet())
        if not (deed.started or deed.times or deed.wake.outcome):
            deed.wake.outcome = "not due"

    async def _delegate(self):
        commands = (self._command(asks, "sub-agent's command")[1] for asks in (False, True, True))
        tasks = [{"name": f"n{n}", "task": f"Task {n}\nrun: {c}"} for n, c in enumerate(commands)]
        await self._say(f"tool: delegate {json.dumps({'tasks': tasks})}")

    async def _undo(self):
        # Its ledger is outside the workspace, where the rollback leaves it alone.
        deed = self._record.deed(self._errand, "command", "once", self._workspace.with_name("tmp"))
        place = f"files/{deed.mark}"
        folder = Folder(self._workspace / place, self._chance)
        wreck = f"rm -r {place}/deleted; for f in {place}/changed/*; do echo gone > $f; done"
        note = await self._say(f"run: echo x >> $TMPDIR/{deed.mark}; {wreck}")
        await self._until(lambda: note.outcome and self._is_quiet())
        if folder.is_whole:
            self._record.folders.append(folder)
        elif self._shows("may not all be undoable"):
            self._record.tally["seen", "warned that there is no undo"] += 1
        else:
            await self._roll_back(folder, place)
            self._record.folders.append(folder)

    async def _roll_back(self, folder, place):
        """Try again after a fault, but never after being told that it is done."""
        self._wrecked, wrecked = folder, folder.read()
        lines = [message for message in self._new() if "Undo" in message.buttons]
        for _ in range(ROLLBACK_TRIES):
            self._seen = len(self._screen)
            while not self._new():  # Discord and Slack drop what nobody acknowledged.
                if lines:
                    await self._chat.press(self._user, lines.pop(), "undo")
                else:
                    await self._chat.say(self._user, f"/rollback {place}")
                again = time.monotonic() + 5
                await self._until(lambda again=again: self._new() or time.monotonic() > again)
                await self._until(self._is_quiet)
            if folder.is_whole:
                self._record.tally["seen", "rolled back"] += 1
                break
            finished = self._shows("has now been finished") and folder.read() != wrecked
            if finished or any(map(self._shows, _FINAL)):
                break
        self._wrecked = None

    def _command(self, asks, kind="command"):
        answer = self._pick(self._answers) if asks else ""
        deed = self._record.deed(self._errand, kind, answer, self._workspace / "runs")
        return deed, f"echo x >> runs/{deed.mark}; sleep 0.2" + "; rm -rf none" * asks

    def _pick(self, weights):
        return self._chance.choices(list(weights), list(weights.values()))[0]

    async def _say(self, more=""):
        note = self._record.note(self._errand)
        note.event = await self._chat.say(self._user, f"say {note.tag}\n{more}".strip())
        return note

    def _new(self):
        return self._screen[self._seen :]

    def _shows(self, text):
        return any(text in message.text for message in self._new())

    def _cards(self):
        return [message for message in self._screen[-30:] if "Allow once" in message.buttons]

    def _is_quiet(self):
        """So that one errand's late words are not taken for the next one's."""
        try:
            return not self._world.query(_BUSY, f'"{self._user}"'.encode(), self._user)
        except StoreError:
            return False

    async def _until(self, condition, press=True):
        while True:
            self._read_answers()
            if condition():
                await asyncio.sleep(0.05)  # The screen follows the platform by less than this.
                self._read_answers()
                return
            for card in self._cards() if press else ():
                await self._answer(card)
            await asyncio.sleep(0.1)

    def _read_answers(self):
        waiting = [note for note in self._errand.notes if note.outcome != "answered"]
        for note in waiting:
            if self._shows(f"answer {note.tag}."):
                note.outcome = "answered"
            elif not note.outcome and any(map(self._shows, REPORTS)) and self._is_quiet():
                note.outcome = "reported"

    async def _answer(self, card):
        # A press made while the gateway is down may be lost, so people press again.
        if time.monotonic() < self._pressed.get(card.id, 0) + 2:
            return
        self._pressed[card.id] = time.monotonic()
        if "Roll this back?" in card.text:
            wanted = self._wrecked and not self._wrecked.is_whole
            await self._chat.press(self._user, card, "once" if wanted else "cancel")
            if wanted:
                await self._watch_rollback()
            return
        deed = self._record.deeds[re.search(r"deed\d+x", card.text)[0]]
        if not deed.ledger:  # A connection or relayed call is held until it has its answer.
            self._record.happened("card to leave")
            await asyncio.sleep(self._chance.uniform(0, 0.3))
        if deed.answer == "ignore":
            return
        if deed.answer != "deny" and not deed.approved:
            deed.approved, deed.early = True, bool(deed.answer and deed.times)
        await self._chat.press(self._user, card, deed.answer or "once")
        self._record.happened("press")

    async def _watch_rollback(self):
        """So that a kill can come between the first file and the last."""
        first, deadline = self._wrecked.path / "changed/0", time.monotonic() + 2
        while first.exists() and first.stat().st_size == len("gone\n"):
            if time.monotonic() > deadline:
                return
            await asyncio.sleep(0.002)
        self._record.happened("rollback")
