"""What people and the model read of a turn, through a whole gateway."""

import json
import re

from tests.agent.talking import turn
from tests.harness import make_world


async def test_times_in_a_chat_are_in_the_time_zone(home):
    async with make_world(home, "telegram", timezone="Asia/Tokyo") as world:
        world.configure(approvals={"mode": "manual", "ask": ["touch *"]})
        await world.start()
        await world.chat.say(world.owner, "/usage")
        await world.chat.sees(world.owner, "Today (until 09:00 JST)")
        await world.chat.say(world.owner, "run: touch a")
        card = await world.card(world.owner)
        assert re.search(r"No answer by [\w :]+ JST means no", card.text)


async def test_colours_do_not_reach_the_model(home):
    async with make_world(home, "telegram") as world:
        await world.start()
        (world.workspace / "log").write_text("\x1b[31mFAILED\x1b[0m test_a\n")
        await turn(world, "run: cat log")
        sent = json.dumps(world.model.requests[-1])
        assert "FAILED test_a" in sent and "u001b" not in sent


async def test_the_card_for_a_search_that_deletes_holds_no_placeholder(home):
    async with make_world(home, "telegram") as world:
        world.configure(approvals={"mode": "manual", "facts_seconds": 30})
        await world.start()
        (world.workspace / "old.gz").write_text("x")
        await world.chat.say(world.owner, "run: find . -name '*.gz' -delete")
        card = await world.card(world.owner)
        assert "old.gz" in card.text and "{}" not in card.text
