"""Who gets into the console, and what changes nothing."""

import re
import subprocess
import sys
import time
from types import SimpleNamespace

import aiohttp
import pexpect
import pytest

from core.config.gateway import GatewaySettings
from core.database import transaction
from gateway.services.console import address, links, sessions
from tests.console.support import Client, new_link, signed_in
from tests.harness import make_world
from tests.support import GATEHOUSE, clean_env, cli, until

PUBLIC = "https://gatehouse.example.com"


async def test_no_route_answers_without_both_secrets_and_the_right_origin_and_host(world):
    job, _ = await world.ask()
    client, other = await signed_in(world), await signed_in(world)
    (request,) = await client.waiting()
    fields = {"request": request, "choice": "once", "id": "1", "message": "hello"}
    entries = len(world.audit())
    port = int(client.url.rpartition(":")[2])
    wrong = [
        ({"Cookie": None, "X-Console-Key": None}, 401),
        ({"Cookie": None}, 401),
        ({"X-Console-Key": None}, 401),  # All that a server on another port is handed.
        ({"X-Console-Key": other.headers["X-Console-Key"]}, 401),
        ({"Origin": f"http://127.0.0.1:{port + 1}"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": f"rebound.example:{port}", "Origin": f"http://rebound.example:{port}"}, 403),
        ({"X-Forwarded-For": "192.0.2.1"}, 403),
    ]
    routes = world.gateway.services.console.site.routes
    assert {"GET events", "POST sign-out", "POST answer"} < routes.keys()
    for method, name in map(str.split, routes):
        for headers, status in wrong + [({"Origin": None}, 403)] * (method == "POST"):
            data = fields if method == "POST" else None
            response = await client.call(method, f"/console/api/{name}", headers, data=data)
            assert response.status == status, (name, headers)
    assert (await client.call("GET", "/console/api/answer", params=fields)).status == 404
    assert len(world.audit()) == entries and not world.query("SELECT 1 FROM console_messages")
    assert "Approved once" in (await client.post("answer", **fields)).said
    await until(lambda: job.runs)


async def test_every_response_forbids_framing_and_foreign_content_and_a_frame_holds_no_data(world):
    job, _ = await world.ask()
    client = await signed_in(world)
    for path in ("/", "/console/", "/console/console.js", "/console/api/people", "/console/x"):
        response = await client.call("GET", path)
        policy = response.headers["Content-Security-Policy"]
        assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
        assert "unsafe" not in policy and response.headers["Cache-Control"] == "no-store"
        assert job.marker.name not in response.said


async def test_a_link_works_once_while_fresh_and_is_stored_only_hashed(world):
    link, client = new_link(world.home), Client(world.home)
    secret = link.partition("=")[2].encode()
    assert not any(secret in path.read_bytes() for path in world.home.path.glob("state.db*"))
    cookie = (await client.sign_in(link)).headers["Set-Cookie"]
    for flag in ("HttpOnly", "SameSite=Strict", f"Max-Age={sessions.SESSION_SECONDS}"):
        assert flag in cookie
    assert (await client.sign_in(link)).status == 401
    assert (await client.sign_in(age=60)).status == 401  # From before this run.
    assert [entry.outcome for entry in world.audit(event="console")] == ["signed in"]


@pytest.mark.parametrize("late", [-1, 1])
def test_links_and_sessions_expire(home, late):
    with transaction(home) as db:
        secret = links.make(db, "", 0, by="test").partition("=")[2]
        link = links.spend(db, secret, links.LINK_SECONDS + late, not_before=0, person="")
    book = sessions.Sessions()
    session = book.find(*book.begin("origin", "", 0), "origin", sessions.SESSION_SECONDS + late)
    assert (link is None) == (session is None) == (late > 0)


async def test_wrong_links_lock_signing_in_for_a_while_and_spend_nothing(world, monkeypatch):
    inside, client, link = await signed_in(world), Client(world.home), new_link(world.home)
    for _ in range(sessions.MAX_ATTEMPTS):
        assert (await client.post("sign-in", secret="wrong")).status == 401
    assert (await client.sign_in(link)).status == 429
    assert await inside.waiting() == []
    later = SimpleNamespace(time=lambda: time.time() + sessions.ATTEMPT_SECONDS)
    monkeypatch.setattr("gateway.services.console.site.time", later)
    assert (await client.sign_in(link)).status == 200


async def test_signing_out_ends_the_session_and_its_stream(world):
    client = await signed_in(world)
    events = f"{client.url}/console/api/events"
    async with aiohttp.request("GET", events, headers=client.headers) as stream:
        assert b'"approvals": 0' in await stream.content.readline()
        await client.post("sign-out")
        await stream.read()
    assert (await client.call("GET", "/console/api/approvals")).status == 401
    assert world.gateway.cards.watched_until < time.time()


@pytest.mark.parametrize(
    ("settings", "host", "peer", "origin"),
    [
        ({}, "127.0.0.1:8640", "127.0.0.1", "http://127.0.0.1:8640"),
        ({}, "localhost:9000", "::ffff:127.0.0.1", "http://localhost:9000"),
        ({}, "[::1]:8640", "::1", "http://[::1]:8640"),
        ({}, "127.0.0.1.example.com", "127.0.0.1", None),
        ({}, "localhost", "", None),
        ({"console": False}, "localhost", "127.0.0.1", None),
        ({"http_host": "0.0.0.0"}, "127.0.0.1:8640", "192.0.2.1", None),
        ({"console_url": f"{PUBLIC}:443/"}, "gatehouse.example.com", "192.0.2.1", PUBLIC),
        ({"console_url": PUBLIC}, "localhost", "192.0.2.1", None),
    ],
)
def test_only_a_public_address_opens_the_console_beyond_loopback(settings, host, peer, origin):
    assert address.origin_for(GatewaySettings(**settings), host, peer) == origin


async def test_behind_a_proxy_the_cookie_is_secure_and_the_origin_is_the_public_one(world):
    world.configure(gateway={"console_url": PUBLIC})
    client = Client(world.home)
    client.headers |= {"Host": "gatehouse.example.com", "X-Forwarded-For": "192.0.2.1"}
    assert (await client.sign_in()).status == 403
    client.headers["Origin"] = PUBLIC
    assert "Secure" in (await client.sign_in()).headers["Set-Cookie"]
    assert await client.waiting() == []


def test_templates_are_not_loaded_until_someone_visits(home):
    probe = "import sys, gateway.app; sys.exit('jinja2' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", probe], env=clean_env(home)).returncode == 0


