"""`/new`, `/sessions`, `/resume` and the agent's search, on each platform that has groups."""

import re
import time

import pytest

from core.database import transaction
from gateway.services.retention import DAY, prune
from tests.gateway.group import Place, new_thread, restart
from tests.harness import PLATFORMS, make_world

pytestmark = pytest.mark.slow


@pytest.fixture(params=PLATFORMS)
async def world(home, request):
    approvals = {"destructive_slash_confirm": False}
    async with make_world(home, request.param, approvals=approvals) as world:
        await world.start()
        yield world


async def put_aside(place, user, text):
    await place.say(user, text)
    return re.search(r"resume (\d+)", await place.say(user, "/new", "has begun"))[1]


async def test_new_keeps_a_conversation_and_resume_returns_to_it(world):
    direct = Place(world)
    first = await put_aside(direct, world.user, "about the heron")
    others = await put_aside(direct, world.other, "about the curlew")
    assert "heron" not in await direct.shown(world.user)
    await restart(world)

    listed = (await direct.say(world.user, "/sessions", "resume N")).splitlines()
    assert "(this one): and now?" in listed[0] and len(listed) == 3
    assert listed[1].startswith(f"#{first},") and listed[1].endswith("about the heron")
    for wrong in (f"/resume {others}", f"/sessions delete {others}", "/resume 999"):
        await direct.say(world.user, wrong, "no such conversation")
    await direct.say(world.user, "/resume x", "Write /resume")

    await direct.say(world.user, f"/resume {first}", "about the heron")
    await restart(world)
    shown = await direct.shown(world.user)
    assert "heron" in shown and shown.count("and now?") == 1
    await direct.say(world.user, f"/resume {first}", "You are in that")
    await direct.say(world.user, "/resume", "Back in")
    assert "heron" not in await direct.shown(world.user)


async def test_times_are_in_the_zone_that_the_model_is_told_of(world):
    world.configure(timezone="Asia/Tokyo")
    direct = Place(world)
    await put_aside(direct, world.user, "about the heron")
    with transaction(world.home) as db:
        db.execute("UPDATE history SET created_at = unixepoch('2025-03-04 20:00')")
    assert "05 Mar 2025 05:00" in await direct.say(world.user, "/sessions", "resume N")
    assert "2025-03-05 05:00" in await direct.search(world.user, query="heron")


async def test_a_resumed_conversation_has_no_grants_of_the_one_before(world):
    direct = Place(world)
    number = await put_aside(direct, world.owner, "about the heron")
    _, card = await world.ask()
    await world.chat.press(world.owner, card, "session")
    await world.chat.sees(world.owner, "exit 0")
    await world.idle()
    assert world.query("SELECT 1 FROM session_grants")
    await direct.say(world.owner, f"/resume {number}", "Back in")
    assert not world.query("SELECT 1 FROM session_grants")


async def test_a_search_finds_ones_own_and_in_a_group_nothing_private(world):
    direct, thread = Place(world), new_thread(world)
    private = await put_aside(direct, world.user, "a private heron")
    await direct.say(world.other, "a neighbour's heron")
    await new_thread(world).say(world.other, "a colleague's heron")
    public = await put_aside(thread, world.user, "a public heron")
    await restart(world)

    found = await direct.search(world.user, query="Herons")
    assert "private heron" in found and "public heron" in found
    assert "neighbour" not in found and "colleague" not in found
    assert "heron" not in await direct.search(world.owner, query="heron")
    entry = int(re.search(r"entry (\d+).* user: a private", found)[1])
    assert "echo: a private heron" in await direct.search(world.user, around=entry)
    assert "private" not in await direct.search(world.other, around=entry)

    elsewhere = new_thread(world)
    found = await elsewhere.search(world.user, query="heron")
    assert "public heron" in found and "private" not in found and "colleague" not in found
    assert "private" not in await elsewhere.search(world.user, around=entry)
    assert "private" not in await elsewhere.say(world.user, "/sessions", "a public heron")
    await elsewhere.say(world.user, f"/resume {private}", "no such conversation")

    await direct.say(world.user, f"/resume {public}", "Back in")  # It goes on in private.
    assert "public" not in await new_thread(world).search(world.user, query="heron")


async def test_a_deleted_conversation_leaves_the_index_by_every_route(world):
    direct = Place(world)
    numbers = [await put_aside(direct, world.user, f"heron {w}") for w in ("aa1", "bb2", "cc3")]
    await direct.say(world.user, "heron dd4")
    await direct.say(world.user, "/sessions", "resume N")

    def indexed():
        rows = world.query("SELECT words FROM history_index WHERE history_index MATCH 'heron'")
        return sorted({words[-3:] for (words,) in rows})

    assert indexed() == ["aa1", "bb2", "cc3", "dd4"]
    await direct.say(world.user, "/undo", "forgotten")
    await direct.say(world.user, f"/sessions delete {numbers[0]}", "is deleted")
    key = f"{world.chat.platform}:{world.user}::{world.user}#{numbers[1]}"
    assert (await world.cli("sessions", "delete", "-y", key)).returncode == 0
    assert indexed() == ["cc3"]
    assert not world.query("SELECT 1 FROM history_index_data WHERE instr(block, ?)", b"bb2")

    await restart(world)
    await prune(world.gateway.store, 3, time.time() + 2 * DAY)
    assert indexed() == ["cc3"]
    await prune(world.gateway.store, 3, time.time() + 4 * DAY)
    assert indexed() == []
    await direct.say(world.user, "/sessions", "no conversations")
    assert "Nothing was found" in await direct.search(world.user, query="heron")
