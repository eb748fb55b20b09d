"""What every chat adapter promises, checked on the wire."""

import re
import traceback
from contextlib import suppress

import msgspec
import pytest

from adapters.base import BadMarkup, Fatal, Permanent, RetryAfter, ThreadGone, Unavailable
from core.events import Event, Press
from core.people import Chat
from core.replies import Block, Button, File, Reply
from tests.adapters.wire import for_each_platform, has, needs, running_wire  # noqa: F401
from tests.support import until

BUTTONS = (Button("Allow once", "a" * 64, "primary"), Button("Deny", "no", "danger"))
CARD = Reply((Block("plain", "May I?"), Block("code", "rm -r build")), BUTTONS)
NAMES = "@everyone @here @someone <@1001> <@U1001> <!channel> <@&7> /approve https://a.example/x"


def pytest_generate_tests(metafunc):
    for_each_platform(metafunc, "wire")


def elsewhere(wire):
    """The group or, where there are none, another person's DM."""
    platform = wire.server.platform
    return group(wire) if has(platform, "groups") else Chat.direct(platform, wire.server.user(2))


def group(wire, thread=""):
    return Chat(wire.server.platform, wire.server.group, thread)


def assert_no_token(wire, error):
    assert wire.server.token not in "".join(traceback.format_exception(error))


async def test_a_dm_arrives_as_it_was_typed(wire):
    text = "héllo 😀 a < b && c > d &amp;\nsecond line"
    await wire.server.say(wire.user, text)
    message = await wire.heard(text)
    assert (message.chat, message.sender.id) == (wire.dm, wire.user)
    assert message.is_direct and not message.sender.is_bot
    assert msgspec.json.decode(msgspec.json.encode(message), type=Event) == message


async def test_messages_keep_their_order_and_have_their_own_keys(wire):
    texts = [f"number {n}" for n in range(20)]
    for text in texts:
        await wire.server.say(wire.user, text)
    await until(lambda: len(wire.sink.events) >= len(texts))
    assert [event.text for event in wire.sink.events] == texts
    assert len({event.key for event in wire.sink.events}) == len(texts)


@needs("groups")
async def test_a_mention_is_marked_and_taken_out(wire):
    await wire.server.say(wire.user, "chatter", chat=wire.server.group, mention=False)
    await wire.server.say(wire.user, "for you", chat=wire.server.group)
    message = await wire.heard("for you")
    assert message.mentions_bot and not message.is_direct
    assert message.chat.id == wire.server.group
    assert not (await wire.heard("chatter")).mentions_bot


async def test_a_slash_command_reads_the_same_everywhere(wire):
    await wire.server.say(wire.user, "/deny not now")
    assert (await wire.heard("/deny not now")).is_direct


@needs("groups")
async def test_a_slash_command_in_a_group_is_for_the_bot(wire):
    await wire.server.say(wire.user, "/deny not now", chat=wire.server.group)
    assert (await wire.heard("/deny not now")).mentions_bot


@needs("groups")
async def test_a_reply_names_the_message_that_it_answers(wire):
    sent = await wire.adapter.send(group(wire), CARD, "key")
    card = wire.server.messages[-1]
    await wire.server.say(wire.user, "yes", chat=wire.server.group, mention=False, reply_to=card)
    message = await wire.heard("yes")
    assert (message.reply_to, message.replies_to_bot, message.mentions_bot) == (sent, True, False)


@needs("groups")
async def test_another_bot_is_marked(wire):
    await wire.server.say(wire.server.user(2), "beep", chat=wire.server.group, bot=True)
    assert (await wire.heard("beep")).sender.is_bot


async def test_a_repeat_has_the_same_key(wire):
    event = await wire.server.say(wire.user, "once")
    await wire.heard("once")
    await wire.server.redeliver(event)
    await wire.server.say(wire.user, "after")
    await wire.heard("after")
    assert len({event.key for event in wire.sink.events if event.text == "once"}) == 1


async def test_what_was_said_during_a_restart_arrives_with_its_time(wire):
    await wire.server.say(wire.user, "before")
    before = await wire.heard("before")
    await wire.replace()
    await wire.server.say(wire.user, "meanwhile")
    await wire.start()
    assert 0 <= (await wire.heard("meanwhile")).sent_at - before.sent_at < 100


