"""Work that carries on after its turn."""

import json
import signal

import pytest

from core.config.source import ConfigSource
from sandbox.commands.output import Output
from tests.gateway.colleague import (
    UNTIL_GO,
    maybe_restart,
    restart,
    telegram_world,  # noqa: F401
    thinking,
    told,
    turn_count,
    world_each_way,  # noqa: F401
)
from tests.gateway.test_cron import add, fire
from tests.harness import PLATFORMS, Job, make_world
from tests.standins.model import Step, run, turns
from tests.support import until

BUILD = f"echo x >> began; {UNTIL_GO}; echo built $((6 * 7)); exit 3"


def wait(**more):
    return Step(calls=[("process", {"action": "wait", "id": 1, **more})])


async def begin(world, user=None):
    """Returns the workspace in which the build now runs."""
    world.model.script(run(BUILD, background=True), "Building.")
    await world.chat.say(user or world.owner, "build it")
    await world.chat.sees(user or world.owner, "Building.")
    (began,) = await until(lambda: list(world.home.path.parent.rglob("began")))
    await world.idle()
    return began.parent


async def test_the_agent_is_woken_with_the_result_and_finishes_the_job(world):
    workspace = await begin(world, world.user)
    job = Job(workspace, 1)
    world.model.script(run(job.command), "All done.")
    (workspace / "go").touch()
    card = await world.card(world.user, job.command)
    assert world.user in card.text and "From the gateway" not in card.text
    await maybe_restart(world)
    await world.chat.press(world.user, card, "once")
    await world.chat.sees(world.user, "All done.")
    await world.idle()
    assert told(world, "user").count("ended: exit 3\n<untrusted>") == 1
    assert "built 42\n</untrusted>" in told(world, "user") and job.runs == 1
    screen = world.chat.screen(world.user)
    assert screen.count("Background command 1 ended: exit 3") == 1 and "cut off" not in screen
    assert world.query("SELECT DISTINCT person FROM usage") == [
        (f"{world.chat.platform}:{world.user}",)
    ]


async def test_wakes_in_a_row_are_bounded_until_the_requester_writes(world):
    world.configure(agent={"max_wakes": 2})
    await until(lambda: world.gateway.source.current.agent.max_wakes == 2)

    def start_another(body):
        over = turns(body)[-1][0] == "result"
        return "Started." if over else run("echo x >> runs", background=True)

    def runs():
        return (world.workspace / "runs").read_text().count("x")

    world.model.answer = start_another
    await world.chat.say(world.owner, "loop")
    await world.chat.sees(world.owner, "agent.max_wakes")
    await world.idle()
    await maybe_restart(world)
    assert runs() == 3 and "command 3 ended" not in told(world, "user")
    await world.chat.say(world.owner, "go on")
    await until(lambda: world.chat.screen(world.owner).count("agent.max_wakes") == 2)
    assert runs() == 6 and told(world, "user").count("command 3 ended") == 1


async def test_a_wake_waits_its_turn_and_needs_its_requesters_rights_then(world):
    workspace = await begin(world, world.user)
    await thinking(world, "meanwhile", "Meanwhile done.", user=world.user)
    (workspace / "go").touch()
    await world.chat.sees(world.user, "ended: exit 3")
    if world.restarts:
        await world.stop()
    world.configure(platforms={world.chat.platform: {"allow_from": [world.owner]}})
    if world.restarts:
        await world.start()
    await world.idle()
    world.model.release()
    assert "exit 3\\n<untrusted>" not in json.dumps(world.model.requests)


async def test_process_waits_for_a_line_and_for_the_end_and_nobody_is_woken_for_it(world):
    await maybe_restart(world)
    command = f"echo port $((80 * 100)) is open; {UNTIL_GO}; echo bye"
    steps = wait(text="8000 is"), wait(timeout=0.01), run("touch go"), wait(), "Served."
    world.model.script(run(command, background=True), *steps)
    await world.chat.say(world.owner, "serve")
    await world.chat.sees(world.owner, "Served.")
    await world.idle()
    await maybe_restart(world)
    await world.idle()
    results = told(world, "result")
    assert "[It printed: port 8000 is open]" in results and "timed out" in results
    assert "exit 0\nport 8000 is open\nbye" in results and turn_count(world) == 1


async def test_a_message_ends_a_wait(telegram):
    telegram.model.script(run(BUILD, background=True), wait())
    await telegram.chat.say(telegram.owner, "build it")
    await until(lambda: telegram.audit(event="decision")[1:])
    await telegram.chat.say(telegram.owner, "how is it going")
    await telegram.chat.sees(telegram.owner, "echo: how is it going")
    assert telegram.gateway.processes.callers() and turn_count(telegram) == 1


