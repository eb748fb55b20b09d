"""What is particular to WhatsApp. The contract suites cover the rest."""

import asyncio
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from adapters.base import Fatal
from adapters.whatsapp import markup
from core.config.source import ConfigSource
from core.people import Chat
from core.replies import Block, Reply
from pairing import ids
from tests.adapters.wire import wired
from tests.harness import make_world
from tests.standins.whatsapp import shown
from tests.support import until

DAY = 86400
USER_ID = "US.13491208655302741918"


@pytest.fixture
async def world(home):
    async with make_world(home, "whatsapp") as world:
        yield world


@pytest.fixture
async def wire():
    async with wired("whatsapp") as wire:
        await wire.start()
        yield wire


def words(chat, user, text, **more):
    return chat.incoming(user, type="text", text={"body": text}, **more)


@pytest.mark.slow
async def test_a_signed_command_survives_a_kill_and_a_forged_answer_does_nothing(world):
    chat, job = world.chat, world.job()
    await world.spawn()
    world.model.hold()
    request = chat.delivery(words(chat, world.owner, f"run: {job.command}"))
    assert (await chat.post(request))[0] == 200
    await world.kill()
    world.model.release()
    await world.spawn()

    card = await world.card(world.owner, job.command)
    assert chat.posts[-1]["interactive"]["type"] == "list"
    assert (await chat.post(request))[0] == 200
    forged = chat.delivery(words(chat, world.owner, "/approve"))
    assert (await chat.post(forged, secret="a guess"))[0] == 401
    await chat.press(world.other, card, "once")
    await until(lambda: chat.toasts)
    assert job.runs == 0

    await chat.press(world.owner, card, "once")
    await chat.sees(world.owner, "exit 0")
    await world.idle()
    assert job.runs == 1 and chat.screen(world.owner).count("Approval needed") == 1
    assert chat.token not in world.output and "Meta's business terms" in world.output


async def test_a_malformed_request_gets_a_4xx_that_names_the_cause(wire):
    chat = wire.server
    for body, status, cause in (
        (b"", 400, "truncated"),
        (b"{nope", 400, "malformed"),
        (b'{"entry": [{"changes": [{"field": "\xff", "value": 1}]}]}', 400, "JSON"),
        (b"[]", 400, "Expected `object`"),
        (b"{}", 400, "entry"),
        (b'{"entry": [{"changes": [{"field": "a", "value": ' + b"[" * 99_999, 400, "recursion"),
        (chat.delivery({"id": "a", "from": wire.user}), 400, "timestamp"),
        (chat.delivery({"id": "a", "from": wire.user, "timestamp": "soon"}), 400, "timestamp"),
        (chat.delivery(chat.incoming(wire.user, text="bare")), 400, "text"),
    ):
        answer = await chat.post(body)
        assert answer[0] == status and cause in answer[1], answer
    for headers, cause in (({}, "missing"), ({"X-Hub-Signature-256": "sha256=é"}, "not match")):
        async with chat.client.post(chat.webhook, data=b"{}", headers=headers) as response:
            assert response.status == 401 and cause in await response.text()
    assert not wire.sink.events


@pytest.mark.filterwarnings("ignore:Sending a large body")
async def test_an_oversized_delivery_names_the_limit(wire):
    status, text = await wire.server.post(bytes((3 << 20) + 1))
    assert status == 413 and str(3 << 20) in text


async def test_the_challenge_is_echoed_only_for_the_verify_token(wire):
    for query, status, text in (
        ("hub.mode=subscribe&hub.verify_token=verify-for-tests&hub.challenge=<b>", 200, "<b>"),
        ("hub.mode=subscribe&hub.verify_token=%ff&hub.challenge=1", 403, "verify_token"),
        ("hub.mode=subscribe&hub.challenge=1", 403, "verify_token"),
        ("", 400, "hub.mode"),
    ):
        async with wire.server.client.get(f"{wire.server.webhook}?{query}") as response:
            assert (response.status, response.content_type) == (status, "text/plain")
            assert text in await response.text()


