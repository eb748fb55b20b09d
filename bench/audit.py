"""Time the audit log at a million entries: `python -m bench.audit [ENTRIES]`.

Times are CPU time with the file in the page cache, so other work on the machine matters little.
"""

import itertools
import random
import sys
import tempfile
import time
from pathlib import Path

from core import audit
from core.database import reading, transaction
from core.home import Home

START, YEAR = 1_767_225_600, 365 * 86_400
# Each value is common but some pairs never meet, which is the worst case for an index.
FILTERS = {
    "person": "telegram:1",
    "rule": "rule-0",
    "outcome": "denied",
    "event": "approval",
    "since": START + YEAR * 0.05,
    "until": START + YEAR * 0.95,
}


def fill(home, entries):
    pick = random.Random(0)
    with transaction(home) as db:
        for number in range(entries):
            busy = number % 2
            audit.record(
                db,
                "gate" if busy else "approval",
                now=START + YEAR * number / entries,
                person=f"telegram:{1 if busy else pick.randrange(2, 5000)}",
                conversation="telegram:1::1",
                subject=f"rm -rf build/{number} && make all",
                outcome="allowed" if busy else "denied",
                rules=["rule-0" if busy else f"rule-{pick.randrange(1, 150)}"],
                details={"place": "sandbox"},
            )


def seconds(work, *args, **kwargs):
    began = time.process_time()
    work(*args, **kwargs)
    return time.process_time() - began


def main(entries):
    with tempfile.TemporaryDirectory() as folder:
        home = Home(Path(folder))
        print(f"record: {seconds(fill, home, entries) / entries * 1e6:.0f} us each")
        print(f"size: {home.database.stat().st_size / entries:.0f} bytes each")
        with reading(home) as db:
            searches = sorted(
                (seconds(audit.search, db, **{name: FILTERS[name] for name in names}), names)
                for size in range(len(FILTERS) + 1)
                for names in itertools.combinations(FILTERS, size)
            )
            for label, index in (("fastest", 0), ("median", len(searches) // 2), ("slowest", -1)):
                print(f"{label} search: {searches[index][0] * 1e3:.1f} ms {searches[index][1]}")
            for work in (audit.per_day, audit.verify):
                print(f"{work.__name__}: {seconds(work, db) * 1e3:.1f} ms")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1_000_000)
