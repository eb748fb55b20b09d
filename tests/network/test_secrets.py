"""A secret reaches its hosts, and never the sandbox."""

import asyncio
import base64
import gzip
import json
import ssl

import pytest
import trustme
from aiohttp import web

from core.people import Role
from sandbox.network.secrets import placeholder
from tests.network.judge import behind_gate, python
from tests.network.lab import authority, server_context
from tests.sandbox.driver import configure
from tests.support import until

pytestmark = pytest.mark.slow

VALUE = "tok/9f8e7d6c5b4a+real"
CURL = 'curl -sS --max-time 60 -H "Authorization: Bearer $SHOP_TOKEN"'
ENV = {"SHOP_TOKEN": VALUE, "COPY": f"x{VALUE}"}
TERMINAL = {
    "secrets": {"SHOP_TOKEN": {"hosts": ["api.shop.test:*"], "users": ["telegram:3003"]}},
    "env_passthrough": ["SHOP_TOKEN", "COPY"],
}


@pytest.fixture
async def box(lab, home, monkeypatch):
    monkeypatch.setenv("INHERITED", VALUE)
    async with behind_gate(home, "*.test:*", env=ENV, terminal=TERMINAL) as box:
        yield box


def logins(lab):
    return [request.headers.get("Authorization") for request in lab.requests]


async def raw_output(box, command):
    """What the command saw, before the gateway masks its output."""
    await box.run(f"({command}) > seen 2>&1")
    return (box.workspace.root / "seen").read_bytes()


async def test_the_value_is_in_no_variable_file_or_process_of_the_sandbox(box, home):
    seen = await raw_output(
        box,
        "env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline $SSL_CERT_FILE "
        f"{home.env} {home.path}/network/*",
    )
    assert f"SHOP_TOKEN={placeholder('SHOP_TOKEN')}".encode() in seen
    assert b"BEGIN CERTIFICATE" in seen
    assert VALUE.encode() not in seen and b"PRIVATE KEY" not in seen


async def test_the_value_goes_into_headers_and_basic_logins_on_its_hosts_over_tls_only(box, lab):
    await box.output(
        f"{CURL} https://api.shop.test/ https://shop.test/ http://api.shop.test/;"
        'curl -sS -u "ana:$SHOP_TOKEN" "https://api.shop.test/?t=$SHOP_TOKEN"'
    )
    fake = f"Bearer {placeholder('SHOP_TOKEN')}"
    basic = "Basic " + base64.b64encode(f"ana:{VALUE}".encode()).decode()
    assert logins(lab) == [f"Bearer {VALUE}", fake, fake, basic]
    assert lab.requests[-1].query["t"] == placeholder("SHOP_TOKEN")
    assert not box.judge.cards


async def test_no_other_hosts_tls_is_opened(box):
    issuer = "curl -sv -o /dev/null https://{}/ 2>&1 | grep issuer:"
    assert "gatehouse" in await box.output(issuer.format("api.shop.test"))
    assert "trustme" in await box.output(issuer.format("shop.test"))


async def test_a_secret_serves_owners_and_those_that_it_names(box, lab):
    forged = f"curl -sS -H 'Authorization: {placeholder('SHOP_TOKEN')}' https://api.shop.test/"
    for user in ("2002", "3003"):
        seen = await box.of(user, Role.USER).output(f"{forged} >/dev/null; echo ${{SHOP_TOKEN-no}}")
        assert (seen == "no") == (user == "2002")
    assert logins(lab) == [placeholder("SHOP_TOKEN"), VALUE]


async def test_nothing_is_sent_to_a_server_that_is_not_the_real_one(box, lab):
    for port, issuer, name in (
        (1443, trustme.CA(), "api.shop.test"),
        (2443, authority(), "x.test"),
    ):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        issuer.issue_cert(name).configure_cert(context)
        await lab.site(port, context)
        outcome = await box.run(f"{CURL} -k https://api.shop.test:{port}/")
        assert outcome.status and "certificate is not trusted" in outcome.note
    assert not lab.requests


async def test_an_answer_that_echoes_the_value_is_masked(box, lab):
    async def echo(request):
        login = request.headers["Authorization"]
        body = json.dumps({"you": login, "end": 1}).encode()
        response = web.StreamResponse(reason=login, headers={"X-You": login})
        if "gzip" in request.query:  # Though it was not asked for.
            response.headers["Content-Encoding"], body = "gzip", gzip.compress(body)
        if "length" in request.query:
            response.content_length = len(body)
        await response.prepare(request)
        for byte in body:
            await response.write(bytes([byte]))
        return response

    lab.routes["/echo"] = echo
    urls = " ".join(f"'https://api.shop.test/echo?{how}'" for how in ("", "gzip&length", "length"))
    seen = await raw_output(
        box, f'{CURL} -i --compressed -r 0-20 {urls}; curl -si -u "a:$SHOP_TOKEN" {urls}'
    )
    assert seen.count(b'{"you": "Bearer %s", "end": 1}' % (b"*" * len(VALUE))) == 3
    assert seen.count(b'"end": 1}') == 6
    assert VALUE.encode() not in seen and base64.b64encode(f"a:{VALUE}".encode())[4:-4] not in seen
    assert not any("Range" in request.headers for request in lab.requests)


