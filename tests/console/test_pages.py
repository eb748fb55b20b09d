"""What each page shows and does, through its routes."""

import asyncio
import csv
import html
import io
import json
import re
import time

from hypothesis import given
from hypothesis import strategies as st

from adapters.console import transcript
from core import audit
from core.database import transaction
from core.replies import File, Reply
from gateway.services.console.rendering import marked
from gateway.services.cron import jobs, schedule
from tests.console.support import signed_in
from tests.harness import make_world
from tests.standins.model import Step
from tests.support import until

DAY = 86_400


def words(page):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", page)).split())


async def chain(client):
    while "checking" in (page := await client.get("chain")):
        await asyncio.sleep(0.01)
    return words(page)


@given(st.text("ab .<"), st.lists(st.text("ab .<", max_size=3)))
def test_marking_loses_no_text_and_marks_every_part_that_is_there(text, parts):
    pieces = list(marked(text, parts))
    assert "".join(piece for piece, _ in pieces) == text
    for part in filter(None, parts):
        assert any(part in piece for piece, flagged in pieces if flagged) == (part in text)


def test_a_part_is_marked_where_it_is_a_word():
    assert list(marked("cat a.sh | sh", ["sh"])) == [("cat a.sh | ", False), ("sh", True)]


async def test_a_card_masks_secrets_shows_hidden_characters_and_marks_the_flagged_part(world):
    command = f"true '<b>\u202e {world.chat.token}'; rm -r gone"
    world.model.script(Step(calls=[("terminal", {"command": command})]))
    await world.chat.say(world.owner, "go on")
    await world.card(world.owner)
    page = await (await signed_in(world)).get("approvals")
    assert r"&lt;b&gt;\u202e [REDACTED]&#39;; <mark>rm -r gone</mark>" in page
    assert world.chat.token not in page


async def test_the_console_is_no_second_approver_unless_its_link_names_one(world):
    names = {"asker": [f"telegram:{world.owner}"]}
    names |= {"ana": [f"telegram:{world.user}"], "bo": [f"telegram:{world.other}"]}
    world.configure(approvals={"quorum": 2, "approvers": names})
    job = world.job()
    await world.chat.say(world.owner, f"run: {job.command}")
    await world.chat.press(world.user, await world.card(world.user), "once")
    await until(lambda: world.audit(event="vote"))

    async def answer(account):
        client = await signed_in(world, approver=account and f"telegram:{account}")
        (request,) = await client.waiting()
        offered = "Allow once" in await client.get("approvals")
        return offered, (await client.post("answer", request=request, choice="once")).said

    for nobody in ("", world.owner):
        offered, said = await answer(nobody)
        assert not offered and "can only deny" in said
    assert await answer(world.user) == (True, "Counted. It still needs another approver.")
    assert job.runs == 0
    assert f"telegram:{world.other} (console:owner)" in (await answer(world.other))[1]
    await until(lambda: job.runs == 1)

    client = await signed_in(world, approver=f"telegram:{world.user}")
    await client.post("say", id="1", message=f"run: {world.job().command}")
    await until(lambda: world.audit(person="console:owner", event="request"))
    assert "can only deny" in (await answer(world.user))[1]


async def test_a_request_with_no_chat_approver_waits_only_while_someone_is_signed_in(world):
    world.configure(approvals={"approvers": {"away": ["slack:U1"]}})
    await world.chat.say(world.user, f"run: {world.job().command}")
    await until(lambda: world.audit(outcome="undeliverable"))
    client, job = await signed_in(world), world.job()
    await world.chat.say(world.owner, f"run: {job.command}")
    await world.chat.sees(world.owner, "Waiting for an owner")
    await client.post("answer", request=(await client.waiting())[0], choice="once")
    await until(lambda: job.runs == 1)

    world.configure(approvals={"quorum": 2, "approvers": {"ana": [f"telegram:{world.other}"]}})
    await world.chat.say(world.user, f"run: {world.job().command}")
    await until(lambda: len(world.audit(outcome="undeliverable")) == 2)


async def test_the_first_person_paired_here_becomes_the_owner(home):
    async with make_world(home, "telegram", gateway={"owners": []}) as world:
        world.configure(platforms={"telegram": {"allow_from": []}})
        await world.start()
        client = await signed_in(world)
        await world.chat.say(world.stranger, "hello")
        await world.chat.sees(world.stranger, "pairing code")
        request = re.search(r'name="request" value="(\w+)"', await client.get("people"))[1]
        assert "are the owner" in (await client.post("pair", request=request, verb="approve")).said
        await world.chat.sees(world.stranger, "You are the owner")
        assert "Step 2: paired" in await client.get("people")


async def test_a_listed_person_is_taken_off_every_list_in_either_file(world):
    world.home.env.write_text(f"# Ours.\nGATEWAY_ALLOWED_USERS=telegram:{world.user},1777\n")
    client = await signed_in(world)
    await world.ask(world.user)
    said = (await client.post("revoke-person", platform="telegram", user=world.user)).said
    assert said == f"Revoked telegram:{world.user}."
    await until(lambda: world.audit(outcome="cancelled"))
    assert world.home.env.read_text() == "# Ours.\nGATEWAY_ALLOWED_USERS=1777\n"
    page = await client.get("people")
    assert f"telegram:{world.user}" not in page and f"telegram:{world.other}" in page
    last = await client.post("revoke-person", platform="telegram", user="1777")
    assert last.status == 400 and "by hand: .env" in last.said