def test_the_command_names_what_is_wrong(home):
    assert "gatehouse gateway run" in cli(home, "console").stderr
    home.config.write_text("gateway: {console_url: 'http://gatehouse.example.com'}")
    refused = cli(home, "gateway", "run")
    assert refused.returncode and "console_url must be like https://" in refused.stderr


@pytest.mark.slow
async def test_a_crash_ends_sessions_but_keeps_the_chats_card_and_no_secret_is_logged(home):
    async with make_world(home, "telegram") as world:

        async def enter():
            link, client = (await world.cli("console")).stdout, Client(home)
            assert (await client.sign_in(link)).status == 200
            secrets.extend([link.strip().partition("=")[2], client.headers["X-Console-Key"]])
            return client

        secrets, job = [], world.job()
        await world.spawn()
        first = await enter()
        await first.post("say", id="1", message=f"run: {job.command}")
        await until(lambda: world.query("SELECT 1 FROM outbox WHERE delivered_at"))
        assert "No gateway is running" not in await first.get("doctor")
        await world.kill()
        await world.spawn()
        client = await enter()
        stale = {name: first.headers[name] for name in ("Cookie", "X-Console-Key")}
        assert (await client.call("GET", "/console/api/chat", stale)).status == 401
        page = await client.get("messages")
        card, data = re.search(r'"message" value="(\d+)".*?"(ask:\w+:once)"', page, re.S).groups()
        await client.post("press", message=card, data=data)
        await until(lambda: job.runs == 1)
        written = b"".join(path.read_bytes() for path in home.path.rglob("*") if path.is_file())
        assert not any(each.encode() in written or each in world.output for each in secrets)


def test_the_banner_has_a_link_only_on_a_terminal(home):
    home.config.write_text("gateway: {http_port: 0}")
    piped = cli(home, "gateway", "run", "--chat")
    assert "gatehouse console" in piped.stderr and "#sign-in" not in piped.stdout + piped.stderr
    arguments, env = [*GATEHOUSE[1:], "gateway", "run", "--chat"], clean_env(home, TERM="xterm")
    with pexpect.spawn(sys.executable, arguments, env=env, timeout=60) as terminal:
        terminal.expect(rb"/console/#sign-in=([\w-]{43})")
        secret = terminal.match[1]
    assert not any(secret in path.read_bytes() for path in home.path.rglob("*") if path.is_file())


@pytest.mark.parametrize(
    ("kind", "encoding", "body"),
    [
        ("multipart/form-data; boundary=a", None, "--a\r\nfoo\r\n\r\nx\r\n--a--"),
        ("multipart/form-data; boundary=a", None, "--a\r\nX: y\r\n\r\nx\r\n--a--"),
        (
            "multipart/form-data; boundary=a",
            None,
            "--a\r\nContent-Disposition: form-data; name=secret\r\n"
            "Content-Transfer-Encoding: zz\r\n\r\nx\r\n--a--\r\n",
        ),
        ("application/x-www-form-urlencoded", "gzip", "abcdefghijklmnop"),
    ],
)
async def test_a_malformed_form_is_never_a_server_error(world, kind, encoding, body):
    client = await signed_in(world)
    headers = {"Content-Type": kind, "Content-Encoding": encoding}
    for name in ("sign-in", "answer"):
        response = await client.call("POST", f"/console/api/{name}", headers, data=body.encode())
        assert response.status in (400, 401)
