"""A message that is sent during a turn."""

import re
import signal

import pytest

from approvals.requests.broker import MAX_REASON
from gateway.cards.words import reason_for_no
from gateway.chat import steering
from tests.gateway.colleague import (
    UNTIL_GO,
    maybe_restart,
    telegram_world,  # noqa: F401
    thinking,
    told,
    turn_count,
    world_each_way,  # noqa: F401
)
from tests.gateway.group import new_thread
from tests.harness import PLATFORMS, make_world
from tests.standins.model import Step, run
from tests.support import until

PNG = b"\x89PNG\r\n\x1a\n" + bytes(20)
WAIT = "Wait, don't delete anything"


def commands(*texts):
    return Step(calls=[("terminal", {"command": text}) for text in texts])


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("no, only the logs", "only the logs"),
        ("No. Only the logs.", "Only the logs."),
        ("NO! keep .git", "keep .git"),
        ("no, .env stays", ".env stays"),
        ("no - use make clean", "use make clean"),
        ("no\nuse make clean", "use make clean"),
        ("no... the other one", "the other one"),
        ("no only the logs", "only the logs"),
        ("no don’t", "don’t"),
        ("nope, wrong folder", "wrong folder"),
        ("cancel: wrong folder", "wrong folder"),
        *(
            (text, "")
            for text in (
                *("no", "No!!", "no?", "no idea what that does", "no problem, go ahead"),
                *(
                    "no worries",
                    "no-one uses it",
                    "nothing else",
                    "now, the logs",
                    "note: be quick",
                ),
                *("no.5 is next", "no items are left", "cancel the order", "yes, no rush"),
            )
        ),
    ],
)
def test_a_no_with_words_is_told_from_words_that_begin_with_no(text, reason):
    assert reason_for_no(text) == reason


async def test_calls_wait_for_a_message_that_came_while_the_model_wrote_them(world):
    await thinking(world, "clean up", commands("touch a", "touch b"), "Left alone.")
    await world.chat.say(world.owner, WAIT)
    await world.chat.sees(world.owner, "Taken")
    await maybe_restart(world)
    await until(lambda: len(world.model.requests) > world.restarts)
    world.model.release()
    await world.chat.sees(world.owner, "Left alone.")
    await world.idle()
    assert not list(world.workspace.glob("[ab]")) and not world.audit(event="decision")
    assert told(world, "result").count("NOT RUN") == 2
    assert told(world, "user").count(WAIT) == 1 and turn_count(world) == 1
    assert world.chat.screen(world.owner).count("Taken") == 1


async def test_a_message_with_a_file_gets_in_between_two_calls_of_one_reply(world):
    world.model.script(commands(f"echo x >> began; {UNTIL_GO}", "touch second"), "Seen.")
    await world.chat.say(world.owner, "clean up")
    await until((world.workspace / "began").exists)
    await world.chat.say(world.owner, "like this", file=("plan.png", "image/png", PNG))
    await world.chat.sees(world.owner, "Taken")
    await maybe_restart(world)
    (world.workspace / "go").touch()
    await world.chat.sees(world.owner, "Seen.")
    await world.idle()
    assert (world.workspace / "began").read_text() == "x\n"
    assert not (world.workspace / "second").exists()
    first = "OUTCOME UNKNOWN" if world.restarts else "exit 0"
    assert first in told(world, "result") and told(world, "result").count("NOT RUN") == 1
    (saved,) = (world.workspace / "received").iterdir()
    assert told(world, "user").count(saved.name) == told(world, "user").count("like this") == 1
    assert "data:image/png" in str(world.model.requests[-1]) and turn_count(world) == 1


async def test_messages_during_the_last_answer_are_answered_in_that_turn(world):
    await thinking(world, "which bird?", "A heron.", "Ein Reiher.")
    for text in ("in German", "please"):
        await world.chat.say(world.owner, text)
    await until(lambda: world.chat.screen(world.owner).count("Taken") == 2)
    await maybe_restart(world)
    await until(lambda: len(world.model.requests) > world.restarts)
    world.model.release()
    await world.chat.sees(world.owner, "Ein Reiher.")
    await world.idle()
    assert world.chat.screen(world.owner).count("A heron.") == 1
    assert told(world, "user").count("in German\n\nplease") == 1 and turn_count(world) == 1