async def test_a_batch_yields_only_what_people_said_to_this_number(wire):
    chat, user = wire.server, wire.user
    batch = chat.delivery(
        words(chat, user, "yes", context={"id": "wamid.card"}),
        chat.incoming(user, type="reaction", reaction={"emoji": "👍"}),
        words(chat, user, "in a group", group_id="g"),
        words(chat, user, "/approve", context={"forwarded": True}),
        chat.incoming(user, type="audio", audio={"id": "1", "mime_type": "audio/ogg; codecs=opus"}),
        chat.incoming(user, type="button", button={"text": "Show me", "payload": "x"}),
        statuses=[{"status": "read", "recipient_id": user}],
    )
    other_number = chat.delivery(words(chat, user, "not ours"), number="999")
    other_field = json.dumps({"entry": [{"changes": [{"field": "flows", "value": []}]}]}).encode()
    for body in (batch, other_number, other_field):
        assert (await chat.post(body))[0] == 200
    reply, forwarded, voice, quick_reply = wire.sink.events
    assert quick_reply.text == "Show me"
    assert (reply.text, reply.reply_to, reply.sender.name) == ("yes", "wamid.card", "P")
    assert (forwarded.text, forwarded.quotes[0].text) == ("", "/approve")
    assert (voice.attachments[0].kind, voice.attachments[0].name) == ("voice", "voice.ogg")


async def test_a_person_is_still_known_once_their_number_is_hidden(world):
    chat = world.chat
    world.configure(platforms={"whatsapp": {"allow_from": ["+1 (555) 010-0001", "DE.77"]}})
    await world.start()
    await chat.say(world.owner, "one", from_user_id=USER_ID)
    await chat.say(USER_ID, "two")
    await chat.sees(world.owner, "echo: two")
    await chat.say("4915112345678", "three", from_user_id="DE.77")
    await chat.sees("DE.77", "echo: three")
    await chat.say("US.999", "four")
    await chat.sees("US.999", "pairing code")


@pytest.mark.parametrize("template", ["", "message_waiting"])
async def test_after_24_hours_a_message_waits_until_the_person_writes(world, template):
    chat = world.chat
    # If the held message kept a stop waiting, this test would time out.
    world.configure(platforms={"whatsapp": {"template": template}}, gateway={"drain_seconds": 600})
    await world.start()
    await chat.say(world.owner, "/help", age=DAY + 60)
    await until(lambda: world.query("SELECT 1 FROM outbox"))
    await world.gateway.outbox.post(Chat.direct("whatsapp", world.owner), Reply.plain("report"))
    await until(lambda: not template or world.query("SELECT 1 FROM adapter_state WHERE key > 'n'"))
    await asyncio.wait_for(world.stop(), 40)
    await world.start()
    await chat.say(world.user, "meanwhile")
    await chat.sees(world.user, "echo: meanwhile")
    assert not chat.history(world.owner)

    await chat.say(world.owner, "back")
    await chat.sees(world.owner, "echo: back")
    assert [message.text for message in chat.history(world.owner)][1:] == ["report", "echo: back"]
    assert chat.templates == [(world.owner, template)] * bool(template)


async def test_a_held_message_outlasts_a_change_of_settings(world):
    chat, runners = world.chat, lambda: world.gateway.platforms.runners
    await world.start()
    await chat.say(world.owner, "old", age=DAY + 60)
    await until(lambda: world.query("SELECT 1 FROM requests WHERE state = 'undeliverable'"))
    before = runners()["whatsapp"]
    world.configure(platforms={"whatsapp": {"api_version": "v25.0"}})
    await until(lambda: (new := runners().get("whatsapp", before)) is not before and new.task)
    await until(lambda: runners()["whatsapp"].status.state == "connected")
    await chat.say(world.owner, "back")
    await chat.sees(world.owner, "echo: back")
    held, _ = chat.history(world.owner)
    assert "could not reach you, so nothing was done" in held.text


