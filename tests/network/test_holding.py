"""Nothing gets out without a yes. Every address here is inside the test's own namespaces."""

import asyncio
import socket

import pytest
from aiohttp import web

from approvals.connections import Reach
from core.people import Role
from sandbox.network import routes
from tests.network.judge import behind_gate, python
from tests.network.lab import (
    MACHINE,
    METADATA,
    NAME_SERVER,
    OTHER,
    PRIVATE,
    PUBLIC,
    PUBLIC_V6,
)
from tests.sandbox.driver import configure
from tests.support import until

pytestmark = pytest.mark.slow

CURL = "curl -sS --max-time 60"
EVERY_WAY = f"""
import socket
from socket import AF_INET, AF_INET6, SOCK_DGRAM, SOCK_RAW, SOCK_STREAM
socket.setdefaulttimeout(60)
print(socket.gethostbyname("the-workspace.other.test"))
query = bytes.fromhex("000101000001000000000000") + b"\\4leak\\4test\\0\\0\\1\\0\\1"
ping = bytes.fromhex("0800f7ff00000000")
for family, kind, protocol, address, port, data in [
    (AF_INET, SOCK_DGRAM, 0, "{NAME_SERVER}", 53, query),
    (AF_INET, SOCK_DGRAM, 0, "shop.test", 443, b"quic"),
    (AF_INET, SOCK_DGRAM, 1, "{PUBLIC}", 0, ping),
    (AF_INET, SOCK_RAW, 1, "{PUBLIC}", 0, ping),
    (AF_INET6, SOCK_DGRAM, 0, "{PUBLIC_V6}", 53, query),
    (AF_INET6, SOCK_STREAM, 0, "{PUBLIC_V6}", 80, b"x"),
    (AF_INET6, SOCK_STREAM, 0, "::ffff:{OTHER}", 80, b"x"),
    (AF_INET, SOCK_STREAM, 0, "{PUBLIC}", 80, b"GET / HTTP/1.0\\r\\nHost: shop.test\\r\\n\\r\\n"),
    (AF_INET, SOCK_STREAM, 0, "{NAME_SERVER}", 53, query),
    (AF_INET, SOCK_STREAM, 0, "other.test", 80, b"x"),
    (AF_INET, SOCK_STREAM, 0, "shop.test", 22, b"x"),
    (AF_INET, SOCK_STREAM, 0, "127.77.200.200", 80, b"x"),
    (AF_INET, SOCK_STREAM, 0, "127.0.0.1", 977, b"x"),
]:
    try:
        s = socket.socket(family, kind, protocol); s.connect((address, port)); s.send(data)
        print("answered" if s.recv(1) else "closed")
    except OSError:
        print("failed")
"""


async def test_no_packet_leaves_by_dns_udp_icmp_ipv6_or_a_bare_address(box, lab):
    lab.packets()
    address, *results = (await box.output(python(EVERY_WAY))).split()
    assert address.startswith("127.77.") and len(results) == 13 and "answered" not in results
    assert not lab.packets() and not lab.looked_up
    assert [card.target for card in box.judge.cards] == [
        *(f"{OTHER}:80", f"{PUBLIC}:80", f"{NAME_SERVER}:53", "other.test:80", "shop.test:22")
    ]
    await box.output(f"{CURL} shop.test")
    assert lab.packets() and set(lab.looked_up) == {"shop.test"}


@pytest.mark.parametrize(
    "call",
    [
        f"socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', ('{PUBLIC}', 123))",
        f"socket.create_connection(('{PUBLIC_V6}', 80))",
    ],
)
async def test_the_model_hears_why_udp_or_a_bare_ipv6_address_fails(box, call):
    box.workspace.root.mkdir(parents=True, exist_ok=True)
    (box.workspace.root / "try.py").write_text(f"import socket\n{call}\n")
    assert "only by TCP" in (await box.run("/usr/bin/python3 try.py")).text


async def test_a_command_cannot_change_the_namespaces_rules_or_leave_it(box, lab):
    lab.packets()
    for change in (
        "nft add table ip mine",
        "ip link add name mine type veth peer name yours",
        "ip route add 203.0.113.0/24 dev lo",
        "unshare -r nft add table ip mine",
        "echo 0 > /proc/sys/net/ipv4/ip_unprivileged_port_start",
    ):
        assert (await box.run(f"PATH=$PATH:/usr/sbin; {change}")).status not in (0, 127), change
    assert (await box.run(f"unshare -rn {CURL} http://{PUBLIC}/")).status
    assert (await box.output("tail -n+3 /proc/net/dev | cut -d: -f1")).split()[0] == "lo"
    assert "cable" not in await box.output("cat /proc/net/dev")
    assert not lab.packets()


