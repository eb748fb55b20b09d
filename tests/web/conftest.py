import pytest

from agent.mcp import servers
from tests.harness import make_world
from tests.standins.internet import Internet


@pytest.fixture(autouse=True)
async def net(monkeypatch):
    async with Internet(monkeypatch) as net:
        yield net


@pytest.fixture
async def unstarted(home, net, monkeypatch):
    monkeypatch.setattr(servers, "STARTING_SECONDS", 60)  # The machine may be loaded.
    blocklist = {"enabled": True, "domains": ["*.internal.company.com", "admin.example.com"]}
    async with make_world(home, "telegram", security={"website_blocklist": blocklist}) as world:
        net.admit(world.model.url, world.chat.settings()["base_url"])
        yield world


@pytest.fixture
async def world(unstarted):
    await unstarted.start()
    return unstarted
