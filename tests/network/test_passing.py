"""What is allowed works as it would with no gate, and what is not is explained."""

import asyncio
import base64
import socket

import aiohttp
import pytest
from aiohttp import web

from approvals.actions import Kind
from approvals.connections import Reach
from core.people import Role
from sandbox.network import gate, workspace_network
from tests.network.judge import behind_gate, python
from tests.network.lab import OTHER, PUBLIC, PUBLIC_V6
from tests.standins.proxy import PASSWORD, proxying
from tests.support import until

pytestmark = pytest.mark.slow

CURL = "curl -sS --max-time 60"
SERVER = "/usr/bin/python3 -u -m http.server"


async def test_a_listed_host_is_reached_by_name_with_no_card_and_its_bytes_are_reported(box, lab):
    lab.names["shop.test"] = PUBLIC_V6
    pages = await box.output(
        f"{CURL} http://shop.test/a https://shop.test/b; env | grep -ci proxy; :"
    )
    assert pages == "content of shop.test/acontent of shop.test/b0"
    assert not box.judge.cards
    await until(lambda: len(box.judge.reports) == 2)
    plain, secure = sorted(box.judge.reports, key=lambda report: report[1])
    assert (plain[0], secure[0]) == ("shop.test:80", "shop.test:443")
    assert 50 < plain[1] < 120 < plain[2] < 300 < secure[1] < secure[2]


async def test_a_refusal_reaches_the_model_with_the_hosts_name(box):
    outcome = await box.run(f"{CURL} https://other.test/")
    assert outcome.status
    assert outcome.note == "The connection to other.test:443 was refused: Ana said no."
    code = "import socket; socket.create_connection(('other.test', 22)).recv(1)"
    assert "other.test:22 was refused" in (await box.run(code, kind=Kind.CODE)).text


async def test_a_host_that_is_down_or_unknown_is_explained(box):
    box.judge.listed += ["shop.test:81", "nowhere.example"]
    outcome = await box.run(f"{CURL} http://shop.test:81/ http://nowhere.example/")
    assert "shop.test:81 was allowed, but failed: it could not be reached" in outcome.note
    assert "nowhere.example:80 was allowed, but failed: its name could not" in outcome.note


async def test_an_answer_that_is_not_http_is_explained(box, lab):
    async def garbled(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"ICY 200 OK\r\n\r\n")

    await lab.service(8000, garbled)
    box.judge.listed.append("shop.test:8000")
    assert "no well-formed HTTP/1.1 answer" in (await box.run(f"{CURL} shop.test:8000")).note


async def test_the_commands_clock_stands_still_while_a_card_is_open(box):
    box.judge.answer = None
    running = await box.backends.launch(
        box.grant(f"{CURL} http://other.test/"), box.workspace, timeout=3600
    )
    (card,) = await until(lambda: box.judge.cards)
    clock = card.origin.clock
    paused_at = clock.now()
    await box.output("true")
    assert running.passage.clock is clock and clock.now() == paused_at
    box.judge.reply(True)
    assert (await running.outcome()).output == "content of other.test/"


async def test_a_client_that_gave_up_sends_nothing_and_the_model_is_told_to_run_it_again(box, lab):
    box.judge.answer = None
    command = "curl -s --max-time 1 -d order=1 http://other.test/; touch ended"
    run = asyncio.create_task(box.run(command))
    await until((box.workspace.root / "ended").exists)
    assert not run.done()
    box.judge.reply(True)
    assert "other.test:80 is now allowed" in (await run).note and "again" in (await run).note
    assert not lab.requests


async def test_stopping_a_command_withdraws_its_question(box):
    box.judge.answer = None
    run = asyncio.create_task(box.run(f"{CURL} http://other.test/"))
    (card,) = await until(lambda: box.judge.cards)
    run.cancel()
    await asyncio.wait([run])
    await until(lambda: not card.origin.clock.is_paused)


