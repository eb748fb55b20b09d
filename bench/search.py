"""Time the search of past conversations at a million entries: `python -m bench.search [ENTRIES]`.

Each search opens its own connection, as the gateway's do. It fails if one takes 100 ms.
"""

import itertools
import random
import sqlite3
import statistics
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from agent import history, sessions
from agent.history import Row
from agent.models.base import Entry
from agent.past import index, words
from core.database import transaction
from core.home import Home
from core.people import Chat, Conversation

TARGET_MS = 100
VOCABULARY = [f"w{rank}" for rank in range(50_000)]
ZIPF = list(itertools.accumulate(1 / rank for rank in range(1, len(VOCABULARY) + 1)))
ASKERS = {
    "owns 80%": Conversation(Chat("slack", "U1"), "U1"),
    "owns 80%, in a channel": Conversation(Chat("slack", "C1", "1.0"), "U1"),
    "owns the oldest 20": Conversation(Chat("slack", "U2"), "U2"),
    "owns 0.02%": Conversation(Chat("slack", "U500"), "U500"),
}
SEARCHES = {
    "a word in every entry": "the",
    "a rare word": "w40000",
    "a word in none": "heron",
    "eight common words": "the w0 w1 w2 w3 w4 w5 w6",
    "two common words that never meet": "left right",
    "two common words, joined by a dash": "w0-the",
    "one Chinese character": "的",
    "a Chinese word": "北京大学",
}


def conversation(number, pick):
    """Of the hundred entries that begin here."""
    if pick.random() < 0.8:
        chat = Chat("slack", pick.choice(["U1", "U1", "U1", "C1"]), f"{number}.0")
        return Conversation(chat, "U1").key
    return None


def fill(home, entries):
    pick = random.Random(0)
    with transaction(home) as db:
        for number in range(entries):
            if number % 100 == 0:
                busy = conversation(number, pick)
            other = "U2" if number < 20 else f"U{pick.randrange(3, 1003)}"
            key = busy if busy and number >= 20 else Conversation(Chat("slack", other), other).key
            said = ["the", *pick.choices(VOCABULARY, cum_weights=ZIPF, k=20)]
            said.append(("left", "right", "我的北京大学", "")[pick.randrange(4)])
            history.append(
                db, key, Row(f"t{number // 2}", 0, Entry("user", " ".join(said))), number
            )


def build_index(home):
    with transaction(home) as db:
        while index.is_behind(db):
            db.execute("SAVEPOINT batch")  # Each ends a segment, as the gateway's commits do.
            index.extend(db)
            db.execute("RELEASE batch")


def milliseconds(home, work, *args, **kwargs):
    times = []
    for _ in range(5):
        began = time.perf_counter()
        with closing(sqlite3.connect(home.database)) as db:
            work(db, *args, **kwargs)
        times.append((time.perf_counter() - began) * 1e3)
    return statistics.median(times)


def main(entries):
    with tempfile.TemporaryDirectory() as folder:
        home = Home(Path(folder))
        fill(home, entries)
        size, began = home.database.stat().st_size, time.process_time()
        build_index(home)
        print(f"indexing: {(time.process_time() - began) / entries * 1e6:.0f} us each")
        grown = home.database.stat().st_size - size
        print(f"size: {size / entries:.0f} bytes each, and {grown / entries:.0f} in the index")
        slowest = 0
        for who, asker in ASKERS.items():
            print(f"{who}: list {milliseconds(home, sessions.seen_from, asker):.1f} ms")
            for what, query in SEARCHES.items():
                took = milliseconds(home, index.search, asker, words.terms(query), before=2**62)
                slowest = max(slowest, took)
                print(f"  {took:6.1f} ms  {what}")
    print(f"slowest search: {slowest:.1f} ms")
    return slowest >= TARGET_MS


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else 1_000_000))
