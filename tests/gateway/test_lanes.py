"""What is sent first when a chat's outbox is full, and what `/stop` takes out of it."""

import asyncio
import random
import threading
import time

import pytest

from adapters import splitting
from approvals.requests.broker import DELIVERY_SECONDS
from core.database import transaction
from core.people import Chat
from core.replies import Reply
from gateway.delivery.drafts import DraftBudget
from gateway.delivery.outbox import Lane
from gateway.delivery.parts import Parts
from tests.harness import PLATFORMS, make_world
from tests.support import until

LINES = [f"line {number} {'x' * 1900}" for number in range(16)]
LONG = "\n".join(LINES)


@pytest.fixture(params=PLATFORMS)
async def world(request, home):
    async with make_world(home, request.param) as world:
        await world.start()
        yield world


def dm(world):
    return Chat.direct(world.chat.platform, world.owner)


def queued(world, lane):
    return world.query("SELECT 1 FROM outbox WHERE reply NOT NULL AND lane = ?", lane)


def put_back(world, seconds):
    """As if every request had been opened this much earlier."""
    with transaction(world.home) as db:
        db.execute(
            "UPDATE requests SET created_at = created_at - ?1, deadline = deadline - ?1,"
            " due = due - ?1",
            (seconds,),
        )


async def begin_long_text(world):
    """Two parts go, and then the platform asks for a pause."""
    world.chat.throttle(1, after=2)
    outbox = world.gateway.outbox
    await world.gateway.store.write(outbox.put_result, dm(world), Reply.plain(LONG))
    await world.chat.sees(world.owner, "line 1 ")


@pytest.mark.slow
async def test_a_card_and_a_commands_answer_overtake_text_which_keeps_its_order(world):
    await begin_long_text(world)
    await world.chat.say(world.owner, "/whoami")
    job, _ = await world.ask()
    await world.chat.sees(world.owner, "line 15 ")
    screen = world.chat.screen(world.owner)
    assert max(screen.index(job.command), screen.index("owner")) < screen.index("line 15 ")
    assert [line for line in screen.split("\n") if line.startswith("line ")] == LINES


@pytest.mark.slow
async def test_stop_drops_unsent_text_for_good(world):
    await begin_long_text(world)
    await world.chat.say(world.owner, "/stop")
    await world.chat.sees(world.owner, "What I had not yet sent was dropped")
    await world.stop()
    await world.start()
    await world.chat.say(world.owner, "hello")
    await world.chat.sees(world.owner, "hello")
    assert "line 15 " not in world.chat.screen(world.owner)


@pytest.mark.slow
async def test_stop_leaves_what_others_are_still_to_be_sent(world):
    chat, thread = world.chat, world.chat.new_thread()
    here = {"chat": chat.group, "thread": thread}
    chat.throttle(1)
    await chat.say(world.owner, "heron", **here)
    await chat.say(world.user, "egret", **here)
    await until(lambda: len(queued(world, Lane.TEXT)) == 2)
    await chat.say(world.owner, "/stop", **here)
    await chat.sees(chat.group, "egret")
    await world.idle()
    assert "was dropped" in chat.screen(chat.group)
    # The answer that stays may quote the thread, and so the owner's word.
    (answer,) = (each.text for each in chat.history(chat.group) if "echo:" in each.text)
    assert "egret" in answer


@pytest.mark.slow
async def test_the_time_to_answer_runs_from_the_cards_arrival(world):
    world.configure(approvals={"timeout": 10})
    await until(lambda: world.gateway.source.current.approvals.timeout == 10)
    job = world.job()
    world.chat.throttle(1)
    await world.chat.say(world.owner, f"run: {job.command}")
    await until(lambda: queued(world, Lane.CARD))
    put_back(world, 30)
    card = await world.card(world.owner, job.command)
    query = "SELECT deadline - delivered_at FROM requests, outbox WHERE tag LIKE 'card/%'"
    assert world.query(query)[0][0] >= 10
    await until(lambda: card.edits)  # It names the new deadline.
    await world.chat.press(world.owner, card, "once")
    await until(lambda: job.runs == 1)