async def test_a_server_may_speak_first_and_either_side_may_close_one_way(box, lab):
    async def greet_then_count(reader, writer):
        writer.write(b"220 ready\n")
        writer.write(b"%d\n" % len(await reader.read()))

    await lab.service(25, greet_then_count)
    box.judge.listed.append("shop.test:25")
    script = """
import socket
for words in (b"EHLO me\\n" * 100000, b"no line end"):
    s = socket.create_connection(("shop.test", 25)); lines = s.makefile()
    print(lines.readline().strip()); s.sendall(words); s.shutdown(1); print(lines.read().strip())
"""
    assert (await box.output(python(script))).split("\n") == [
        *("220 ready", "800000", "220 ready", "11")
    ]


async def test_what_a_command_sent_as_it_ended_arrives(box, lab):
    got = []

    async def keep(reader, writer):
        got.append(await reader.read())

    await lab.service(9000, keep)
    box.judge.listed.append("shop.test:9000")
    await box.backends.launch(box.grant("sleep 600"), box.workspace, timeout=None)
    await box.output("echo last words > /dev/tcp/shop.test/9000")
    assert await until(lambda: got) == [b"last words\n"]


async def test_http_keeps_its_features(box, lab):
    async def size(request):
        return web.Response(text=f"{len(await request.read())} ")

    async def old(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.0 200 OK\r\n\r\nuntil the end ")

    lab.routes["/size"] = size
    await lab.service(8000, old)
    box.judge.listed.append("shop.test:8000")
    post = f"{CURL} --data-binary @big http://shop.test/size"
    output = await box.output(
        f"head -c 3000000 /dev/zero > big; {post}; {post} -H 'Transfer-Encoding: chunked';"
        f"{CURL} http://shop.test:8000/ http://shop.test:8000/; {CURL} -0 -H Host: shop.test/size;"
        f"{CURL} --http2 shop.test/size; {CURL} -I -o /dev/null -w '%{{http_code}} ' shop.test;"
        f"{CURL} -w '%{{num_connects}} ' shop.test/size shop.test/size"
    )
    assert output == "3000000 3000000 until the end until the end 0 0 200 0 1 0 0"
    assert not any("Upgrade" in request.headers for request in lab.requests)


async def test_the_machines_own_services_are_host_internal(box, lab):
    port = await lab.site_on_machine()
    assert (await box.run(f"{CURL} localhost:{port}")).status == 7
    box.judge.answer = True
    assert await box.output(f"{CURL} host.internal:{port}") == f"content of host.internal:{port}/"
    assert [(card.host, card.reach) for card in box.judge.cards] == [
        ("host.internal", Reach.LOOPBACK)
    ]


def is_closed(port):
    with socket.socket() as probe:
        return bool(probe.connect_ex(("127.0.0.1", port)))


async def fetch(url):
    async with asyncio.timeout(60), aiohttp.ClientSession() as client:
        while True:
            try:
                async with client.get(url) as response:
                    return await response.text()
            except aiohttp.ClientConnectionError:
                await asyncio.sleep(0.05)


@pytest.mark.parametrize("address", ["0.0.0.0", "::1"])
async def test_a_dev_server_serves_the_next_command_and_the_person_but_no_other_workspace(
    box, address
):
    await box.output("echo the page > page")
    grant = box.grant(f"{SERVER} -b {address} 3000", background=True)
    server = await box.backends.launch(grant, box.workspace, timeout=None)
    assert await fetch("http://127.0.0.1:3000/page") == "the page\n"
    assert await box.output(f"{CURL} localhost:3000/page") == "the page"
    box.judge.answer = True
    stranger = await box.of("2002", Role.USER).run(f"{CURL} localhost:3000 host.internal:3000")
    assert "Directory" not in stranger.output and "host.internal:3000 was refused" in stranger.note
    assert "reach it at localhost:3000" in (await box.run(f"{CURL} host.internal:3000")).note
    assert not box.judge.cards
    await server.stop()
    await until(lambda: is_closed(3000))


async def test_a_port_that_a_setting_names_is_not_forwarded(lab, home):
    settings = {"model": {"base_url": "http://localhost:3001/v1"}, "gateway": {"http_port": 3002}}
    terminal = {"allowed_hosts": ["host.internal:3003"]}
    script = """
import http.server as h, socket
held = [socket.create_server(("", port)) for port in (3001, 3002, 3003)]
h.HTTPServer(("", 3004), h.SimpleHTTPRequestHandler).serve_forever()
"""
    async with behind_gate(home, terminal=terminal, **settings) as box:
        await box.backends.launch(box.grant(python(script)), box.workspace, timeout=None)
        await fetch("http://127.0.0.1:3004/")
        assert all(is_closed(port) for port in (3001, 3002, 3003))


async def test_the_gateways_upstream_proxy_is_used_unless_no_proxy_names_the_host(lab, home):
    heads = []

    async def proxy(reader, writer):
        heads.append(head := await reader.readuntil(b"\r\n\r\n"))
        if not head.startswith(b"CONNECT shop.test"):
            status = b"200 OK" if head.startswith(b"GET") else b"403 No"
            writer.write(b"HTTP/1.1 %s\r\nContent-Length: 9\r\n\r\nby proxy " % status)
            return
        far_reader, far_writer = await asyncio.open_connection(PUBLIC, 443)
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")

        async def copy(source, target):
            while data := await source.read(65536):
                target.write(data)
            target.close()

        await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))

    await lab.service(3128, proxy)
    lab.names["shop.test"] = ""  # Only the proxy knows the outside's names.
    url = f"http://ana:p%40ss@{OTHER}:3128"
    env = {"HTTPS_PROXY": url, "http_proxy": url, "NO_PROXY": "other.test"}
    terminal = {"env_passthrough": list(env)}
    async with behind_gate(home, "*.test", env=env, terminal=terminal) as box:
        outcome = await box.run(
            f"{CURL} http://shop.test/a https://shop.test/b https://other.test/c https://git.test/"
        )
    assert outcome.output.startswith("by proxy content of shop.test/bcontent of other.test/c")
    assert (
        "git.test:443 was allowed, but failed: the upstream proxy refused it (403)" in outcome.note
    )
    assert [head.split(b" HTTP")[0] for head in heads] == [
        *(b"GET http://shop.test/a", b"CONNECT shop.test:443", b"CONNECT git.test:443")
    ]
    assert all(base64.b64encode(b"ana:p@ss") in head for head in heads)


