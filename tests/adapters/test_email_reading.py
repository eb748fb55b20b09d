"""Which mail is believed, and what is read from it, however its sender's program wrote it."""

import base64
import quopri
from email import message_from_bytes, policy

import pytest
from hypothesis import given
from hypothesis import strategies as st

from adapters.email import body, screening, threads
from adapters.email.screening import Headers, Ignored
from core.replies import File, Reply
from tests.standins.email import AUTHSERV, BOT, letter, passed

ME = "me@good.example"
PASS = f"Authentication-Results: {passed('good.example')}"
RESULTS = f"Authentication-Results: {AUTHSERV};"
GOOD = "dmarc=pass header.from=good.example"


def screen(*lines):
    headers = Headers("\r\n".join([*lines, "", ""]).encode())
    sender = screening.claimed_sender(headers)
    screening.check_not_automatic(headers, sender, BOT)
    screening.check_authentic(headers, sender, AUTHSERV)
    screening.check_addressed(headers, BOT)
    sender.name.encode()  # It can be stored.
    return sender.id


@pytest.mark.parametrize(
    "sender",
    [
        ME,
        "ME@Good.Example",
        f"A. N. Other <{ME}>",
        f'"Other, A" <{ME}>',
        f"=?utf-8?q?Zo=C3=AB?=\r\n <{ME}>",
        f"Zoë <{ME}>",
        f"{ME} (at home)",
        f"Al Jr. <{ME}>",
        f'"=?UTF-8?Q?J=C3=BCrgen?=" <{ME}>',
        f"=?UTF-8?B?5byg5LiJ?=<{ME}>",
        f"=?gb2312?B?1uzpRrv5?= <{ME}>",
        f'"boss@evil.example" <{ME}>',
    ],
)
def test_an_ordinary_from_header_names_its_address(sender):
    assert screen(PASS, f"From: {sender}", f"To: a@b.example, Bot <{BOT.upper()}>") == ME


@pytest.mark.parametrize(
    "results",
    [
        f'{AUTHSERV};\r\n\tdkim=pass (2048-bit) header.d=good.example header.b="a/b";\r\n {GOOD}',
        f"{AUTHSERV.upper()} 1; DMARC=Pass (p=none dis=none) header.from=Good.Example",
        f"{AUTHSERV}; dmarc=pass (policy=reject) header.from=good.example; spf=pass",
        f"{AUTHSERV}; arc=none smtp.remote-ip=192.0.2.1; dmarc=pass action=none "
        "header.from=good.example",
        f"{AUTHSERV}; dmarc=pass policy.published-domain-policy=reject header.from=good.example",
        f'{AUTHSERV}; dmarc=pass header.from="good.example"',
        f"{AUTHSERV}; {GOOD};",
        f"{AUTHSERV}; x-ptr=pass smtp.helo=a; iprev=pass smtp.remote-ip=2001:db8::1; {GOOD}",
    ],
)
def test_results_are_understood_as_servers_write_them(results):
    assert screen(f"Authentication-Results: {results}", f"From: {ME}", f"To: {BOT}") == ME


@pytest.mark.parametrize(
    "results",
    [
        ["X-Other: 1"],
        [f"{RESULTS} none"],
        [f"{RESULTS} dmarc=fail header.from=good.example", PASS],
        [f"Authentication-Results: mx.evil.example; {GOOD}", PASS],
        [f"Authentication-Results: {AUTHSERV}.evil.example; {GOOD}"],
        [f"Authentication-Results: {GOOD}"],
        [f"ARC-{PASS}"],
        [f"{RESULTS} spf=pass smtp.mailfrom=good.example; dkim=pass header.d=good.example"],
        [f"{RESULTS} dmarc=pass header.from=evil.example"],
        [f"{RESULTS} dmarc=pass header.from=good.example.evil.example"],
        [f"{RESULTS} dmarc=bestguesspass header.from=good.example"],
        [f"{RESULTS} dmarc=pass"],
        [f"{RESULTS} spf=fail (sender said ; {GOOD} ;) smtp.mailfrom=x"],
        [f"{RESULTS} spf=fail (a (b) \\); {GOOD} ) smtp.mailfrom=x"],
        [f"{RESULTS} spf=fail smtp.mailfrom=x (never closed; {GOOD}"],
        [f'{RESULTS} spf=fail smtp.mailfrom="; {GOOD} ;"@evil.example'],
        [f"{RESULTS} spf=pass smtp.helo=x; {GOOD}; dmarc=fail header.from=good.example"],
        [f"{RESULTS} spf=pass smtp.helo==?utf-8?q?=3B_dmarc=3Dpass_header.from=3Dgood.example?="],
        [f"{RESULTS} {'(' * 3000} {GOOD}"],
        [f"X-Note: a\r{PASS}"],
    ],
    ids=lambda lines: lines[0][-45:],
)
def test_only_a_topmost_dmarc_pass_from_our_server_counts(results):
    with pytest.raises(Ignored, match=r"Authentication-Results|DMARC|AUTHSERV"):
        screen(*results, f"From: {ME}", f"To: {BOT}")


