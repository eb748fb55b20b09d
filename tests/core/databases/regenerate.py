"""Writes this version's fixture: `python -m tests.core.databases.regenerate`.

Run it for each release that adds a migration. Never change a released version's fixture.
"""

import asyncio
import os
import tempfile
import time
from pathlib import Path

from core.database import reading, transaction
from core.home import Home
from core.people import Person
from gateway.services.cron import jobs, schedule
from pairing import codes
from tests.harness import make_world


async def live(home):
    """Leaves history, a grant, a paired user, a job and an open card."""
    async with make_world(home, "telegram") as world:
        await world.start()
        await world.chat.say(world.owner, "Remember the heron.")
        _, card = await world.ask(world.user)
        await world.chat.press(world.user, card, "session")
        await world.chat.sees(world.user, "exit ")
        await world.idle()
        with transaction(home) as db:
            now = time.time()
            offer = codes.request(db, Person("telegram", "1005"), now)
            codes.approve(db, "telegram", offer.code, by="terminal:cli", now=now)
            jobs.add(db, jobs.Job(prompt="Hello", schedule=schedule.parse("@yearly", "", now)), now)
        await world.ask(world.other)


def main():
    with tempfile.TemporaryDirectory() as folder:
        os.environ.clear()
        os.environ.update(HOME=folder, PATH=os.defpath)
        home = Home(Path(folder, ".gatehouse"))
        home.create()
        asyncio.run(live(home))
        with reading(home) as db:
            (version,) = db.execute("SELECT max(number) FROM migrations").fetchone()
            db.row_factory = None
            path = Path(__file__).with_name(f"{version:03}.sql")
            # A virtual table's rows are in the dump twice, and only its own tables' can be loaded.
            virtual = ('INSERT INTO "history_index" ', 'INSERT INTO "audit_index" ')
            lines = (line for line in db.iterdump() if not line.startswith(virtual))
            path.write_text("\n".join(lines) + "\n")
    print(path)


if __name__ == "__main__":
    main()