async def test_five_hundred_connections_are_served_at_once(box):
    script = """
import socket
held = [socket.create_connection(("shop.test", 80)) for _ in range(500)]
for each in held: each.send(b"GET / HTTP/1.1\\r\\nHost: shop.test\\r\\n\\r\\n")
print(sum(each.recv(12) == b"HTTP/1.1 200" for each in held))
"""
    assert await box.output(python(script)) == "500"


async def test_connections_past_the_limit_are_refused_in_words(box, monkeypatch):
    monkeypatch.setattr(workspace_network, "MAX_CONNECTIONS", 3)
    script = """
import socket
held = [socket.create_connection(("shop.test", 80)) for _ in range(3)]
socket.create_connection(("shop.test", 80)).recv(1)
"""
    assert "too many are open" in (await box.run(python(script))).note


async def test_an_idle_namespace_is_given_up_and_made_again(box, monkeypatch):
    monkeypatch.setattr(gate, "IDLE_SECONDS", 0)
    monkeypatch.setattr(gate, "RECHECK_SECONDS", 0)
    async with asyncio.timeout(60):
        remembered = "getent hosts first.test >/dev/null; getent hosts second.test"
        assert (await box.output(remembered)).startswith("127.77.0.2")
        while not (await box.output("getent hosts second.test")).startswith("127.77.0.1"):
            await asyncio.sleep(0.3)
    assert await box.output(f"{CURL} shop.test") == "content of shop.test/"


async def test_the_upstream_proxy_may_be_socks_and_is_never_gone_round(lab, home):
    def dial(host, port):
        return asyncio.open_connection(PUBLIC, port)

    async with (
        proxying("socks5h", PASSWORD, dial) as proxy,
        behind_gate(home, "*.test", env={"ALL_PROXY": proxy.url}) as box,
    ):
        output = await box.output(f"{CURL} http://shop.test/a https://shop.test/b")
        assert output.startswith("content of shop.test/acontent of shop.test/b")
        assert proxy.asked == [("shop.test", 80), ("shop.test", 443)]
        await proxy.stop()
        outcome = await box.run(f"{CURL} https://shop.test/c")
    assert "content" not in outcome.output and "proxy could not be reached" in outcome.note
