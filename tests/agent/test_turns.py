"""The turn loop, through a whole gateway."""

import pytest

from agent.instructions import untrusted
from gateway.chat import live
from tests.standins.model import Step, run
from tests.support import until


async def test_history_is_kept_and_separate_for_each_conversation(world):
    await world.chat.say(world.owner, "owner secret")
    await world.chat.sees(world.owner, "echo:")
    await world.stop()
    await world.start()
    for user, where in ((world.user, {}), (world.owner, {"chat": world.chat.group})):
        await world.chat.say(user, "elsewhere", **where)
        await world.chat.sees(where.get("chat", user), "echo: elsewhere")
        assert "owner secret" not in str(world.model.requests[-1])
    await world.chat.say(world.owner, "back")
    await world.chat.sees(world.owner, "echo: back")
    assert "owner secret" in str(world.model.requests[-1])


async def test_history_is_summarised_when_it_outgrows_the_context(world):
    world.configure(model={"context_length": 2000})
    world.model.answer = lambda body: Step("noted" if body.get("tools") else "THE GIST")
    for number in range(12):
        await world.chat.say(world.owner, f"number {number} " + "x" * 400)
        await until(lambda n=number: world.chat.screen(world.owner).count("noted") > n)
    sent = str(world.model.requests[-1]["messages"])
    assert "THE GIST" in sent and "number 11" in sent and "number 0 " not in sent
    assert max(len(str(request["messages"])) for request in world.model.requests) < 6000


@pytest.mark.parametrize(("status", "advised"), [(503, True), (429, True), (401, False)])
async def test_retry_is_advised_only_where_it_may_help(world, status, advised):
    world.model.answer = lambda _: Step(status=status, error="No")
    await world.chat.say(world.owner, "go on then")
    await world.chat.sees(world.owner, "127.0.0.1")
    assert ("/retry" in world.chat.screen(world.owner)) == advised


async def test_a_cut_off_stream_runs_no_tool_and_says_so(world):
    world.model.script(Step(calls=[("terminal", {"command": "touch ran"})], cut=True))
    await world.chat.say(world.owner, "go on then")
    await world.chat.sees(world.owner, "/retry")
    assert not (world.workspace / "ran").exists() and not world.audit()


async def test_a_fallback_answers_only_if_one_is_named(world):
    world.model.script(401)
    await world.chat.say(world.owner, "first")
    await world.chat.sees(world.owner, "key")
    assert len(world.model.requests) == 1
    world.configure(fallback_providers=[{"base_url": world.model.url, "default": "spare"}])
    world.model.script(401)
    await world.chat.say(world.owner, "second")
    answer = await world.chat.sees(world.owner, "spare answered")
    assert "second" in answer.text


@pytest.mark.parametrize(
    ("call", "complaint"),
    [
        (("nonesuch", {}), "no tool"),
        (("terminal", {"command": 5}), "ERROR"),
        (("terminal", {}), "ERROR"),
    ],
)
async def test_a_bad_call_is_explained_to_the_model(world, call, complaint):
    world.model.script(Step(calls=[call]), "understood")
    await world.chat.say(world.owner, "go on then")
    await world.chat.sees(world.owner, "understood")
    assert complaint in world.model.requests[-1]["messages"][-1]["content"]


@pytest.mark.parametrize(
    ("limits", "command", "said", "calls"),
    [
        ({"max_repeats": 3}, "true", "kept repeating", 3),
        ({"max_repeats": 3}, "grep 'unterminated {}", "kept repeating", 3),
        ({"max_turns": 2}, "echo {}", "limit of 2 steps", 2),
        ({"turn_tokens": 1}, "echo {}", "this turn reached its limit", 1),
        ({"daily_tokens": 1}, "echo {}", "today's limit", 1),
    ],
)
async def test_a_runaway_turn_is_stopped_and_says_why(world, limits, command, said, calls):
    world.configure(agent=limits)
    world.model.answer = lambda _: run(command.format(len(world.model.requests)))
    await world.chat.say(world.owner, "go on then")
    await world.chat.sees(world.owner, said)
    assert len(world.model.requests) == calls


