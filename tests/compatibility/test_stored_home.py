"""A home that release 0.1.0 stored opens whole. `record.py` says what happened in it."""

import json
import sqlite3
import tarfile
import time
from contextlib import closing
from pathlib import Path

import pytest

from core.home import Home
from tests.harness import make_world
from tests.standins.chat import BotMessage
from tests.support import until

RELEASE = Path(__file__).with_name("0.1.0")
FACTS = json.loads((RELEASE / "facts.json").read_text())
# As if no time had passed since, so that nothing has run out.
_AGES = (
    "UPDATE requests SET created_at = created_at + :age",
    "UPDATE requests SET deadline = deadline + :age, due = due + :age",
    "UPDATE session_grants SET granted_at = granted_at + :age",
    "UPDATE inbox SET received_at = received_at + :age",
    "UPDATE outbox SET queued_at = queued_at + :age, delivered_at = delivered_at + :age",
    "UPDATE history SET created_at = created_at + :age",
)


def unpack(world, home):
    """Write the stored files, with the test's own folder and stand-ins for the recorded ones."""

    def here(text):
        text = text.replace("MODEL_URL", world.model.url).replace("TELEGRAM_URL", world.chat.url)
        return text.replace(FACTS["folder"], str(world.workspace.parent))

    home.create()
    home.config.write_text(here((RELEASE / "config.yaml").read_text()))
    home.env.write_text((RELEASE / "env").read_text())
    lines = (RELEASE / "state.sql").read_text().splitlines(keepends=True)
    script = "".join(x if x.startswith('INSERT INTO "audit"') else here(x) for x in lines)
    with closing(sqlite3.connect(home.database)) as db, db:
        db.executescript(script)
        for statement in _AGES:
            db.execute(statement, {"age": time.time() - FACTS["at"]})


@pytest.fixture
async def world(home):
    """Not started. `world.open_card` is in the owner's chat, and asks about `world.open_job`."""
    async with make_world(home, "telegram") as world:
        world.open_card, world.open_job = BotMessage(**FACTS["card"]), world.job()
        world.chat.carry_on_from(world.open_card)
        yield world


async def outcome(world, user, command):
    """What the gate makes of a command. A request that it opens is denied."""
    await world.chat.say(user, f"run: {command}")
    entry = await until(
        lambda: next((e for e in world.audit(since=world.began) if e.subject == command), None)
    )
    if entry.event == "request":
        await world.chat.press(user, await world.card(user, command), "deny")
    await world.idle()
    return "asked" if entry.event == "request" else entry.outcome


async def check_what_lasts(world):
    """History, the pairing, the Always grant, the job and the audit log."""
    chat, paired = world.chat, world.stranger
    await chat.say(world.other, "Which bird?")
    await chat.sees(world.other, "echo: Which bird?")
    assert "Remember the heron." in str(world.model.requests[-1])

    await chat.say(chat.user(8), "Am I paired?")
    await chat.sees(chat.user(8), "code")
    await chat.say(paired, "Am I paired?")
    await chat.sees(paired, "echo: Am I paired?")

    (doomed := world.workspace / "build/old").mkdir(parents=True)
    assert await outcome(world, world.owner, "rm -rf build/*") == "allowed"
    assert not doomed.exists()
    assert await outcome(world, world.owner, "rm -rf build/x src") == "asked"

    [(job,)] = world.query("SELECT id FROM jobs WHERE state = 'scheduled'")
    await chat.say(paired, f"/cron run {job}")
    await until(lambda: world.query("SELECT 1 FROM runs WHERE outcome NOT NULL"))
    await world.idle()
    assert "Water the plants" in str(world.model.requests[-1])
    assert "echo: " in chat.history(paired)[-1].text and "Water" in chat.history(paired)[-1].text

    assert (await world.cli("audit", "verify")).returncode == 0
    assert "NOTE=kept" in world.home.env.read_text()


async def test_a_released_home_carries_on_where_it_stopped(world, home):
    unpack(world, home)
    world.began = time.time()
    await world.start()
    assert world.open_job.runs == 0
    await world.chat.press(world.owner, world.open_card, "once")
    await world.chat.sees(world.owner, "exit 0")
    await world.idle()
    assert world.open_job.runs == 1 and not world.open_card.buttons

    assert await outcome(world, world.user, "rm -rf another") == "allowed"  # Their Session grant.
    assert await outcome(world, world.other, "rm -rf a third") == "asked"
    await check_what_lasts(world)


async def test_a_released_backup_restores_all_but_what_was_in_progress(world, tmp_path):
    unpack(world, stored := Home(tmp_path / "stored"))
    backup, path = FACTS["backup"], tmp_path / "backup.tar.gz"
    with tarfile.open(path, "w:gz", pax_headers=backup["headers"]) as archive:
        for name, mode in backup["modes"].items():
            (stored.path / name).chmod(mode)
            archive.add(stored.path / name, name)
    done = await world.cli("restore", "--yes", str(path))
    assert done.returncode == 0, done.stderr
    world.began = time.time()
    await world.start()
    await world.chat.press(world.owner, world.open_card, "once")
    assert await outcome(world, world.user, "rm -rf another") == "asked"
    await check_what_lasts(world)
    assert world.open_job.runs == 0
