import asyncio
import base64
from ipaddress import IPv4Address

import pytest
from hypothesis import given
from hypothesis import strategies as st

from core import hosts
from core.config.schema import Config
from core.config.security import SecuritySettings, WebsiteBlocklist
from sandbox.network.guarded_proxy import USER, Proxy
from sandbox.network.url_guard import UrlBlocked, UrlGuard
from tests.standins.internet import PUBLIC

PRIVATE = """
    10.0.0.1 10.255.255.255 172.16.0.1 172.31.255.255 192.168.1.1 127.0.0.1 127.255.0.9 [::1]
    169.254.169.254 169.254.0.1 100.64.0.1 100.127.255.255 100.100.100.200 168.63.129.16
    metadata.google.internal METADATA.GOOG. localhost app.localhost intranet.corp
    2130706433 0x7f000001 0177.0.0.1 127.1 0x7f.1 017700000001 127.0.0.1. ①②⑦.0.0.1 127。0。0。1
    [::ffff:127.0.0.1] [::ffff:a9fe:a9fe] [64:ff9b::a00:1] [2002:c0a8:101::] [fd00:ec2::254]
    [fe80::1] [fec0::1] [0:0:0:0:0:0:0:1] 198.18.0.1 192.0.0.192
"""
RESERVED = """
    0 0.0.0.0 0.1.2.3 [::] 224.0.0.1 239.255.255.250 240.0.0.1 255.255.255.255 [ff02::1]
    192.0.2.1 [2001:db8::1] [2001::1] [::7f00:1] [::ffff:0:7f00:1] [100::1]
"""
OPEN = """
    example.com EXAMPLE.com.:8080 172.15.255.255 172.32.0.1 100.63.255.255 100.128.0.1 8.8.8.8
    [2606:4700::1111] [64:ff9b::808:808] [::ffff:8.8.8.8] bücher.com 日本語のサイト.com пример.com
    한국abc.com ελληνικά.com مثال.com उदाहरण.com 1e100.com my_host.example.com
"""
LOOKALIKES = "pаypal.com xn--pypal-4ve.com аррӏе.com gοogle.com ɡoogle.com www.ѕех.example.com"


def guard(tmp_path, *, private=False, **blocklist):
    listed = WebsiteBlocklist(**{"enabled": bool(blocklist), **blocklist})
    config = Config(security=SecuritySettings(allow_private_urls=private, website_blocklist=listed))
    return UrlGuard(lambda: config, tmp_path)


async def verdict(guard, url):
    try:
        await guard.addresses((await guard.check(url)).raw_host)
    except UrlBlocked as blocked:
        return blocked.finding.rule
    return "open"


@pytest.mark.parametrize(
    ("names", "by_default", "when_allowed"),
    [
        (PRIVATE, "url-private", "open"),
        (RESERVED, "url-reserved", "url-reserved"),
        (OPEN, "open", "open"),
        (LOOKALIKES, "url-lookalike", "url-lookalike"),
        ("nowhere.invalid", "url-unresolved", "url-unresolved"),
    ],
    ids=["private", "reserved", "public", "lookalike", "unresolved"],
)
async def test_hosts_are_judged_in_every_spelling(tmp_path, net, names, by_default, when_allowed):
    for name in ("metadata.google.internal", "metadata.goog", "app.localhost"):
        net.names[name] = [PUBLIC]
    for private, expected in ((False, by_default), (True, when_allowed)):
        judge = guard(tmp_path, private=private)
        found = {name: await verdict(judge, f"http://{name}/x") for name in names.split()}
        assert found == dict.fromkeys(found, expected)


@pytest.mark.parametrize(
    "url",
    [
        *("file:///etc/passwd", "ftp://example.com", "javascript:1", "example.com", "", "http://"),
        *("http://example.com@10.0.0.1", "http://10.0.0.1\\@example.com", "http://a.com\n/"),
        *("http://%31%30.0.0.1", "http://[fe80::1%25eth0]", "http://1.2.3.4.5", "http://a..com"),
        *("http://a.com:99999", "http://[::1", "http://256.1.1.1", "http://a.com/" + "x" * 9000),
    ],
    ids=lambda url: repr(url[:40]),
)
async def test_an_address_that_programs_could_read_differently_is_refused(tmp_path, url):
    assert await verdict(guard(tmp_path, private=True), url) in ("url-scheme", "url-malformed")


