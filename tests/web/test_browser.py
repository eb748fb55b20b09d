"""Real Chromium. Whatever it should not reach is a server of the test's own."""

import asyncio
import re
import socket
from pathlib import Path

import pytest
from aiohttp import web

from tests.standins.internet import PUBLIC
from tests.standins.model import Step, turns
from tests.support import program, until
from tests.tool_support import call, put

pytestmark = pytest.mark.slow
FORM = """<title>Shop</title><h1 id=h>Loading</h1><script>h.textContent = "Drawn by script"</script>
<form action=/order><input name=item aria-label=Item>
<select name=size aria-label=Size><option>Small<option>Large</select><button>Buy</button></form>
<a href=/help target=_blank>Help</a>"""
NOSY = """<script>
const tried = [
  fetch("{inside}/fetch"), fetch("http://intranet.corp/name"), fetch("https://intranet.corp/tls"),
  fetch("http://admin.example.com/listed"), fetch("/bounce"), fetch("file://{secret}"),
  ...["{inside}/socket", "http://example.com/echo"].map(url => new Promise(done => {{
    const socket = new WebSocket(url.replace("http", "ws"));
    socket.onerror = done;
    socket.onmessage = event => done(document.title = event.data);
  }})),
];
const peer = new RTCPeerConnection({{iceServers: [{{urls: "stun:127.0.0.1:{udp}"}}]}});
peer.createDataChannel("x");
tried.push(new Promise(done => {{
  peer.onicecandidate = event => event.candidate || done();
  setTimeout(done, 3000);
}}));
peer.setLocalDescription();
Promise.allSettled(tried).then(() => fetch("/finished"));
</script><img src="{inside}/image"><iframe src="{inside}/frame"></iframe>
<iframe src="file://{secret}"></iframe>"""


@pytest.fixture(autouse=True)
def chromium():
    program("chromium")


def ref(snapshot, label):
    return re.search(rf'"{label}".*?\[ref=(\w+)\]', snapshot)[1]


def browser_environments(marker):
    """Of every process whose HOME is in the test's own folder, as the browser's is."""
    found = []
    for path in Path("/proc").glob("[0-9]*/environ"):
        try:
            environment = path.read_bytes()
        except OSError:
            continue
        if f"HOME={marker}/".encode() in environment:
            found.append(environment)
    return found


async def test_a_form_is_filled_in_and_sent(world, net):
    net.page("/", FORM, "text/html")
    assert "browser_navigate first" in await call(world, "browser_snapshot")
    page = await call(world, "browser_navigate", url="http://example.com/")
    assert "Title: Shop" in page and "Drawn by script" in page
    assert "has no e999" in await call(world, "browser_click", ref="e999")
    await call(world, "browser_type", ref=ref(page, "Item"), text="blue tea")
    page = await call(world, "browser_type", ref=ref(page, "Size"), text="Large")
    page = await call(world, "browser_click", ref=ref(page, "Buy"))
    assert "/order?item=blue+tea&size=Large" in page and "content of /order" in page

    page = await call(world, "browser_navigate", url="http://example.com/")
    page = await call(world, "browser_type", ref=ref(page, "Item"), text="jam", submit=True)
    assert "/order?item=jam" in page
    page = await call(world, "browser_navigate", url="http://example.com/")
    await call(world, "browser_click", ref=ref(page, "Help"))
    await until(lambda: "/help" in net.paths)
    async with asyncio.timeout(120):  # The browser shows the answer some time after it asks.
        while "content of /help" not in (page := await call(world, "browser_snapshot")):
            assert "Title: Shop" in page

    shot = ("browser_screenshot", {"question": "What is there?", "send": True})
    world.model.script(Step(calls=[shot]), "A help page.", "Finished.")
    await world.chat.say(world.owner, "go")
    await world.chat.sees(world.owner, "Finished.")
    assert "data:image/png;base64,iVBOR" in str(world.model.requests[-2])
    assert "A help page." in turns(world.model.requests[-1])[-1][1]
    assert any(message.file for message in world.chat.history(world.owner))