async def test_an_answer_that_cannot_be_masked_is_cut(box, lab):
    async def packed(request):
        return web.Response(body=VALUE[::-1].encode(), headers={"Content-Encoding": "br"})

    lab.routes["/"] = packed
    outcome = await box.run(f"{CURL} https://api.shop.test/")
    assert outcome.status and VALUE[::-1] not in outcome.output and "compressed" in outcome.note
    upgrade = "-H 'Connection: Upgrade' -H 'Upgrade: websocket'"
    assert "WebSocket" in (await box.run(f"{CURL} {upgrade} https://api.shop.test/")).note
    assert len(lab.requests) == 1


async def test_the_value_does_not_follow_a_redirect_or_go_to_another_host_on_that_server(box, lab):
    async def redirect(request):
        raise web.HTTPFound(f"https://other.test/?t={VALUE}")

    lab.routes["/go"] = redirect
    await box.output(f"{CURL} -L --location-trusted https://api.shop.test/go")
    assert logins(lab) == [f"Bearer {VALUE}", f"Bearer {placeholder('SHOP_TOKEN')}"]
    assert set(lab.requests[1].query["t"]) == {"*"}
    outcome = await box.run(f"{CURL} -H 'Host: other.test' https://api.shop.test/")
    assert "named another host" in outcome.note and len(lab.requests) == 2


async def test_any_method_but_get_and_head_asks_with_its_path(box, lab):
    url = "https://api.shop.test/orders/7?now"
    outcome = await box.run(
        f"{CURL} -I {url}; {CURL} -X DELETE {url}; {CURL} -X GET -d a {url};"
        f"{CURL} -H 'X-HTTP-Method-Override: PUT' {url}; curl -sS -d without=secret {url}"
    )
    assert [(card.method, card.path, card.secrets) for card in box.judge.cards] == [
        (method, "/orders/7?now", ("SHOP_TOKEN",))
        for method in ("DELETE", "GET with a body", "GET as PUT")
    ]
    assert "A DELETE to api.shop.test:443 with SHOP_TOKEN was refused: Ana said no" in outcome.note
    assert [request.method for request in lab.requests] == ["HEAD", "POST"]


async def test_a_no_is_not_taken_for_a_missing_login_to_fetch_from_the_host(box):
    post = f"{CURL} -o /dev/null -w '%{{http_code}} Forbidden' -d a=1 https://api.shop.test/"
    outcome = await box.run(f"{post}; false")
    assert outcome.output == "403 Forbidden" and outcome.note.endswith("Ana said no.")


async def test_a_request_is_sent_after_its_card_though_the_server_tired_of_waiting(box, lab):
    writers, heads = [], []

    async def serve(reader, writer):
        writers.append(writer)
        heads.append(await reader.readuntil(b"order=1"))
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\ndone")

    await lab.service(8443, serve, server_context())
    box.judge.answer = None
    run = asyncio.create_task(box.output(f"{CURL} -d order=1 https://api.shop.test:8443/"))
    await until(lambda: box.judge.cards and writers)
    writers[0].transport.abort()
    await box.output("true")
    box.judge.reply(True)
    assert await run == "done" and len(writers) == 2 and VALUE.encode() in heads[0]


async def test_a_secret_that_is_taken_away_stops_serving_an_open_connection(box, lab, home):
    async def take_away(request):
        configure(home, {"network": "ask"}, ENV)
        return web.Response()

    lab.routes["/first"] = take_away
    await box.output(f"{CURL} https://api.shop.test/first https://api.shop.test/second")
    assert logins(lab) == [f"Bearer {VALUE}", f"Bearer {placeholder('SHOP_TOKEN')}"]


async def test_the_homes_authority_lasts_and_is_trusted_by_strict_clients(lab, home):
    script = """
import os, ssl, urllib.request
context = ssl.create_default_context(); context.verify_flags |= ssl.VERIFY_X509_STRICT
print(urllib.request.urlopen("https://api.shop.test/", context=context).status)
"""
    file, made = home.path / "network/authority.pem", []
    for damage in (False, True, False):
        async with behind_gate(home, "*.test", env={"SHOP_TOKEN": VALUE}, terminal=TERMINAL) as box:
            assert await box.output(python(script)) == "200"
        made.append(file.read_bytes())
        assert file.stat().st_mode & 0o777 == 0o600
        if damage:
            file.write_bytes(made[-1][:300])
    assert made[0] == made[1] != made[2]