async def test_two_quick_requests_are_both_carried_out(telegram):
    """The first one's call is held back, so the model must know that it is still owed."""
    await thinking(telegram, "make a", run("touch a"), commands("touch a", "touch b"), "Made both.")
    await telegram.chat.say(telegram.owner, "make b")
    await telegram.chat.sees(telegram.owner, "Taken")
    telegram.model.release()
    await telegram.chat.sees(telegram.owner, "Made both.")
    assert len(list(telegram.workspace.glob("[ab]"))) == 2
    assert told(telegram, "user") == "make a\nmake b"
    assert "do and answer both" in telegram.model.requests[1]["messages"][0]["content"]


@pytest.mark.parametrize("how", ["command", "setting", "program"])
async def test_a_message_can_still_wait_for_a_turn_of_its_own(world, how):
    platform = {world.chat.platform: {"allow_bots": "all"}}
    world.configure(gateway={"busy_input": "queue" if how == "setting" else "steer"})
    world.configure(platforms=platform)
    await until(lambda: world.gateway.source.current.platform(*platform).allow_bots == "all")
    await thinking(world, "first", run("touch a"), "First done.")
    text = "/queue no, later" if how == "command" else "no, later"
    await world.chat.say(world.owner, text, bot=how == "program")
    await world.chat.sees(world.owner, "Queued")
    await maybe_restart(world)
    await until(lambda: len(world.model.requests) > world.restarts)
    world.model.release()
    await world.chat.sees(world.owner, "echo: no, later")
    await world.idle()
    assert (world.workspace / "a").exists() and turn_count(world) == 2
    assert "no, later" not in str(world.model.requests[-2])


async def test_a_no_with_words_denies_the_card_and_is_the_reason(world):
    job, card = await world.ask()
    await maybe_restart(world)
    await world.chat.say(world.owner, "no, only the logs")
    await world.chat.sees(world.owner, "result: DENIED")
    await world.idle()
    assert "Reason: only the logs" in told(world, "result") and "logs" not in told(world, "user")
    assert not job.runs and not card.buttons and turn_count(world) == 1


async def test_a_question_about_a_card_is_answered_without_tools_while_it_stays_open(world):
    job, card = await world.ask()
    before = world.model.requests[-1]
    world.model.script(*["It removes a folder."] * (1 + world.restarts), "Removed.")
    world.model.hold()
    await world.chat.say(world.owner, "no idea what that does, is it safe?")
    await until(lambda: world.model.held)
    await maybe_restart(world)
    await until(lambda: len(world.model.requests) > 1 + world.restarts)
    world.model.release()
    assert "still open" in (await world.chat.sees(world.owner, "It removes a folder.")).text
    aside = world.model.requests[-1]
    assert aside["tool_choice"] == "none" and aside["tools"] == before["tools"]
    assert aside["messages"][: len(before["messages"])] == before["messages"]
    assert card.buttons and not job.runs

    await maybe_restart(world)
    await world.chat.say(world.owner, "yes")
    await world.chat.sees(world.owner, "Removed.")
    await world.idle()
    assert job.runs == 1 and turn_count(world) == 1 and not world.query("SELECT 1 FROM asides")
    for words in ("is it safe?", "It removes a folder."):
        assert told(world, "user").count(words) == 1
    assert world.chat.screen(world.owner).count("It removes a folder.") == 1


@pytest.mark.parametrize(("text", "runs"), [(WAIT, False), ("how long will it take?", True)])
async def test_someone_elses_yes_does_not_overrule_what_the_requester_said(telegram, text, runs):
    world, chat = telegram, telegram.chat
    await chat.say(world.user, f"host: touch {world.workspace}/ran")
    card = await world.card(world.owner)
    await chat.say(world.user, text)
    await chat.sees(world.user, "still open")
    await chat.press(world.owner, card, "once")
    await world.idle()
    assert (world.workspace / "ran").exists() is runs
    assert ("NOT RUN" in told(world, "result")) is not runs


