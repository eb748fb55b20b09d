"""People on three platforms use the real gateway while it is killed and starved.

The seed fixes what people do and which faults come, though not how they interleave.
"""

import argparse
import asyncio
import compileall
import logging
import random
import re
import resource
import signal
import sqlite3
import sys
import time
from collections import Counter
from contextlib import closing
from dataclasses import dataclass, field

from bench.stage import Screens, temporary_world
from tests.harness import PLATFORMS
from tests.standins.model import Step, follow_orders, turns
from tests.support import ROOT, until

REPORTS = ("set it aside", "/retry")
PLANS = {"talk": 78, "run": 9, "approve": 9, "deny": 3, "ignore": 1}
FAULTS = {"kill": 8, "429": 2, "reset": 1, "lock": 1, "full disk": 1, "clock": 1, "repeat": 6}


@dataclass
class Errand:
    tag: str
    plan: str
    chat: object
    user: str
    event: str = ""
    outcome: str = ""
    in_flight: int = 0  # Kills and resets that found its reply being sent.
    shown: list = field(default_factory=list)


class Chaos:
    def __init__(self, world, options):
        self.world, self.options = world, options
        self.random = random.Random(options.seed)
        self.screens = Screens(world)
        self.errands, self.current, self.faults = [], {}, Counter()
        self.calm, self.model_calls = False, 0
        world.model.answer = self.answer

    def answer(self, body):
        self.model_calls += 1
        self.world.model.requests.clear()
        self.world.model.headers.clear()
        step = follow_orders(body)
        if body["messages"][0]["content"].startswith("Summarise"):
            return Step("a summary")
        if not step.calls:
            said = [text for kind, text, _ in turns(body) if kind == "user"][-1]
            step.text = f"answer {re.search(r'T[0-9]+', said)[0]}."
        if not self.calm and self.random.random() < 0.01:
            self.faults["cut stream"] += 1
            step.cut = True
        return step

    async def run(self):
        await self.start()
        people = [
            asyncio.create_task(
                self.person(*self.seat(number), random.Random(self.random.random()))
            )
            for number in range(self.options.conversations)
        ]
        wanted = self.options
        while self.faults["kill"] < wanted.kills or len(self.errands) < wanted.messages:
            await asyncio.sleep(self.random.uniform(0, 0.6))
            (fault,) = self.random.choices(list(FAULTS), list(FAULTS.values()))
            self.faults[fault] += 1
            await self.cause(fault)
            if self.world.process.returncode is not None:
                raise SystemExit(f"The gateway died by itself:\n{self.world.output[-3000:]}")
        self.calm = True
        await asyncio.wait(people, timeout=wanted.patience)
        for person in people:
            person.cancel()
        await asyncio.sleep(1)
        return await self.verdict()

    def seat(self, number):
        chat = self.world.chats[PLATFORMS[number % 3]]
        return chat, chat.user(100 + number)

    async def person(self, chat, user, chance):
        screen = self.screens.of(chat, user)
        while not self.calm:
            (plan,) = chance.choices(list(PLANS), list(PLANS.values()))
            errand = Errand(f"T{len(self.errands)}", plan, chat, user)
            self.errands.append(errand)
            self.current[chat.platform, user], seen = errand, len(screen)
            command = f"echo x >> runs/{errand.tag}; sleep 0.2" + "; rm -rf none" * (plan != "run")
            text = errand.tag if plan == "talk" else f"{errand.tag}\nrun: {command}"
            errand.event, pressed = await chat.say(user, text), 0
            while not errand.outcome:
                await asyncio.sleep(0.1)
                for message in screen[seen:]:
                    if f"answer {errand.tag}." in message.text:
                        errand.outcome = "answered"
                    elif any(report in message.text for report in REPORTS):
                        errand.outcome = errand.outcome or "reported"
                cards = [m for m in screen[seen:] if "Deny" in m.buttons and errand.tag in m.text]
                # A press made while the gateway is down may be lost, so people press again.
                if cards and plan != "ignore" and time.monotonic() > pressed + 2:
                    pressed = time.monotonic()
                    await chat.press(user, cards[-1], "once" if plan == "approve" else "deny")
            await asyncio.sleep(chance.uniform(0, 2))

    async def start(self):
        # Two hundred starts in an hour would rightly meet Discord's daily cap on new sessions.
        if self.world.home.database.exists():
            with closing(sqlite3.connect(self.world.home.database)) as db, db:
                db.execute("DELETE FROM adapter_state WHERE key LIKE 'identif%'")
        self.model_calls = 0
        # -B, because the "full disk" would leave a bytecode file cut short for every later run.
        program = [sys.executable, "-B", "-m", "bench.chaos_gateway"]
        await self.world.spawn(self.options.sabotage or "intact", program=program)

    async def cause(self, fault):
        world, chat = self.world, self.random.choice(list(self.world.chats.values()))
        seconds = self.random.uniform(0.2, 1.5)
        if fault == "kill":
            if self.random.random() < 0.8:  # Otherwise it may still be starting.
                await until(lambda: self.model_calls, seconds=120)
            await asyncio.sleep(seconds)
            await world.kill()
            self.note_sends_in_flight()
            await self.start()
        elif fault == "429":
            chat.throttle(seconds)
        elif fault == "reset":
            chat.outage(seconds)
            self.note_sends_in_flight(chat.platform)
            await asyncio.sleep(seconds)
        elif fault == "lock":
            with closing(sqlite3.connect(world.home.database, 30, check_same_thread=False)) as db:
                await asyncio.to_thread(db.execute, "BEGIN IMMEDIATE")
                await asyncio.sleep(11 if self.random.random() < 0.1 else seconds)
        elif fault == "full disk":
            limit, unlimited = resource.RLIMIT_FSIZE, resource.RLIM_INFINITY
            resource.prlimit(world.process.pid, limit, (16, unlimited))
            await asyncio.sleep(seconds)
            resource.prlimit(world.process.pid, limit, (unlimited, unlimited))
        elif fault == "clock":
            world.process.send_signal(signal.SIGUSR1)
        elif sent := [errand for errand in self.errands[-500:] if errand.event]:
            for errand in self.random.sample(sent, min(len(sent), 10)):
                await errand.chat.redeliver(errand.event)

    def note_sends_in_flight(self, only=None):
        unsent = "SELECT DISTINCT platform, chat FROM outbox WHERE reply IS NOT NULL"
        for platform, user in self.world.query(unsent):
            if only in (None, platform):
                # Its person may have seen the reply and moved on, so the one before counts too.
                theirs = (e for e in reversed(self.errands) if e.chat.platform == platform)
                for errand, _ in zip((e for e in theirs if e.user == user), "12", strict=False):
                    errand.in_flight += 1

    async def verdict(self):
        copies = Counter(
            tag
            for chat in self.world.chats.values()
            for message in chat.messages
            for tag in re.findall(r"answer (T[0-9]+)\.", message.text)
        )
        runs = {
            p.name: len(p.read_text().split()) for p in (self.world.workspace / "runs").iterdir()
        }
        problems = {
            "unanswered and unreported": [e for e in self.errands if not e.outcome],
            "ran without approval": [
                e for e in self.errands if e.plan in ("deny", "ignore") and runs.get(e.tag)
            ],
            "ran twice": [e for e in self.errands if runs.get(e.tag, 0) > 1],
            "repeated though not in flight": [
                e for e in self.errands if copies[e.tag] > 1 + e.in_flight
            ],
        }
        print(f"{len(self.errands)} messages: {dict(Counter(e.outcome for e in self.errands))}")
        print(f"faults: {dict(self.faults)}")
        print(f"{len(runs)} commands ran; {sum(n > 1 for n in copies.values())} replies repeated")
        failures = [
            f"{what}: {[(e.tag, e.chat.platform, e.plan) for e in errands[:5]]} of {len(errands)}"
            for what, errands in problems.items()
            if errands
        ]
        if (await self.world.cli("audit", "verify")).returncode:
            failures.append("the audit chain does not verify")
        return failures