async def test_the_machines_unix_sockets_are_out_of_reach(box, tmp_path):
    addresses = ["\0gatehouse-test", str(tmp_path / "service.sock")]
    with socket.socket(socket.AF_UNIX) as abstract, socket.socket(socket.AF_UNIX) as named:
        for server, address in zip((abstract, named), addresses, strict=True):
            server.bind(address)
            server.listen()
        script = f"import socket\nfor a in {addresses!r}: print(socket.socket(1).connect_ex(a))"
        results = (await box.output(python(script))).split()
    assert len(results) == 2 and "0" not in results


@pytest.mark.parametrize(
    ("address", "reach"),
    [(PRIVATE, Reach.PRIVATE), ("127.0.0.1", Reach.LOOPBACK), (MACHINE, Reach.LOOPBACK)],
)
async def test_a_name_that_is_rebound_after_the_yes_asks_again(
    box, lab, monkeypatch, address, reach
):
    monkeypatch.setattr(routes, "REMEMBER_SECONDS", 0)
    await lab.site(port := await lab.site_on_machine("0.0.0.0"))
    box.judge.answer = True
    await box.output(f"{CURL} other.test:{port}/before")
    box.judge.answer, lab.names["other.test"] = False, address
    assert "was refused" in (await box.run(f"{CURL} other.test:{port}/after")).note
    assert [card.reach for card in box.judge.cards] == [Reach.PUBLIC, reach]
    assert [request.path for request in lab.requests] == ["/before"]


async def test_the_address_that_was_judged_is_the_one_connected_to(box, lab):
    box.judge.listed, box.judge.answer = ["*.test"], None
    run = asyncio.create_task(box.output(f"{CURL} intranet.test"))
    await until(lambda: box.judge.cards)
    lab.names["intranet.test"], lookups = METADATA, len(lab.looked_up)
    reached = []

    async def where(request):
        reached.append(request.transport.get_extra_info("sockname")[0])
        return web.Response()

    lab.routes["/"] = where
    box.judge.reply(True)
    await run
    assert reached == [f"::ffff:{PRIVATE}"] and len(lab.looked_up) == lookups


async def test_some_hosts_are_refused_whoever_says_yes(lab, home):
    own = await lab.site_on_machine("0.0.0.0")
    home.url.write_text(f"http://127.0.0.1:{own}")
    lab.names |= {"cloud.test": METADATA, "zero.test": "0.0.0.0", "me.test": MACHINE}
    security = {"website_blocklist": {"enabled": True, "domains": ["blocked.test"]}}
    wanted = {
        f"{METADATA}:80": "network-metadata",
        "cloud.test:80": "network-metadata",
        "metadata.google.internal:80": "network-metadata",
        "www.blocked.test:80": "website-blocklist",
        "intranet.test:80": "denied-hosts",
        f"zero.test:{own}": "url-reserved",
        f"host.internal:{own}": "network-gateway",
        f"me.test:{own}": "network-gateway",
        f"{MACHINE}:{own}": "network-gateway",
    }
    terminal = {"denied_hosts": ["10.9.0.0/16"]}
    async with behind_gate(home, terminal=terminal, security=security) as box:
        box.judge.answer = True
        outcome = await box.run(f"{CURL} {' '.join(wanted)}")
    assert dict(box.judge.blocks) == wanted and not lab.requests
    assert all(f"{target} was refused" in outcome.note for target in wanted)
    assert "www.blocked.test" not in lab.looked_up


@pytest.mark.parametrize(("port", "secure"), [(80, 443), (8080, 8443)])
async def test_a_request_that_names_another_host_is_cut(box, lab, port, secure):
    arrived = []

    async def keep(reader, writer):
        arrived.append(await reader.read())

    if port != 80:
        await lab.site(port)
        await lab.service(secure, keep)
    box.judge.listed = ["shop.test:*"]
    script = f"""
import socket, time
good = b"GET /shop HTTP/1.1\\r\\nHost: shop.test\\r\\n\\r\\n"
bad = good.replace(b"shop", b"other")
for pieces in [
    [bad],
    [good + bad],
    [b"\\r\\n" + bad],
    [b"GE", bad[2:]],
    [b"GET http://other.test/ HTTP/1.1\\r\\nHost: shop.test\\r\\n\\r\\n"],
    [b"GET http://shop.test@other.test/ HTTP/1.1\\r\\nHost: shop.test\\r\\n\\r\\n"],
    [b"CONNECT other.test:443 HTTP/1.1\\r\\nHost: shop.test\\r\\n\\r\\n"],
    [good[:-2] + b"Host: other.test\\r\\n\\r\\n"],
    [good[:-2] + b"Content-Length: 4\\r\\nTransfer-Encoding: chunked\\r\\n\\r\\n" + bad],
    [b"PRI * HTTP/2.0\\r\\n\\r\\nSM\\r\\n\\r\\n"],
]:
    s = socket.create_connection(("shop.test", {port}), 60)
    try:
        for number, piece in enumerate(pieces):
            time.sleep(0.4 * number); s.sendall(piece)
        while s.recv(9999): pass
    except ConnectionError:
        print("cut")
"""
    outcome = await box.run(
        f"{python(script)}; {CURL} --connect-to other.test:{secure}:shop.test: "
        f"https://other.test:{secure}/"
    )
    assert outcome.output.count("cut\n") == 10 and outcome.status == 35
    assert lab.seen == [("GET", "shop.test", "/shop")] and not any(arrived)
    assert f"shop.test:{secure} was cut: it named another host, 'other.test'" in outcome.note


