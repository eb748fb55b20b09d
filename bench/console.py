"""Time the console's History page at a million audit entries: `python -m bench.console [N]`.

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
from core.home import Home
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


async def searches(client):
    """For each combination of filters, the median of three."""
    found = []
    for size in range(len(FILTERS) + 1):
        for names in itertools.combinations(FILTERS, size):
            times = []
            for _ in range(3):
                began = time.perf_counter()
                await client.get("history", **{name: FILTERS[name] for name in names})
                times.append((time.perf_counter() - began) * 1e3)
            found.append((statistics.median(times), names))
    found.sort()
    return (
        f"median {found[len(found) // 2][0]:.0f} ms, slowest {found[-1][0]:.0f} ms {found[-1][1]}"
    )


async def measure(home):
    async with make_world(home, "telegram") as world:
        await world.spawn()
        client = await signed_in(world)
        print("History:", await searches(client))
        await client.get("chain")
        print("While the chain is checked:", await searches(client))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        fill(home := Home(Path(folder, ".gatehouse")), int(sys.argv[1]) if sys.argv[1:] else 10**6)
        asyncio.run(measure(home))
