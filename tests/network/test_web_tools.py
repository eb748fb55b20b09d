"""The web tools are no way round the lists and cards."""

import asyncio
import json

import pytest
from aiohttp import web

from tests.network.chatting import CURL, grant_id, tell
from tests.network.test_passing import is_closed
from tests.support import program, until

pytestmark = pytest.mark.slow


def tool(name, **arguments):
    return f"tool: {name} {json.dumps(arguments)}"


def fetch(*urls):
    return tool("web_extract", urls=urls)


def redirect(lab, path, to):
    async def handler(request):
        raise web.HTTPFound(to)

    lab.routes[path] = handler


def page(lab, path, html):
    async def handler(request):
        return web.Response(text=html, content_type="text/html")

    lab.routes[path] = handler


@pytest.mark.parametrize(
    "order",
    [
        fetch("http://other.test/"),
        fetch("http://shop.test/away"),
        tool("vision_analyze", image_url="http://shop.test/away"),
        tool("browser_navigate", url="http://other.test/"),
        tool("browser_navigate", url="http://shop.test/away"),
    ],
)
async def test_an_unlisted_host_is_not_even_looked_up_without_a_yes(world, lab, order):
    if "browser" in order:
        program("chromium")
    redirect(lab, "/away", "http://other.test/")
    result, (card,) = await tell(world, order, "deny")
    assert "connect to other.test:80" in card and "other.test:80 was refused" in result
    assert "other.test" not in lab.looked_up and not world.audit(outcome="blocked")


async def test_once_covers_one_call_and_session_serves_commands_too(world, lab):
    order = fetch("http://shop.test/a", "http://other.test/b", "http://other.test/c")
    assert (await tell(world, order, "once"))[0].count("content of") == 3
    rows = world.audit(event="connection")
    assert [row.details["received"] for row in rows if "shop" in row.subject] == [22]
    await tell(world, order, "session")
    assert "content of other" in (await tell(world, f"run: {CURL} other.test"))[0]


async def test_the_lists_and_the_url_guard_both_hold(world, lab):
    world.configure(terminal={"allowed_hosts": ["*.test"], "denied_hosts": ["other.test"]})
    redirect(lab, "/away", "http://other.test/")
    result, _ = await tell(world, fetch("http://shop.test/away", "http://intranet.test/"))
    assert "blocked by policy" in result and "private or internal" in result
    assert lab.seen == [("GET", "shop.test", "/away")]

    world.configure(security={"allow_private_urls": True})
    result, (card,) = await tell(world, fetch("http://intranet.test/"), "once")
    assert "private address" in card and "content of intranet.test" in result
    assert "the gateway's own" in (await tell(world, fetch(world.gateway.http.url)))[0]


async def test_the_web_tools_reach_a_commands_server_as_a_service_on_this_machine(world, lab):
    (world.workspace / "page.txt").write_text("the dev server's page")
    server = "/usr/bin/python3 -m http.server -b 127.0.0.1 3000"
    await tell(world, tool("terminal", command=server, background=True))
    await until(lambda: not is_closed(3000))
    assert "private or internal" in (await tell(world, fetch("http://localhost:3000/")))[0]
    world.configure(security={"allow_private_urls": True})
    for host in ("localhost", "app.localhost"):
        result, (card,) = await tell(world, fetch(f"http://{host}:3000/page.txt"), "once")
        assert "network-loopback" in card and "the dev server's page" in result
    assert not lab.looked_up


async def test_what_a_page_loads_asks_and_once_ends_with_the_turn(world, lab):
    program("chromium")
    page(lab, "/page", '<h1>Shop</h1><img src="http://other.test/pixel">')
    order = tool("browser_navigate", url="http://shop.test/page")
    result, (card,) = await tell(world, order, "once")
    assert "other.test:80" in card and "browse http://shop.test/page" in card and "Shop" in result
    await tell(world, order, "deny")
    assert lab.seen.count(("GET", "other.test", "/pixel")) == 1


async def test_a_revoked_hosts_connection_ends_in_the_browser(world, lab):
    program("chromium")
    ended = asyncio.Event()

    async def endless(request):
        try:
            await asyncio.Event().wait()
        finally:
            ended.set()

    lab.routes["/endless"] = endless
    page(lab, "/page", "<script>fetch('/endless')</script>")
    await tell(world, tool("browser_navigate", url="http://other.test/page"), "session")
    await until(lambda: ("GET", "other.test", "/endless") in lab.seen)
    assert not ended.is_set()
    await world.chat.say(world.owner, f"/revoke {await grant_id(world, 'other.test:80')}")
    await until(ended.is_set)
