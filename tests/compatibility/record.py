"""Records what release 0.1.0 offers and stores. It runs on that release's own code:

    mkdir RELEASE && git archive b964382 | tar -x -C RELEASE
    PYTHONPATH=RELEASE .venv/bin/python tests/compatibility/record.py

A released version's files never change. A new release gets a folder of its own.
"""

import asyncio
import json
import os
import re
import shutil
import sqlite3
import tarfile
import time
from contextlib import closing
from pathlib import Path

import offered

from core.home import Home
from tests.harness import make_world
from tests.support import until

OUT = Path(__file__).with_name("0.1.0")
FOLDER = Path("/tmp/released")  # It shows in the audit log, which cannot be edited afterwards.
# The release routes these by hand, so no table lists them.
BY_HAND = (
    *("gateway GET /console/", "gateway POST /console/api/sign-in"),
    *(f"gateway POST /control/{verb}" for verb in ("status", "stop", "restart")),
    *(f"api_server GET {path}" for path in ("/health", "/v1/health", "/v1/models")),
    *("api_server GET /v1/models/gatehouse", "api_server POST /v1/chat/completions"),
    *("webhook GET /health", "webhook POST /webhooks/ci"),
)


async def record_routes(home):
    from gateway.console import site

    async with make_world(home, "telegram") as world:
        servers = offered.open_side_servers(world)
        await world.start()
        servers["gateway"] = world.gateway.http.url
        table = [(r.method, r.resource.canonical) for r in world.gateway.http.app.router.routes()]
        routes = [f"gateway {m} {p.replace('{id}', 'x')}" for m, p in table]
        routes += [f"gateway GET /console/{page}" for page in (*site.PAGES, *site._STATIC)]
        for call in site.Site(world.gateway, None)._routes:
            routes.append("gateway " + call.replace(" ", " /console/api/"))
        routes = sorted({route for route in (*routes, *BY_HAND) if "{" not in route})
        await until(lambda: world.gateway.platforms.links["telegram"].state == "connected")
        lines = [f"{route} {await offered.answer(servers, route)}\n" for route in routes]
    (OUT / "routes.txt").write_text("".join(lines))


async def record_home(home):
    async def run(*words):
        done = await world.cli(*words)
        assert done.returncode == 0, done.stderr

    async def grant(user, command, label):
        await chat.say(user, f"run: {command}")
        await chat.press(user, await world.card(user, command), label)
        await chat.sees(user, "exit 0")
        await world.idle()

    async with make_world(home, "telegram") as world:
        chat = world.chat
        world.configure(platforms={"telegram": {"unauthorized_dm_behavior": "pair"}})
        home.env.write_text("# Keys go here.\nNOTE=kept\n")
        await world.spawn()
        await chat.say(world.other, "Remember the heron.")
        await chat.say(world.stranger, "Let me in.")
        offer = await chat.sees(world.stranger, "code")
        await run("pairing", "approve", "telegram", re.search(r"\b[A-Z2-9]{8}\b", offer.text)[0])
        await chat.say(world.stranger, "/cron add 'every 30d' Water the plants")
        await until(lambda: world.query("SELECT 1 FROM jobs"), lambda: chat.screen(world.stranger))
        await grant(world.user, "rm -rf session", "session")
        await grant(world.owner, "rm -rf build/*", "always")
        await until(lambda: "build" in home.config.read_text())
        _, card = await world.ask()
        await run("backup", str(FOLDER / "backup.tar.gz"))
        await world.kill()

    def standins_named(text):
        return text.replace(world.model.url, "MODEL_URL").replace(chat.url, "TELEGRAM_URL")

    (OUT / "config.yaml").write_text(standins_named(home.config.read_text()))
    shutil.copy(home.env, OUT / "env")
    (OUT / "state.sql").write_text(stored := dump(home.database))
    with tarfile.open(FOLDER / "backup.tar.gz") as archive:
        archive.extractall(FOLDER / "backup", filter="data")
        backup = {"headers": archive.pax_headers, "modes": {m.name: m.mode for m in archive}}
    # The backup is these very files, so they are kept once.
    assert dump(FOLDER / "backup/state.db") == stored
    assert backup["modes"].keys() == {".env", "config.yaml", "state.db"}, backup
    assert all(
        (FOLDER / "backup" / p.name).read_text() == p.read_text() for p in (home.config, home.env)
    )
    facts = {"at": time.time(), "folder": str(FOLDER), "card": vars(card), "backup": backup}
    (OUT / "facts.json").write_text(json.dumps(facts, indent=1) + "\n")


def dump(path):
    def readable(found):
        text = bytes.fromhex(found[1]).decode(errors="surrogateescape")
        return (
            "CAST('{}' AS BLOB)".format(text.replace("'", "''")) if text.isprintable() else found[0]
        )

    with closing(sqlite3.connect(path)) as db:
        return re.sub(r"(?<=[,(])X'(\w+)'", readable, "\n".join(db.iterdump())) + "\n"


def main():
    (OUT / "names.txt").write_text("\n".join(sorted(set(offered.names()))) + "\n")
    for record in (record_routes, record_home):
        FOLDER.mkdir()
        try:
            os.environ.clear()
            os.environ.update(HOME=str(FOLDER), PATH=os.defpath)
            home = Home(FOLDER / ".gatehouse")
            home.create()
            asyncio.run(record(home))
        finally:
            shutil.rmtree(FOLDER)


if __name__ == "__main__":
    main()