async def test_a_message_that_was_not_committed_comes_again(wire):
    await wire.server.say(wire.user, "before")
    await wire.heard("before")
    wire.sink.failures = 1
    await wire.server.say(wire.user, "precious")
    await until(lambda: not wire.sink.failures)
    await wire.stop()
    await wire.start()
    await wire.heard("precious")


@needs("threads")
async def test_a_thread_is_answered_in_that_thread_also_after_a_restart(wire):
    thread = wire.server.new_thread()
    await wire.server.say(wire.user, "in here", chat=wire.server.group, thread=thread)
    message = await wire.heard("in here")
    assert message.chat == group(wire, thread)
    await wire.replace()
    await wire.adapter.typing(message.chat)
    parts = await wire.send(Reply.plain("word " * 1000), message.chat)
    assert {(part.chat, part.thread) for part in parts} == {(wire.server.group, thread)}


@needs("threads")
async def test_a_deleted_thread_is_told_apart(wire):
    thread = wire.server.new_thread()
    wire.server.delete_thread(thread)
    with pytest.raises(ThreadGone):
        await wire.send(Reply.plain("hello"), group(wire, thread))


async def test_a_press_after_a_restart_names_its_card_and_is_answered(wire):
    await press_after_a_restart(wire, wire.dm)


@needs("threads")
async def test_a_press_in_a_thread_names_that_thread(wire):
    await press_after_a_restart(wire, group(wire, wire.server.new_thread()))


async def press_after_a_restart(wire, chat):
    sent = await wire.adapter.send(chat, CARD, "key")
    await wire.replace()
    await wire.start()
    await wire.server.press(wire.user, wire.server.messages[-1], "once")
    press = await wire.heard(lambda event: isinstance(event, Press))
    assert (press.chat, press.message_id, press.data) == (chat, sent, BUTTONS[0].data)
    assert press.sender.id == wire.user
    await wire.adapter.answer(press, "Not yours")
    assert wire.server.toasts == [(wire.user, "Not yours")]


@needs("edits")
async def test_an_edit_replaces_text_and_buttons_and_may_be_repeated(wire):
    sent = await wire.adapter.send(wire.dm, CARD, "key")
    (card,) = wire.server.messages
    assert card.buttons == {button.label: button.data for button in BUTTONS}
    for _ in range(2):
        await wire.adapter.edit(wire.dm, sent, Reply.plain("Denied"))
    assert (card.text, card.buttons) == ("Denied", {})


async def test_markdown_is_shown_without_its_marks(wire):
    (message,) = await wire.send(Reply.markdown("**bold** and `a<b` <i>\n```sh\nls *\n```"))
    assert message.text.split() == ["bold", "and", "a<b", "<i>", "ls", "*"]


@pytest.mark.parametrize("kind", ["plain", "code"])
async def test_metacharacters_are_shown_as_they_are(wire, kind):
    text = r"echo '<b>x</b></pre> &lt; & **a** _b_ `c` [d](e) ||f|| ~~g~~ \n \\ # :smile:'"
    (message,) = await wire.send(Reply((Block(kind, text),)))
    assert message.text.strip() == text


@pytest.mark.parametrize("kind", ["markdown", "plain", "code"])
async def test_nothing_pings_or_unfurls(wire, kind):
    reply = Reply((Block(kind, f"``` ` {NAMES}"),))
    sent = await wire.adapter.send(elsewhere(wire), reply, "key")
    (message,) = wire.server.messages
    assert not message.pings and not message.unfurls
    if has(wire.server.platform, "edits"):
        await wire.adapter.edit(elsewhere(wire), sent, Reply((Block(kind, NAMES),)))
        assert not message.pings and not message.unfurls


@pytest.mark.parametrize("kind", ["markdown", "plain", "code"])
@pytest.mark.parametrize("filler", [" ", " 😀😀😀\n", " <&> * _ "])
async def test_a_long_reply_arrives_whole_with_its_buttons_last(wire, kind, filler):
    words = [f"w{n:04}" for n in range(1200)]
    parts = await wire.send(Reply((Block(kind, filler.join(words)),), BUTTONS))
    assert re.findall(r"w\d{4}", "\n".join(part.text for part in parts)) == words
    assert [bool(part.buttons) for part in parts] == [False] * (len(parts) - 1) + [True]


