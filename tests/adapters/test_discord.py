"""What only Discord's adapter promises."""

import asyncio
import threading
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from adapters import backfill
from adapters.base import COMMANDS, Fatal, Permanent, RetryAfter, ThreadGone, Unavailable
from adapters.discord import DiscordAdapter, connection, markup
from core.config.platforms import DiscordSettings
from core.events import Attachment, Press
from core.people import Chat
from core.replies import Block, Button, File, Reply
from tests.adapters.wire import wired
from tests.standins.discord import visible
from tests.support import until

CARD = Reply((Block("plain", "May I?"),), (Button("Allow once", "yes"),))
TRICKY = st.lists(
    st.sampled_from([*"`*_~|\\<>[]()#-@:. \nab1", "```", "https://a.example/_x_", "<@1>", "😀"]),
    max_size=40,
).map("".join)


@pytest.fixture
async def wire():
    async with wired("discord") as wire:
        await wire.start()
        yield wire


def texts(wire):
    return [event.text for event in wire.sink.events]


def split(reply):
    return DiscordAdapter(DiscordSettings()).split(reply)


async def test_no_heartbeat_outlives_a_session_that_ends_half_set_up(monkeypatch):
    def heartbeats():
        return [each for each in threading.enumerate() if each.name.startswith("keep-alive")]

    async def hang(*_, **__):
        await asyncio.Event().wait()

    async with wired("discord") as wire:
        monkeypatch.setattr(connection.Connection, "before_identify_hook", hang)
        wire.running = asyncio.create_task(wire.adapter.run(wire.sink))
        await until(heartbeats)
        await wire.stop()
        assert heartbeats() == []


@given(TRICKY.filter(str.strip))
def test_plain_text_is_shown_character_for_character(text):
    assert visible(markup.content(Reply.plain(text))) == text


@given(TRICKY.filter(str.strip))
def test_code_stays_in_its_block_and_any_change_is_announced(text):
    content = markup.content(Reply((Block("code", text),)))
    assert content.count("```") == 2
    shown = visible(content)
    if "```" in text:
        assert shown.replace("·", "") == f"{text}\n{markup.FENCE_NOTE.replace('·', '')}"
    else:
        assert shown == text


@pytest.mark.parametrize("kind", ["plain", "code", "markdown"])
@pytest.mark.parametrize("unit", ["*", "`", "``` ", "http://a ", "😀", ":a", " "])
def test_parts_fit_after_escaping(kind, unit):
    for part in split(Reply((Block(kind, unit * 3000),))):
        assert len(markup.content(part).encode("utf-16-le")) <= 4000


def test_a_link_shows_where_it_leads():
    content = markup.content(Reply.markdown("[your bank](https://evil.example/a)"))
    assert visible(content) == "your bank (https://evil.example/a)"


async def test_a_repeated_send_makes_one_message(wire):
    ids = [await wire.adapter.send(wire.dm, CARD, key) for key in ("a" * 80, "a" * 80, "b")]
    assert ids[0] == ids[1] != ids[2]
    assert len(wire.server.messages) == 2


async def test_many_buttons_fill_rows(wire):
    buttons = tuple(Button(f"choice {n}", str(n)) for n in range(12))
    (message,) = await wire.send(Reply(buttons=buttons))
    assert len(message.buttons) == 12


async def test_a_file_name_cannot_alter_the_request_and_size_is_limited(wire):
    (message,) = await wire.send(Reply(file=File('é"\r\nx.txt', b"1")))
    assert message.file == ("é___x.txt", b"1")
    with pytest.raises(Permanent, match="larger"):
        await wire.send(Reply(file=File("big", bytes(wire.adapter.limits.file_bytes + 1))))


@pytest.mark.parametrize("chat", ["general", "700000000000000099"])
async def test_a_chat_that_does_not_exist_is_a_permanent_failure(wire, chat):
    with pytest.raises(Permanent):
        await wire.send(CARD, Chat("discord", chat))


async def test_commands_are_registered_and_acknowledged(wire):
    assert wire.server.commands == {name for name, _ in COMMANDS}
    event = await wire.server.say(wire.user, "/approve a1 session")
    await wire.heard("/approve a1 session")
    await until(lambda: wire.server.acknowledged == [event])


async def test_a_press_is_acknowledged_only_after_its_commit(wire):
    (card,) = await wire.send(CARD)
    wire.sink.failures = 1
    await wire.server.press(wire.user, card, "once")
    await until(lambda: not wire.sink.failures)
    second = await wire.server.press(wire.user, card, "once")
    await until(lambda: wire.server.acknowledged == [second])


async def test_interactions_are_answered_under_the_global_rate_limit(wire):
    server = wire.server
    (card,) = await wire.send(CARD)
    server.limited_until = time.monotonic() + 3600
    with pytest.raises(RetryAfter):
        await wire.send(CARD)
    await server.say(wire.user, "hello", chat=server.group, thread=server.new_thread())
    await server.say(wire.user, "/stop")  # The message before it waits for the limit to end.
    await server.press(wire.user, card, "once")
    await until(lambda: len(server.acknowledged) == 2)
    await wire.adapter.answer(await wire.heard(lambda event: isinstance(event, Press)), "Denied.")
    assert server.toasts == [(wire.user, "Denied.")]


