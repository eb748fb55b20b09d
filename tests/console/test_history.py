"""History as turns, and its search, through their routes."""

import json
import random
import re
import sqlite3
import time
from datetime import UTC, datetime

import pytest

from core.database import transaction
from gateway.services import retention
from gateway.services.console.story import cards, index, search, turns
from tests.checkpoints.chatting import ON, said
from tests.console.logs import log, words
from tests.console.support import signed_in
from tests.harness import make_world
from tests.standins.model import Step
from tests.support import ROOT, cli, until


async def test_a_turn_names_who_asked_who_approved_and_what_came_of_it(world):
    client, command = await signed_in(world), "rm -rf gone; exit 3"
    await world.chat.say(world.user, f"run: {command}")
    await world.card(world.user, command)
    assert f"waiting {command}" in words(await client.get("history"))
    (request,) = await client.waiting()
    await client.post("answer", request=request, choice="once")
    await world.chat.sees(world.user, "exit 3")
    await world.idle()

    page = await client.get("history", q="GONE")
    assert page.count('class="step') == 1 and "claimed" not in page.partition('id="entries"')[2]
    turn = await client.get("history", entry=re.search(r"entry=(\d+)", page)[1])
    for shown in (words(page), words(turn)):
        assert f"Person {world.user} telegram:{world.user}" in shown and f"run: {command}" in shown
        assert re.search(rf"approved {command} Approved once by console:owner\..* exit 3", shown)
    assert "Why it asked: Deletes a folder" in words(turn)


async def test_a_request_is_found_by_its_words_only_while_its_conversation_is_kept(world):
    client = await signed_in(world)
    world.model.script(Step(calls=[("terminal", '{"command": "true"}')]), "Done.")
    await said(world, "Please <b>feed</b> the Heron")
    assert "Please &lt;b&gt;feed" in await client.get("history", q="hero")
    assert "Nothing matches" in await client.get("history", q="heron", person="telegram:9")
    exported = (await client.post("export", format="jsonl", q="heron")).said.splitlines()
    assert [json.loads(line)["outcome"] for line in exported] == ["allowed", "exited"]
    await retention.prune(world.gateway.store, 1, time.time() + 2 * retention.DAY)
    assert "Nothing matches" in await client.get("history", q="heron")
    assert not world.query("SELECT rowid FROM audit_index WHERE audit_index MATCH 'heron'")
    assert "Heron" not in (page := await client.get("history", q="true")) and "exit 0" in page


@pytest.mark.slow
async def test_a_turn_lists_its_files_and_is_undone_even_once_its_conversation_is_gone(home):
    async with make_world(home, "telegram", **ON) as world:
        for name in ("a.csv", "b.csv"):
            (world.workspace / name).write_text("mine")
        await world.start()
        await said(world, "!rm -f a.csv; echo theirs > b.csv")
        await said(world, "!echo later > b.csv")
        with transaction(home) as db:
            db.execute("DELETE FROM history")
        client, entry = await signed_in(world), world.audit(event="result")[0].id
        files = await client.get("turn-files", entry=entry)
        assert "Changed 1 file, deleted 1" in files and "a.csv" in files

        def form(page):
            return dict(re.findall(r'name="(\w+)" value="([^"]*)"', page))

        plan = (await client.post("plan-rollback", **form(files))).said
        assert re.search(r"bring back a.csv.*Left alone.*b.csv", words(plan))
        assert not (world.workspace / "a.csv").exists()
        await client.post("rollback", **form(plan))
        assert (world.workspace / "a.csv").read_text() == "mine"
        told = words(await client.get("history", entry=entry))
        assert "Rolled back turn 1, by console:owner. Files restored: 1. Left alone: 1." in told


async def test_jobs_sub_agents_relays_and_hosts_read_as_what_they_are(world):
    client = await signed_in(world)
    job = {"turn": "run-1", "source": "job Backups", "surface": "cron"}
    host = job | {"kind": "connect", "why": "allowed_hosts"}
    log(
        world.home,
        ("decision", "allowed", "gh pr list", job | {"relayed": True, "place": "host"}),
        ("result", "exited", "gh pr list", {"turn": "run-1", "decision": 2, "exit": 0}),
        ("decision", "allowed", "connect to pypi.org", host),
        *[("connection", "closed", "connect to pypi.org", host | {"sent": 5, "received": 900})] * 2,
        ("decision", "blocked", "mkfs", job | {"agent": "scout", "why": "Formats a disk"}),
        ("job_run", "ok", "", {"turn": "run-1", "job": "abc"}),
    )
    turn = words(await client.get("history", entry=2))
    for fact in (
        "job Backups as telegram:7 scheduled job",
        "gh pr list relayed Nobody was asked.",
        "Entries 2, 3. exit 0",
        "blocked mkfs sub-agent scout Formats a disk",
        "The run of job abc ended.",
        "pypi.org Allowed: allowed_hosts 2 connections, 10 Bytes sent, 1.8 kB received",
    ):
        assert fact in turn
    assert "no sandbox" not in turn


