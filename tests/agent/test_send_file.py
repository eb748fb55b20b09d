import pytest

from agent.files import send
from tests.harness import PLATFORMS, make_world
from tests.standins.model import KEY
from tests.tool_support import call, put


def sent(world):
    return [message.file for message in world.chat.messages if message.file]


@pytest.mark.parametrize("platform", PLATFORMS)
async def test_a_file_reaches_the_chat_and_a_guarded_one_does_not(home, platform):
    async with make_world(home, platform) as world:
        await world.start()
        content = bytes(range(256)) * 9
        put(world.workspace / "out/report é.bin", content)
        put(world.workspace / ".env")
        assert "on its way" in await call(world, "send_file", path="out/report é.bin")
        assert "Read denied" in await call(world, "send_file", path=".env")
        assert [data for _, data in sent(world)] == [content]
        assert sent(world)[0][0].endswith(".bin")


async def test_nothing_that_the_guard_or_the_sandbox_withholds_is_sent(world, home, tmp_path):
    key = put(tmp_path / ".ssh/id_rsa")
    (world.workspace / "soft").symlink_to(key)
    (world.workspace / "hard").hardlink_to(key)
    for path in ("~/.ssh/id_rsa", "soft", str(home.config), "../.gatehouse/state.db"):
        assert "Read denied" in await call(world, "send_file", path=path)
    assert "hard link" in await call(world, "send_file", path="hard")
    plans = put(world.workspace / "plans.txt")
    assert "Read denied" in await call(world, "send_file", user=world.user, path=str(plans))
    assert not sent(world)


async def test_a_file_that_holds_a_configured_secret_is_not_sent(world):
    for content in (b"\xff\x00" + KEY.encode(), f"key: {KEY}".encode("utf-16")):
        put(world.workspace / "notes", content)
        assert "holds a secret" in await call(world, "send_file", path="notes")
    assert not sent(world)


async def test_a_large_empty_or_missing_file_is_named_as_such(world, monkeypatch):
    monkeypatch.setattr(send, "MAX_SENT_BYTES", 1000)
    put(world.workspace / "big", bytes(1001))
    put(world.workspace / "empty", "")
    assert "over the limit of 1,000 bytes" in await call(world, "send_file", path="big")
    assert "is empty" in await call(world, "send_file", path="empty")
    assert "does not exist" in await call(world, "send_file", path="missing")
    assert "is a folder" in await call(world, "send_file", path=".")
    assert not sent(world)