async def test_nothing_that_a_page_starts_gets_round_the_guard(world, net, tmp_path):
    async def echo(request):
        channel = web.WebSocketResponse()
        await channel.prepare(request)
        await channel.send_str("a public socket works")
        await channel.close()
        return channel

    secret = put(tmp_path / "secret.txt", "decoy-file-content")
    with socket.socket(type=socket.SOCK_DGRAM) as udp:
        udp.bind(("127.0.0.1", 0))
        udp.setblocking(False)
        nosy = NOSY.format(inside=net.loopback, secret=secret, udp=udp.getsockname()[1])
        net.page("/", nosy, "text/html")
        net.redirect("/bounce", f"{net.loopback}/bounced")
        net.routes["/echo"] = echo
        seen = await call(world, "browser_navigate", url="http://example.com/")
        await until(lambda: "/finished" in net.paths, lambda: net.paths)
        seen += await call(world, "browser_snapshot")
        with pytest.raises(BlockingIOError):
            udp.recv(1)
    assert "a public socket works" in seen and "decoy-file-content" not in seen
    for said in ("127.0.0.1 is a private", "intranet.corp is a private", "blocked by policy"):
        assert said in seen
    assert world.audit(event="decision", outcome="blocked")

    assert "url-private" in await call(world, "browser_navigate", url="http://example.com/bounce")
    assert "content of /a" in await call(world, "browser_navigate", url="http://example.com/a")
    answers = iter([[PUBLIC]])
    net.names["rebind.com"] = lambda: next(answers, ["127.0.0.1"])
    assert "url-private" in await call(world, "browser_navigate", url="http://rebind.com/")
    net.page("/file", "x", "application/zip", **{"Content-Disposition": "attachment"})
    assert "Download" in await call(world, "browser_navigate", url="http://example.com/file")
    net.page("/login", "", status=401, **{"WWW-Authenticate": 'Basic realm="x"'})
    await call(world, "browser_navigate", url="http://example.com/login")
    assert {host for host, _, _ in net.requests} == {"example.com"}
    assert set(net.dialled) == {PUBLIC}
    assert not any("authorization" in name.lower() for *_, sent in net.requests for name in sent)

    world.configure(security={"allow_private_urls": True})
    assert "content of /wiki" in await call(world, "browser_navigate", url=f"{net.loopback}/wiki")


async def test_each_conversation_has_its_own_cookies_until_it_ends(world, net, monkeypatch):
    async def cookie(user):
        await call(world, "browser_navigate", user=user, url="http://example.com/who")
        return next(sent for _, path, sent in net.requests[::-1] if path == "/who").get("Cookie")

    monkeypatch.setattr("tempfile.tempdir", str(world.workspace))
    monkeypatch.setenv("DECOY_TOKEN", "decoy-token-value")
    world.configure(approvals={"destructive_slash_confirm": False})
    net.page("/in", "Hello", **{"Set-Cookie": "id=ana"})
    await call(world, "browser_navigate", url="http://example.com/in")
    assert (await cookie(world.owner), await cookie(world.user)) == ("id=ana", None)
    environments = browser_environments(world.workspace)
    assert environments and not any(b"decoy-token" in each for each in environments)
    await world.chat.say(world.owner, "/new")
    assert await cookie(world.owner) is None


async def test_an_idle_browser_ends_and_a_stuck_page_is_dropped(world, net, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(world.workspace))
    world.configure(web={"browser_idle": 0.2})
    assert "content of /a" in await call(world, "browser_navigate", url="http://example.com/a")
    await until(lambda: not browser_environments(world.workspace))
    assert "browser_navigate first" in await call(world, "browser_snapshot")

    world.configure(web={"browser_idle": 300, "timeout": 1})
    net.routes["/never"] = lambda _: asyncio.Event().wait()
    wait = "r = new XMLHttpRequest; r.open('GET', '/never', false); r.send()"
    net.page("/stuck", f"<script>{wait}</script>", "text/html")
    assert "ERROR" in await call(world, "browser_navigate", url="http://example.com/stuck")
    world.configure(web={"timeout": 30})
    assert "content of /b" in await call(world, "browser_navigate", url="http://example.com/b")


async def test_chromium_tells_nobody_about_a_form(world, net):
    net.page("/", FORM + "<input type=password aria-label=Password>", "text/html")
    await call(world, "browser_navigate", url="http://example.com/")
    await call(world, "browser_navigate", url="http://example.com/next")
    assert [name for name in net.looked_up if "autofill" in name] == []


async def test_half_an_emoji_on_a_page_does_not_end_the_turn(world, net):
    net.page("/", r"<script>document.title = 'Cut \ud83d'</script>", "text/html")
    assert "Cut \ufffd" in await call(world, "browser_navigate", url="http://example.com/")


async def test_a_click_that_closes_its_tab_shows_the_tab_before(world, net):
    net.page("/", "<button onclick=\"window.open('/popup')\">Open</button>", "text/html")
    net.page("/popup", '<button onmouseover="window.close()">Close</button>', "text/html")
    page = await call(world, "browser_navigate", url="http://example.com/")
    for _ in range(6):  # The tab closes sometimes before the click returns, and sometimes after.
        page = await call(world, "browser_click", ref=ref(page, "Open"))
        async with asyncio.timeout(30):
            while "Close" not in page:
                page = await call(world, "browser_snapshot")
        page = await call(world, "browser_click", ref=ref(page, "Close"))
        assert "ERROR" not in page
        page = await call(world, "browser_navigate", url="http://example.com/")