async def test_the_wait_for_a_cards_arrival_is_bounded(home):
    async with make_world(home, "telegram", approvals={"timeout": 10}) as world:
        await world.start()
        job = world.job()
        world.chat.throttle(3600)
        await world.chat.say(world.owner, f"run: {job.command}")
        await until(lambda: queued(world, Lane.CARD))
        put_back(world, DELIVERY_SECONDS)
        await until(lambda: world.query("SELECT 1 FROM requests WHERE state = 'undeliverable'"))
        assert not job.runs


async def test_a_card_does_not_wait_for_edits_that_slack_has_paused(home):
    async with make_world(home, "slack") as world:
        await world.start()
        world.chat.edits_a_minute = 1
        job, card = await world.ask()
        await world.chat.press(world.owner, card, "deny")
        await until(lambda: card.edits)
        for _ in range(2):  # The second card follows an update that Slack refuses.
            await world.chat.sees(world.owner, job.command)
            await until(lambda: not world.query("SELECT 1 FROM inbox WHERE event NOT NULL"))
            job, card = await world.ask()
            await world.chat.press(world.owner, card, "deny")
        assert world.chat.calls.count("chat.update") > 1
        assert not card.edits


async def test_drafts_in_all_chats_share_one_budget(home):
    async with make_world(home, "slack") as world:
        await world.start()
        gateway, people = world.gateway, (world.owner, world.user, world.other)

        def put(db, text, lane):
            for person in people:
                chat = Chat.direct("slack", person)
                gateway.outbox.put(db, chat, Reply.plain(text), f"turn/{person}", lane=lane)

        await gateway.store.write(put, "so far", Lane.DRAFT)
        await until(lambda: world.chat.messages)
        await gateway.store.write(put, "the whole", Lane.TEXT)
        await world.idle()
        assert [message.text for message in world.chat.messages] == ["the whole"] * 3
        assert sum(message.edits for message in world.chat.messages) == 1


def test_drafts_leave_room_under_slacks_limit_however_edits_come():
    from adapters.slack import SlackAdapter

    chance, budget, now, drafts, others = random.Random(7), DraftBudget(), 0.0, 0, 0
    while (now := now + chance.random() / 10) < 600:
        if chance.random() < 0.01:
            others += 1
            budget.spend(SlackAdapter, now)
        elif budget.free_at(SlackAdapter) <= now:
            drafts += 1
            budget.spend(SlackAdapter, now)
    assert drafts > others > 0
    assert (drafts + others) / 10 < 35


async def test_a_reply_is_cut_once_and_only_as_far_as_it_is_sent():
    measured = []
    reply = Reply.plain(LONG * 50)
    parts = Parts(splitting.parts(reply, 2000, lambda part: measured.append(part) or 0))
    third = await parts.at(2)
    so_far = len(measured)
    assert [await parts.at(index) for index in range(3)][-1] == third
    assert len(measured) == so_far < 10


async def test_a_long_reply_is_cut_off_the_loop_and_a_cancelled_wait_loses_no_part():
    begun, go_on = threading.Event(), threading.Event()

    def uncut():
        begun.set()
        assert go_on.wait(60)
        yield from map(Reply.plain, "ab")

    parts = Parts(uncut(), 10**6)
    first = asyncio.create_task(parts.at(0))
    await until(begun.is_set)
    first.cancel()
    second = asyncio.create_task(parts.at(1))
    await asyncio.sleep(0)
    go_on.set()
    assert (await second).reply.text == "b"
    assert (await parts.at(0)).reply.text == "a"
    assert await parts.at(2) is None


@pytest.mark.slow
async def test_a_retry_does_not_cut_the_reply_again(world, monkeypatch):
    adapter, cuts = world.gateway.adapters.adapter_for(dm(world)), []
    cut = adapter.parts
    monkeypatch.setattr(adapter, "parts", lambda reply: cuts.append(time.time()) or cut(reply))
    await begin_long_text(world)
    await world.chat.sees(world.owner, "line 15 ")
    assert len(cuts) == 1
