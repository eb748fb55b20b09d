"""The way back from a damaged database."""

import sqlite3
from contextlib import closing

import pytest
from click.testing import CliRunner

from agent import history
from agent.models.base import Entry
from core import audit, database
from gatehouse.program import cli
from gateway.runtime import lock
from tests.harness import make_world


def repair(*words, input=""):
    done = CliRunner().invoke(cli, ["repair", *words], input)
    return f"{done.output}{done.exception or ''}"


def zero(home, page):
    with home.database.open("r+b") as file:
        file.seek((page - 1) * 4096)
        file.write(bytes(4096))


def zero_root(home, name):
    with closing(sqlite3.connect(home.database)) as db:
        (page,) = db.execute("SELECT rootpage FROM sqlite_master WHERE name = ?", [name]).fetchone()
    zero(home, page)


def fill(home):
    with database.transaction(home) as db:
        for number in range(500):
            audit.record(db, "decision", now=1, subject=f"subject-{number:03}.", rules=["a rule"])


def test_only_the_rows_of_a_bad_page_are_lost(home):
    fill(home)
    content = home.database.read_bytes()
    pages = {content.rindex(b"subject-%d." % number) // 4096 for number in (150, 400)}
    lost = sum(content[page * 4096 :][:4096].count(b"subject-") for page in pages)
    for page in pages:
        zero(home, page + 1)
    assert f"audit is damaged: {500 - lost} row(s)" in repair("-y")
    with database.reading(home) as db:
        database.check(db, home.database)
        assert audit.search(db, limit=1)[0].event == "repair"
        with pytest.raises(audit.Tampered, match="is missing"):
            audit.verify(db)


@pytest.mark.parametrize("kept", [700, 2000, 3500])
def test_a_page_that_was_half_written_loses_only_its_garbled_rows(home, kept):
    with database.transaction(home) as db:
        for number in range(60):
            audit.record(db, "decision", now=1, rules=["r" * 300], details={"n": f"entry-{number}"})
            row = history.Row("turn", number, Entry("user", f"{'x' * 300} said-{number}"))
            history.append(db, "chat", row, 1)
    content = home.database.read_bytes()
    with home.database.open("r+b") as file:
        for mark in (b"entry-58", b"said-58"):
            file.seek(content.rindex(mark) // 4096 * 4096 + kept)
            file.write(bytes(4096 - kept))
    said = repair("-y")
    assert "audit is damaged" in said and "history is damaged" in said and "Repaired" in said
    with database.reading(home) as db:
        assert 45 < len(audit.search(db, event="decision", limit=100)) < 60
        assert 45 < len(history.load(db, "chat").rows) < 60


@pytest.mark.parametrize("name", ["audit_by_person", "audit_rules", "migrations"])
def test_what_is_derived_is_rebuilt_with_nothing_lost(home, name):
    fill(home)
    zero_root(home, name)
    assert "Nothing was lost" in repair("-y")
    with database.reading(home) as db:
        assert audit.verify(db).id == 501


def test_nothing_changes_unless_it_can_be_done_and_is_wanted(home):
    fill(home)
    zero_root(home, "claims")
    before = home.database.read_bytes()
    assert "will be cancelled" in repair(input="n\n")
    with lock.hold(lock.gateway_lock(home)):
        assert "Stop it first" in repair("-y")
    assert home.database.read_bytes() == before
    zero(home, 1)
    assert "gatehouse restore" in repair("-y")


@pytest.mark.slow
@pytest.mark.parametrize(("table", "state"), [("history", "pending"), ("claims", "cancelled")])
async def test_a_repaired_home_answers_again_and_repeats_nothing(home, table, state):
    async with make_world(home, "telegram") as world:
        await world.start()
        job, _ = await world.ask()
        await world.stop()
        zero_root(home, table)
        damaged = home.database.read_bytes()
        assert f"{table} is damaged" in (await world.cli("repair", "-y")).stdout
        assert next(home.backups.glob("before-repair-*/state.db")).read_bytes() == damaged
        assert world.query("SELECT state FROM requests") == [(state,)]
        await world.start()
        await world.chat.say(world.user, "run: echo $((6 * 7))")
        await world.chat.sees(world.user, "42")
        assert job.runs == 0 and (await world.cli("audit", "verify")).returncode == 0
