"""What only Slack's adapter promises."""

import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st

from adapters.base import COMMANDS, Fatal, Permanent, Unavailable
from adapters.slack import connection, incoming, markup, setup
from core.events import Attachment, Press
from core.people import Chat
from core.replies import Block, Button, File, Reply
from tests.adapters.wire import wired
from tests.standins.slack import MANIFEST, SCOPES
from tests.support import until

CARD = Reply((Block("plain", "May I?"),), (Button("Allow once", "yes"),))
TRICKY = st.lists(
    st.sampled_from([*"`*_~&<>| \na\0", "```", "https://a.example/x", "<!here>", "\0bold\0"]),
    min_size=1,
    max_size=40,
).map("".join)


@pytest.fixture
async def wire():
    async with wired("slack") as wire:
        await wire.start()
        yield wire


def texts(wire):
    """Without repeats: a mention comes as two events."""
    return list({event.key: event.text for event in wire.sink.events}.values())


def spans(reply):
    blocks = markup.message(reply)["blocks"]
    parts = [part for block in blocks for part in block["elements"]]
    return [span | {"in": part["type"]} for part in parts for span in part["elements"]]


def test_the_manifest_asks_for_exactly_what_the_adapter_uses():
    scopes = MANIFEST["oauth_config"]["scopes"]["bot"]
    assert sorted(scopes) == sorted([*setup.REQUIRED_SCOPES, *setup.OPTIONAL_SCOPES])
    assert {scope for needed in SCOPES.values() for scope in needed} <= set(scopes)
    settings = MANIFEST["settings"]
    assert settings["socket_mode_enabled"] and settings["interactivity"]["is_enabled"]
    events = {"app_mention", "message.im", "message.channels", "message.groups"}
    assert events <= set(settings["event_subscriptions"]["bot_events"])
    (command,) = MANIFEST["features"]["slash_commands"]
    assert set(command["usage_hint"].split(" | ")) <= {name for name, _ in COMMANDS}


@given(TRICKY, st.sampled_from(["plain", "code"]))
def test_plain_text_and_code_are_shown_character_for_character(text, kind):
    assert "".join(span["text"] for span in spans(Reply((Block(kind, text),)))) == text


@given(TRICKY)
def test_markdown_yields_only_text_and_links_and_an_escaped_notification(text):
    for span in spans(Reply.markdown(text)):
        assert span["type"] in ("text", "link") and span["text"]
        assert set(span.get("style", ())) <= {"bold", "italic", "strike", "code"}
    assert "<" not in markup.message(Reply.markdown(text))["text"]


def test_markdown_becomes_rich_text():
    shown = spans(Reply.markdown("**a *b*** [c](https://d.example)\n\n> e\n\n````\n```\n````"))
    by_text = {span["text"]: span for span in shown}
    assert by_text["b"]["style"] == {"bold": True, "italic": True}
    assert by_text["https://d.example"]["url"] == "https://d.example"
    assert by_text["e"]["in"] == "rich_text_quote"
    assert by_text["```"]["in"] == "rich_text_preformatted"


@pytest.mark.parametrize(
    ("wire_text", "typed"),
    [
        ("ping <http://a.example|a.example>", "ping a.example"),
        ("curl <https://a.example/?x=1&amp;y=2>", "curl https://a.example/?x=1&y=2"),
        ("ssh <mailto:me@a.example|me@a.example>", "ssh me@a.example"),
        ("<https://a.example|the docs>", "the docs (https://a.example)"),
        ("<@U2> <#C1|general> <!here>", "@U2 #general @here"),
        ("&lt;@UBOT&gt; &amp;lt;", "<@UBOT> &lt;"),
    ],
)
def test_slacks_links_and_escapes_are_undone(wire_text, typed):
    raw = {"channel": "C1", "ts": "1.000000", "user": "U1", "text": wire_text}
    message = incoming.message(raw, "UBOT", "")
    assert (message.text, message.mentions_bot) == (typed, False)


async def test_a_mention_is_answered_in_a_thread_and_has_one_key(wire):
    ts = await wire.server.say(wire.user, "hello", chat=wire.server.group)
    await until(lambda: wire.server.acknowledged.count(ts) == 2)
    (message,) = set(wire.sink.events)
    assert message.chat == Chat("slack", wire.server.group, ts)
    assert message.sender.name == "user0001"


