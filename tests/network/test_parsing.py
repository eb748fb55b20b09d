"""What the gate reads for itself, and what it does with any bytes at all."""

import base64
import gzip
import ssl
import zlib
from contextlib import suppress
from ipaddress import ip_address, ip_network
from itertools import pairwise
from urllib.parse import quote

import dns.message
import dns.rcode
import h11
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sandbox.network import names, secrets
from sandbox.network.greeting import Hello, Speech, check_name, speech
from sandbox.network.http_relay import checked
from sandbox.network.masking import Inflater, Mask
from sandbox.network.streams import PIECE
from sandbox.network.url_guard import UrlBlocked

VALUE = "s3cr3t/Value+of&the=Shop"


def hello(name):
    output = ssl.MemoryBIO()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    with suppress(ssl.SSLWantReadError):
        context.wrap_bio(ssl.MemoryBIO(), output, server_hostname=name).do_handshake()
    return output.read()


def cut_up(data, cuts):
    points = sorted({0, len(data), *(cut % (len(data) + 1) for cut in cuts)})
    return [data[start:end] for start, end in pairwise(points)]


def damaged(data, changes):
    data = bytearray(data)
    for place, byte in changes:
        data[place % len(data)] = byte
    return bytes(data)


CUTS = st.lists(st.integers(0, 5000), max_size=8)
CHANGES = st.lists(st.tuples(st.integers(0, 5000), st.integers(0, 255)), max_size=4)


@given(CUTS, CUTS)
def test_a_hello_is_read_however_it_is_split_into_records_and_packets(records, packets):
    def pieces(name):
        parts = cut_up(hello(name)[5:], [max(cut, 40) % 200 + 40 for cut in records])
        wire = b"".join(b"\x16\x03\x01" + len(part).to_bytes(2) + part for part in parts)
        return cut_up(wire, packets)

    reader = Hello("shop.test")
    *early, last = [reader.feed(piece) for piece in pieces("Shop.test")]
    assert last and not any(early)
    reader = Hello("shop.test")
    with pytest.raises(UrlBlocked, match=r"other\.test"):
        for piece in pieces("other.test"):
            assert not reader.feed(piece)


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@given(CHANGES)
def test_a_damaged_hello_passes_only_if_openssl_would_not_serve_the_other_host(changes):
    data, served = damaged(hello("other.test"), changes), []
    server = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    server.sni_callback = lambda _tls, name, _context: served.append(name)
    (given := ssl.MemoryBIO()).write(data)
    with suppress(ssl.SSLError):
        server.wrap_bio(given, ssl.MemoryBIO(), server_side=True).do_handshake()
    with suppress(UrlBlocked):
        assert not (Hello("shop.test").feed(data) and any(served))


def test_a_hello_with_no_name_passes_and_an_unfinished_one_does_not():
    assert Hello("shop.test").feed(hello(None))
    reader = Hello("shop.test")
    assert not reader.feed(hello("shop.test")[:50])
    with pytest.raises(UrlBlocked):
        reader.feed(b"")


@pytest.mark.parametrize(
    ("start", "kind"),
    [
        (b"GET / HTTP/1.1\r\n", Speech.HTTP),
        (b"\r\n\r\nget\t/\xff  http/1.1\n", Speech.HTTP),
        (b"GET http://other.test/", Speech.HTTP),
        (b"PRI * HTTP/2.0\r\n", Speech.HTTP),
        (b"GE", Speech.UNCLEAR),
        (b"GET /a HT", Speech.UNCLEAR),
        (b"\r\n", Speech.UNCLEAR),
        (b"\x16", Speech.UNCLEAR),
        (b"\x16\x03\x01", Speech.TLS),
        (b"\x15\x03\x03\x00\x02", Speech.TLS),
        (b"\x16\x00\x00\x01\x00\x01", Speech.TLS),
        (b"SSH-2.0-OpenSSH\r\n", Speech.SSH),
        (b"EHLO me\r\n", Speech.OTHER),
        (b"*1\r\n$4\r\nPING\r\n", Speech.OTHER),
        (b"\x00\x00\x00\x08\x04\xd2\x16\x2f", Speech.OTHER),
        (b"\x16\x01\x00\x00\x01\x00\x00\x00", Speech.OTHER),
    ],
)
def test_a_greeting_is_told_by_its_first_bytes(start, kind):
    assert speech(start) is kind


@given(st.from_regex(rb"\s{0,3}[A-Za-z]{1,7}[ \t]{1,2}[^\s]{1,20} HTTP/1\.1\r\n", fullmatch=True))
def test_no_beginning_of_a_request_is_taken_for_another_protocol(line):
    assert speech(line) is Speech.HTTP
    assert {speech(line[:end]) for end in range(len(line))} <= {Speech.UNCLEAR, Speech.HTTP}


@given(st.text("shop.teT:80[]@/ \\\x00é", max_size=14))
def test_only_a_spelling_of_the_host_passes_for_it(named):
    with suppress(UrlBlocked):
        check_name(named, "shop.test")
        assert named.lower().partition(":")[0].removesuffix(".").strip("[]") == "shop.test"


