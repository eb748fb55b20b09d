"""All of a platform's traffic takes its proxy, and none goes round one that fails."""

import traceback

import pytest

from adapters.base import Unavailable
from core import proxies
from core.replies import File, Reply
from tests.adapters.wire import PLATFORMS, wired
from tests.standins.proxy import PASSWORD, proxying

everywhere = pytest.mark.parametrize("platform", PLATFORMS)


async def attachment_of(wire):
    await wire.start()
    await wire.server.say(wire.user, "look", file=("a.bin", "application/zip", b"what came in"))
    return (await wire.heard("look")).attachments[0]


@everywhere
@pytest.mark.parametrize(
    ("scheme", "password", "variable"),
    [("socks5", PASSWORD, ""), ("socks5h", "", "ALL_PROXY"), ("http", "", "")],
)
async def test_calls_sockets_and_files_take_the_proxy(
    platform, scheme, password, variable, monkeypatch
):
    async with proxying(scheme, password) as proxy:
        if variable:
            monkeypatch.setenv(variable, proxy.url)
        async with wired(platform, proxy="" if variable else proxy.url) as wire:
            assert await wire.adapter.download(await attachment_of(wire), 99) == b"what came in"
            await wire.send(
                Reply(Reply.plain("words").blocks, file=File("a.txt", b"what went out"))
            )
            for each in (b"what came in", b"what went out", b"words"):
                assert each in proxy.carried
            if platform in ("discord", "slack"):
                assert b"101 Switching Protocols" in proxy.carried
            if platform == "telegram":
                assert b"getUpdates" in proxy.carried


@everywhere
@pytest.mark.parametrize("fault", ["down", "wrong password"])
async def test_nothing_goes_round_a_proxy_that_fails(platform, fault):
    async with proxying(password=PASSWORD) as proxy, wired(platform) as wire:
        attachment = await attachment_of(wire)
        await wire.replace(proxy=proxy.url)
        proxy.password = "another"
        if fault == "down":
            await proxy.stop()
        for attempt in (
            lambda: wire.adapter.download(attachment, 99),
            lambda: wire.send(Reply.plain("hello")),
            *([] if platform == "whatsapp" else [wire.start]),  # It listens all the same.
        ):
            with pytest.raises(Unavailable) as caught:
                await attempt()
            assert "p%40ss" not in "".join(traceback.format_exception(caught.value))
        assert not (wire.server.downloads or wire.server.messages)


async def test_slack_falls_back_on_the_proxy_for_plain_http(monkeypatch):
    async with proxying("http") as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.url)
        async with wired("slack") as wire:
            await wire.replace(base_url=wire.server.settings()["base_url"].replace(":", "s:", 1))
            with pytest.raises(Unavailable):  # The stand-in speaks no TLS.
                await wire.send(Reply.plain("hello"))
            assert proxy.asked


def test_a_desktops_spelling_of_socks_is_usable():
    found = proxies.from_variables({"all_proxy": "socks://127.0.0.1:1080/"}, "https", "chat.test")
    assert proxies.is_usable(found) and found == "socks5://127.0.0.1:1080/"
