"""What only Telegram has. The promises that all adapters share are in test_contract.py."""

import asyncio
import io
import logging
import subprocess
import sys
import traceback

import aiohttp
import pytest
from aiohttp import web
from hypothesis import given
from hypothesis import strategies as st
from structlog.testing import capture_logs

from adapters import base, listener
from adapters.base import BadMarkup, Fatal, Permanent, ThreadGone, Unavailable
from adapters.telegram import TelegramAdapter, markup, receiving
from core.config.platforms import TelegramSettings
from core.events import Attachment, Quote
from core.replies import Block, Button, File, Reply
from tests.adapters.wire import wired
from tests.ports import free_port
from tests.standins.telegram import ME, Refusal, utf16
from tests.standins.telegram_html import Formatted
from tests.support import ROOT, clean_env, until

SECRET = "s3cret-" * 4
HOOK = "https://bot.example/hook"
PNG = b"\x89PNG\r\n\x1a\n pixels"


@pytest.fixture
async def wire():
    async with wired("telegram") as wire:
        yield wire


@pytest.fixture
def port():
    return free_port()


async def received(wire, **fields):
    """The event that a group message with these fields becomes, or the reason why it is none."""
    wire.server.push(message=wire.server.envelope(wire.user, wire.server.group) | fields)
    with capture_logs() as logs:
        await wire.start()
    return wire.sink.events[0] if wire.sink.events else logs[0]["reason"]


def entity(kind, offset, length, **more):
    return [{"type": kind, "offset": offset, "length": length, **more}]


@pytest.mark.parametrize(
    ("text", "entities", "expected", "mentioned"),
    [
        ("😀 @GateHouse_Bot hi", entity("mention", 3, 14), "😀 hi", True),
        ("@gatehouse_bot", entity("mention", 0, 14), "", True),
        ("@gatehouse_bot2 hi", entity("mention", 0, 15), "@gatehouse_bot2 hi", False),
        ("@gatehouse_bot hi", entity("code", 0, 14), "@gatehouse_bot hi", False),
        ("Gate hi", entity("text_mention", 0, 4, user=ME), "hi", True),
        ("/stop", entity("bot_command", 0, 5), "/stop", True),
        ("try /stop", entity("bot_command", 4, 5), "try /stop", False),
        ("see it", entity("text_link", 4, 2, url="http://a.b"), "see it (http://a.b)", False),
    ],
)
async def test_entities_decide_what_is_a_mention(wire, text, entities, expected, mentioned):
    message = await received(wire, text=text, entities=entities)
    assert (message.text, message.mentions_bot) == (expected, mentioned)


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"text": "/new@other_bot", "entities": entity("bot_command", 0, 14)}, "another bot"),
        ({"text": "hi", "sender_chat": {"id": -5}}, "name of a chat"),
        ({"text": "hi", "from": {"id": 1087968824}}, "many people"),
        ({"text": "hi", "from": {"id": 136817688}}, "many people"),
        ({"text": "hi", "from": {"id": 777000}}, "many people"),
        ({"pinned_message": {"text": "a"}}, "a notice"),
        ({"text": ["hi"]}, "unreadable"),
    ],
)
async def test_an_ignored_message_logs_its_reason(wire, fields, reason):
    assert reason in await received(wire, **fields)


@pytest.mark.parametrize("origin", ["forward_origin", "via_bot"])
async def test_forwarded_words_are_never_the_senders(wire, origin):
    command = {"text": "/approve", "entities": entity("bot_command", 0, 8)}
    message = await received(wire, **command, **{origin: {"id": 1}})
    assert (message.text, message.mentions_bot) == ("", False)
    assert message.quotes == (Quote("forward", text="/approve"),)


@pytest.mark.parametrize(
    ("more", "quoted"), [({}, ["a b"]), ({"quote": {"text": "b"}}, ["a b", "b"])]
)
async def test_a_reply_to_a_person_carries_their_words(wire, more, quoted):
    parent = wire.server.envelope("7", wire.server.group) | {"text": "a b"}
    message = await received(wire, text="so?", reply_to_message=parent, message_thread_id=3, **more)
    assert (message.text, message.replies_to_bot) == ("so?", False)
    assert [(q.author, q.text) for q in message.quotes] == [("Person 7", q) for q in quoted]
    assert message.chat.thread == ""


