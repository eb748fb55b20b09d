"""What people see in their chats when the sandbox is missing, lost or back."""

import pytest

from tests.harness import make_world
from tests.sandbox.breakable import Breakable

REFUSED = "bwrap: setting up uid map: Permission denied"


@pytest.fixture
def bwrap(tmp_path_factory, monkeypatch):
    return Breakable(tmp_path_factory.mktemp("bin"), monkeypatch)


async def test_the_owners_hear_once_that_there_has_never_been_a_sandbox(home, bwrap):
    bwrap.fail(REFUSED)
    async with make_world(home, "telegram") as world:
        await world.start()
        assert "uid map" in (await world.chat.sees(world.owner, "NO SANDBOX")).text
        await world.chat.say(world.owner, "run: echo $((6 * 7))")
        await world.chat.sees(world.owner, "42")
        bwrap.mend()
        await world.chat.sees(world.owner, "Commands now run in: local, bubblewrap")
        assert sum("NO SANDBOX" in each.text for each in world.chat.history(world.owner)) == 1


async def test_a_lost_sandbox_is_told_and_a_harmless_command_asks_until_it_is_back(bwrap, world):
    bwrap.fail(REFUSED)
    await world.chat.say(world.owner, "run: touch first")
    assert "uid map" in (await world.chat.sees(world.owner, "STOPPED WORKING")).text
    await world.idle()

    await world.chat.say(world.owner, "run: touch second")
    card = await world.card(world.owner, "touch second")
    assert "the host" in card.text and "stopped working" in card.text
    assert not (world.workspace / "second").exists()
    await world.chat.press(world.owner, card, "once")
    await world.chat.sees(world.owner, "exit 0")

    bwrap.mend()
    await world.chat.sees(world.owner, "Commands now run in: local, bubblewrap")
    await world.chat.say(world.owner, "run: echo files: $(ls)")
    await world.chat.sees(world.owner, "files: second")