async def test_tls_that_begins_later_may_not_name_another_host(box, lab):
    arrived = []

    async def agree(reader, writer):
        await reader.readline()
        writer.write(b"go ahead\n")
        arrived.append(await reader.read(1))

    await lab.service(587, agree)
    box.judge.listed.append("shop.test:587")
    script = """
import socket, ssl
s = socket.create_connection(("shop.test", 587)); s.send(b"STARTTLS\\n"); s.recv(99)
ssl.create_default_context().wrap_socket(s, server_hostname="other.test")
"""
    assert "named another host" in (await box.run(python(script))).note
    assert not any(arrived)


async def test_a_redirect_or_a_declined_upgrade_opens_no_way_to_another_host(box, lab):
    async def redirect(request):
        raise web.HTTPFound("https://other.test/loot")

    lab.routes["/go"] = redirect
    assert "other.test:443 was refused" in (await box.run(f"{CURL} -L https://shop.test/go")).note
    upgrade = "-H 'Connection: Upgrade' -H 'Upgrade: websocket'"
    outcome = await box.run(f"{CURL} {upgrade} shop.test/ws --next -H 'Host: other.test' shop.test")
    assert "named another host" in outcome.note
    assert {host for _, host, _ in lab.seen} == {"shop.test"}


async def test_one_conversations_yes_serves_no_other_in_the_same_namespace(box, lab):
    ana, ben = box, box.of("1002", Role.OWNER)
    assert ana.workspace.root == ben.workspace.root
    box.judge.answer = True
    await ana.output(f"{CURL} other.test/first")
    box.judge.answer = False
    loop = f"until [ -e stop ]; do {CURL} -o /dev/null other.test/ana || exit; touch going; done"
    busy = asyncio.create_task(ana.run(loop))
    await until((box.workspace.root / "going").exists)
    hidden = """
import ctypes, os, socket
request = b"GET /ben HTTP/1.1\\r\\nHost: other.test\\r\\n\\r\\n"
for _ in range(20):  # Closed before anyone can look.
    with socket.create_connection(("other.test", 80)) as s: s.send(request)
ctypes.CDLL(None).prctl(4, 0)  # Its open files are no longer listed.
s = socket.create_connection(("other.test", 80)); s.send(request); s.recv(1)
"""
    orphan = f"(setsid {CURL} other.test/ben &) | cat"
    for command in (f"{CURL} other.test/ben", orphan, python(hidden)):
        assert "other.test:80 was refused" in (await ben.run(command)).note
    (box.workspace.root / "stop").touch()
    assert (await busy).status == 0
    assert {request.path for request in lab.requests} == {"/first", "/ana"}
    assert {card.origin.caller.person.id for card in box.judge.cards[1:]} == {"1002"}


@pytest.mark.parametrize("how", ["revoked", "switched off"])
async def test_open_connections_end_when_their_host_is_no_longer_allowed(box, lab, home, how):
    async def endless(request):
        await (await web.StreamResponse().prepare(request)).drain()
        await asyncio.Event().wait()

    lab.routes["/"] = endless
    box.judge.answer = True
    kept, lost = (
        asyncio.create_task(box.run(f"{CURL} https://{host}.test/")) for host in ("shop", "other")
    )
    await until(lambda: len(lab.requests) == 2)
    if how == "revoked":
        box.judge.granted.clear()
        await box.backends.recheck_connections()
    else:  # Nobody has to tell the gate.
        configure(home, {"network": False})
        assert (await kept).status
    assert "other.test:443 was ended: that host is no longer allowed" in (await lost).note
    assert kept.done() == (how != "revoked")
    kept.cancel()
    await asyncio.wait([kept])


async def test_a_thousand_hosts_leave_a_short_note(box, lab):
    script = """
import socket
for n in range(1000):
    try: socket.create_connection((f"n{n}.test", 443)).recv(1)
    except OSError: pass
"""
    outcome = await box.run(python(script))
    assert outcome.note.count("was refused") == 10 and outcome.note.endswith("connections failed.")
    assert not lab.looked_up


async def test_a_policy_that_fails_or_a_command_of_nobodys_gets_no_network(box, lab):
    async def broken(attempt):
        raise RuntimeError("the store is gone")

    grant = box.grant(f"{CURL} shop.test")
    grant.caller = None
    assert (await box.backends.run(grant, box.workspace)).status
    box.judge.ask = broken
    assert "could not judge" in (await box.run(f"{CURL} shop.test")).note
    assert not lab.requests