@needs("edits")
async def test_a_full_part_can_be_streamed_in_by_an_edit(wire):
    sent = await wire.adapter.send(wire.dm, Reply.markdown("a"), "key")
    first = wire.adapter.split(Reply.markdown("a&b " * 5000))[0]
    await wire.adapter.edit(wire.dm, sent, first)
    assert wire.server.messages[0].text.split() == first.text.split()


@pytest.mark.parametrize("text", ["", " \n ", "```\n```", "a" + " " * 9000 + "b"], ids=len)
@pytest.mark.parametrize("kind", ["markdown", "code"])
async def test_blank_text_never_fails_a_send(wire, kind, text):
    parts = await wire.send(Reply((Block(kind, text),), BUTTONS))
    assert parts[-1].buttons


async def test_a_file_is_fetched_only_on_request_and_within_the_limit(wire):
    content = bytes(range(256)) * 4
    await wire.server.say(wire.user, "look", file=("data.bin", "application/zip", content))
    (attachment,) = (await wire.heard("look")).attachments
    assert (attachment.name, attachment.kind, wire.server.downloads) == ("data.bin", "document", 0)
    assert wire.server.token not in attachment.ref
    assert await wire.adapter.download(attachment, len(content)) == content
    understated = msgspec.structs.replace(attachment, size=1)
    with pytest.raises(Permanent):
        await wire.adapter.download(understated, len(content) - 1)


async def test_an_image_is_marked_as_one(wire):
    await wire.server.say(wire.user, "look", file=("a.jpg", "image/jpeg", b"pixels"))
    (attachment,) = (await wire.heard("look")).attachments
    assert (attachment.kind, attachment.media_type) == ("image", "image/jpeg")
    assert await wire.adapter.download(attachment, 100) == b"pixels"


async def test_a_file_is_sent_with_its_text(wire):
    parts = await wire.send(Reply(Reply.plain("here").blocks, file=File("a.txt", b"\x00\xff")))
    assert [part.file for part in parts if part.file] == [("a.txt", b"\x00\xff")]
    assert "here" in wire.server.screen(wire.user)


@needs("a server")
async def test_a_rate_limit_is_handed_up_and_stalls_no_other_chat(wire):
    wire.server.throttle(70)
    with pytest.raises(RetryAfter) as caught:
        await wire.send(Reply.plain("hello"))
    assert caught.value.seconds == pytest.approx(70, abs=1)
    assert wire.server.send_attempts == 1
    assert await wire.send(Reply.plain("hello"), elsewhere(wire))


@needs("a server")
async def test_an_outage_is_handed_up_and_sending_recovers(wire):
    wire.server.outage(100)
    with pytest.raises(Unavailable) as caught:
        await wire.send(Reply.plain("lost"))
    assert_no_token(wire, caught.value)
    wire.server.outage(0)
    for _ in range(10):  # A try may go out on a connection that the outage dropped.
        with suppress(Unavailable):
            await wire.send(Reply.plain("back"))
            break
    assert [message.text for message in wire.server.messages] == ["back"]


@needs("a server")
async def test_refused_buttons_are_told_apart(wire):
    wire.server.refuse_buttons()
    with pytest.raises(BadMarkup):
        await wire.send(CARD)


@needs("a server")
async def test_a_person_who_blocks_the_bot_is_a_permanent_failure(wire):
    wire.server.block(wire.user)
    with pytest.raises(Permanent):
        await wire.send(Reply.plain("hello"))


@needs("a server")
async def test_a_revoked_token_is_fatal_and_never_quoted(wire):
    await wire.stop()
    wire.server.revoke_token()
    for attempt in (lambda: wire.send(Reply.plain("hello")), wire.start):
        with pytest.raises(Fatal, match=r"(?i)token") as caught:
            await attempt()
        assert_no_token(wire, caught.value)


@needs("a server")
async def test_diagnosis_needs_no_connection_and_names_a_bad_token(wire):
    await wire.replace()
    connections = wire.server.connections
    assert {check.state for check in await wire.adapter.diagnose()} == {"ok"}
    assert wire.server.connections == connections
    wire.server.revoke_token()
    failures = [check for check in await wire.adapter.diagnose() if check.state == "failure"]
    assert failures and failures[0].fix and wire.server.token not in repr(failures)
