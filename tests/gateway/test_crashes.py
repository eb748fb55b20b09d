"""The real program, killed with SIGKILL and started again on the same home."""

import signal

import pytest

from tests.harness import PLATFORMS, make_world
from tests.support import until

pytestmark = pytest.mark.slow


@pytest.fixture
async def world(home):
    async with make_world(home, "telegram") as world:
        await world.spawn()
        yield world


@pytest.mark.parametrize("platform", PLATFORMS)
async def test_cards_replies_and_messages_survive_a_kill(home, platform):
    async with make_world(home, platform) as world:
        chat = world.chat
        await world.spawn()
        job, card = await world.ask()
        world.model.hold()
        cut_off = await chat.say(world.user, "cut off")
        await until(lambda: world.model.held)
        assert await world.kill() == -signal.SIGKILL
        world.model.release()
        await chat.say(world.user, "while down")

        await world.spawn()
        await chat.sees(world.user, "echo: while down")
        await chat.redeliver(cut_off)
        await chat.press(world.owner, card, "once")
        await chat.sees(world.owner, "exit 0")
        await world.idle()
        assert job.runs == 1
        echoes = [m.text for m in chat.history(world.user) if m.text.startswith("echo: ")]
        assert echoes == ["echo: cut off", "echo: while down"]
        assert (await world.cli("audit", "verify")).returncode == 0


async def test_a_command_cut_off_by_a_kill_is_reported_and_never_rerun(world):
    job = world.job()
    await world.chat.say(world.owner, f"run: {job.command}; sleep 60")
    await world.chat.press(world.owner, await world.card(world.owner), "once")
    await until(lambda: job.runs)
    await world.kill()
    await world.spawn()
    await world.chat.sees(world.owner, "OUTCOME UNKNOWN")
    assert job.runs == 1


async def test_a_finished_reply_is_delivered_after_a_kill(world):
    world.chat.throttle(600)
    await world.chat.say(world.owner, "kept")
    await until(lambda: world.chat.send_attempts)
    await until(lambda: not world.query("SELECT 1 FROM inbox WHERE event NOT NULL"))
    await world.kill()
    world.chat.throttle(0)
    await world.spawn()
    await world.chat.sees(world.owner, "echo: kept")
    assert len(world.model.requests) == 1


async def test_a_message_that_keeps_crashing_the_gateway_is_set_aside(world):
    world.model.hold()
    await world.chat.say(world.owner, "poison")
    for attempt in range(1, 5):
        await until(lambda n=attempt: len(world.model.requests) == n)
        await world.kill()
        await world.spawn()
    await world.chat.sees(world.owner, "set it aside")
    assert len(world.model.requests) == 4


async def test_sigterm_keeps_open_cards_and_a_second_gateway_names_the_first(world):
    job, card = await world.ask()
    second = await world.cli("gateway", "run")
    assert second.returncode == 1 and f"process {world.process.pid}" in second.stderr
    assert await world.kill(signal.SIGTERM) == 0
    assert card.buttons
    await world.spawn()
    await world.chat.press(world.owner, card, "once")
    await until(lambda: job.runs == 1)


async def test_no_secret_or_message_reaches_the_log(home):
    async with make_world(home, "telegram", gateway={"log_level": "debug"}) as world:
        await world.spawn()
        world.chat.outage(0.5)
        await world.chat.say(world.owner, "a private thought")
        await world.chat.sees(world.owner, "echo: a private thought")
        await world.kill(signal.SIGTERM)
        logged = (home.logs / "gateway.log").read_text() + world.output
        assert "platform problem" in logged
        assert world.chat.token.partition(":")[2] not in logged and "private thought" not in logged


async def test_a_broken_config_stops_the_start_with_78(home):
    async with make_world(home, "telegram") as world:
        home.config.write_text("approvals:\n  mode: manual\n  dney: ['x']\n")
        result = await world.cli("gateway", "run")
        assert result.returncode == 78
        assert "config.yaml" in result.stderr and "3" in result.stderr and "deny" in result.stderr
