import os

import pytest

from adapters.base import COMMANDS
from agent import history
from gateway.chat.attachments import safe_name
from gateway.chat.waiting import MAX_QUEUED
from tests.standins.model import KEY
from tests.support import until


async def exchange(world, text, answer):
    await world.idle()
    seen = len(world.chat.messages)
    await world.chat.say(world.owner, text)
    return await until(
        lambda: next((m for m in world.chat.messages[seen:] if answer in m.text), None),
        lambda: world.chat.screen(world.owner),
    )


async def test_help_lists_every_command_in_the_platforms_menus(world):
    listing = await exchange(world, "/start", "/help")
    assert all(f"/{name}:" in listing.text for name, _ in COMMANDS)
    assert "/quit" not in listing.text


async def test_reports_and_unknown_commands(world):
    await exchange(world, "/whoami", "Role: owner")
    await exchange(world, "/status", "telegram: connected")
    await exchange(world, "/approvals", "Nothing is waiting")
    await exchange(world, "/stauts", "Try /status")
    await exchange(world, "/tmp is full", "echo: /tmp is full")
    await exchange(world, "/usage", "in 1 model call")


async def test_stop_ends_the_process_group_and_drops_the_queue(world):
    fifo = world.workspace / "held"
    os.mkfifo(fifo)
    reader = os.open(fifo, os.O_RDONLY | os.O_NONBLOCK)

    def writer_alive():
        try:
            return os.read(reader, 1) != b""
        except BlockingIOError:
            return True

    await world.chat.say(world.owner, "run: (sleep 600 > held &) ; sleep 600")
    await until(writer_alive)
    await world.chat.say(world.owner, "/queue next")
    await world.chat.sees(world.owner, "Queued")
    await world.chat.say(world.owner, "/stop")
    await world.chat.sees(world.owner, "1 queued message(s) were dropped")
    await until(lambda: not writer_alive())
    os.close(reader)
    await exchange(world, "after", "echo: after")
    assert "CANCELLED" in str(world.model.requests[-1]) and "echo: next" not in world.chat.screen(
        world.owner
    )


async def test_stop_cancels_the_card(world):
    job, card = await world.ask()
    await world.chat.say(world.owner, "/approvals")
    assert job.command in (await world.chat.sees(world.owner, "Waiting:")).text
    await world.chat.say(world.owner, "/stop")
    await until(lambda: "Cancelled" in card.text)
    await world.chat.press(world.owner, card, "once")
    await until(lambda: world.chat.toasts)
    assert not job.runs


async def test_the_queue_keeps_order_and_has_a_limit(world):
    world.model.hold()
    for number in range(MAX_QUEUED + 2):
        await world.chat.say(world.owner, f"/queue m{number}")
    await world.chat.sees(world.owner, "this one was not")
    world.model.release()
    await world.idle()
    echoes = [m.text for m in world.chat.history(world.owner) if m.text.startswith("echo: m")]
    assert echoes == [f"echo: m{number}" for number in range(MAX_QUEUED + 1)]


@pytest.mark.parametrize("name", ["new", "clear", "reset", "undo"])
async def test_forgetting_asks_first(world, name):
    await exchange(world, "remember this", "echo:")
    for label, remembered in (("cancel", True), ("once", False)):
        await world.chat.say(world.owner, f"/{name}")
        card = await world.card(world.owner)
        assert list(card.buttons) == ["Allow once", "Allow always", "Cancel"]
        await world.chat.press(world.owner, card, label)
        await until(lambda card=card: not card.buttons)
        await world.idle()
        open_ones = world.query("SELECT 1 FROM history WHERE NOT instr(conversation, '#')")
        assert bool(open_ones) is remembered


async def test_always_switches_the_question_off(world):
    await world.chat.say(world.owner, "/new")
    await world.chat.press(world.owner, await world.card(world.owner), "always")
    await world.chat.sees(world.owner, "has begun")
    assert "destructive_slash_confirm: false" in world.home.config.read_text()
    await exchange(world, "/new", "has begun")


async def test_retry_repeats_the_last_turn_in_place_of_its_answer(world):
    world.model.script("a poor answer")
    await exchange(world, "question", "a poor answer")
    await exchange(world, "/retry", "echo: question")
    assert [m["role"] for m in world.model.requests[-1]["messages"]] == ["system", "user"]