@pytest.mark.parametrize(
    "sender",
    [
        f"{ME} <x@evil.example>",
        f"{ME}, x@evil.example",
        f"{ME}\r\nFrom: x@evil.example",
        f"{ME}\r\nFrom : x@evil.example",
        f"friends: {ME};",
        f"Al Jr. <{ME}> <x@evil.example>",
        f'"x@evil.example" Jr. <{ME}>',
        f'"Al <{ME}>',
        f"(Al <{ME}>",
        f"Al, Jr. <{ME}>",
        f"<@evil.example:{ME}>",
        "=?utf-8?q?me?=@good.example",
        "me@=?utf-8?q?good.example?=",
        '"me"@good.example',
        "\u212aim@good.example",
        "",
    ],
)
def test_an_ambiguous_from_header_is_nobody(sender):
    with pytest.raises(Ignored, match=r"From|malformed"):
        screen(PASS, f"To: {BOT}", f"From: {sender}")


@pytest.mark.parametrize(
    "header",
    [
        "Auto-Submitted: auto-replied",
        "Auto-Submitted: no\r\nAuto-Submitted: Auto-Generated; x=1",
        "Precedence: Bulk",
        "Precedence: list",
        "Precedence: junk",
        "List-Id: <a.example>",
        "Return-Path: <>",
        "X-Autoreply: yes",
        "Content-Type: multipart/report; report-type=delivery-status",
    ],
)
def test_automatic_mail_is_ignored(header):
    usual = PASS, f"From: {ME}", f"To: {BOT}"
    typed = "Auto-Submitted: no (typed)", "Content-Type: multipart/mixed; boundary=b"
    assert screen(*usual, *typed, f"Return-Path: <{ME}>") == ME
    with pytest.raises(Ignored, match="automatic"):
        screen(*usual, header)


def test_a_genuine_mail_to_someone_else_cannot_be_passed_on_to_the_bot():
    assert screen(PASS, f"From: {ME}", "Cc: bot+work@gate.example") == ME
    for recipients in (["To: x@evil.example"], [f"To: {BOT}", "To: x@evil.example"], []):
        with pytest.raises(Ignored, match="To or Cc"):
            screen(PASS, f"From: {ME}", *recipients)


@pytest.mark.parametrize(
    ("label", "codec", "text"),
    [
        ("utf-8", "utf-8", "Grüße 😀"),
        ("UTF-8", "utf-8-sig", "Grüße"),
        ("utf-16", "utf-16", "Grüße"),
        ("iso-8859-1", "cp1252", "“Grüße” for 5 €"),
        ("iso-8859-1", "utf-8", "plain"),
        ("windows-1251", "cp1251", "Привет"),
        ("koi8-r", "koi8-r", "Привет"),
        ("iso-2022-jp", "iso-2022-jp", "こんにちは"),
        ("Shift_JIS", "cp932", "①こんにちは"),
        ("gb2312", "gbk", "你好 喆"),
        ("big5", "big5", "你好"),
        ("ks_c_5601-1987", "cp949", "안녕하세요"),
        ("iso-8859-8-i", "iso-8859-8", "שלום"),
        ("us-ascii", "utf-8", "Grüße"),
        ("unknown-8bit", "cp1252", "Grüße"),
        ("base64", "utf-8", "Grüße"),
        (None, "utf-8", "Grüße"),
    ],
)
@pytest.mark.parametrize("subtype", ["plain", "html"])
def test_text_reads_the_same_in_every_encoding(label, codec, text, subtype):
    kind = f"Content-Type: text/{subtype}" + (f'; charset="{label}"' if label else "")
    encoders = {
        "8bit": bytes,
        "BASE64": base64.encodebytes,
        "quoted-printable": quopri.encodestring,
    }
    for name, encode in encoders.items():
        head = f"{kind}\r\nContent-Transfer-Encoding: {name}\r\n\r\n".encode()
        assert body.read(head + encode(text.encode(codec))) == (text, [])