async def test_in_a_shared_thread_only_the_requester_steers(world):
    thread = new_thread(world)
    await thread.say(world.owner, "/share", "now shared")
    world.model.script(commands(f"touch began; {UNTIL_GO}", "touch second"), "Left alone.")
    await thread.send(world.owner, "clean up")
    (began,) = await until(lambda: list(world.home.path.parent.rglob("began")))
    await thread.send(world.user, "do it my way")
    await world.chat.sees(thread.chat, "Queued")
    await thread.send(world.owner, WAIT)
    await world.chat.sees(thread.chat, "Taken")
    await maybe_restart(world)
    began.with_name("go").touch()
    await world.chat.sees(thread.chat, "echo: do it my way")
    # What others have said in the thread may be shown, but only as data.
    steered = re.sub(r"<untrusted>\\n.*?</untrusted>", "", str(world.model.requests[-2]))
    assert "delete anything" in steered and "my way" not in steered
    assert not began.with_name("second").exists() and turn_count(world) == 2


async def test_calls_wait_for_a_long_message_whose_other_parts_may_still_come(telegram):
    await thinking(telegram, "clean up", run("touch a"), "Left alone.")
    await telegram.chat.say(telegram.owner, WAIT.ljust(4096, "!"))
    await until(lambda: telegram.query("SELECT 1 FROM parts"))
    telegram.model.release()
    await telegram.chat.sees(telegram.owner, "Left alone.")
    assert not (telegram.workspace / "a").exists() and WAIT in told(telegram, "user")


async def test_words_that_follow_a_yes_hold_a_call_that_has_not_started(telegram):
    job, card = await telegram.ask()
    await telegram.stop()
    await telegram.chat.press(telegram.owner, card, "once")
    await telegram.chat.say(telegram.owner, WAIT)
    await telegram.start()
    await telegram.chat.sees(telegram.owner, f"echo: {WAIT}")
    assert not job.runs and "NOT RUN" in told(telegram, "result")
    assert [row.outcome for row in telegram.audit(event="result")] == ["stopped"]


async def test_a_requester_who_may_not_approve_can_still_say_no(telegram):
    await telegram.chat.say(telegram.user, "host: echo hi")
    card = await telegram.card(telegram.owner)
    await telegram.chat.say(telegram.user, "no, never mind")
    await telegram.chat.sees(telegram.user, "result: DENIED")
    await until(lambda: not card.buttons)


async def test_an_approvers_question_about_a_card_is_answered_without_tools(telegram):
    await telegram.chat.say(telegram.user, "host: echo heron")
    card = await telegram.card(telegram.owner)
    await telegram.chat.say(telegram.owner, "what does it do?", reply_to=card)
    await telegram.chat.sees(telegram.owner, "echo: ")
    assert telegram.model.requests[-1]["tool_choice"] == "none" and card.buttons
    assert "echo heron" in told(telegram, "user")


async def test_an_approvers_question_does_not_steer_their_own_turn(telegram):
    await telegram.chat.say(telegram.user, "host: echo heron")
    card = await telegram.card(telegram.owner)
    await thinking(telegram, "make a", run("touch a"), "Made.", "It prints a word.")
    await telegram.chat.say(telegram.owner, "what does it do?", reply_to=card)
    await telegram.chat.sees(telegram.owner, "Still waiting")
    telegram.model.release()
    await telegram.chat.sees(telegram.owner, "Made.")
    assert (telegram.workspace / "a").exists()
    await telegram.chat.sees(telegram.owner, "It prints a word.")
    assert telegram.model.requests[-1]["tool_choice"] == "none" and card.buttons


async def test_in_a_group_only_the_requesters_no_with_words_denies(telegram):
    chat, group = telegram.chat, telegram.chat.group
    job, card = await telegram.ask(chat=group)
    await chat.say(telegram.user, "no, stop that", chat=group)
    await chat.sees(group, "echo: no, stop that")
    assert card.buttons
    await chat.say(telegram.owner, "no, only the logs", chat=group)
    await chat.sees(group, "result: DENIED")
    assert not job.runs and "stop that" not in told(telegram, "user", "result")


