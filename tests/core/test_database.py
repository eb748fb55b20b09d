import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from core.database import connect, transaction
from gateway.services.cron import jobs
from tests.harness import make_world
from tests.support import ROOT, cli

FIXTURES = sorted(Path(__file__).with_name("databases").glob("*.sql"))


def load(fixture, home):
    with closing(sqlite3.connect(home.database)) as db:
        db.executescript(fixture.read_text())


def test_this_version_has_a_fixture():
    newest = max((ROOT / "core/migrations").glob("*.sql")).name[:3]
    assert FIXTURES[-1].stem == newest, "run: python -m tests.core.databases.regenerate"


@pytest.mark.parametrize("fixture", FIXTURES, ids=lambda path: path.stem)
async def test_a_database_of_each_version_is_upgraded_and_carries_on(home, fixture):
    load(fixture, home)
    async with make_world(home, "telegram") as world:
        with transaction(home) as db:
            assert [job.prompt for job in jobs.every(db)] == ["Hello"]
            db.execute("UPDATE inbox SET key = 'old ' || key")  # The stand-in counts from 1 again.
        await world.start()
        await world.chat.say(world.owner, "Which bird?")
        await world.chat.sees(world.owner, "Which bird?")
        assert any("heron" in str(request) for request in world.model.requests)
        await world.chat.say("1005", "Am I paired?")
        await world.chat.sees("1005", "echo: Am I paired?")
        assert (await world.cli("audit", "verify")).returncode == 0


def test_a_database_from_a_newer_version_is_refused_untouched(home):
    with closing(connect(home)) as db:
        db.execute("INSERT INTO migrations VALUES (999)")
    before = home.database.read_bytes()
    result = cli(home, "gateway", "run")
    assert result.returncode == 78 and "newer gatehouse" in result.stderr
    assert home.database.read_bytes() == before


@pytest.mark.parametrize("left", ["state.db", "state.db-wal"])
def test_a_lost_database_is_not_taken_for_a_new_one(home, left):
    (home.path / left).touch()
    result = cli(home, "pairing", "list")
    assert result.returncode == 78 and "gatehouse restore" in result.stderr
    assert cli(home, "gateway", "run").returncode == 78
    assert [(path.name, path.stat().st_size) for path in home.path.glob("state.db*")] == [(left, 0)]


def test_an_emptied_database_is_not_backed_up(home):
    home.database.touch()
    assert cli(home, "backup").returncode and not list(home.backups.iterdir())


def test_many_first_starts_at_once_share_one_database(home):
    def write(number):
        with transaction(home) as db:
            db.execute("INSERT INTO imported VALUES (?, '')", (number,))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(write, range(8)))
    with transaction(home) as db:
        assert db.execute("SELECT count(*) FROM imported").fetchone()[0] == 8
    assert list(home.path.iterdir()) == [home.database]


def test_a_database_is_made_where_there_are_no_hard_links(home, monkeypatch):
    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr("os.link", refuse)
    with transaction(home) as db:
        assert db.execute("SELECT count(*) FROM imported").fetchone()[0] == 0
