"""From a command's connection to a card in a chat, and back."""

import pytest
import yaml

from approvals import connection_gate
from tests.harness import make_world
from tests.support import until

pytestmark = pytest.mark.slow

CURL = "curl -sS --max-time 100"


@pytest.fixture
async def world(lab, home, monkeypatch):
    monkeypatch.setattr(connection_gate, "GATHER_SECONDS", 0.01)
    terminal = {"network": "ask", "allowed_hosts": ["shop.test"]}
    async with make_world(home, "telegram", terminal=terminal) as world:
        await world.start()
        yield world


async def tell(world, order, *answers, user=None):
    """Give an order, press these buttons in turn, and return the result and the cards' texts."""
    user, cards = user or world.owner, []
    before = len(world.chat.history(user))
    await world.chat.say(user, order)
    for answer in answers:
        card = await world.card(user)
        cards.append(card.text)
        await world.chat.press(user, card, answer)
        await until(lambda card=card: not card.buttons)

    def result():
        new = world.chat.history(user)[before:]
        return next((each for each in new if each.text.startswith("result:")), None)

    found = await until(result, lambda: world.chat.screen(user))
    await world.idle()
    return found.text, cards


def listed(world):
    return yaml.safe_load(world.home.config.read_text())["terminal"]["allowed_hosts"]


async def test_a_card_names_host_port_and_command_and_once_covers_that_command(world, lab):
    command = f"{CURL} https://shop.test/a; {CURL} https://other.test/b https://other.test/c"
    await world.chat.say(world.owner, f"run: {command}")
    card = await world.card(world.owner, "connect to other.test:443")
    assert command in card.text and "Once covers this command" in card.text
    assert "other.test" not in lab.looked_up
    await world.chat.press(world.owner, card, "once")
    await world.chat.sees(world.owner, "content of other.test/bcontent of other.test/c")

    result, _ = await tell(world, f"run: {CURL} https://other.test/d", "deny")
    assert "other.test:443 was refused" in result and "said no" in result
    assert [path for _, _, path in lab.seen] == ["/a", "/b", "/c"]
    first, second = await until(lambda: (rows := world.audit(event="connection"))[1:] and rows)
    assert (second.details["host"], second.details["port"]) == ("other.test", 443)
    assert 0 < first.details["sent"] < first.details["received"]


async def test_always_lists_the_host_while_the_command_runs_on(world):
    result, _ = await tell(world, f"run: {CURL} http://other.test/", "always")
    assert "content of other.test" in result and listed(world) == ["shop.test", "other.test:80"]
    result, _ = await tell(world, f"run: {CURL} http://other.test/", user=world.user)
    assert "content of other.test" in result
