"""`web_extract` and `vision_analyze`, and the guard as every tool meets it."""

import asyncio
import base64
import gzip
import json

import pytest
from aiohttp import web

from agent.web.extract import MAX_PAGE_BYTES
from tests.pdfs import document
from tests.standins.internet import PNG, PUBLIC
from tests.standins.model import KEY, Step, turns
from tests.tool_support import begin, call, put

FORBIDDEN = {
    "url-private": [
        *("10.1.2.3", "172.16.0.1", "192.168.0.1", "127.0.0.1", "[::1]", "169.254.169.254"),
        *("100.64.0.1", "metadata.google.internal", "metadata.goog", "intranet.corp"),
    ],
    "url-reserved": ["240.0.0.1", "224.0.0.1", "0.0.0.0"],
    "url-unresolved": ["nowhere.invalid"],
    "url-lookalike": ["pаypal.com"],
    "website-blocklist": ["wiki.internal.company.com", "admin.example.com"],
}


@pytest.mark.parametrize(
    ("tool", "argument"),
    [("web_extract", "urls"), ("vision_analyze", "image_url"), ("browser_navigate", "url")],
)
async def test_each_tool_is_stopped_at_the_gate_even_with_approvals_off(world, net, tool, argument):
    world.configure(approvals={"mode": "off"}, agent={"max_repeats": 100})
    cases = [(rule, host) for rule, hosts in FORBIDDEN.items() for host in hosts]
    world.model.script(Step(calls=[(tool, {argument: f"http://{h}/"}) for _, h in cases]), "Over.")
    await world.chat.say(world.owner, "go")
    await world.chat.sees(world.owner, "Over.")
    told = [text for kind, text, _ in turns(world.model.requests[-1]) if kind == "result"]
    for (rule, _), text in zip(cases, told, strict=True):
        assert text.startswith("BLOCKED") and rule in text and "allow_private" not in text
    assert "admin.example.com is blocked by policy" in told[-1]
    assert [row.outcome for row in world.audit(event="decision")] == ["blocked"] * len(cases)
    assert net.dialled == []


async def test_a_page_comes_back_as_its_readable_text(world, net):
    prose = "Le café du port ouvre à sept heures, et ses habitués lisent le journal. " * 6
    page = f"""<html><head><meta charset="iso-8859-1"><title>Le port</title></head><body>
        <nav><a href="/login">Sign in</a></nav><script>tracker()</script>
        <article><p>{prose}</p><p>Voir <a href="menu">la carte</a> du jour. {prose}</p></article>
        <footer>All rights reserved</footer></body></html>"""
    net.redirect("/old", "/news/port")
    net.page("/news/port", page.encode("latin-1"), "text/html")
    text = await call(world, "web_extract", urls=["http://example.com/old"])
    assert "Title: Le port" in text and "Le café du port ouvre à sept" in text
    assert "[la carte](http://example.com/news/menu)" in text
    assert not any(noise in text for noise in ("tracker", "Sign in", "rights reserved"))


async def test_an_address_without_a_scheme_means_https_and_is_still_judged(world, net):
    text = await call(world, "web_extract", urls=["example.com/a"])
    assert text.startswith("URL: https://example.com/a") and set(net.dialled) == {PUBLIC}
    assert "url-private" in await call(world, "web_extract", urls=["intranet.corp:81"])
    assert "blocked by policy" in await call(world, "browser_navigate", url="admin.example.com")


async def test_every_redirect_is_judged_and_a_refusal_is_logged(world, net):
    targets = {
        "url-private": "http://0xa9fea9fe/latest",
        "website-blocklist": "//admin.example.com/",
        "url-scheme": "file:///etc/passwd",
    }
    for rule, target in targets.items():
        net.redirect("/first", "http://other.com/second", 301)
        net.redirect("/second", target, 307)
        assert rule in await call(world, "web_extract", urls=["http://example.com/first"])
        assert rule in await call(world, "vision_analyze", image_url="http://example.com/first")
        assert world.audit(event="decision")[-1].outcome == "blocked"
    assert set(net.dialled) == {PUBLIC} and set(net.paths) == {"/first", "/second"}


@pytest.mark.parametrize("honest_answers", [1, 2])
async def test_a_name_that_changes_its_answer_never_leads_inside(world, net, honest_answers):
    answers = iter([[PUBLIC]] * honest_answers)
    net.names["rebind.com"] = lambda: next(answers, ["10.0.0.5"])
    text = await call(world, "web_extract", urls=["http://rebind.com/a"])
    expected = ("url-private", []) if honest_answers == 1 else ("content of /a", [PUBLIC])
    assert expected[0] in text and net.dialled == expected[1]


async def test_the_opt_out_opens_private_addresses_and_nothing_else(world, net):
    world.configure(security={"allow_private_urls": True})
    net.names["metadata.goog"] = ["169.254.169.254"]
    hosts = ["intranet.corp", "127.0.0.1", "169.254.169.254", "100.64.0.1", "metadata.goog"]
    text = await call(world, "web_extract", urls=[f"http://{host}/a" for host in hosts])
    assert text.count("content of /a") == 5
    assert "not a PNG" in await call(world, "vision_analyze", image_url="http://intranet.corp/a")
    assert "url-lookalike" in await call(world, "web_extract", urls=["http://pаypal.com"])
    assert "by policy" in await call(world, "web_extract", urls=["http://admin.example.com"])


