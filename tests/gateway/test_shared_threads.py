"""A thread or channel that an owner has shared, on each platform that has groups."""

import itertools
import random
import re

import pytest

from agent.context import memory
from tests.gateway.group import Place, new_thread, restart
from tests.harness import PLATFORMS, make_world
from tests.standins.model import turns
from tests.support import until

pytestmark = pytest.mark.slow


@pytest.fixture(params=PLATFORMS)
async def world(home, request):
    approvals = {"destructive_slash_confirm": False}
    async with make_world(home, request.param, approvals=approvals) as world:
        await world.start()
        yield world


async def shared_thread(world):
    thread = new_thread(world)
    await thread.say(world.owner, "/share", "now shared")
    return thread


async def asks(thread, user, command):
    await thread.send(user, f"run: {command}")
    return await thread.world.card(thread.chat, command)


async def test_people_are_separate_until_an_owner_shares_and_again_afterwards(world):
    thread = new_thread(world)
    await thread.say(world.user, "my own heron")
    await thread.say(world.user, "/share", "Only an owner")
    await Place(world).say(world.owner, "/share", "cannot be shared")
    assert "heron" not in await thread.shown(world.other)

    await thread.say(world.owner, "/share", "now shared")
    await thread.say(world.user, "our plover")
    await thread.say(world.other, "our curlew")
    await restart(world)
    assert "heron" not in await thread.shown(world.owner)
    said = [m["content"] for m in world.model.requests[-1]["messages"] if m["role"] == "user"]
    speakers = {"plover": world.user, "curlew": world.other, "and now": world.owner}
    for text, (word, speaker) in zip(said, speakers.items(), strict=True):
        assert word in text and f"From {world.chat.platform}:{speaker} " in text
    assert "plover" not in await new_thread(world).shown(world.user)

    await thread.say(world.owner, "/share off", "Sharing is off")
    await restart(world)
    shown = await thread.shown(world.user)
    assert "heron" in shown and "curlew" not in shown
    await thread.say(world.owner, "/share on", "now shared")
    assert "curlew" in await thread.shown(world.user)
    assert [entry.outcome for entry in world.audit(event="share")] == ["on", "off", "on"]


async def test_a_shared_channel_covers_the_threads_that_its_mentions_open(world):
    channel = Place(world, world.chat.group)
    await channel.say(world.owner, "/share", "now shared")
    await channel.say(world.user, "our plover")
    assert "plover" in await channel.shown(world.other)
    thread = new_thread(world)
    assert "plover" in await thread.shown(world.other)
    await thread.say(world.owner, "/share off", "whole channel")
    assert "plover" not in await Place(world).shown(world.user)


@pytest.mark.parametrize("world", ["discord", "slack"], indirect=True)
async def test_each_thread_of_a_shared_channel_is_read_from_where_it_was_left(world):
    await Place(world, world.chat.group).say(world.owner, "/share", "now shared")
    one, another = new_thread(world), new_thread(world)
    await world.chat.say(world.other, "an aside", chat=one.chat, thread=one.thread, mention=False)
    await another.say(world.user, "over here")
    assert "an aside" in await one.say(world.user, "and here")


@pytest.mark.parametrize("world", ["discord", "slack"], indirect=True)
async def test_a_history_that_has_not_seen_a_thread_is_shown_it(world):
    await Place(world, world.chat.group).say(world.owner, "/share", "now shared")
    one, another = new_thread(world), new_thread(world)
    await world.chat.say(world.other, "an aside", chat=one.chat, thread=one.thread, mention=False)
    await another.say(world.owner, "over here")
    await another.say(world.owner, "/new", "has begun")
    for command, answer in (("/resume", "Back in"), ("/new", "has begun"), ("/undo", "forgotten")):
        assert "an aside" in await one.say(world.owner, "and here")
        await another.say(world.owner, command, answer)
        await another.say(world.owner, "over here")
    assert "an aside" in await one.say(world.owner, "and here")