async def test_speaking_in_a_topic_that_the_bot_opened_is_no_reply(wire):
    await wire.start()
    await wire.server.say(wire.user, "hi", chat=wire.server.group, thread=wire.server.new_thread())
    message = await wire.heard("hi")
    assert (message.replies_to_bot, message.reply_to) == (False, "")


async def test_odd_updates_and_edits_are_confirmed_and_skipped(wire):
    wire.server.push(message={"chat": "?"})
    wire.server.push(edited_message=wire.server.envelope(wire.user) | {"text": "edited"})
    await wire.server.say(wire.user, "good")
    wire.server.push(callback_query={"id": "1", "game_short_name": "chess"})
    await wire.start()
    await until(lambda: not wire.server.pending)
    assert [event.text for event in wire.sink.events] == ["good"]


async def test_a_voice_note_is_an_attachment(wire):
    await wire.server.say(wire.user, "", file=("", "audio/ogg", b"opus"))
    await wire.start()
    (voice,) = (await wire.heard("")).attachments
    assert (voice.kind, await wire.adapter.download(voice, 4)) == ("voice", b"opus")


async def test_a_file_that_admits_to_being_too_large_is_not_fetched(wire):
    with pytest.raises(Permanent, match="limit of 10 bytes"):
        await wire.adapter.download(Attachment("a", "a", size=11), 10)
    assert not wire.server.calls


async def test_the_menu_is_set_and_its_failure_stops_nothing(wire):
    wire.server.scripted["setMyCommands"] = Refusal(500, "Internal Server Error")
    await wire.start()
    await until(lambda: not wire.server.scripted)
    await wire.stop()
    await wire.start()
    menu = await until(lambda: wire.server.commands)
    shown = [(entry["command"].replace("_", "-"), entry["description"]) for entry in menu]
    assert shown == list(base.COMMANDS)


async def test_a_second_poller_is_reported(wire):
    await wire.start()
    await until(lambda: len(wire.server.called("getUpdates")) == 2)
    async with aiohttp.ClientSession() as rival:
        url = f"{wire.server.url}/bot{wire.server.token}/getUpdates"
        await rival.post(url, json={"allowed_updates": []})
    with pytest.raises(Unavailable):
        await wire.running
    assert "another program polls" in wire.sink.warnings[0]


async def test_a_hung_poll_ends_the_run(wire, monkeypatch):
    monkeypatch.setattr(receiving, "POLL_GRACE_SECONDS", 0.05)
    wire.server.hung = True
    with pytest.raises(Unavailable, match="Timeout"):
        await wire.start()
    assert not wire.sink.round_trips


async def test_someone_elses_webhook_is_reported_and_left_alone(wire):
    wire.server.webhook = {"url": HOOK}
    with pytest.raises(Unavailable):
        await wire.start()
    assert "deleteWebhook" in wire.sink.warnings[0] and wire.server.webhook["url"] == HOOK
    assert (await wire.adapter.diagnose())[-1].state == "failure"


async def test_a_name_where_an_id_belongs_is_named(wire):
    await wire.replace(allow_from=["1001", "@ana"], group_allowed_chats=["-1007"])
    (check,) = [check for check in await wire.adapter.diagnose() if check.state != "ok"]
    assert "@ana" in check.detail


async def test_privacy_mode_is_named_with_its_fix(wire):
    wire.server.privacy_mode = True
    (check,) = [check for check in await wire.adapter.diagnose() if check.state != "ok"]
    assert "/setprivacy" in check.fix


