"""A whole gateway in the lab, with shop.test listed, and a person who answers its cards."""

import re
from contextlib import asynccontextmanager

import yaml

from tests.harness import make_world
from tests.support import until

CURL = "curl -sS --max-time 100"
TOKEN = "tok-9f8e7d6c5b4a-real"


@asynccontextmanager
async def gated_world(home):
    """Not yet started."""
    home.env.write_text(f"SHOP_TOKEN={TOKEN}\n")
    terminal = {"network": "ask", "allowed_hosts": ["shop.test"]}
    async with make_world(home, "telegram", terminal=terminal) as world:
        yield world


async def tell(world, order, *answers, user=None, approver=None):
    """Give an order, press these buttons in turn, and return the result and the cards' texts.

    It fails as soon as one card more is raised.
    """
    user, cards = user or world.owner, []
    approver, before, asked = approver or user, len(world.chat.history(user)), requests(world)
    await world.chat.say(user, order)
    for answer in answers:
        card = await world.card(approver)
        cards.append(card.text)
        await world.chat.press(approver, card, answer)
        await until(lambda card=card: not card.buttons)

    def result():
        assert requests(world) == asked + len(answers), world.chat.screen(approver)
        new = world.chat.history(user)[before:]
        return next((each for each in new if each.text.startswith("result:")), None)

    found = await until(result, lambda: world.chat.screen(user))
    await world.idle()
    return found.text, cards


def requests(world):
    return world.query("SELECT count(*) FROM requests")[0][0]


def listed(world):
    return yaml.safe_load(world.home.config.read_text())["terminal"].get("allowed_hosts") or []


async def grant_id(world, what):
    before = len(world.chat.history(world.owner))
    await world.chat.say(world.owner, "/grants")
    listing = re.compile(rf"^(\w+), [^\n]*\s+connect to {re.escape(what)}$", re.MULTILINE)

    def find():
        new = world.chat.history(world.owner)[before:]
        return next(filter(None, (listing.search(each.text) for each in new)), None)

    return (await until(find, lambda: world.chat.screen(world.owner)))[1]
