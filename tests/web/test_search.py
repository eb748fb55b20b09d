import json
import ssl

import pytest
import trustme
from aiohttp import connector, web

from tests.standins.internet import PUBLIC
from tests.tool_support import call, put

HITS = [
    ("Tides &amp; moons", "https://example.com/tides", "High <strong>tide</strong> is at six."),
    ("Staff only", "https://admin.example.com/", "hidden snippet"),
    ("Router", "http://192.168.0.1/", "hidden snippet"),
]
SHOWN = (
    "Tides & moons\nhttps://example.com/tides\nHigh tide is at six.\n\n"
    "[Left out, as blocked by policy: 2]"
)
#: Stands in for the package. It uses the real one's HTTP client, aimed at the test's own server.
DDGS = """
import json, os, primp

class DDGS:
    def __init__(self, proxy, timeout):
        self.client = primp.Client(proxy=proxy, timeout=timeout)

    def text(self, query, max_results):
        assert self.client.get({loopback!r}).status_code == 403, "it went round the guard"
        assert "DECOY_TOKEN" not in os.environ and (query, max_results) == ("tides", 5)
        return {hits!r}
"""


def results(snippet, address="url"):
    return [{"title": title, address: url, snippet: text} for title, url, text in HITS]


@pytest.fixture
async def service(net, monkeypatch):
    """Answers as each service does, also over TLS under their names. Returns what it was asked."""
    asked = []

    async def answer(request):
        asked.append((request.host, await request.text() or dict(request.query), request.headers))
        if "brave" in request.host:
            return web.json_response({"web": {"results": results("description")}})
        return web.json_response({"results": results("content")})

    net.routes["/search"] = net.routes["/res/v1/web/search"] = answer
    authority, server = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("api.search.brave.com", "api.tavily.com").configure_cert(server)
    await net.serve_tls(server)
    client = ssl.create_default_context(cadata=authority.cert_pem.bytes().decode())
    monkeypatch.setattr(connector, "_SSL_CONTEXT_VERIFIED", client)
    return asked


async def test_each_service_is_asked_in_its_own_way_and_obeys_the_blocklist(world, net, service):
    keys = "BRAVE_SEARCH_API_KEY=brave-decoy-key\nTAVILY_API_KEY=tavily-decoy-key\n"
    put(world.home.env, f"SEARXNG_URL=http://intranet.corp/\n{keys}")
    for backend in ("", "brave-free", "tavily"):
        world.configure(web={"backend": backend})
        assert await call(world, "web_search", query="tides & moons") == SHOWN
    searxng, brave, tavily = service
    assert searxng[:2] == ("intranet.corp", {"q": "tides & moons", "format": "json"})
    assert brave[:2] == ("api.search.brave.com", {"q": "tides & moons", "count": "5"})
    assert brave[2]["X-Subscription-Token"] == "brave-decoy-key"
    assert json.loads(tavily[1]) == {"query": "tides & moons", "max_results": 5}
    assert tavily[2]["Authorization"] == "Bearer tavily-decoy-key"
    assert net.dialled == ["10.0.0.5", PUBLIC, PUBLIC]  # The operator's own may be private.

    net.names["api.tavily.com"] = ["10.0.0.5"]
    assert "url-private" in await call(world, "web_search", query="tides")


async def test_the_keyless_default_runs_behind_the_guard(world, net, tmp_path, monkeypatch):
    code = DDGS.format(loopback=net.loopback, hits=results("body", "href"))
    monkeypatch.syspath_prepend(put(tmp_path / "packages/ddgs.py", code).parent)
    monkeypatch.setenv("DECOY_TOKEN", "decoy-token-value")
    assert await call(world, "web_search", query="tides") == SHOWN
    assert net.requests == []


async def test_a_search_that_cannot_work_says_what_to_change(world, net):
    world.configure(web={"backend": "firecrawl", "extract_backend": "firecrawl"})
    assert "searxng, brave, tavily, ddgs" in await call(world, "web_search", query="a")
    world.configure(web={"search_backend": "tavily"})
    assert "needs TAVILY_API_KEY" in await call(world, "web_search", query="a")
    world.configure(web={"search_backend": "searxng", "base_url": net.loopback})
    assert "did not answer with search results" in await call(world, "web_search", query="a")
    net.page("/search", "", status=403)
    assert "search.formats" in await call(world, "web_search", query="a")