@pytest.mark.parametrize(
    ("answer", "kind"),
    [
        (lambda: Refusal(400, "Bad Request: can't parse entities: no end tag"), BadMarkup),
        (lambda: Refusal(400, "Bad Request: TOPIC_CLOSED"), ThreadGone),
        (lambda: Refusal(400, "Bad Request: chat not found"), Permanent),
        (lambda: Refusal(413, "Request Entity Too Large"), Permanent),
        (lambda: Refusal(404, "Not Found"), Fatal),
        (lambda: Refusal(429, "Too Many Requests"), Unavailable),
        (lambda: Refusal(500, "no route to /bot{token}/sendMessage"), Unavailable),
        (lambda: web.Response(status=403, text="<html>Blocked</html>"), Unavailable),
        (lambda: web.Response(status=302, headers={"Location": "/elsewhere"}), Unavailable),
        (lambda: web.Response(text="<html>Sign in to the Wi-Fi</html>"), Unavailable),
        (lambda: web.json_response([]), Unavailable),
        (lambda: web.json_response([], status=500), Unavailable),
        (lambda: web.json_response({"ok": True, "result": True}), Unavailable),
    ],
)
async def test_every_failure_is_sorted_and_holds_no_token(wire, caplog, answer, kind):
    caplog.set_level(logging.DEBUG)
    scripted = wire.server.scripted["sendMessage"] = answer()
    if isinstance(scripted, Refusal):
        scripted.body["description"] = scripted.body["description"].format(token=wire.server.token)
    with pytest.raises(kind) as caught:
        await wire.send(Reply.plain("private words"))
    written = "".join(traceback.format_exception(caught.value)) + caplog.text
    assert wire.server.token not in written and "private words" not in caplog.text


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"token": ""}, "TELEGRAM_BOT_TOKEN"),
        ({"token": "1:a b/c"}, "TELEGRAM_BOT_TOKEN"),
        ({"base_url": "127.0.0.1/bot"}, "base_url"),
        ({"proxy": "ftp://127.0.0.1:1"}, "proxy"),
        ({"webhook_url": HOOK}, "TELEGRAM_WEBHOOK_SECRET"),
        ({"webhook_url": HOOK, "webhook_secret": "short"}, "TELEGRAM_WEBHOOK_SECRET"),
        ({"webhook_url": "http://a", "webhook_secret": SECRET, "webhook_port": 0}, "webhook_url"),
    ],
)
async def test_a_bad_setting_is_fatal_and_named(wire, settings, named):
    await wire.replace(**settings)
    with pytest.raises(Fatal, match=named):
        await wire.start()


@pytest.mark.parametrize("from_environment", [False, True])
async def test_the_proxy_is_used(wire, port, monkeypatch, from_environment):
    # The stand-in plays the proxy: nothing listens at the base URL.
    if from_environment:
        monkeypatch.setenv("HTTP_PROXY", wire.server.url)
    proxy = "" if from_environment else wire.server.url
    await wire.replace(base_url=f"http://127.0.0.1:{port}/bot", proxy=proxy)
    assert await wire.send(Reply.plain("hello"))


async def test_a_group_is_followed_when_it_becomes_a_supergroup(wire):
    wire.server.scripted["sendMessage"] = Refusal(400, "upgraded", migrate_to_chat_id=-1007)
    assert [message.chat for message in await wire.send(Reply.plain("hello"))] == ["-1007"]


async def test_a_long_or_late_answer_to_a_press_is_harmless(wire):
    (card,) = await wire.send(Reply(buttons=(Button("Go", "go"),)))
    await wire.server.press(wire.user, card, "go")
    await wire.start()
    for _ in range(2):
        await wire.adapter.answer(wire.sink.events[0], "😀" * 300)
    assert wire.server.toasts == [(wire.user, "😀" * 100)]


async def test_a_picture_goes_as_a_photo_or_else_as_a_document(wire):
    await wire.send(Reply(file=File("a.png", PNG)))
    assert not wire.server.called("sendDocument")
    wire.server.scripted["sendPhoto"] = Refusal(400, "Bad Request: PHOTO_INVALID_DIMENSIONS")
    (message,) = await wire.send(Reply(file=File('résumé "1"\r\n.png', PNG)))
    assert message.file == ("résumé _1___.png", PNG) and wire.server.called("sendDocument")


async def test_an_empty_file_becomes_a_notice(wire):
    (message,) = await wire.send(Reply(file=File("a.txt", b"")))
    assert message.text == "a.txt is an empty file."


async def test_half_a_surrogate_pair_does_not_fail_a_send(wire):
    (message,) = await wire.send(Reply.markdown("*a* \ud83d"))
    assert message.text == "a \ufffd"


async def test_more_names_than_entities_still_ping_nobody(wire):
    parts = await wire.send(Reply.markdown("@someone " * 300))
    assert "".join(part.text for part in parts).count("@someone") == 300
    assert not any(part.pings for part in parts)


@pytest.mark.parametrize(
    ("text", "html"),
    [
        ("ask @ana, /yolo", "ask <code>@ana</code>, <code>/yolo</code>"),
        ("@**ana**", "<code>@</code><b>ana</b>"),
        ("@\u202eana", "<code>@ana</code>"),
        ("a@b.example /etc/hosts and/or", "a@b.example /etc/hosts and/or"),
        ("https://a.example/@ana", "https://a.example/@ana"),
        ("[@ana](http://localhost)", "<code>@ana</code> (http://localhost)"),
        ("[me](mailto:a@b.example)", "me (a@b.example)"),
        ("[a](https://a.example?b&c)", '<a href="https://a.example?b&amp;c">a</a>'),
    ],
)
def test_only_what_would_go_live_is_disarmed(text, html):
    assert markup.render((Block("markdown", text),)).html == html


