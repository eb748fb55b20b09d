"""People on three platforms use the real gateway while it is killed and starved.

The seed fixes what people do and which faults come, though not how they interleave.
"""

import argparse
import asyncio
import compileall
import logging
import math
import random
import signal
import sys
from collections import Counter
from contextlib import suppress

from bench.chaos import checks, faults, people
from bench.chaos.daemon import launching
from bench.chaos.model import Model
from bench.chaos.record import Record
from bench.outside import outside_of
from bench.stage import Screens, temporary_world
from core.database import connect
from core.programs import PRIVATE_WORKSPACES
from sandbox.base.folders import safe_name
from tests.harness import PLATFORMS
from tests.support import ROOT, until


def only(weights, names):
    return {name: weight for name, weight in weights.items() if not names or name in names}


def seat_people(world, screens, options):
    """Users and owners take turns, on each platform. The seed says which platform is first."""
    seats, owners, allowed = [], [], {name: {"allow_from": []} for name in PLATFORMS}
    for number in range(options.people):
        chat = world.chats[PLATFORMS[(number + options.seed - 1) % 3]]
        user, is_owner = chat.user(100 + number), number % 2
        key = f"{chat.platform}:{user}"
        allowed[chat.platform]["allow_from"].append(user)
        owners += [key] * is_owner
        private = world.home.path.parent / PRIVATE_WORKSPACES / "profile" / safe_name(key) / "work"
        workspace = world.workspace if is_owner else private
        if plans := only(people.OWNERS_PLANS if is_owner else people.USERS_PLANS, options.plans):
            answers = only(people.ANSWERS, options.answers)
            seats.append(people.Seat(chat, user, screens.of(chat, user), workspace, plans, answers))
    world.configure(
        platforms=allowed,
        approvals={"timeout": 30},
        checkpoints={"enabled": True},
        gateway={"owners": owners, "stale_after": 86400},
    )
    return seats


async def one_round(world, daemon, record, crowd, chance, options):
    """Faults come until there have been enough kills, and then everything may finish."""
    troubles, record.calm = faults.Faults(world, daemon, record, chance), False
    moments, lesser = only(faults.MOMENTS, options.moments), only(faults.LESSER, options.faults)
    await daemon.connected()
    lives = [asyncio.create_task(person.live()) for person in crowd]
    for _ in range(options.kills):
        if not (record.interrupted or any(life.done() for life in lives)):
            await troubles.one_life(moments, lesser)
    record.calm = True
    await daemon.connected()
    with suppress(TimeoutError):
        async with asyncio.timeout(options.patience):
            await asyncio.gather(*lives)
            await until(lambda: not checks.unfinished(world), seconds=math.inf)


def report(world, record):
    tally = record.tally.copy()
    tally.update(("messages", note.outcome or "lost") for note in record.notes.values())
    tally.update(("errands", errand.plan) for errand in record.errands)
    tally.update(("happened", deed.kind) for deed in record.deeds.values() if deed.times)
    refused = (deed for deed in record.deeds.values() if deed.answer in ("deny", "ignore"))
    tally.update(("never approved", deed.kind) for deed in refused)
    tally["seen", "replies repeated"] = sum(n > 1 for n in checks.copies(world).values())
    for heading in dict.fromkeys(heading for heading, _ in tally):
        counts = Counter({name: n for (under, name), n in tally.items() if under == heading})
        print(f"{heading}: {', '.join(f'{name} {n}' for name, n in counts.most_common())}")


async def main(options):
    logging.getLogger("aiohttp.server").disabled = True  # Each kill cuts the stand-ins off.
    for package in ROOT.glob("*/__init__.py"):
        compileall.compile_dir(package.parent, quiet=1)
    record, chance = Record(), random.Random(options.seed)
    async with (
        temporary_world(*PLATFORMS, keep=options.keep) as world,
        outside_of(world, record.arrived) as outside,
        (screens := Screens(world)).following(),
        launching(world, options.sabotage, PATH=outside.path) as daemon,
    ):
        cuts = 0 if options.faults else 0.01
        world.model.answer = Model(world.model, record, random.Random(chance.random()), cuts).answer
        crowd = [
            people.Person(world, record, outside, random.Random(chance.random()), seat)
            for seat in seat_people(world, screens, options)
        ]
        connect(world.home).close()
        await daemon.start()
        asyncio.get_running_loop().add_signal_handler(signal.SIGINT, record.interrupt)
        for _ in range(options.rounds):
            await one_round(world, daemon, record, crowd, chance, options)
            failures = checks.failures(world, record)
            print(
                f"{record.tally['fault', 'kill']} kills, {len(record.notes)} messages", flush=True
            )
            if failures or record.interrupted:
                break
        report(world, record)
        if options.keep:
            for name, chat in world.chats.items():
                shown = "".join(f"--- {m.chat}\n{m.text}\n" for m in chat.messages)
                world.workspace.with_name(f"{name}.txt").write_text(shown)
    for check, cases in failures.items():
        print(f"FAILED: {check}: {len(cases)}, such as {', '.join(cases[:10])}")
    if not failures:
        print("Every check held.")
    return bool(failures)


def parse():
    parser = argparse.ArgumentParser(prog="python -m bench.chaos", description=__doc__)
    add = parser.add_argument
    add("--seed", type=int, default=1)
    add("--rounds", type=int, default=40, help="each ends with the checks; so does Ctrl-C")
    add("--kills", type=int, default=25, help="in each round")
    add("--people", type=int, default=6)
    add("--patience", type=float, default=180, help="seconds to finish in")
    add("--plans", nargs="+", choices=people.OWNERS_PLANS | people.USERS_PLANS, help="only these")
    add("--answers", nargs="+", choices=people.ANSWERS, help="only these")
    add("--moments", nargs="+", choices=faults.MOMENTS, help="kill only at these")
    add("--faults", nargs="+", choices=[*faults.LESSER, "none"], help="only these, besides kills")
    add("--sabotage", nargs=1, default=[], help="a function in sabotage.py, to see a check fail")
    add("--keep", action="store_true", help="keep the home, its logs and what people saw")
    return parser.parse_args()


if __name__ == "__main__":
    sys.exit(asyncio.run(main(parse())))
