"""What people can count on, on every chat platform."""

import pytest

from tests.adapters.wire import for_each_platform, has, needs
from tests.harness import make_world
from tests.standins.model import Step
from tests.support import until

PNG = b"\x89PNG\r\n\x1a\n" + bytes(20)


def pytest_generate_tests(metafunc):
    for_each_platform(metafunc, "world")


def as_revised(world, card, about):
    """Where messages cannot be edited, a revision is a new message `about` the same thing."""
    if has(world.chat.platform, "edits"):
        return card
    return [message for message in world.chat.history(card.chat) if about in message.text][-1]


@pytest.fixture
async def world(home, request):
    async with make_world(home, request.param) as world:
        await world.start()
        yield world


async def test_a_tap_runs_the_command_once_and_the_card_keeps_the_record(world):
    job, card = await world.ask()
    assert job.runs == 0
    assert [label.split()[-1].lower() for label in card.buttons] == [
        "once",
        "session",
        "always",
        "deny",
    ]
    for fact in ("recursive delete", str(world.workspace), world.owner, "means no", "Session"):
        assert fact in card.text

    await world.chat.press(world.owner, card, "once")
    await world.chat.press(world.owner, card, "once")
    await world.chat.sees(world.owner, "exit 0")
    await until(lambda: any("Already decided" in text for _, text in world.chat.toasts))
    await world.idle()
    assert job.runs == 1
    card = as_revised(world, card, "Asked by")
    assert not card.buttons
    assert job.command in card.text and "Approved once by" in card.text


@needs("groups")
async def test_only_the_requester_can_answer_a_card_in_a_group(world):
    job, card = await world.ask(world.user, chat=world.chat.group)
    for presser in (world.stranger, world.other, world.owner):
        await world.chat.press(presser, card, "once")
    await until(lambda: len(world.chat.toasts) == 3)
    assert job.runs == 0 and card.buttons
    await world.chat.press(world.user, card, "deny")
    await world.chat.sees(world.chat.group, "DENIED")


async def test_an_expired_card_loses_its_buttons_and_can_be_asked_again(world):
    job = world.job()
    await world.chat.say(world.owner, f"run: {job.command}\nrun: touch later")
    await world.card(world.owner, job.command)
    world.expire_cards()
    card = await world.card(world.owner, label="again")
    await world.chat.sees(world.owner, "Nobody answered in time")
    first = world.chat.history(world.owner)[0]
    await world.chat.press(world.owner, first, "once")
    await until(lambda: world.chat.toasts)
    assert job.runs == 0 and not (world.workspace / "later").exists()
    assert world.model.requests[-1]["tool_choice"] == "none"

    await world.chat.press(world.owner, card, "again")
    if not has(world.chat.platform, "edits"):
        world.chat.messages.remove(first)  # It keeps its dead buttons.
    await world.chat.press(world.owner, await world.card(world.owner, job.command), "once")
    await until(lambda: job.runs == 1)


@needs("a server")
async def test_a_card_whose_buttons_are_refused_is_answered_by_typing(world):
    world.chat.refuse_buttons()
    job = world.job()
    await world.chat.say(world.owner, f"run: {job.command}")
    card = await world.chat.sees(world.owner, "You can also type")
    assert not card.buttons
    typed = card.text.partition("You can also type ")[2].partition(" or ")[0]
    await world.chat.say(world.owner, typed)
    await until(lambda: job.runs == 1)


async def test_a_long_hostile_command_is_shown_whole_before_its_buttons(world):
    words = " ".join(f"w{n:04d}" for n in range(900))
    command = f"true '<b>@everyone</b> \u202e\x1b[2J {words}'; {world.job().command}"
    world.model.script(Step(calls=[("terminal", {"command": command})]))
    await world.chat.say(world.owner, "go on then")
    card = await world.card(world.owner)
    shown = world.chat.history(world.owner)
    assert shown[-1] is card and len(shown) > 1
    screen = "".join(world.chat.screen(world.owner).split())
    assert words.replace(" ", "") in screen and "rm-rvictim1" in screen
    assert r"\u202e\x1b[2J" in screen and "\u202e" not in screen
    assert not any(message.pings or message.unfurls for message in shown)


@needs("threads")
async def test_a_turn_stays_in_its_thread_and_falls_back_when_that_is_gone(world):
    chat, thread = world.chat, world.chat.new_thread()
    job, card = await world.ask(chat=chat.group, thread=thread)
    assert card.thread == thread
    world.model.hold()
    await chat.say(world.owner, "!approve", chat=chat.group, thread=thread, mention=False)
    await until(lambda: job.runs and world.model.held)
    chat.delete_thread(thread)
    world.model.release()
    answer = await chat.sees(chat.group, "exit 0")
    assert answer.thread == "" and "thread" in answer.text