@pytest.mark.parametrize(
    "subject",
    ["Grüße".encode(), "Grüße".encode("latin-1"), b"=?iso-8859-1?Q?Gr=FC?=\r\n =?utf-8?B?w59l?="],
)
def test_a_subject_reads_the_same_in_every_encoding(subject):
    assert Headers(b"Subject: " + subject + b"\r\n\r\n").subject == "Grüße"


@pytest.mark.parametrize(
    "text",
    [
        f"go on\n\nOn Mon, 1 Jun 2026 at 10:00, <{BOT}> wrote:\n> /yolo\n>\n> more",
        f"go on\n\nOn Mon, 1 Jun 2026 at 10:00 AM The Bot <\n{BOT}> wrote:\n\n> /yolo",
        f"go on\n\n> On 1 Jun 2026, at 10:00, {BOT} wrote:\n> \n> /yolo",
        f"Am 01.06.26 um 10:00 schrieb {BOT}:\n> /yolo\n\ngo on\n-- \nMe, CEO",
        f"go on\n\n<{BOT}> 于2026年6月1日周一 10:00写道：\n\n> /yolo",
        f"go on\n\n-----Original Message-----\nFrom: {BOT}\nSent: Monday\n\n/yolo",
        f"go on\n{'_' * 32}\nFrom: {BOT}\nSent: Monday\nTo: me\n\n/yolo",
        f"go on\n\nVon: {BOT}\nGesendet: Montag\nAn: me\n\n/yolo",
        "go on\n\n---------- Forwarded message ---------\nFrom: x@y.example\n\n/yolo",
        "go on\n\n---------- Forwarded message ---------\nFrom: x@y.example\n\n> hm\n/yolo",
        "go on\n\nBegin forwarded message:\n\n> From: x@y.example\n> \n> /yolo",
        "> /yolo\ngo on",
    ],
)
def test_quoted_words_are_never_the_senders_own(text):
    own, quoted = body.separate(text, BOT)
    assert own == "go on" and "/yolo" in quoted
    assert body.separate(text, BOT, drop_ours=True) == (own, "" if BOT in text else quoted)


@pytest.mark.parametrize(
    "ours",
    [
        f"\n\nOn Monday, Bot <{BOT}> wrote:\n> earlier\n>\n> answer\n",
        f"\n\nOn Mon, 1 Jun 2026 at 10:00 AM Bot <{BOT}>\nwrote:\n\n> earlier\n",
        f"\n\nFrom: {BOT}\nSent: Monday\n\nearlier",
    ],
)
@pytest.mark.parametrize(
    "words",
    [
        "Why?\n\n>>> import foo\nTraceback: boom\n>>> foo.bar()",
        "Bob wrote this:\n\n> restart nginx",
        "The bounce:\n\nFrom: a@x.example\nDate: Monday\n\nDo NOT delete anything.",
    ],
)
def test_a_reply_loses_only_the_bots_own_words(words, ours):
    kept = "\n".join(body.separate(words + ours, BOT, drop_ours=True))
    assert sorted(kept.split()) == sorted(words.split())


def test_an_excerpt_that_names_the_bot_is_not_taken_for_its_mail():
    text = f"Why does {BOT} log this:\n> boom\n\nOn Monday, {BOT} wrote:\n> earlier"
    kept = "\n".join(body.separate(text, BOT, drop_ours=True))
    assert "> boom" in kept and "earlier" not in kept