async def test_entries_of_the_first_release_are_put_together_by_their_request(world):
    client, released = await signed_in(world), sqlite3.connect(":memory:")
    released.executescript((ROOT / "tests/compatibility/0.1.0/state.sql").read_text())
    with transaction(world.home) as db:
        rows = released.execute("SELECT * FROM audit").fetchall()
        db.executemany("INSERT INTO audit VALUES (? + 1, ?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)
    released.close()
    page = words(await client.get("history"))
    assert page.count("rm -rf session") == 1 and "Pairing telegram:1009, by terminal:root" in page
    assert "Approved for the session by Person 1002 (telegram:1002). no result recorded" in page


async def test_a_search_ignores_case_and_treats_its_words_as_text(world):
    client = await signed_in(world)
    slack = {"person": "slack:U1A", "rules": ["Big Delete"], "by": "Zoë"}
    subjects = ("rm -r ÜBER/Straße", "echo 删除文件", 'grep "a" OR NOT b*')
    log(world.home, *(("decision", "denied", subject, slack) for subject in subjects))

    async def found(**query):
        lines = (await client.post("export", format="jsonl", **query)).said.splitlines()
        exported = [subjects.index(json.loads(line)["subject"]) for line in lines]
        for view in ("turns", "log"):
            page = words(await client.get("history", view=view, **query))
            assert [n for n, subject in enumerate(subjects) if subject in page] == exported
        return exported

    assert await found(person="SLACK:u1a", rule="big delete", outcome="Denied") == [0, 1, 2]
    assert await found(q="zoe", person="slack:u1a", rule="BIG DELETE") == [0, 1, 2]
    assert await found(q="über STRASSE") == await found(q="rm stra") == [0]
    assert await found(q="文件") == [1]
    assert await found(q='"a" OR NOT') == [2]
    for nothing in ("rm grep", "***", "names: x", "\0"):
        assert await found(q=nothing) == []
    assert await found(q="rm", outcome="allowed") == await found(q="rm", until="2001-01-01") == []


@pytest.mark.slow
def test_the_command_line_ignores_case_too(home):
    log(home, ("decision", "denied", "rm -r a", {"person": "slack:U1A"}))
    assert "rm -r a" in cli(home, "audit", "list", "--person", "Slack:u1a").stdout


async def test_days_are_those_of_the_configured_zone(world):
    world.configure(timezone="Asia/Tokyo")
    late = datetime(2026, 3, 1, 20, tzinfo=UTC).timestamp()
    log(world.home, ("decision", "allowed", "echo late", {"now": late}))
    client = await signed_in(world)
    for day, is_found in (("2026-03-01", False), ("2026-03-02", True)):
        assert ("echo late" in await client.get("history", since=day, until=day)) is is_found


@pytest.mark.parametrize("text", ["", "even"])
def test_paging_shows_each_of_many_overlapping_turns_once(home, text):
    pick = random.Random(1)
    made = [(f"t{n // 8 + pick.randrange(9)}", pick.choice(["even", "odd"])) for n in range(450)]
    log(home, *(("decision", "allowed", word, {"turn": turn}) for turn, word in made))
    with transaction(home) as db:
        index.extend(db)
        assert index.missing(db) == (250, 0)  # The newest come first.
        while any(index.missing(db)):
            index.extend(db)
        wanted = search.prepare(db, text, {"since": None, "until": None})
        seen, before = [], None
        while before != 0:
            found, before = search.turns(db, wanted, before, 7)
            seen += [search.turn_of(db, number) for number in found]
    assert seen == list(dict.fromkeys(turn for turn, word in reversed(made) if text in word))


async def test_a_search_that_the_index_cannot_answer_whole_says_so(world, monkeypatch):
    monkeypatch.setattr(index, "_BATCH_ENTRIES", 1)
    monkeypatch.setattr(index, "extend", lambda db: None)
    client = await signed_in(world)
    log(world.home, *[("decision", "allowed", "echo old", {})] * 3)
    assert "4 entries are still being indexed" in await client.get("history")
    assert (await client.post("export", format="csv", q="old")).status == 400
    assert (await client.post("export", format="csv")).said.count("echo old") == 3


async def test_a_secret_is_neither_shown_nor_indexed(world):
    client, secret = await signed_in(world), "ghp_" + "k7Qx" * 9
    await world.chat.say(world.user, f"run: rm -rf cache # {secret}")
    await world.card(world.user, "rm -rf cache")
    (request,) = await client.waiting()
    await client.post("answer", request=request, choice="deny", reason=f"Not with {secret}")
    await until(lambda: world.audit(outcome="denied"))
    await world.idle()
    for name, query in (
        ("history", {}),
        ("history", {"view": "log"}),
        ("history", {"entry": world.audit(outcome="denied")[0].id}),
        ("overview", {}),
    ):
        page = await client.get(name, **query)
        assert "rm -rf cache # [REDACTED]" in page and "k7Qx" not in page
    query = "SELECT rowid FROM audit_index WHERE audit_index MATCH ?"
    assert world.query(query, "cache") and not world.query(query, "k7Qx*")


@pytest.mark.slow
def test_a_page_takes_no_more_work_behind_a_longer_log(home):
    """Work is counted in SQLite's instructions, which a busy machine does not change."""

    def add(numbers, now):
        steps = (("request", "asked"), ("decision", "approved"), ("result", "exited"))
        for_turn = [{"turn": f"t{n}", "request": f"r{n}", "now": now} for n in numbers]
        log(home, *((*step, "make all", about) for about in for_turn for step in steps))

    def work(since):
        counted = []
        with transaction(home) as db:
            while any(index.missing(db)):
                index.extend(db)
            db.set_progress_handler(lambda: counted.append(1), 100)
            for text, person in (("", None), ("make", None), ("make", "TELEGRAM:7"), ("", "x:1")):
                wanted = search.prepare(db, text, {"since": None, "until": None, "person": person})
                found, _ = search.turns(db, wanted, None, 20)
                stories = [turns.read(db, number, 100) for number in found]
                assert len(stories) == (0 if person == "x:1" else 20)
            assert len(cards.since(db, since)) == 30
        return len(counted)

    add(range(30), retention.DAY)
    short = work(retention.DAY)
    add(range(30, 1500), 2 * retention.DAY)
    add(range(1500, 1530), 3 * retention.DAY)
    assert work(3 * retention.DAY) < short * 1.5