@needs("groups")
async def test_chatter_bots_and_strangers_cost_no_model_call(world):
    chat = world.chat
    await chat.say(world.owner, "just talking", chat=chat.group, mention=False)
    await chat.say(world.user, "beep", chat=chat.group, bot=True)
    await chat.say(world.stranger, "let me in", chat=chat.group, file=("a.txt", "text/plain", b"x"))
    await chat.say(world.owner, "for you", chat=chat.group)
    await chat.sees(chat.group, "echo: for you")
    assert len(world.model.requests) == 1 and len(chat.messages) == 1
    assert chat.downloads == 0


async def test_a_redelivered_event_makes_one_turn(world):
    event = await world.chat.say(world.owner, "first")
    await world.chat.sees(world.owner, "echo: first")
    await world.chat.redeliver(event)
    await world.chat.say(world.owner, "second")
    await world.chat.sees(world.owner, "echo: second")
    assert world.chat.screen(world.owner).count("echo: first") == 1


@needs("a server")
async def test_a_rate_limit_resumes_at_the_part_that_was_refused(world):
    words = [f"w{n:04d}" for n in range(1800)]
    world.model.script(" ".join(words))
    world.chat.throttle(1, after=1)
    await world.chat.say(world.owner, "long please")
    await world.chat.sees(world.owner, words[-1])
    await world.idle()
    assert world.chat.screen(world.owner).split() == words


@needs("a server")
async def test_an_outage_loses_no_reply_and_no_message(world):
    world.model.hold()
    await world.chat.say(world.owner, "before")
    await until(lambda: world.model.held)
    world.chat.outage(1)
    world.model.release()
    await world.chat.say(world.owner, "during")
    await world.chat.sees(world.owner, "echo: during")
    await world.idle()
    echoes = [m.text for m in world.chat.history(world.owner) if m.text.startswith("echo")]
    assert echoes == ["echo: before", "echo: during"]


@needs("edits")
async def test_a_reply_is_streamed_into_one_message(world):
    world.model.script("The first words and then the rest of it.")
    world.model.hold()
    await world.chat.say(world.owner, "stream")
    draft = await world.chat.sees(world.owner, "The")
    assert "rest of it" not in draft.text
    world.model.release()
    assert await world.chat.sees(world.owner, "rest of it.") is draft


@needs("strangers")
async def test_a_stranger_is_paired_from_the_owners_notice(world):
    await world.chat.say(world.stranger, "hello?")
    offer = await world.chat.sees(world.stranger, "pairing code is")
    code = offer.text.partition("code is ")[2][:8]
    notice = await world.card(world.owner, world.stranger, label="approve")
    assert code not in notice.text
    assert not any(code.encode() in path.read_bytes() for path in world.home.path.glob("state.db*"))

    await world.chat.press(world.owner, notice, "approve")
    await world.chat.sees(world.stranger, "You are paired")
    await until(lambda: not as_revised(world, notice, world.stranger).buttons)
    _, card = await world.ask(world.stranger)
    await world.chat.press(world.stranger, card, "deny")
    await world.chat.sees(world.stranger, "DENIED")
    assert "hello?" not in str(world.model.requests)


async def test_a_photo_lands_in_the_workspace_and_reaches_the_model(world):
    await world.chat.say(world.owner, "look", file=("../my pic.png", "image/png", PNG))
    await world.chat.sees(world.owner, "saved as")
    (saved,) = (world.workspace / "received").iterdir()
    assert saved.read_bytes() == PNG and " " not in saved.name
    assert "data:image/png;base64," in str(world.model.requests[-1])


async def test_a_file_over_the_limit_is_refused_with_the_limit(world):
    world.configure(gateway={"attachment_mb": 0.001})
    await world.chat.say(world.owner, "here", file=("big.bin", "application/zip", bytes(5000)))
    await world.chat.sees(world.owner, "over the limit of 0.001 MB")
    assert world.chat.downloads == 0


@needs("a server")
async def test_a_revoked_token_is_named_and_leaves_connected(world):
    runner = world.gateway.platforms.runners[world.chat.platform]
    world.chat.revoke_token()
    if has(world.chat.platform, "a connection"):
        world.chat.outage(0.1)
    else:
        await world.chat.say(world.owner, "the answer to this is refused")
    await until(lambda: runner.status.state == "failed", lambda: runner.status.problem)
    assert "TOKEN" in runner.status.problem and world.chat.token not in runner.status.problem