async def test_policy_adds_only_what_it_suggested(world):
    client = await signed_in(world)
    with transaction(world.home) as db:
        for _ in range(2):
            audit.record(
                db, "decision", now=time.time(), subject="systemctl restart nginx",
                outcome="approved", details={"kind": "command", "place": "host"},
            )  # fmt: skip
    suggestion = re.search(r'"suggestion" value="(\w+)"', await client.get("suggestions"))[1]
    assert (await client.post("accept", suggestion="*")).status == 400
    await client.post("accept", suggestion=suggestion)
    assert list(world.gateway.source.current.command_allowlist) == ["systemctl restart *"]
    await client.post("revoke-grant", grant=suggestion)
    assert not world.gateway.source.current.command_allowlist


async def test_history_filters_pages_counts_and_exports(world):
    client, today = await signed_in(world), time.time() // DAY * DAY
    with transaction(world.home) as db:
        for number in range(60):
            facts = {"person": f"telegram:{number % 2}", "subject": f"=cmd{number}"}
            facts |= {"now": today - DAY * (number < 10), "rules": [f"rule{number % 3}"]}
            audit.record(db, "decision", outcome="denied", **facts)

    async def found(**query):
        page = await client.get("history", view="log", **query)
        return [int(n) for n in re.findall(r'"command">=cmd(\d+)', page)], page

    yesterday = time.strftime("%Y-%m-%d", time.gmtime(today - DAY))
    assert (await found(person="telegram:1", rule="rule0", until=yesterday))[0] == [9, 3]
    newest, page = await found(outcome="denied")
    older, _ = await found(outcome="denied", before=re.search(r"before=(\d+)", page)[1])
    assert newest + older == list(range(59, -1, -1))
    assert "60 in all, at most 50 a day" in await client.get("overview")

    exported = (await client.post("export", format="csv", rule="rule1")).said
    subjects = [row["subject"] for row in csv.DictReader(io.StringIO(exported))]
    assert subjects == [f"'=cmd{number}" for number in range(1, 60, 3)]
    lines = (await client.post("export", format="jsonl", since=yesterday, until=yesterday)).said
    assert [json.loads(line)["subject"] for line in lines.splitlines()] == [
        f"=cmd{number}" for number in range(10)
    ]


async def test_history_says_when_the_chain_is_broken(world):
    client = await signed_in(world)
    assert "intact The chain holds through entry 1." in await chain(client)
    with transaction(world.home) as db:
        db.execute("UPDATE audit SET person = 'someone else'")
    await client.post("verify")
    assert "entry 1 was edited" in await chain(client)


async def test_health_shows_platforms_jobs_and_tokens(world):
    client, now = await signed_in(world), time.time()
    job = jobs.Job(prompt="<i>disk</i> report", schedule=schedule.parse("every 2h", "UTC", now))
    await world.gateway.store.write(jobs.add, job, now)
    await world.chat.say(world.owner, "hello")
    await world.chat.sees(world.owner, "echo: hello")
    page = words(await client.get("health"))
    for fact in (
        "ok Telegram receiving",
        "ok Model",
        "<i>disk</i> report",
        f"telegram:{world.owner} calls: 1",
    ):
        assert fact in page


async def test_health_puts_what_is_wrong_first_with_its_next_step(world):
    client = await signed_in(world)
    world.gateway.adapters.statuses["telegram"].drops.extend([time.time()] * 3)
    page = words(await client.get("health"))
    assert "a part needs attention" in page and "No part is known" not in page
    assert page.index("keeps reconnecting") < page.index("Check this machine's network")
    assert page.index("Check this machine's network") < page.index("ok Database")


async def test_the_chat_masks_secrets_and_names_its_own_model(world):
    client = await signed_in(world)
    await client.post("say", id="1", message=f"my token is {world.chat.token}")
    await client.post("say", id="2", message="/model another-model")
    await until(lambda: world.query("SELECT 1 FROM console_messages LIMIT 1 OFFSET 3"))
    await world.idle()
    page = await client.get("messages")
    assert "my token is [REDACTED]" in page and world.chat.token not in page
    assert world.chat.token not in repr(world.query("SELECT * FROM console_messages"))
    assert "another-model" in await client.get("chat")


async def test_a_file_that_is_gone_gives_a_page_with_a_way_back(world):
    headers = {"Accept": "text/html", "Referer": f"{world.home.url.read_text()}/console/chat"}
    gone = await (await signed_in(world)).post("file", headers, message="7")
    assert gone.status == 400 and "files are kept here. Back to Chat" in words(gone.said)


async def test_bad_input_is_refused_in_words(world):
    client = await signed_in(world)
    for query in ({"since": "soon"}, {"before": "-1"}, {"before": "9" * 30}, {"rule": "x" * 999}):
        assert (await client.call("GET", "/console/api/history", params=query)).status == 400
    for day in ("0001-01-01", "9999-12-31"):
        await client.get("history", since=day, until=day)
    for name in (
        "answer",
        "say",
        "file",
        "revoke-person",
        "check",
        "check-host",
        "revoke-grant",
        "remove-mention",
        "accept",
        "export",
    ):
        response = await client.post(name, nothing="useful")
        assert response.status == 400 and response.said.endswith("."), name


def test_the_chat_keeps_a_bounded_number_of_messages_and_files(home):
    with transaction(home) as db:
        for number in range(transcript.KEPT_MESSAGES + 5):
            transcript.add(db, f"key{number}", Reply(file=File("a", b"x")), 0)
        kept = db.execute("SELECT count(*), count(file) FROM console_messages").fetchone()
    assert tuple(kept) == (transcript.KEPT_MESSAGES, transcript.KEPT_FILES)