MARKS = [*"*_`[]<>&|#@/\n 😀", "**", "```", "\n- ", "\n> ", "](http://a.example)", "ana", "&#64;"]
texts = st.lists(st.sampled_from(MARKS), max_size=40).map("".join)
blocks = st.builds(Block, st.sampled_from(["markdown", "plain", "code"]), texts)


@given(st.lists(blocks, max_size=3), st.sampled_from([1, 1, 150]))
def test_any_reply_is_accepted_and_pings_nobody(blocks, repeats):
    reply = Reply(tuple(Block(block.kind, block.text * repeats) for block in blocks))
    for part in TelegramAdapter(TelegramSettings()).split(reply):
        shown = Formatted(markup.render(part.blocks).html, "HTML")
        assert utf16(shown.text) <= 4096 and len(shown.entities) <= 100 and not shown.pings


@pytest.fixture
async def deliver(wire, port):
    """Start in webhook mode. Gives a function that posts as Telegram would."""
    await wire.replace(webhook_url=HOOK, webhook_secret=SECRET, webhook_port=port)
    await wire.start()
    update = {"update_id": 1, "message": wire.server.envelope(wire.user) | {"text": "pushed"}}

    async def post(secret=SECRET, **body):
        headers = {receiving.SECRET_HEADER: secret} if secret else {}
        url = f"http://127.0.0.1:{port}/hook"
        async with client.post(url, headers=headers, **(body or {"json": update})) as response:
            return response.status

    async with aiohttp.ClientSession() as client:
        yield post


async def test_the_webhook_takes_only_updates_with_the_secret(wire, deliver):
    assert wire.server.called("setWebhook")[0]["secret_token"] == SECRET
    assert [await deliver(wrong) for wrong in ("", SECRET[:-1], "é")] == [403] * 3
    assert not wire.sink.events
    assert await deliver() == 200
    assert [event.text for event in wire.sink.events] == ["pushed"]


async def test_the_webhook_acknowledges_only_what_was_committed(wire, deliver):
    wire.sink.failures = 1
    assert [await deliver(), await deliver()] == [500, 200]
    assert len(wire.sink.events) == 1


async def test_the_webhook_outlives_bad_bodies(wire, deliver, monkeypatch):
    async def stalled():
        yield b"{"
        await asyncio.Future()

    assert await deliver(data=b"\xff{") == await deliver(data=b"[" * 50_000) == 200
    assert await deliver(data=io.BytesIO(b" " * listener.MAX_BODY_BYTES + b"{}")) == 413
    with monkeypatch.context() as patch:
        patch.setattr(listener, "BODY_SECONDS", 0.05)
        assert await deliver(data=stalled()) == 408
    assert not wire.sink.events and await deliver() == 200


async def test_going_back_to_polling_removes_our_own_webhook(wire, deliver):
    await wire.replace()
    await wire.server.say(wire.user, "polled")
    await wire.start()
    assert await wire.heard("polled") and not wire.sink.warnings


async def test_a_failing_or_replaced_webhook_is_reported(wire, monkeypatch):
    monkeypatch.setattr(receiving, "WEBHOOK_CHECK_SECONDS", 0.01)
    await wire.replace(webhook_url=HOOK, webhook_secret=SECRET, webhook_port=0)
    await wire.start()
    wire.server.webhook |= {"pending_update_count": 2, "last_error_message": "SSL error"}
    assert "SSL error" in (await until(lambda: wire.sink.warnings))[0]
    assert "SSL error" in (await wire.adapter.diagnose())[-1].detail
    wire.server.webhook = {"url": "https://other.example"}
    with pytest.raises(Unavailable, match="another program"):
        await wire.running


async def test_a_webhook_port_in_use_is_named(wire):
    taken = int(wire.server.url.rpartition(":")[2])
    await wire.replace(webhook_url=HOOK, webhook_secret=SECRET, webhook_port=taken)
    with pytest.raises(Fatal, match=f"127.0.0.1:{taken}"):
        await wire.start()


def test_the_import_leaves_out_what_polling_does_not_need(home):
    script = "import sys, adapters.telegram; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], env=clean_env(home), cwd=ROOT)
    assert not {b"telegram.ext", b"click", b"markdown_it", b"aiohttp.web"} & set(loaded.split())