async def test_the_bare_slash_command_asks_for_help_and_is_acknowledged(wire):
    server = wire.server
    event = await server.say(wire.user, "/")
    await wire.heard("/help")
    await until(lambda: event in server.acknowledged)


async def test_a_card_that_has_replies_is_still_in_its_own_chat(wire):
    (card,) = await wire.send(CARD)
    await wire.server.say(wire.user, "why?", reply_to=card)
    event = await wire.server.press(wire.user, card, "once")
    assert (await wire.heard(lambda event: isinstance(event, Press))).chat == wire.dm
    await until(lambda: event in wire.server.acknowledged)


async def test_a_slow_commit_delays_its_acknowledgement_but_no_press(wire):
    (card,) = await wire.send(CARD)
    release, receive = asyncio.Event(), wire.sink.receive

    async def slow(events):
        if getattr(events[0], "text", "") == "first":
            await release.wait()
        await receive(events)

    wire.sink.receive = slow
    said = [await wire.server.say(wire.user, text) for text in ("first", "second")]
    press = await wire.server.press(wire.user, card, "once")
    await until(lambda: press in wire.server.acknowledged)
    assert not set(said) & set(wire.server.acknowledged)
    release.set()
    await until(lambda: said[1] in wire.server.acknowledged)
    assert [event.text for event in wire.sink.events[1:]] == ["first", "second"]


async def test_a_failed_commit_is_not_acknowledged(wire):
    wire.sink.failures = 1
    event = await wire.server.say(wire.user, "precious")
    await asyncio.gather(wire.running, return_exceptions=True)
    assert event not in wire.server.acknowledged


async def test_edits_notices_and_unknown_events_are_acknowledged_and_dropped(wire):
    server = wire.server
    await server.say(wire.user, "first")
    await wire.heard("first")  # The back-fill is over, so the rest comes live.
    await server.say(wire.user, "joined", subtype="channel_join")
    await server.say(wire.user, "edited", edited={"user": wire.user})
    await server.say(wire.user, "odd", files=7)
    await server.emit_events("reaction", {"type": "reaction_added"})
    await server.say(wire.user, "see", attachments=[{"is_share": True, "text": "!approve"}])
    assert (await wire.heard("see")).quotes[0].text == "!approve"
    await until(lambda: not server.unacknowledged)
    assert texts(wire) == ["first", "see"]


async def test_a_missed_message_is_heard_though_it_was_edited_since(wire):
    await wire.server.say(wire.user, "before")
    await wire.heard("before")
    await wire.replace()
    await wire.server.say(wire.user, "mended", edited={"user": wire.user})
    wire.server.give_up_retries()
    await wire.start()
    await wire.heard("mended")
    assert texts(wire) == ["before", "mended"]


@pytest.mark.parametrize("retried", [False, True])
async def test_missed_messages_come_in_order_before_new_ones(wire, retried):
    server = wire.server
    old_thread = server.new_thread()
    await wire.send(CARD, Chat("slack", server.group, old_thread))
    await server.say(wire.user, "before")
    await wire.heard("before")
    await wire.replace()
    for n in range(210):
        await server.say(wire.user, str(n))
    await server.say(server.user(2), "first contact")
    await server.say(wire.user, "old thread", chat=server.group, thread=old_thread)
    new_thread = await server.say(wire.user, "channel", chat=server.group)
    await server.say(wire.user, "new thread", chat=server.group, thread=new_thread)
    if not retried:
        server.give_up_retries()
    await wire.start()
    await server.say(wire.user, "new")
    await wire.heard("new")
    later = ["first contact", "old thread", "channel", "new thread", "new"]
    said = [text for text in texts(wire) if text != "a topic"]  # A slow first back-fill finds it.
    assert said == ["before", *map(str, range(210)), *later]
    assert (await wire.heard("channel")).chat.thread == new_thread


async def test_a_chat_whose_history_is_closed_stops_no_other(wire):
    wire.server.said["G01"] = {}
    await wire.send(CARD, Chat("slack", "G01"))
    await wire.replace()
    await wire.server.say(wire.user, "meanwhile")
    wire.server.give_up_retries()
    await wire.start()
    await wire.heard("meanwhile")