async def test_a_no_that_is_too_long_for_a_reason_still_reaches_the_model_whole(telegram):
    text = "no, " + "keep this " * (MAX_REASON // 10) + "and the heron"
    await telegram.ask()
    await telegram.chat.say(telegram.owner, text)
    await telegram.chat.sees(telegram.owner, "and the heron")
    assert "DENIED" in told(telegram, "result") and text in told(telegram, "user")


async def test_words_beside_a_card_are_kept_when_the_model_fails_and_have_a_limit(
    telegram, monkeypatch
):
    monkeypatch.setattr(steering, "MAX_ASIDES", 1)
    _, card = await telegram.ask()
    telegram.model.script(401)
    await telegram.chat.say(telegram.owner, "why?")
    await telegram.chat.sees(telegram.owner, "still open")
    await telegram.chat.say(telegram.owner, "well?")
    await until(lambda: telegram.chat.screen(telegram.owner).count("Taken") == 2)
    await telegram.chat.press(telegram.owner, card, "once")
    await telegram.idle()
    assert len(telegram.model.requests) == 3 and "exit 0" in told(telegram, "result")
    assert "why?" in told(telegram, "user") and "well?" in told(telegram, "user")


async def test_a_turn_that_is_out_of_steps_leaves_a_message_for_the_next(telegram):
    telegram.configure(agent={"max_turns": 1})
    await until(lambda: telegram.gateway.source.current.agent.max_turns == 1)
    await thinking(telegram, "first", "First done.")
    await telegram.chat.say(telegram.owner, "second")
    await telegram.chat.sees(telegram.owner, "Taken")
    telegram.model.release()
    await telegram.chat.sees(telegram.owner, "echo: second")
    assert turn_count(telegram) == 2


async def test_retry_repeats_the_correction_with_the_request(telegram):
    await thinking(telegram, "clean up", run("touch a"), 401)
    await telegram.chat.say(telegram.owner, WAIT)
    await telegram.chat.sees(telegram.owner, "Taken")
    telegram.model.release()
    await telegram.idle()
    await telegram.chat.say(telegram.owner, "/retry")
    await telegram.chat.sees(telegram.owner, f"echo: clean up\n\n{WAIT}")


async def test_what_queue_holds_is_never_a_command_or_a_yes(telegram):
    job, card = await telegram.ask()
    for text in ("/queue", "/queue yes", "/queue /stop"):
        await telegram.chat.say(telegram.owner, text)
    await until(lambda: telegram.chat.screen(telegram.owner).count("it is queued") == 2)
    assert card.buttons and "Nothing was queued" in telegram.chat.screen(telegram.owner)
    await telegram.chat.say(telegram.owner, "no")
    await telegram.chat.sees(telegram.owner, "echo: /stop")
    assert not job.runs


@pytest.mark.slow
@pytest.mark.parametrize("platform", PLATFORMS)
async def test_a_message_that_was_taken_is_not_taken_again_after_a_kill(home, platform):
    async with make_world(home, platform) as world:
        await world.spawn()
        world.model.script(commands(f"echo x >> began; {UNTIL_GO}", "touch second"))
        await world.chat.say(world.owner, "clean up")
        await until((world.workspace / "began").exists)
        world.model.hold()
        sent = await world.chat.say(world.owner, WAIT)
        await world.chat.sees(world.owner, "Taken")
        (world.workspace / "go").touch()
        await until(lambda: world.model.held)
        assert await world.kill() == -signal.SIGKILL
        world.model.release()
        await world.spawn()
        await world.chat.redeliver(sent)
        await world.chat.sees(world.owner, f"echo: {WAIT}")
        await world.idle()
        assert told(world, "user").count(WAIT) == 1 and turn_count(world) == 1
        assert (world.workspace / "began").read_text() == "x\n"
        assert not (world.workspace / "second").exists()