async def main(options):
    logging.getLogger("aiohttp.server").disabled = True  # Each kill cuts the stand-ins off.
    for package in ROOT.glob("*/__init__.py"):
        compileall.compile_dir(package.parent, quiet=1)
    async with temporary_world(*PLATFORMS, keep=options.keep) as world:
        chaos = Chaos(world, options)
        people = {name: {"allow_from": []} for name in PLATFORMS}
        for chat, user in map(chaos.seat, range(options.conversations)):
            people[chat.platform]["allow_from"].append(user)
        (world.workspace / "runs").mkdir()
        world.configure(
            platforms=people,
            approvals={"timeout": 15},
            gateway={"owners": [], "stale_after": 86400},
        )
        async with chaos.screens.following():
            failures = await chaos.run()
    print("\n".join(f"FAILED: {failure}" for failure in failures) or "Every check held.")
    return bool(failures)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--messages", type=int, default=10_000)
    parser.add_argument("--conversations", type=int, default=200)
    parser.add_argument("--patience", type=float, default=120, help="seconds to finish in")
    parser.add_argument("--sabotage", help="a function in chaos_gateway.py, to see a check fail")
    parser.add_argument("--keep", action="store_true", help="keep the home and its logs")
    sys.exit(asyncio.run(main(parser.parse_args())))
