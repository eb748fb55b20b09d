import time

from hypothesis import given
from hypothesis import strategies as st

from core.database import connect, transaction
from gateway.services import retention
from gateway.services.retention import DAY, prune
from tests.support import until

TABLES = ("history", "inbox", "outbox", "requests", "votes", "cards", "claims")
OPEN = (
    "SELECT 1 FROM inbox WHERE event NOT NULL UNION ALL SELECT 1 FROM outbox WHERE reply NOT NULL"
)


def counts(world):
    return {table: world.query(f"SELECT count(*) FROM {table}")[0][0] for table in TABLES}


async def approve(world, card, user):
    await world.chat.press(user, card, "once")
    await world.chat.sees(user, "exit ")


async def test_everything_old_goes_but_what_an_open_turn_needs(world, monkeypatch):
    monkeypatch.setattr(retention, "BATCH", 2)
    await approve(world, (await world.ask(world.user))[1], world.user)
    job, card = await world.ask()
    await until(lambda: counts(world)["claims"] and len(world.query(OPEN)) == 1)
    log, later = world.audit(), time.time() + 100 * DAY

    await prune(world.gateway.store, 30, later)
    left = counts(world)
    assert left == dict.fromkeys(TABLES, 1) | {"history": 2, "votes": 0, "claims": 0}
    assert world.audit() == log

    await approve(world, card, world.owner)
    await world.idle()
    assert job.runs == 1
    await prune(world.gateway.store, 30, later)
    assert not any(counts(world).values())


async def test_a_running_commands_claim_is_kept(world):
    await world.chat.say(world.owner, "run: sleep 60")
    await until(lambda: counts(world)["claims"])
    await prune(world.gateway.store, 1, time.time() + 100 * DAY)
    assert counts(world)["claims"] == 1


async def test_a_redelivery_is_recognised_however_short_the_retention(world):
    first = await world.chat.say(world.owner, "once")
    await world.chat.sees(world.owner, "echo: once")
    await world.idle()
    await prune(world.gateway.store, 0.001, time.time() + 8 * DAY)
    assert counts(world)["history"] == 0
    await world.chat.redeliver(first)
    await world.chat.say(world.owner, "next")
    await world.chat.sees(world.owner, "echo: next")
    assert len(world.model.requests) == 2


async def test_setting_it_takes_effect_without_a_restart(world):
    with transaction(world.home) as db:
        db.execute("INSERT INTO history VALUES (1, 'c', 't', 0, '{}', 0, NULL)")
        db.execute("INSERT INTO conversations VALUES ('c', 'chosen', 'what was said', 1)")
    await world.chat.say(world.owner, "recent")
    await world.chat.sees(world.owner, "echo: recent")
    assert counts(world)["history"] == 3
    world.configure(gateway={"retention_days": 30})
    await until(lambda: counts(world)["history"] == 2)
    assert world.query("SELECT model, summary FROM conversations") == [("chosen", "")]


async def test_the_consoles_chat_is_pruned_but_for_its_newest_and_unhandled_messages(home, store):
    with transaction(home) as db:
        db.executemany(
            "INSERT INTO console_messages VALUES (?1, ?1, ?1, 0, 1, '', ?2, '', NULL)",
            [(1, None), (2, "unhandled"), (3, None)],
        )
    assert await prune(store, 30, time.time()) == 1
    assert (
        store.peek(lambda db: db.execute("SELECT min(id) FROM console_messages").fetchone()[0]) == 2
    )


def test_history_goes_oldest_first_and_in_whole_turns(home, monkeypatch):
    monkeypatch.setattr(retention, "BATCH", 3)
    db = connect(home)

    @given(st.lists(st.integers(1, 5), max_size=8), st.integers(0, 40))
    def check(lengths, before):
        turns = [str(turn) for turn, length in enumerate(lengths) for _ in range(length)]
        db.execute("BEGIN")
        db.executemany(
            "INSERT INTO history VALUES (NULL, 'c', ?, 0, '', ?, NULL)",
            [(turn, at) for at, turn in enumerate(turns)],
        )
        while retention._forget_oldest(db, "c", before):
            continue
        left = [turn for (turn,) in db.execute("SELECT turn FROM history ORDER BY id")]
        db.rollback()
        assert left == [turn for turn in turns if turn in turns[before:]]

    check()
    db.close()