async def test_a_card_that_the_window_keeps_out_is_denied_at_once(world):
    chat = world.chat
    await world.start()
    chat.last_wrote[world.owner] = 0
    await world.gateway.outbox.post(Chat.direct("whatsapp", world.owner), Reply.plain("lost"))
    await until(lambda: "131047" in world.gateway.platforms.runners["whatsapp"].status.problem)
    await chat.say(world.user, f"host: {world.job().command}")
    await chat.sees(world.user, "24 hours")


@pytest.mark.parametrize(("policy", "heard"), [("pairing", 2), ("allowlist", 1), ("disabled", 0)])
async def test_dm_policy_narrows_who_is_heard(wire, policy, heard):
    chat, stranger = wire.server, wire.server.user(9)
    wire.sink.strangers = {stranger}
    await wire.replace(dm_policy=policy)
    await wire.start()
    await chat.post(chat.delivery(words(chat, wire.user, "a"), words(chat, stranger, "b")))
    assert len(wire.sink.events) == heard and stranger not in str(wire.sink.memory)


@pytest.mark.parametrize(
    ("settings", "fix"),
    [({"app_secret": ""}, "APP_SECRET"), ({"phone_number_id": "1555"}, "PHONE_NUMBER_ID")],
)
async def test_a_missing_secret_or_a_wrong_number_stops_the_start(wire, settings, fix):
    await wire.replace(**settings)
    with pytest.raises(Fatal, match=fix):
        await wire.start()


@pytest.mark.parametrize(
    ("written", "on_the_wire"),
    [
        ("+1 (555) 010-0001", "15550100001"),
        ("001.555.010.0001", "15550100001"),
        ("\u200e\u202a+1\xa0555\u2011010\u20110001\u202c", "15550100001"),
        ("＋８１ ９０ １２３４ ５６７８", "819012345678"),
        ("+44 (0)7700 900123", "447700900123"),
        ("https://wa.me/447700900123", "447700900123"),
        ("447700900123@s.whatsapp.net", "447700900123"),
        ("+52 55 1234 5678", "5215512345678"),
        ("+55 (31) 98765-4321", "553187654321"),
    ],
)
def test_any_ordinary_spelling_of_a_number_matches(written, on_the_wire):
    assert ids.normalize("whatsapp", written) == ids.normalize("whatsapp", on_the_wire)
    assert not ids.fault("whatsapp", ids.normalize("whatsapp", written))


def test_hermes_names_are_read_and_credentials_alone_switch_nothing_on(home):
    home.config.write_text("platforms:\n  whatsapp_cloud:\n    extra: {webhook_port: 9000}\n")
    names = (
        "ACCESS_TOKEN=t PHONE_NUMBER_ID=0123 APP_SECRET=s VERIFY_TOKEN=v ALLOWED_USERS=+15550100"
    )
    lines = [f"WHATSAPP_CLOUD_{name}" for name in names.split()]
    home.env.write_text(
        "\n".join([*lines, "EMAIL_HOME_ADDRESS=a@b.example", "EMAIL_IMAP_PORT=143"])
    )
    config = ConfigSource(home).current
    found, email = config.platforms.whatsapp, config.platforms.email
    assert (found.token, found.phone_number_id, found.app_secret) == ("t", "0123", "s")
    assert (found.verify_token, found.allow_from, found.webhook_port) == ("v", ("+15550100",), 9000)
    assert (email.home_channel, email.imap_port) == ("a@b.example", 143)
    assert not config.enabled_platforms() and not config.warnings


@given(st.text("`*_~ a\n", min_size=1), st.sampled_from(["plain", "code"]))
def test_literal_text_is_shown_as_it_is(text, kind):
    text += "."
    assert shown(markup.message(Reply((Block(kind, text),)))["text"]["body"]) == text


async def test_half_an_emoji_loses_no_message(wire):
    chat = wire.server
    batch = chat.delivery(words(chat, wire.user, "good 😀"), words(chat, wire.user, "half \ud83d"))
    assert (await chat.post(batch))[0] == 200
    assert [each.text for each in wire.sink.events] == ["good 😀", "half \ufffd"]
