"""What goes wrong. Each life of the gateway meets some lesser faults, and ends with a kill."""

import asyncio
import json
import sqlite3
from contextlib import closing, suppress

LESSER = {"429": 2, "reset": 1, "lock": 1, "full disk": 1, "clock": 1, "repeat": 6}
#: A kill comes soon after one of these. Left to a clock, few would find the brief ones.
MOMENTS = {
    "start": 2,
    "model": 5,
    "press": 3,
    "card to leave": 3,
    "arrival": 3,
    "rollback": 3,
    "running": 1,
    "steer": 1,
    "split": 1,
    "sub-agent": 1,
}
_RUNNING = "SELECT subject, details FROM open_runs JOIN audit ON audit.id = decision"


class Faults:
    def __init__(self, world, daemon, record, chance):
        self._world, self._daemon, self._record, self._chance = world, daemon, record, chance

    async def one_life(self, moments, lesser):
        chance = self._chance
        moment = self._pick(moments)
        if moment == "start":
            await asyncio.sleep(chance.uniform(0, 1))
        else:
            await self._daemon.connected()
            while lesser and chance.random() < 0.5:
                await self.cause(self._pick(lesser))
            await self._wait_for(moment)
            if moment != "rollback":
                await asyncio.sleep(chance.choice((0, 0.01, 0.05, 0.3)) * chance.random())
        await self.kill(with_children=chance.random() < 0.4)

    async def kill(self, *, with_children):
        self._daemon.must_be_alive()
        await self._daemon.kill(with_children=with_children)
        self._record.tally["fault", "kill"] += 1
        self._record.tally["fault", "of them with its children"] += with_children
        self._note_sends_in_flight()
        self._record.tally.update(("kills that cut", each) for each in set(self._work_in_hand()))
        await self._daemon.start()

    async def cause(self, fault):
        world, chance = self._world, self._chance
        chat, seconds = chance.choice(list(world.chats.values())), chance.uniform(0.2, 1.5)
        self._record.tally["fault", fault] += 1
        if fault == "429":
            chat.throttle(seconds)
        elif fault == "reset":
            chat.outage(seconds)
            self._note_sends_in_flight(chat.platform)
            await asyncio.sleep(seconds)
        elif fault == "lock":
            with closing(sqlite3.connect(world.home.database, 30, check_same_thread=False)) as db:
                await asyncio.to_thread(db.execute, "BEGIN IMMEDIATE")
                await asyncio.sleep(11 if chance.random() < 0.1 else seconds)
        elif fault == "full disk":
            self._daemon.limit_files(16)
            await asyncio.sleep(seconds)
            self._daemon.limit_files(None)
        elif fault == "clock":
            self._daemon.jump_the_clock()
        elif sent := [note for note in list(self._record.notes.values())[-200:] if note.event]:
            for note in chance.sample(sent, min(len(sent), 10)):
                await note.errand.chat.redeliver(note.event)

    def _pick(self, weights):
        return self._chance.choices(list(weights), list(weights.values()))[0]

    async def _wait_for(self, moment):
        with suppress(TimeoutError):
            async with asyncio.timeout(20 if moment == "arrival" else self._chance.uniform(1, 6)):
                await self._record.next(moment)

    def _work_in_hand(self):
        query = self._world.query
        for subject, details in query(_RUNNING):
            tool = json.loads(details).get("tool")
            if tool in ("rollback", "delegate"):
                yield {"rollback": "a rollback", "delegate": "sub-agents"}[tool]
            else:
                yield "a relayed call" if subject.startswith("courier") else "a command"
        for (call,) in query("SELECT call FROM requests WHERE state IN ('pending', 'approved')"):
            kinds = {"connection": "a network card", "relay": "a relay's card"}
            yield kinds.get(call.partition("-")[0], "another card")
        for table, what in (("parts", "a split message"), ("background", "a background command")):
            if query(f"SELECT 1 FROM {table}"):
                yield what
        steered = (e for e in self._record.errands[-200:] if e.open and e.plan == "steer")
        if any(len(errand.notes) > 1 and not errand.notes[1].outcome for errand in steered):
            yield "a steered turn"

    def _note_sends_in_flight(self, only=None):
        unsent = "SELECT DISTINCT platform, chat FROM outbox WHERE reply IS NOT NULL"
        for platform, user in self._world.query(unsent):
            if only in (None, platform):
                theirs = (e for e in reversed(self._record.errands) if e.chat.platform == platform)
                # Its person may have seen the reply and moved on, so the one before counts too.
                for errand, _ in zip((e for e in theirs if e.user == user), "12", strict=False):
                    errand.in_flight += 1