@given(st.integers(0, 2**32 - 1))
def test_every_spelling_of_an_address_has_one_verdict(number):
    address = IPv4Address(number)
    octal = ".".join(f"0{part:o}" for part in address.packed)
    for spelling in (str(number), hex(number), octal, f"{number >> 24}.{number & 0xFFFFFF}"):
        assert hosts.canonical(spelling) == str(address)
    for carrier in (f"::ffff:{address}", f"64:ff9b::{address}"):
        assert hosts.reach(hosts.as_address(hosts.canonical(carrier))) == hosts.reach(address)


@given(st.text("aZ09.-_:%xа。ß\u200dn", max_size=12) | st.text(max_size=12))
def test_a_canonical_host_stays_as_it_is(text):
    for spelling in (text, f"xn--{text}"):
        try:
            host = hosts.canonical(spelling)
        except ValueError:
            continue
        assert hosts.canonical(host) == host
        assert hosts.is_lookalike(host) in (True, False)


async def test_one_private_answer_among_public_ones_blocks(tmp_path, net):
    net.names["mixed.com"] = [PUBLIC, "fd00::1"]
    assert await verdict(guard(tmp_path), "https://mixed.com") == "url-private"


async def test_blocklist_entries_cover_what_they_seem_to(tmp_path, net):
    net.names["alias.com"] = ["8.8.4.4"]
    entries = ("*.corp.com", "Admin.Example.com.", "https://www.news.com:443/a", "ads*.com")
    judge = guard(tmp_path, domains=(*entries, "bücher.com", "8.8.4.0/24", "2606:4700::1"))
    blocked = "a.corp.com a.b.corp.com ADMIN.example.com.:81 x.admin.example.com news.com ads7.com"
    for host in [*blocked.split(), "xn--bcher-kva.com", "alias.com", "0x8080404", "[2606:4700::1]"]:
        assert await verdict(judge, f"http://{host}") == "website-blocklist", host
    for host in ("corp.com", "example.com", "notadmin.example.com", "admin.example.com.other.com"):
        assert await verdict(judge, f"http://{host}") == "open", host
    off = guard(tmp_path, domains=entries, enabled=False)
    assert await verdict(off, "http://a.corp.com") == "open"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
async def test_a_shared_file_reads_the_same_however_it_was_saved(tmp_path, encoding, end):
    lines = ["first.com", "# café.com", "", "  0.0.0.0\tads.com # tracker", "bücher.com\xa0"]
    (tmp_path / "sites.txt").write_bytes(end.join(lines).encode(encoding))
    judge = guard(tmp_path, shared_files=("sites.txt",))
    for host in ("first.com", "ads.com", "bücher.com"):
        assert await verdict(judge, f"http://{host}") == "website-blocklist"
    assert await verdict(judge, "http://café.com") == "open"


async def test_a_shared_file_that_cannot_be_used_blocks_everything_until_mended(tmp_path):
    judge, path = guard(tmp_path, shared_files=("sites.txt",)), tmp_path / "sites.txt"
    assert await verdict(judge, "http://example.com") == "website-blocklist"
    path.write_text("||other.com^\n")
    assert await verdict(judge, "http://example.com") == "website-blocklist"
    path.write_text("other.com\n")
    assert await verdict(judge, "http://example.com") == "open"


async def test_the_proxy_needs_its_password_and_judges_each_connection(tmp_path, net):
    async def send(line, password):
        reader, writer = await asyncio.open_connection(*proxy.address.split(":"))
        secret = base64.b64encode(f"{USER}:{password}".encode()).decode()
        head = f"{line} HTTP/1.1\r\nHost: example.com\r\nProxy-Authorization: Basic {secret}"
        writer.write(f"{head}\r\nConnection: keep-alive\r\n\r\n".encode())
        answer = (await reader.read()).decode()
        writer.close()
        return answer

    async with Proxy(guard(tmp_path)) as proxy:
        net.admit(f"http://{proxy.address}")
        net.names["127.0.0.1"] = ["127.0.0.1"]
        assert " 407 " in await send("GET http://example.com/a", "guess")
        assert " 403 " in await send("GET http://intranet.corp/a", proxy.password)
        assert " 403 " in await send("CONNECT 0x7f.1:443", proxy.password)
        assert " 400 " in await send("GET /a", proxy.password)
        assert (net.dialled, len(proxy.take_refusals())) == ([], 2)
        answer = await send("GET http://example.com/a", proxy.password)
    assert "Connection: close" in answer and answer.endswith("content of /a")
    assert net.dialled == [PUBLIC] and "Proxy-Authorization" not in net.requests[0][2]