async def test_no_order_of_commands_and_restarts_shows_a_group_anything_private(world):
    chance, numbers = random.Random(world.chat.platform), itertools.count()
    direct, thread, channel = Place(world), new_thread(world), Place(world, world.chat.group)
    for user in (world.owner, world.user):
        await direct.say(user, f"heron private{next(numbers)}")
        await direct.say(user, "/new", "has begun")
    commands = ["/share", "/share off", "/new", "/resume", "/sessions"] * 2
    commands += [f"/resume {number}" for number in range(1, 7)] + ["restart"] * 2
    for command in chance.sample(commands, len(commands)):
        place = chance.choice([direct, thread, thread, channel])
        user = world.owner if "share" in command else chance.choice([world.owner, world.user])
        if command == "restart":
            await restart(world)
        else:
            seen = len(world.chat.messages)
            await place.send(user, command)
            await until(lambda seen=seen: len(world.chat.messages) > seen)
            await world.idle()
        await direct.say(user, f"heron private{next(numbers)}")
        found = await (thread if place is direct else place).search(user, query="heron")
        assert "From past" in found and not re.search(r"private\d", str(world.model.requests[-1]))
    assert not re.search(r"private\d", world.chat.screen(world.chat.group))
    assert "private" in await direct.search(world.user, query="heron")


@pytest.mark.parametrize("world", ["discord"], indirect=True)
async def test_a_private_thread_stays_out_of_its_channel(world):
    channel, private = Place(world, world.chat.group), new_thread(world)
    world.chat.channels[private.thread]["type"] = 12
    await private.say(world.user, "a hidden heron")
    assert "hidden" not in await channel.search(world.user, query="heron")
    assert "hidden" not in await channel.say(world.user, "/sessions", "resume N")
    assert "hidden" in await private.search(world.user, query="heron")
    await channel.say(world.owner, "/share", "now shared")
    await private.say(world.user, "a hidden curlew")
    assert "curlew" not in await channel.shown(world.other)


async def test_there_is_one_project_folder_and_nobodys_own_files_are_in_sight(world):
    (world.workspace / "owners.txt").write_text("the owner's heron")
    await Place(world).say(world.user, "! echo curlew | tee own.txt $TMPDIR/own.txt", "exit 0")
    thread = await shared_thread(world)
    await thread.say(world.user, "! echo plover > plan.txt; mkdir sub; cd sub", "exit 0")
    assert "plover" in await thread.say(world.other, "! cat plan.txt", "exit 0")
    await restart(world)
    assert "plover" in await thread.say(world.owner, "! cat plan.txt", "exit 0")
    card = await asks(thread, world.owner, f"cat {world.workspace}/owners.txt")
    assert "which the sandbox hides" in card.text
    await thread.say(world.owner, "/stop", "Stopped.")
    assert "curlew" not in await thread.say(world.user, "! cat own.txt $TMPDIR/own.txt", "exit 1")
    await Place(world).say(world.user, "! cat plan.txt", "exit 1")


async def test_a_turn_has_its_own_speakers_rights_grants_yolo_and_budget(world):
    thread, group = await shared_thread(world), world.chat.group
    await thread.say(world.owner, "/yolo on", "YOLO mode ON")
    await thread.say(world.owner, "run: rm -rf one", "exit 0")
    await world.chat.press(world.user, await asks(thread, world.user, "rm -rf two"), "session")
    await until(lambda: world.chat.screen(group).count("exit 0") == 2)
    await world.idle()
    await restart(world)
    await thread.say(world.user, "run: rm -rf two", "exit 0")

    card = await asks(thread, world.other, "rm -rf two")
    await world.chat.press(world.user, card, "once")
    await until(lambda: any(who == world.user and "not" in t for who, t in world.chat.toasts))
    assert card.buttons
    await world.chat.press(world.other, card, "deny")
    await world.chat.sees(group, "DENIED")

    await thread.send(world.user, "host: touch outside")
    await world.chat.press(world.owner, await world.card(world.owner, "touch outside"), "deny")
    await until(lambda: world.chat.screen(group).count("DENIED") == 2)
    await world.idle()
    calls = dict(world.query("SELECT person, calls FROM usage"))
    people = (world.owner, world.user, world.other)
    assert [calls[f"{world.chat.platform}:{each}"] for each in people] == [2, 6, 2]

    await thread.say(world.owner, "/new", "has begun")
    assert not world.query("SELECT 1 FROM session_grants")


