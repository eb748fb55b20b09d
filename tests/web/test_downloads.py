import pytest

from adapters import downloads
from adapters.base import Permanent
from sandbox.network.url_guard import UrlGuard
from tests.harness import make_world
from tests.standins.internet import PUBLIC


async def test_media_passes_the_url_guard_unless_the_operator_named_its_host(world, net):
    async def fetch(origin):
        with downloads.guarded(UrlGuard(lambda: world.gateway.source.current, world.home.path)):
            return await downloads.fetch(f"{origin}/a", [origin], 100)

    assert await fetch("http://files.com") == b"content of /a"
    net.names["files.com"] = ["10.0.0.7"]
    for origin, why in (("http://files.com", "private"), ("http://admin.example.com", "policy")):
        with pytest.raises(Permanent, match=why):
            await fetch(origin)
    assert net.dialled == [PUBLIC]

    with pytest.raises(Permanent, match="HTTP 404"):  # The Telegram stand-in, on loopback.
        await fetch(world.chat.url)
    world.configure(security={"allow_private_urls": True})
    assert await fetch("http://files.com") == b"content of /a"


async def test_a_file_host_that_leads_inside_is_not_dialled(home, net):
    net.names["cdn.discordapp.com"] = ["169.254.169.254"]
    async with make_world(home, "discord") as world:
        net.admit(world.model.url, own := world.chat.url)
        await world.start()
        world.chat.url = "https://cdn.discordapp.com"  # The stand-in builds the link from this.
        await world.chat.say(world.owner, "look", file=("a.txt", "text/plain", b"hello"))
        world.chat.url = own
        await world.chat.sees(world.owner, "is a private or internal address")
    assert net.dialled == []
