"""Time History and Overview at a million audit entries: `python -m bench.console [N]`.

Times are by the clock, from a client's request to the last byte of a real gateway's answer.
"""

import asyncio
import itertools
import statistics
import sys
import tempfile
import time
from pathlib import Path

from bench.audit import START, YEAR, fill
from core import audit
from core.database import transaction
from core.home import Home
from gateway.services.console.story import index
from tests.console.support import signed_in
from tests.harness import make_world


def day(share):
    return time.strftime("%Y-%m-%d", time.gmtime(START + YEAR * share))


# The person and the rule are each in half of the entries, and the outcome is in the other half.
FILTERS = {
    "person": "telegram:1",
    "rule": "rule-0",
    "outcome": "denied",
    "since": day(0.05),
    "until": day(0.95),
}
# In no entry, in one, in every one, and the start of a word that is in every one.
WORDS = ("absent", "build/4242", "make all", "bui")
_OF_A_CARD = (
    ("request", "asked"),
    ("vote", "once"),
    ("decision", "approved"),
    ("run", "claimed"),
    ("result", "exited"),
)


def fill_with_turns(home, entries):
    """The last tenth is whole turns, each with a card, spread over the last month."""
    fill(home, entries - (turns := entries // 50) * 5)
    with transaction(home) as db:
        for number in range(turns):
            about = {
                "now": time.time() - 29 * 86_400 * (1 - number / turns),
                "person": f"telegram:{number % 20}",
                "subject": f"rm -rf build/{number % 500} && make all",
                "rules": [f"rule-{number % 30}"],
                "details": {"kind": "command", "turn": f"t{number}", "request": f"r{number}"},
            }
            for event, outcome in _OF_A_CARD:
                audit.record(db, event, outcome=outcome, **about)
    began = time.process_time()
    with transaction(home) as db:
        while any(index.missing(db)):
            index.extend(db)
    print(f"Indexing: {(time.process_time() - began) / entries * 1e6:.0f} us an entry")


async def timed(client, page, queries):
    """For each query, the median of three."""
    found = []
    for query in queries:
        times = []
        for _ in range(3):
            began = time.perf_counter()
            await client.get(page, **query)
            times.append((time.perf_counter() - began) * 1e3)
        found.append((statistics.median(times), str(query)))
    found.sort()
    return (
        f"median {found[len(found) // 2][0]:.0f} ms, slowest {found[-1][0]:.0f} ms {found[-1][1]}"
    )


async def measure(home):
    filters = [
        {name: FILTERS[name] for name in names}
        for size in range(len(FILTERS) + 1)
        for names in itertools.combinations(FILTERS, size)
    ]
    async with make_world(home, "telegram") as world:
        await world.spawn()
        client = await signed_in(world)
        for label, page, queries in (
            ("Turns", "history", filters),
            ("Plain log", "history", [each | {"view": "log"} for each in filters]),
            ("With words", "history", [each | {"q": q} for each in filters for q in WORDS]),
            ("Overview", "overview", [{"days": days} for days in (7, 30, 90)]),
        ):
            print(f"{label}:", await timed(client, page, queries))
        await client.get("chain")
        print("Turns, while the chain is checked:", await timed(client, "history", filters))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        home = Home(Path(folder, ".gatehouse"))
        fill_with_turns(home, int(sys.argv[1]) if sys.argv[1:] else 10**6)
        asyncio.run(measure(home))