async def test_turns_keep_their_order_over_a_restart_and_nobody_answers_for_another(world):
    thread, group = await shared_thread(world), world.chat.group
    card = await asks(thread, world.user, "rm -rf one")
    await thread.send(world.other, "yes")
    await world.chat.sees(group, "Queued behind another turn")
    await thread.send(world.owner, "never mind this")
    await until(lambda: world.chat.screen(group).count("Queued behind") == 2)
    await thread.send(world.owner, "/stop")
    await world.chat.sees(group, "Stopped.")
    await restart(world)
    assert card.buttons and len(world.model.requests) == 1

    await world.chat.press(world.user, card, "once")
    await world.chat.sees(group, "echo: yes")
    kinds = [kind for kind, _, _ in turns(world.model.requests[-1])]
    assert [kind for kind in kinds if kind != "assistant"] == ["user", "call", "result", "user"]


async def test_only_an_owner_ends_other_peoples_work(world):
    thread, group = await shared_thread(world), world.chat.group
    background = 'tool: terminal {"command": "sleep 100", "background": true}'
    for ending, answer in (("/stop all", "1 background"), ("/share off", "Sharing is off")):
        await thread.say(world.other, background, "result:")
        listed = await thread.say(world.user, 'tool: process {"action": "list"}', "result:")
        assert "sleep 100" not in listed
        card = await asks(thread, world.other, "rm -rf one")
        await thread.send(world.user, "/stop all")
        await world.chat.sees(group, "Nothing was running")
        assert world.gateway.processes.callers() and card.buttons
        await thread.say(world.owner, ending, answer)
        assert not world.gateway.processes.callers() and not card.buttons
        world.chat.messages[:] = [m for m in world.chat.messages if "Nothing was" not in m.text]


async def test_what_changes_the_history_for_everyone_is_an_owners(world):
    thread = await shared_thread(world)
    await thread.say(world.user, "our plover")
    for command in ("/new", "/undo", "/resume", "/model stand-in-large", "/sessions delete 1"):
        await thread.say(world.other, command, "only an owner")
    await thread.say(world.owner, "/retry", "someone else's")
    await thread.say(world.user, "/retry", "echo: our plover")
    await thread.say(world.other, "a slip")
    await thread.say(world.other, "/undo", "forgotten")

    await thread.say(world.owner, "/model stand-in-large", "now uses")
    await thread.say(world.owner, "/new", "has begun")
    shown = await thread.shown(world.user)
    assert "plover" not in shown and world.model.requests[-1]["model"] == "stand-in-large"
    assert "our plover" in await thread.search(world.other, query="plover")
    await thread.say(world.owner, "/resume", "Back in")
    shown = await thread.shown(world.other)
    assert "our plover" in shown and "a slip" not in shown


async def test_memories_private_conversations_and_guests_stay_out(world):
    person = f"{world.chat.platform}:{world.user}"
    await world.gateway.store.write(memory.change, person, "", "Keeps a secret heron.", 0)
    await Place(world).say(world.user, "a private curlew")
    world.configure(gateway={"allow_all_users": True})
    await restart(world)
    thread = await shared_thread(world)
    await thread.say(world.stranger, "a guest's dunlin")
    await thread.say(world.user, 'tool: memory {"action": "add", "content": "x"}', "no tool")
    assert "private" not in await thread.search(world.user, query="curlew")
    assert "private" not in await thread.search(world.user, around=1)
    assert "private" not in await thread.say(world.user, "/sessions", "this one")
    await thread.say(world.user, "our plover")
    shown = await thread.shown(world.user)
    assert "heron" not in shown and "dunlin" not in shown
    assert "plover" not in await thread.shown(world.stranger)
    assert "heron" in await Place(world).shown(world.user)