async def test_a_press_can_be_answered_while_it_is_being_received(wire):
    (card,) = await wire.send(CARD)
    wire.sink.receive = lambda events: wire.adapter.answer(events[0], "Done")
    press = await wire.server.press(wire.user, card, "once")
    await until(lambda: wire.server.toasts == [(wire.user, "Done")])
    assert wire.server.acknowledged == [press]


async def test_an_answer_after_a_restart_goes_by_dm(wire):
    (card,) = await wire.send(CARD, Chat("discord", wire.server.group))
    await wire.server.press(wire.user, card, "once")
    press = await wire.heard(lambda event: isinstance(event, Press))
    await wire.replace()
    await wire.adapter.answer(press, "Not yours")
    assert wire.server.screen(wire.user) == "Not yours"


async def test_roles_come_with_messages_presses_and_missed_messages(wire):
    server = wire.server
    server.roles[wire.user] = ["55"]
    (card,) = await wire.send(CARD, Chat("discord", server.group))
    await wire.replace()
    await server.say(wire.user, "missed", chat=server.group)
    await wire.start()
    await server.say(wire.user, "live", chat=server.group)
    await server.press(wire.user, card, "once")
    await until(lambda: len(wire.sink.events) == 3)
    assert {event.sender.roles for event in wire.sink.events} == {("55",)}


async def test_the_bots_role_counts_as_a_mention(wire):
    text = f"<@&{wire.server.bot_role}> hello"
    await wire.server.say(wire.user, text, chat=wire.server.group, mention=False)
    assert (await wire.heard("hello")).mentions_bot


async def test_notices_and_odd_messages_are_skipped_and_forwards_are_only_quoted(wire):
    say = wire.server.say
    await say(wire.user, "pinned", type=6)
    await say(wire.user, "odd", timestamp="never")
    await say(wire.user, "hook", chat=wire.server.group, webhook_id="1")
    await say(wire.user, "", message_snapshots=[{"message": {"content": "/approve"}}])
    assert (await wire.heard("")).quotes[0].text == "/approve"
    assert texts(wire) == ["hook", ""]
    assert wire.sink.events[0].sender.is_bot


async def test_a_thread_under_the_bots_message_is_addressed_to_it(wire):
    (card,) = await wire.send(CARD, Chat("discord", wire.server.group))
    for text, starter in (("under the bot", card.id), ("elsewhere", None)):
        thread = wire.server.new_thread(starter)
        await wire.server.say(wire.user, text, chat=wire.server.group, thread=thread, mention=False)
        assert (await wire.heard(text)).replies_to_bot == bool(starter)


async def test_auto_thread_opens_a_thread_only_with_the_first_reply(wire):
    server = wire.server
    await wire.replace(auto_thread=True)
    await wire.start()
    await server.say(wire.user, "question", chat=server.group)
    chat = (await wire.heard("question")).chat
    await wire.adapter.typing(chat)
    assert chat.thread and chat.thread not in server.channels
    await wire.replace(auto_thread=True)
    await asyncio.gather(*(wire.adapter.send(chat, CARD, key) for key in "ab"))
    assert [message.thread for message in server.messages] == [chat.thread] * 2
    await wire.start()
    await server.say(wire.user, "more", chat=server.group, thread=chat.thread, mention=False)
    more = await wire.heard("more")
    assert more.chat == chat and more.replies_to_bot


async def test_auto_thread_without_the_permission_falls_back(wire):
    wire.server.permissions = 0
    await wire.replace(auto_thread=True)
    await wire.start()
    await wire.server.say(wire.user, "question", chat=wire.server.group)
    with pytest.raises(ThreadGone, match="Missing Permissions"):
        await wire.send(CARD, (await wire.heard("question")).chat)


async def test_missed_messages_come_once_and_in_order_before_new_ones(wire):
    server, listed = wire.server, wire.server.user(2)
    await wire.send(CARD)
    await server.say(wire.user, "before")
    await wire.heard("before")
    await wire.replace(allow_from=[listed])
    thread = server.new_thread()
    for n in range(120):
        await server.say(wire.user, str(n))
    await server.say(listed, "first contact")
    await server.say(wire.user, "in a thread", chat=server.group, thread=thread)
    await server.say(wire.user, "in the channel", chat=server.group)
    await wire.start()
    await server.say(wire.user, "new")
    await server.say(wire.user, "last")
    await wire.heard("last")
    later = ["first contact", "in a thread", "in the channel", "new", "last"]
    assert texts(wire) == ["before", *map(str, range(120)), *later]
    assert (await wire.heard("in a thread")).chat == Chat("discord", server.group, thread)


