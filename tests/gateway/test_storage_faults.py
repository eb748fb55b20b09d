"""The real program, on a disk that takes no more and on a damaged database."""

import resource
import sqlite3
from contextlib import closing

import pytest

from tests.harness import make_world
from tests.support import until


@pytest.fixture
async def world(home):
    async with make_world(home, "telegram") as world:
        yield world


def limit_files(world, size):
    resource.prlimit(world.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


async def test_nothing_runs_on_a_full_disk_and_nothing_is_lost(world):
    await world.spawn(PYTHONDONTWRITEBYTECODE="1")  # A size limit would cut those short.
    job, card = await world.ask()
    world.model.hold()
    await world.chat.say(world.user, "run: echo x >> unasked")
    await until(lambda: world.model.held)
    # The journal can grow no further. The logs are far smaller, so they still can.
    limit_files(world, world.home.database.with_name("state.db-wal").stat().st_size)
    world.model.release()
    await world.chat.sees(world.user, "Check that the disk has free space")
    said = len(world.output)
    await world.chat.press(world.owner, card, "once")
    await until(lambda: world.output[said:].count("free space") >= 3, lambda: world.output)
    assert world.query("SELECT state FROM requests") == [("pending",)]
    assert job.runs == 0 and not world.query("SELECT 1 FROM claims")

    limit_files(world, resource.RLIM_INFINITY)
    await world.chat.sees(world.owner, "exit 0")
    await world.chat.sees(world.user, "exit 0")
    assert job.runs == 1
    assert (await world.cli("audit", "verify")).returncode == 0


@pytest.mark.parametrize("table", ["migrations", "requests", "claims"])
async def test_a_damaged_database_approves_nothing_and_says_what_to_do(world, table):
    await world.start()
    job, card = await world.ask()
    await world.stop()
    with closing(sqlite3.connect(world.home.database)) as db:
        (page,) = db.execute(
            "SELECT rootpage FROM sqlite_master WHERE name = ?", [table]
        ).fetchone()
        (size,) = db.execute("PRAGMA page_size").fetchone()
    with world.home.database.open("r+b") as file:
        file.seek((page - 1) * size)
        file.write(b"\xff" * size)

    await world.chat.press(world.owner, card, "once")
    await world.spawn(wait=False)
    await until(lambda: "gatehouse restore" in world.output, lambda: world.output)
    assert job.runs == 0
    assert world.process.returncode in (None, 78)
