import asyncio
import sqlite3

import pytest

from core import database
from core.errors import StoreError
from tests.support import until


def put(db, key):
    db.execute("INSERT INTO claims VALUES (?, 0)", (key,))
    if key == "bad":
        raise ValueError(key)
    return key


def keys(db):
    return [key for (key,) in db.execute("SELECT call FROM claims")]


async def test_a_failed_write_takes_nothing_else_in_its_batch_with_it(store):
    heard = []

    def work(db, key):
        store.after_commit(lambda: heard.append(key))
        return put(db, key)

    writes = [store.write(work, key) for key in ("a", "bad", "c", "a")]
    first, bad, third, repeat = await asyncio.gather(*writes, return_exceptions=True)
    assert (first, third) == ("a", "c")
    assert isinstance(bad, ValueError) and isinstance(repeat, StoreError)
    assert store.peek(keys) == await store.scan(keys) == heard == ["a", "c"]


async def test_a_change_by_another_process_is_noticed(store, home):
    noticed = []
    store.watch(lambda: noticed.append(store.peek(keys)))
    with database.transaction(home) as db:
        put(db, "outside")
    assert await until(lambda: noticed) == [["outside"]]


async def test_a_full_disk_is_named_and_keeps_nothing(store):
    await store.write(lambda db: db.execute("PRAGMA max_page_count = 1").fetchall())
    with pytest.raises(StoreError, match="free space"):
        await store.write(put, "x" * 100_000)
    assert store.peek(keys) == []


def test_commits_survive_power_loss(home):
    with database.reading(home) as db:
        assert db.execute("PRAGMA journal_mode").fetchone()[0] == "wal"
        assert db.execute("PRAGMA synchronous").fetchone()[0] == 2


def test_a_newer_database_is_refused_untouched(home):
    with database.transaction(home) as db:
        db.execute("INSERT INTO migrations VALUES (999)")
    before = home.database.read_bytes()
    with pytest.raises(StoreError, match="newer gatehouse"):
        database.connect(home)
    assert home.database.read_bytes() == before


def test_a_damaged_database_is_an_error(home):
    home.database.write_bytes(b"not a database" * 100)
    with pytest.raises(StoreError, match="damaged") as caught:
        database.connect(home)
    assert isinstance(caught.value.__cause__, sqlite3.DatabaseError)