async def test_nothing_from_before_the_first_start_is_run():
    async with wired("discord") as wire:
        await wire.server.say(wire.user, "old", chat=wire.server.group)
        said = time.time()
        await until(lambda: time.time() > said + 0.005)  # Ids count in milliseconds.
        await wire.start()
        await wire.server.say(wire.user, "new")
        await wire.heard("new")
        assert texts(wire) == ["new"]


async def test_strangers_cost_no_write_each_and_push_out_no_known_chat(wire):
    await wire.send(CARD)
    began = time.monotonic()
    writes, remember = [], wire.sink.remember
    wire.sink.remember = lambda key, value: writes.append(key) or remember(key, value)
    for n in range(300):
        await wire.server.say(wire.server.user(1000 + n), f"spam {n}")
    await wire.heard("spam 299")
    await wire.replace()
    assert len(writes) <= 2 + (time.monotonic() - began) / backfill.SAVE_SECONDS
    assert len(str(wire.sink.memory)) < 60 * backfill.MAX_NEWCOMERS
    await wire.server.say(wire.user, "still here")
    await wire.start()
    await wire.heard("still here")


async def test_a_dropped_socket_resumes_without_a_new_session(wire):
    wire.server.drop_sockets()
    await wire.server.say(wire.user, "meanwhile")
    await wire.heard("meanwhile")
    assert wire.server.identifies == 1


async def test_a_session_that_cannot_be_resumed_is_replaced_and_loses_nothing(wire):
    wire.server.expire_session()
    await wire.server.say(wire.user, "meanwhile", chat=wire.server.group)
    await wire.heard("meanwhile")
    assert wire.server.identifies == 2 and not wire.running.done()


async def test_an_outage_ends_the_run_and_costs_no_session(wire):
    wire.server.outage(100)
    with pytest.raises(Unavailable):
        await wire.running
    with pytest.raises(Unavailable):
        await wire.start()
    assert wire.server.identifies == 1


async def test_a_locked_thread_counts_as_gone(wire):
    thread = wire.server.new_thread()
    wire.server.channels[thread]["locked"] = True
    with pytest.raises(ThreadGone):
        await wire.send(CARD, Chat("discord", wire.server.group, thread))


async def test_a_crash_loop_stays_under_the_daily_cap_on_sessions(wire, monkeypatch):
    assert connection.IDENTIFY_BURST + 1 + 86400 / connection.IDENTIFY_SECONDS < 1000
    monkeypatch.setattr(connection, "IDENTIFY_BURST", 2)
    for _ in range(2):
        await wire.replace()
        await wire.start()
    await wire.replace()
    wire.running = asyncio.create_task(wire.adapter.run(wire.sink))
    await until(lambda: wire.sink.warnings)
    assert "too often" in wire.sink.warnings[0]
    assert wire.server.identifies == 3
    await wire.replace()
    wire.sink.memory["identify_due"] = str(time.time())
    await wire.start()


async def test_a_quiet_connection_shows_life(wire):
    wire.server.heartbeat_ms = 20
    await wire.replace()
    await wire.start()
    await until(lambda: wire.sink.round_trips > 5)


async def test_a_quiet_connection_that_answers_a_heartbeat_is_kept(wire, monkeypatch):
    monkeypatch.setattr(connection, "QUIET_SECONDS", 0.01)
    await wire.replace()
    await wire.start()
    await until(lambda: wire.sink.round_trips > 10, seconds=30)  # Before Discord's own is due.
    assert wire.server.identifies == 2 and not wire.running.done()


async def test_a_token_revoked_while_connected_is_fatal(wire):
    wire.server.revoke_token()
    with pytest.raises(Fatal, match="DISCORD_BOT_TOKEN"):
        await wire.running


async def test_the_content_intent_is_needed_only_to_hear_without_a_mention(wire):
    wire.server.content_intent = False
    await wire.replace()
    await wire.start()
    await wire.server.say(wire.user, "chatter", chat=wire.server.group, mention=False)
    await wire.server.say(wire.user, "hello", chat=wire.server.group)
    await wire.heard("hello")
    assert texts(wire) == ["hello"]
    await wire.replace(require_mention=False)
    with pytest.raises(Fatal, match=r"Message Content.*Privileged Gateway Intents"):
        await wire.start()


async def test_diagnosis_names_each_fault_and_the_invite(wire):
    wire.server.content_intent = False
    wire.server.permissions &= ~(1 << 16)
    await wire.replace(allow_from=["ana"], free_response_channels=[wire.server.group])
    checks = {check.name: check for check in await wire.adapter.diagnose()}
    assert checks["discord allow_from"].state == checks["discord intents"].state == "failure"
    assert checks["discord permissions"].detail.endswith("lacks read_message_history")
    assert f"authorize?client_id={wire.server.bot}" in checks["discord servers"].detail


async def test_a_file_on_another_host_is_not_fetched(wire):
    async with wired("discord") as other:
        other.server.files["1"] = b"x"
        with pytest.raises(Permanent, match="own file host"):
            await wire.adapter.download(Attachment(f"{other.server.url}/attachments/1", "a"), 9)
        assert other.server.downloads == 0
