"""Whether a reply slows with age, open cards or a flood, and whether anything leaks."""

import argparse
import asyncio
import re
import time
import urllib.request
from collections import Counter

import msgspec

from agent.models.base import Entry
from bench.outside import outside_of
from bench.stage import CROWD, count, crowded_world, descendants, mebibytes, namespaces
from core import audit
from core.database import transaction
from tests.support import until

MILLION = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 1000000) "


def fill(home):
    """A million handled messages, with their replies, history, claims and audit rows."""
    entry, now = msgspec.json.encode(Entry("user", "an old message " * 5)), time.time()
    with transaction(home) as db:
        for statement, values in (
            ("inbox (platform, key, received_at) SELECT 'telegram', hex(randomblob(8)), ?", [now]),
            (
                "outbox (tag, platform, chat, thread, queued_at)"
                " SELECT 'message-' || i || '/0', 'telegram', i % 5000, '', ?",
                [now],
            ),
            (
                "history (conversation, turn, step, entry, created_at)"
                " SELECT 'telegram:old' || (i % 5000), i, 0, ?, ?",
                [entry, now],
            ),
            ("claims SELECT 'message-' || i || '/1/0', ?", [now]),
        ):
            db.execute(f"{MILLION} INSERT INTO {statement} FROM n", values)
        db.execute("UPDATE history_indexed SET last = 1000000")  # As a gateway that made them has.
        for number in range(1_000_000):
            audit.record(db, "decision", now=now, person=f"telegram:{number % 5000}", subject="ls")
        db.execute("INSERT INTO audit_index_turns SELECT id, '#' || id, NULL FROM audit")


async def age(options):
    """Two gateways take turns, so that a busy machine slows both alike."""
    async with crowded_world() as fresh, crowded_world() as old:
        await asyncio.to_thread(fill, old[0].home)
        for world, _ in (fresh, old):
            await world.spawn()
        await compare("a million old messages", fresh, old)


async def cards(options):
    async with crowded_world() as idle, crowded_world() as busy:
        world, _ = busy
        waiting = [world.chat.user(number) for number in range(1000, 3000)]
        allowed = world.config["platforms"]["telegram"]["allow_from"] + waiting
        world.configure(platforms={"telegram": {"allow_from": allowed}})
        for each, _ in (idle, busy):
            await each.spawn()
        for start in range(0, len(waiting), 100):
            for user in waiting[start : start + 100]:
                await world.chat.say(user, "run: rm -r nothing")
            await until(
                lambda n=start + 100: sum(bool(m.buttons) for m in world.chat.messages) >= n
            )
        await compare("2,000 open cards", idle, busy)
        for name, (each, _) in (("none", idle), ("2,000", busy)):
            print(f"  with {name}: {resources(each)}")


async def flood(options):
    async with crowded_world() as calm, crowded_world() as flooded:
        world, _ = flooded
        for each, _ in (calm, flooded):
            await each.spawn()

        async def strangers():
            began = time.monotonic()
            for number in range(500 * 60):
                await asyncio.sleep(max(0, began + number / 500 - time.monotonic()))
                await world.chat.say(world.chat.user(100_000 + number), "let me in")

        sending = asyncio.create_task(strangers())
        await compare("500 strangers a second", calm, flooded)
        sending.cancel()
        print(f"  log: {(world.home.logs / 'gateway.log').stat().st_size:,} bytes")


async def soak(options):
    """Each reading is taken at rest, so that what is in use does not hide what has leaked."""
    done = Counter()
    async with (
        crowded_world() as (world, clock),
        outside_of(world, lambda word: done.update([word])) as outside,
    ):
        world.configure(checkpoints={"enabled": True}, terminal={"allowed_hosts": [outside.host]})
        await world.spawn(PATH=outside.path)
        orders = [
            "run: date +%N > changed",
            f"run: {outside.connection('connections')}",
            'tool: terminal {"command": "true", "background": true}',
        ]
        relayed = f"run: {outside.relayed('relayed', 'look')}"

        async def person(user, until_time):
            while time.monotonic() < until_time:
                done["messages"] += 1
                order = relayed * (user == world.owner)
                if not order and done["messages"] % 10 == 0:
                    order = orders[done["messages"] // 10 % len(orders)]
                done["commands"] += bool(order)
                await clock.round_trip(user, f"\n{order}".rstrip())
                await asyncio.sleep(2)

        users = [world.owner, *map(world.chat.user, CROWD[:49])]
        for tenth in range(1, 11):
            pause = time.monotonic() + 6 * options.minutes
            await asyncio.gather(*(person(user, pause) for user in users))
            await until(lambda: not world.query("SELECT 1 FROM background"))
            await world.idle()
            await asyncio.sleep(2)
            pid, minute = world.process.pid, tenth * options.minutes / 10
            below = descendants(pid)
            size = sum(map(mebibytes, below))
            held = f"{namespaces(pid)} namespaces, {len(below)} processes of {size:.0f} MiB"
            print(f"minute {minute:g}: {resources(world)}, {held}", flush=True)
        print(", ".join(f"{number:,} {what}" for what, number in done.items()))


async def compare(what, usual, strained):
    rounds = [
        [await clock.median_ms(world.owner, 20) for world, clock in (usual, strained)]
        for _ in range(7)
    ]
    before, after = (sorted(column)[3] for column in zip(*rounds, strict=True))
    print(f"{what}: reply p50 {after:.1f} ms against {before:.1f} ms, ratio {after / before:.2f}")


def resources(world):
    pid = world.process.pid
    with urllib.request.urlopen(f"{world.home.url.read_text()}/metrics") as response:
        tasks = re.search(r"^gatehouse_tasks (\d+)", response.read().decode(), re.MULTILINE)[1]
    files, threads = count(pid, "fd"), count(pid, "task")
    return f"{mebibytes(pid):.1f} MiB, {files} open files, {threads} threads, {tasks} tasks"


if __name__ == "__main__":
    runs = {run.__name__: run for run in (age, cards, flood, soak)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+", choices=runs)
    parser.add_argument("--minutes", type=float, default=20, help="of the soak")
    arguments = parser.parse_args()
    for name in arguments.names:
        asyncio.run(runs[name](arguments))