async def test_an_edit_to_a_shared_file_applies_at_once(world):
    sites = put(world.home.path / "sites.txt", "# none yet\n")
    world.configure(security={"website_blocklist": {"shared_files": [str(sites)]}})
    assert "content of" in await call(world, "web_extract", urls=["http://example.com"])
    put(sites, "example.com\n")
    assert "by policy" in await call(world, "web_extract", urls=["http://example.com"])


async def test_size_time_and_redirects_are_capped_and_one_bad_page_spares_the_rest(world, net):
    net.page("/bomb", gzip.compress(b"a" * (MAX_PAGE_BYTES + 1)), **{"Content-Encoding": "gzip"})
    net.page("/pdf", "%PDF", "application/pdf")
    net.redirect("/loop", "/loop")
    urls = [f"http://example.com/{path}" for path in ("bomb", "pdf", "loop", "fine")]
    text = await call(world, "web_extract", urls=[*urls, "http://dead.invalid"])
    for said in (
        "Only the first",
        "damaged or something else",
        "more than 10 times",
        "content of /fine",
        "looked up",
    ):
        assert said in text
    net.routes["/stuck"] = lambda _: asyncio.Event().wait()
    world.configure(web={"timeout": 0.05})
    assert "more than 0.05 s" in await call(world, "web_extract", urls="http://example.com/stuck")


async def test_a_page_over_the_limit_gives_its_start_but_an_image_is_refused(world, net):
    net.page("/huge", ("a" * 30_001 + "€" * MAX_PAGE_BYTES).encode(), "text/plain")
    text = await call(world, "web_extract", urls=["http://example.com/huge"])
    assert f"Only the first {MAX_PAGE_BYTES:,} bytes" in text and "aaa" in text
    assert "larger than" in await call(world, "vision_analyze", image_url="http://example.com/huge")


async def test_text_is_read_whatever_its_type_and_however_long_its_headers(world, net):
    for kind in ("sql", "csv", "x-python"):
        net.page(f"/{kind}", f"some {kind}", f"application/{kind}", Link="a" * 20_000)
        assert f"some {kind}" in await call(world, "web_extract", urls=f"http://example.com/{kind}")
    for kind in ("image/png", "application/zip; charset=utf-8"):
        net.page("/binary", PNG, kind)
        assert "not text" in await call(world, "web_extract", urls="http://example.com/binary")


async def test_escapes_reach_the_site_as_they_were_written(world, net):
    async def echo(request):
        return web.Response(text=f"got {request.raw_path}")

    net.routes["/a:é"] = echo
    written, sent = "/a%3aé?s=%2F%3A%40%7E+&t=é 5%", "/a%3a%C3%A9?s=%2F%3A%40%7E+&t=%C3%A9%205%25"
    net.redirect("/old", sent)
    for path in (written, "/old"):
        assert f"got {sent}" in await call(world, "web_extract", urls=f"http://example.com{path}")


async def test_a_long_page_is_read_in_parts(world, net):
    net.page("/long", "a " * 10_000 + "the end")
    first = await call(world, "web_extract", urls=["http://example.com/long"])
    assert "offset=20000" in first and "the end" not in first
    rest = await call(world, "web_extract", urls=["http://example.com/long"], offset=20000)
    assert rest.endswith("\nthe end")


async def test_a_configured_secret_is_not_sent_in_an_address(world, net):
    assert "url-secret" in await call(world, "web_extract", urls=[f"http://example.com/?k={KEY}"])
    assert net.looked_up == []


async def test_a_guest_causes_no_look_up_before_an_owner_agrees(world, net):
    world.configure(gateway={"allow_all_users": True}, platforms={"telegram": {"allow_from": "*"}})
    result = await begin(world, "web_extract", user=world.stranger, urls=["http://intranet.corp/"])
    card = await world.card(world.owner, "intranet.corp")
    assert net.looked_up == []
    await world.chat.press(world.owner, card, "once")
    assert "url-private" in await result() and net.dialled == []


async def test_vision_shows_the_image_to_the_vision_model(world, net):
    world.configure(auxiliary={"vision": world.model.settings(default="stand-in-large")})
    net.page("/dot", PNG, "application/octet-stream")
    put(world.workspace / "dot.png", PNG)
    for source in ("http://example.com/dot", "dot.png"):
        arguments = {"image_url": source, "question": "Which colour?"}
        world.model.script(Step(calls=[("vision_analyze", arguments)]), "Red.", f"Saw {source}")
        await world.chat.say(world.owner, "go")
        await world.chat.sees(world.owner, f"Saw {source}")
        side, last = world.model.requests[-2:]
        assert side["model"] == "stand-in-large" and "Which colour?" in json.dumps(side)
        assert base64.b64encode(PNG).decode() in json.dumps(side)
        assert "Red." in turns(last)[-1][1]


async def test_vision_reads_no_file_that_the_path_guard_withholds(world):
    hidden = put(world.home.path / "private.png", PNG)
    (world.workspace / "link.png").symlink_to(hidden)
    for source in (str(hidden), f"file://{hidden}", "link.png"):
        assert "Read denied" in await call(world, "vision_analyze", image_url=source)


@pytest.mark.slow
async def test_a_fetched_pdf_becomes_text_whatever_its_type_and_past_a_pages_limit(world, net):
    net.page("/small", document("Total: 41"), "application/octet-stream")
    net.page("/large", document("Total: 42") + b" " * MAX_PAGE_BYTES, "application/pdf")
    urls = ["http://example.com/small", "http://example.com/large"]
    text = await call(world, "web_extract", urls=urls)
    assert "Total: 41" in text and "Total: 42" in text and "Only the first" not in text