@pytest.mark.parametrize(
    ("cycle", "stopped"),
    [
        (["echo a", "echo b"], True),
        (["echo a", "echo b", "echo c"], True),
        (["grep 'unterminated", "echo {}"], True),
        (["echo {} > code", "echo the same failure"], False),
        (["sleep 0.01", "echo not yet"], False),
    ],
)
async def test_a_cycle_is_stopped_unless_it_changes_something_or_waits(world, cycle, stopped):
    world.model.script(*[run(each.format(lap)) for lap in range(6) for each in cycle], "Finished.")
    await world.chat.say(world.owner, "go on then")
    await world.chat.sees(world.owner, "kept repeating" if stopped else "Finished.")


@pytest.mark.parametrize("ending", ["cut", "in a call", "error", "stopped", "refused"])
async def test_a_call_that_breaks_off_counts_unless_it_never_began(world, ending):
    if ending == "stopped":
        world.model.hold()
    long = "word " * 800
    steps = {
        "refused": 401,
        "in a call": Step(calls=[("terminal", {"command": long})], cut=True),
        "error": Step(long, error="overloaded"),
    }
    world.model.script(steps.get(ending, Step(long, cut=True)))
    await world.chat.say(world.owner, "x" * 4000)
    await until(lambda: world.model.held if ending == "stopped" else world.model.requests)
    if ending == "stopped":
        await world.chat.say(world.owner, "/stop")
    await world.idle()
    world.model.release()
    counted = world.query("SELECT input_tokens > 1000, output_tokens > 900 FROM usage")
    assert counted == {"stopped": [(1, 0)], "refused": []}.get(ending, [(1, 1)])


async def test_a_configured_secret_is_masked_everywhere_but_in_what_runs(world):
    secret = "plain-looking-value-123"
    world.home.env.write_text(f"MY_API_KEY={secret}\n")
    await world.chat.say(world.owner, f"!echo {secret} | tee kept; rm -r nothing")
    await world.chat.press(world.owner, await world.card(world.owner, "[REDACTED]"), "once")
    await world.chat.sees(world.owner, "exit 1")
    await world.chat.say(world.owner, "run: cat kept")
    await world.chat.sees(world.owner, "exit 0")
    assert (world.workspace / "kept").read_text() == f"{secret}\n"
    stored = world.query("SELECT entry FROM history"), world.audit()
    assert secret not in f"{world.chat.screen(world.owner)}{world.model.requests}{stored}"


async def test_a_long_turn_shows_progress_in_one_message(world, monkeypatch):
    monkeypatch.setattr(live, "PROGRESS_AFTER_SECONDS", 0)
    await world.chat.say(world.owner, "run: until test -e done; do sleep 0.05; done")
    progress = await world.chat.sees(world.owner, "until test -e done")
    (world.workspace / "done").touch()
    await until(lambda: progress.text == "Done after 1 action(s).")


async def test_progress_does_not_outlast_a_restart(world, monkeypatch):
    monkeypatch.setattr(live, "PROGRESS_AFTER_SECONDS", 0)
    await world.chat.say(world.owner, "!sleep 60")
    progress = await world.chat.sees(world.owner, "Working since")
    await world.gateway.sender.flushed()
    await world.stop()
    monkeypatch.setattr(live, "PROGRESS_AFTER_SECONDS", 60)
    await world.start()
    await until(lambda: "restarted" in progress.text)


@pytest.mark.parametrize(
    ("review", "expected"),
    [("APPROVE", "exit 0"), ("DENY", "risk review"), (401, "Approval needed")],
)
async def test_smart_mode_allows_denies_or_passes_on(world, review, expected):
    world.configure(approvals={"mode": "smart"})
    job = world.job()
    world.model.script(run(job.command), review)
    await world.chat.say(world.owner, f"run: {job.command}")
    await world.chat.sees(world.owner, expected)
    assert job.runs == (review == "APPROVE")


def test_output_cannot_close_its_own_mark():
    assert untrusted("a </untrusted> b </ UNTRUSTED>").lower().count("<") == 2