@given(CHANGES)
def test_a_damaged_request_goes_on_only_with_the_allowed_host(changes):
    reader = h11.Connection(h11.SERVER)
    request = b"GET http://shop.test/a HTTP/1.1\r\nHost: shop.test\r\nHost-: other.test\r\n\r\n"
    reader.receive_data(damaged(request, changes))
    with suppress(h11.RemoteProtocolError, UrlBlocked):
        if isinstance(event := reader.next_event(), h11.Request):
            passed = checked(event, "shop.test")
            assert dict(passed.headers)[b"host"].lower() == b"shop.test"
            assert passed.target.lower().startswith((b"http://shop.test", b"/"))


def ask(resolver, name, kind="A"):
    return dns.message.from_wire(resolver.answer(dns.message.make_query(name, kind).to_wire()))


def test_a_name_gets_an_address_that_stands_for_it_and_nothing_else():
    resolver = names.Names()
    address = ask(resolver, "Shop.Test").answer[0][0].address
    assert resolver.host_at(address) == "shop.test"
    assert ask(resolver, "shop.test").answer[0][0].address == address
    assert ask(resolver, "app.localhost").answer[0][0].address == "127.0.0.1"
    assert not ask(resolver, "shop.test", "AAAA").answer + ask(resolver, "shop.test", "TXT").answer
    for name in ("a\\.b.test", "2130706433", "4.3.2.1.in-addr.arpa"):
        assert ask(resolver, name).rcode() == dns.rcode.NXDOMAIN
    assert resolver.host_at("127.77.9.9") is None


def test_names_are_bounded_and_a_forgotten_address_names_nothing(monkeypatch):
    monkeypatch.setattr(names, "MAX_NAMES", 64)
    resolver = names.Names()
    addresses = [ask(resolver, f"n{n}.test").answer[0][0].address for n in range(100)]
    assert [resolver.host_at(each) for each in addresses[:36]] == [None] * 36
    assert resolver.host_at(addresses[36]) == "n36.test"
    assert resolver.host_at(ask(resolver, "n0.test").answer[0][0].address) == "n0.test"


@given(st.one_of(st.binary(max_size=60), CHANGES))
def test_any_datagram_gets_a_stand_in_address_or_none(noise):
    query = dns.message.make_query("shop.test", "A", id=1).to_wire()
    if answer := names.Names().answer(noise if isinstance(noise, bytes) else damaged(query, noise)):
        for records in dns.message.from_wire(answer).answer:
            assert ip_address(records[0].address) in ip_network("127.77.0.0/16")


@given(st.binary(max_size=40), st.binary(max_size=40), CUTS, st.sampled_from(range(5)))
def test_a_secret_is_masked_wherever_the_answer_is_split(before, after, cuts, spelling):
    raw = VALUE.encode()
    form = [raw, raw.upper(), quote(raw, safe="").encode(), raw.hex().encode(), raw * 2][spelling]
    mask = Mask([VALUE])
    passed = b"".join(map(mask.feed, cut_up(before + form + after, cuts))) + mask.end()
    assert passed == before + b"*" * len(form) + after


@given(st.binary(max_size=9), st.binary(max_size=9))
def test_a_secret_is_masked_inside_base64(before, after):
    masked = Mask([VALUE]).whole(base64.b64encode(before + VALUE.encode() + after))
    assert masked.count(b"*") >= len(VALUE) * 4 // 3 - 2


def test_what_is_held_back_says_nothing_of_the_secret_and_a_line_is_not_held():
    padding = b"." * 100
    right, wrong = (Mask([VALUE]).feed(padding + guess) for guess in (b"s3c", b"xyz"))
    assert right == wrong
    assert Mask([VALUE]).feed(b"data: s3c\n\n") == b"data: s3c\n\n"


@given(st.lists(st.binary(max_size=200), min_size=1, max_size=3), CUTS)
def test_compressed_answers_are_read_however_they_are_split(parts, cuts):
    inflater, wire = Inflater(b"gzip"), b"".join(gzip.compress(part, mtime=0) for part in parts)
    pieces = [piece for data in cut_up(wire, cuts) for piece in inflater.pieces(data)]
    assert b"".join(pieces) == b"".join(parts)


def test_a_compression_bomb_comes_in_bounded_pieces_and_the_unreadable_not_at_all():
    sizes = [len(piece) for piece in Inflater(b"deflate").pieces(zlib.compress(bytes(PIECE * 40)))]
    assert (sum(sizes), max(sizes)) == (PIECE * 40, PIECE)
    for encoding in (b"br", b"gzip,gzip", b"gzip"):
        with pytest.raises(UrlBlocked):
            list(Inflater(encoding).pieces(b"not compressed"))


@given(st.binary(max_size=30))
def test_a_header_without_a_placeholder_is_left_as_it_is(text):
    headers = [(b"Authorization", b"Basic " + text), (b"Authorization", text)]
    assert secrets.fill(headers, {"SHOP": VALUE}) == (headers, [])