async def test_retry_reads_a_referenced_file_as_it_is_now(world):
    await exchange(world, "!echo first draft > notes.txt", "exit 0")
    world.model.script("too short")
    await exchange(world, "judge @file:notes.txt", "too short")
    (world.workspace / "notes.txt").write_text("second draft\n")
    world.model.script("better")
    await exchange(world, "/retry", "better")
    assert "second draft" in world.model.requests[-1]["messages"][-1]["content"]


async def test_retry_finds_a_question_that_has_been_summarised(world):
    world.model.script("a poor answer")
    await exchange(world, "question", "a poor answer")
    [(key, first)] = world.query("SELECT conversation, min(id) FROM history")
    await world.gateway.store.write(history.summarise, key, "They asked something.", first)
    await exchange(world, "/retry", "echo: question")


async def test_model_switches_for_this_conversation_only(world):
    await exchange(world, "/model other-model", "now uses other-model")
    await exchange(world, "hi", "echo: hi")
    await world.chat.say(world.user, "hi")
    await world.chat.sees(world.user, "echo: hi")
    mine, theirs = (request["model"] for request in world.model.requests)
    assert mine == "other-model" != theirs


async def test_a_voice_note_is_transcribed_when_a_provider_is_set(world):
    await world.chat.say(world.owner, "", file=("note.ogg", "audio/ogg", b"OggS"))
    await world.chat.sees(world.owner, "No transcription model")
    world.configure(auxiliary={"transcription": {"base_url": world.model.url, "default": "ears"}})
    await world.chat.say(world.owner, "", file=("note.ogg", "audio/ogg", b"OggS"))
    await world.chat.sees(world.owner, "voice note, which says")


@pytest.mark.parametrize(
    ("name", "safe"),
    [
        ("../../etc/passwd", "passwd"),
        ("C:\\Users\\a\\Mein Bericht.pdf", "Mein_Bericht.pdf"),
        (".env", "env"),
        ("-rf $(x)\n.sh", "rf_x_.sh"),
        ("..", "file"),
        ("📎.pdf", "file.pdf"),
        ("❤\ufe0f.pdf", "file.pdf"),
        ("हिंदी रिपोर्ट.pdf", "हिंदी_रिपोर्ट.pdf"),
        ("résumé\u202e.doc", "résumé_.doc"),
        ("x" * 300 + ".txt", "x" * 116 + ".txt"),
    ],
)
def test_a_received_file_gets_a_safe_name(name, safe):
    assert safe_name(name) == safe


async def test_retry_after_stop_repeats_the_stopped_turn_and_not_the_one_before(world):
    await exchange(world, "!echo x >> paid", "exit 0")
    world.model.hold()
    await world.chat.say(world.owner, "what time is it")
    await until(lambda: world.model.held)
    await world.chat.say(world.owner, "/stop")
    await world.chat.sees(world.owner, "Stopped")
    world.model.release()
    await exchange(world, "/retry", "echo: what time is it")
    assert (world.workspace / "paid").read_text() == "x\n"


async def test_retry_never_runs_masked_text(world):
    await exchange(world, f"!echo {KEY} > conf", "exit 0")
    await exchange(world, "/retry", "held a secret")
    assert (world.workspace / "conf").read_text() == f"{KEY}\n"


async def test_a_late_stop_is_obeyed_and_an_old_turn_asks_before_it_goes_on(world):
    _, card = await world.ask()
    await world.chat.say(world.user, "run: sleep 600\nrun: touch late")
    await until(lambda: world.audit(outcome="allowed"))
    await world.stop()
    world.configure(gateway={"stale_after": 0.001})
    await world.chat.say(world.owner, "/stop", age=7200)
    await world.start()
    await until(lambda: "Cancelled" in card.text)
    await world.card(world.user, "Act on it now?")
    assert len(world.audit(outcome="allowed")) == 1


async def test_status_names_the_workspace_wherever_a_cd_has_gone(world):
    await world.chat.say(world.owner, "run: cd /usr")
    await world.chat.sees(world.owner, "exit 0")
    await world.chat.say(world.owner, "/status")
    status = await world.chat.sees(world.owner, "Files are in: ")
    assert f"Files are in: {world.workspace}\n" in status.text