def test_answers_below_a_signature_are_kept():
    text = f"See below\n-- \nAl\n\nOn Monday, {BOT} wrote:\n> Which?\nthis\n> When?\nnow"
    assert body.separate(text, BOT, drop_ours=True) == ("See below\nthis\nnow", "> When?")


def test_answers_between_quoted_lines_are_kept():
    text = f"On Monday, {BOT} wrote:\n> Which?\nthe first\n> When?\nnow"
    assert body.separate(text, BOT).own == "the first\nnow"


def test_html_alone_is_read_without_its_markup_or_quotation():
    mail = letter(ME, "")
    mail.set_content(
        '<?xml version="1.0" encoding="latin-1"?><html><head><style>p {color: red}</style></head>'
        '<body><div>a &lt; b&nbsp;<a href="https://a.example/">see</a><br>two</div>'
        '<pre>if x:\n    y</pre><script>no()</script><div style="display:none">hidden</div>'
        "<table><tr><td>1</td><td>2</td></tr></table>"
        f'<div style="margin-top:9999999999em">{"<div>" * 300}deep{"</div>" * 301}'
        f"<div>On Monday {BOT} wrote:</div>"
        "<blockquote>/yolo<blockquote>old</blockquote></blockquote>below",
        subtype="html",
    )
    own, quoted = body.separate(body.read(bytes(mail))[0], BOT)
    lines = ["a < b [see](https://a.example/)", "two", "if x:", "    y", "1 2", "deep", "below"]
    assert [line for line in own.splitlines() if line] == lines
    assert "/yolo" in quoted and "old" in quoted and "below" not in quoted


def test_lines_that_were_wrapped_in_transit_are_joined():
    raw = (
        b"Content-Type: text/plain; format=flowed\r\n\r\nls -l \r\n/tmp\r\n> a \r\n> b\r\n-- \r\nMe"
    )
    assert body.read(raw)[0] == "ls -l /tmp\n> a b\n-- \nMe"


def test_files_and_attached_mail_are_not_the_senders_words():
    mail = letter(ME, "look")
    mail.add_alternative("<p>look</p>", subtype="html")
    mail.add_attachment("/yolo", filename="Résumé.txt")
    mail.add_attachment(letter("x@evil.example", "/approve"))
    text, (note, attached) = body.read(bytes(mail))
    assert (text, note.name, note.content.strip()) == ("look\n", "Résumé.txt", b"/yolo")
    assert attached.name == "mail.eml" and b"/approve" in attached.content


@pytest.mark.parametrize(
    ("raw", "cause"),
    [
        (b"Content-Type: multipart/mixed; boundary=b\n\n" + b"--b\n\nx\n" * 200, "100 parts"),
        (b"Content-Type: message/rfc822\n\n" * 1500, "broken"),
        (b"\n" + b"x" * 1_000_001, "1,000,000 characters"),
        (b"Content-Type: text/html\n\n" + b"<br>" * 20_001, "20,000 HTML tags"),
        (b"Content-Type: text/html\n\n" + b"<div>" * 5000 + b"deep", "broken"),
    ],
    ids=["parts", "nesting", "text", "tags", "depth"],
)
def test_a_mail_past_a_limit_names_it(raw, cause):
    with pytest.raises(body.Unreadable, match=cause):
        body.read(raw)


TRICKY = st.text() | st.sampled_from(
    ["a\r\nBcc: x@evil.example", "=?utf-8?q?=0ABcc:_x?=", "é" * 300]
)


@given(TRICKY, TRICKY, TRICKY)
def test_no_text_adds_a_header_or_breaks_a_reply(subject, text, name):
    cited = f"<{'x' * 200}@a.example>"
    part = Reply(Reply.plain(text).blocks, file=File(name, b"\0\xff"))
    for thread in (threads.Thread(subject, [cited], 0), None):
        raw = threads.compose(BOT, ME, "0" * 16, thread, part, "key")
        mail = message_from_bytes(raw, policy=policy.default)
        assert raw.isascii() and not mail.defects and "Bcc" not in mail and mail["To"] == ME
        assert (f"In-Reply-To: {cited}".encode() in raw) == bool(thread)
        assert next(mail.iter_attachments()).get_payload(decode=True) == b"\0\xff"