async def test_a_routine_disconnect_is_not_a_failure(wire):
    await wire.server.disconnect("refresh_requested")
    await wire.server.say(wire.user, "meanwhile")
    await wire.heard("meanwhile")
    await until(lambda: wire.server.connections == 2)  # A back-fill may have heard it first.
    assert not wire.running.done()


async def test_a_lost_socket_ends_the_run(wire):
    wire.server.drop_sockets()
    with pytest.raises(Unavailable):
        await wire.running


async def test_socket_mode_turned_off_is_fatal(wire):
    await wire.server.disconnect("link_disabled")
    with pytest.raises(Fatal, match="Socket Mode"):
        await wire.running


async def test_a_second_instance_is_reported(wire):
    assert not wire.sink.warnings
    wire.server.other_connections = 1
    await wire.replace()
    await wire.start()
    assert wire.sink.warnings == [connection.SECOND_INSTANCE]


async def test_a_quiet_connection_shows_life_until_the_token_is_revoked(wire, monkeypatch):
    monkeypatch.setattr(connection, "CHECK_SECONDS", 0.02)
    await wire.replace()
    await wire.start()
    await until(lambda: wire.sink.round_trips > 5)
    wire.server.revoked = True
    with pytest.raises(Fatal, match="SLACK_BOT_TOKEN"):
        await wire.running


@pytest.mark.parametrize("app_token", ["", "xapp-wrong", "xapp-a\nb"])
async def test_a_bad_app_token_is_fatal_and_named(wire, app_token):
    await wire.replace(app_token=app_token)
    with pytest.raises(Fatal, match="SLACK_APP_TOKEN"):
        await wire.start()
    (fault,) = [check for check in await wire.adapter.diagnose() if check.state != "ok"]
    assert "SLACK_APP_TOKEN" in fault.fix


async def test_a_missing_scope_is_fatal_and_named(wire):
    wire.server.scopes.remove("chat:write")
    await wire.replace()
    for attempt in (wire.start, lambda: wire.send(CARD)):
        with pytest.raises(Fatal, match=r"chat:write.*reinstall"):
            await attempt()


async def test_without_the_optional_scopes_known_chats_are_still_read_back(wire):
    wire.server.scopes -= set(setup.OPTIONAL_SCOPES)
    await wire.send(CARD)
    await wire.replace(allow_from=["@ana"])
    await wire.server.say(wire.user, "meanwhile")
    wire.server.give_up_retries()
    await wire.start()
    await wire.heard("meanwhile")
    assert "users:read" in wire.sink.warnings[0]
    states = {check.name: check.state for check in await wire.adapter.diagnose()}
    assert (states["slack scopes"], states["slack allow_from"]) == ("warning", "failure")


async def test_bolts_own_variables_change_nothing(wire, monkeypatch, tmp_path):
    monkeypatch.setenv("SLACK_CLIENT_ID", "1")
    monkeypatch.setenv("SLACK_CLIENT_SECRET", "2")
    async with wired("slack") as other:
        monkeypatch.setenv("SLACK_API_URL", other.server.settings()["base_url"])
        await wire.replace()
        await wire.start()
        await wire.server.say(wire.user, "hello")
        await wire.heard("hello")
        assert not other.server.calls


async def test_a_file_goes_to_its_thread_and_an_empty_one_is_refused(wire):
    chat = Chat("slack", wire.server.group, wire.server.new_thread())
    (message,) = await wire.send(Reply(file=File("a.txt", b"1")), chat)
    assert message.thread == chat.thread
    with pytest.raises(Permanent):
        await wire.send(Reply(file=File("a.txt", b"")))


async def test_the_token_goes_only_to_slacks_file_host(wire):
    async with wired("slack") as other:
        own, foreign = wire.server.url, other.server.url
        for address in (foreign, f"{own}@{foreign.removeprefix('http://')}", "", "http://["):
            with pytest.raises(Permanent, match="own file host"):
                await wire.adapter.download(Attachment(f"{address}/files-pri/1", "a"), 9)
        assert other.server.downloads == 0


async def test_a_sign_in_page_is_not_taken_for_the_file(wire):
    await wire.server.say(wire.user, "look", file=("a.txt", "text/plain", b"1"))
    (attachment,) = (await wire.heard("look")).attachments
    wire.server.revoked = True
    with pytest.raises(Permanent, match="302"):
        await wire.adapter.download(attachment, 9)