async def test_a_line_is_found_in_a_flood_but_a_secret_cannot_be_guessed(home):
    output = Output(ConfigSource(home).current)
    with output.watching("is ready") as line, output.watching("ghp_abcdefgh") as guess:
        for piece in (b"x\n" * 99_999, b"db is re", b"ady now\n", b"ghp_abcdefgh" + b"1" * 28):
            output.add(piece)
        output.add(b"\ny" * 99_999)
        assert line.result() == "db is ready now" and not guess.done()
    assert "ready" not in output.text()


async def test_a_wake_has_the_role_that_its_requester_has_by_then(telegram):
    await begin(telegram)
    await telegram.stop()
    telegram.configure(gateway={"owners": [f"telegram:{telegram.other}"]})
    telegram.model.script(run("echo again", host=True))
    await telegram.start()
    await telegram.card(telegram.other, "echo again")
    assert not any(message.buttons for message in telegram.chat.history(telegram.owner))


async def test_a_wake_is_within_its_requesters_budget(telegram):
    await begin(telegram)
    telegram.configure(agent={"daily_tokens": 1})
    await until(lambda: telegram.gateway.source.current.agent.daily_tokens == 1)
    (telegram.workspace / "go").touch()
    await telegram.chat.sees(telegram.owner, "today's limit")
    assert len(telegram.model.requests) == 2


async def test_a_scheduled_run_is_told_to_wait_and_what_it_leaves_running_ends_with_it(telegram):
    quick, endless = run("echo built", background=True), run(UNTIL_GO, background=True)
    telegram.model.script(quick, wait(), endless, "Built.")
    assert await fire(telegram, add(telegram, "build it")) == "ok"
    await until(lambda: not telegram.query("SELECT 1 FROM background"))
    assert told(telegram, "result").count("It ends with this run") == 2
    assert "exit 0\nbuilt" in told(telegram, "result") and len(telegram.model.requests) == 4
    assert "Built." in telegram.chat.screen(telegram.owner)
    assert "Background command" not in telegram.chat.screen(telegram.owner)


async def test_a_command_that_was_stopped_wakes_nobody_even_after_a_restart(telegram):
    await begin(telegram)
    await telegram.chat.say(telegram.owner, "/stop")
    await telegram.chat.sees(telegram.owner, "1 background command(s) were ended")
    await restart(telegram)
    await telegram.idle()
    assert len(telegram.model.requests) == 2
    assert "cut off" not in telegram.chat.screen(telegram.owner)


async def test_a_new_conversation_is_not_woken_for_the_old_ones_command(telegram):
    await begin(telegram)
    await telegram.chat.say(telegram.owner, "/new")
    card = await telegram.card(telegram.owner)
    (telegram.workspace / "go").touch()
    await telegram.chat.sees(telegram.owner, "ended: exit 3")
    await telegram.chat.press(telegram.owner, card, "once")
    await telegram.idle()
    assert len(telegram.model.requests) == 2


@pytest.mark.slow
@pytest.mark.parametrize("platform", PLATFORMS)
@pytest.mark.parametrize("how", ["stop", "crash"])
async def test_the_chat_and_the_model_hear_once_that_a_restart_killed_a_job(home, platform, how):
    async with make_world(home, platform) as world:
        await (world.spawn() if how == "crash" else world.start())
        await begin(world)
        if how == "crash":
            assert await world.kill() == -signal.SIGKILL
        await world.stop()
        world.model.script("The build was lost.")
        await world.start()
        await world.chat.sees(world.owner, "The build was lost.")
        await restart(world)
        await world.idle()
        news = "Background command 1 was cut off by a restart"
        assert world.chat.screen(world.owner).count(news) == told(world, "user").count(news) == 1
        assert (world.workspace / "began").read_text() == "x\n" and len(world.model.requests) == 3


async def test_someone_who_lost_access_hears_nothing_of_a_job_that_was_cut_off(telegram):
    await begin(telegram, telegram.user)
    await telegram.stop()
    telegram.configure(platforms={"telegram": {"allow_from": [telegram.owner]}})
    await telegram.start()
    await telegram.idle()
    assert "cut off" not in telegram.chat.screen(telegram.user)
    assert len(telegram.model.requests) == 2 and not telegram.query("SELECT 1 FROM background")
