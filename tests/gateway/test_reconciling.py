"""A change is followed until every step has succeeded, and no fault ends a loop."""

import asyncio
import json
import socket
import time

import aiohttp
import pytest
from structlog.testing import capture_logs

from approvals.standing import grants
from core.config.source import ConfigSource
from core.database import transaction
from core.errors import StoreError
from core.wakeup import Wakeup
from gateway.runtime import tasks as tasks_module
from gateway.runtime.reconciler import Reconciler
from gateway.runtime.tasks import Tasks, for_each
from gateway.services.cron import jobs, scheduler
from gateway.services.cron.schedule import Schedule
from gateway.services.health import client
from tests.gateway.test_cron import add, fire, make_due, say, stored
from tests.harness import make_world
from tests.support import until

BACKGROUND = f"tool: terminal {json.dumps({'command': 'sleep 600', 'background': True})}"


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(tasks_module, "_FIRST_PAUSE", 0.01)
    monkeypatch.setattr(tasks_module, "_LONGEST_PAUSE", 0.05)


@pytest.fixture
async def tasks():
    yield (tasks := Tasks())
    await tasks.close()


@pytest.mark.parametrize("fault", [StoreError("The disk is full."), RuntimeError("a bug")])
async def test_a_fault_in_stopping_one_revoked_person_spares_nobody(world, monkeypatch, fault):
    for person in (world.user, world.other):
        await world.chat.say(person, BACKGROUND)
        await world.chat.sees(person, "Started background")
    job = add(world, "water", world.other)
    first, second = (each.conversation.key for each in world.gateway.processes.callers())
    failing, ended, end_session = {first}, [], grants.end_session

    def end_or_fail(db, conversation):
        if conversation in failing:
            raise fault
        ended.append(conversation)
        end_session(db, conversation)

    monkeypatch.setattr(grants, "end_session", end_or_fail)
    world.configure(platforms={"telegram": {"allow_from": [world.owner]}})
    await until(lambda: not world.gateway.processes.callers())
    await until(lambda: stored(world, job).state == "paused" and ended == [second])
    failing.clear()  # Nothing else changes, so only a retry can finish it.
    await until(lambda: ended == [second, first])


async def test_a_revoked_person_s_command_ends_while_nothing_can_be_written(world, monkeypatch):
    await world.chat.say(world.user, BACKGROUND)
    await world.chat.sees(world.user, "Started background")
    await world.idle()

    async def refuse(*_, **__):
        raise StoreError("The disk is full.")

    with monkeypatch.context() as broken:
        broken.setattr(world.gateway.store, "write", refuse)
        world.configure(platforms={"telegram": {"allow_from": [world.owner]}})
        await until(lambda: not world.gateway.processes.callers())
    await until(lambda: world.audit(event="policy"))  # The edit is still reported.


async def test_a_step_that_fails_or_hangs_holds_up_no_other_and_is_retried(home, tasks):
    runs, faults = [], [RuntimeError("a bug")]

    async def failing():
        if faults:
            raise faults[0]
        runs.append("mended")

    async def sound():
        runs.append("sound")

    steps = {"stuck": asyncio.Event().wait, "failing": failing, "sound": sound}
    changed = asyncio.Event()
    reconciler = Reconciler(ConfigSource(home), tasks, changed, steps)
    reconciler.start()
    tasks.spawn(reconciler.watch())
    (problem,) = await until(tasks.problems)
    assert problem.startswith("Updating failing keeps failing") and runs == ["sound"]
    changed.set()
    await until(lambda: runs == ["sound", "sound"])
    faults.clear()
    await until(lambda: "mended" in runs and not tasks.problems())


async def test_a_change_during_a_step_makes_it_run_again(home, tasks):
    seen, state, go_on = [], ["old"], asyncio.Event()

    async def step():
        seen.append(state[0])
        await go_on.wait()

    reconciler = Reconciler(ConfigSource(home), tasks, asyncio.Event(), {"slow": step})
    reconciler.start()
    await until(lambda: seen)
    state[0] = "new"
    reconciler.reconcile()
    go_on.set()
    await until(lambda: seen == ["old", "new"])


async def test_every_item_has_its_turn_before_a_failure_is_raised():
    done = []

    async def work(number):
        done.append(1 / number)

    with pytest.raises(ZeroDivisionError):
        await for_each([1, 0, 2], work)
    assert done == [1, 0.5]


@pytest.mark.parametrize("fault", [StoreError("full"), KeyError("x"), asyncio.CancelledError()])
async def test_a_loop_is_started_again_whatever_it_raises(tasks, fault):
    faults = [fault] * 2

    async def loop():
        if faults:
            raise faults.pop()

    await tasks.keep_running("A loop", loop)
    assert not faults and not tasks.problems()


async def test_news_ends_the_pause_after_a_failure(tasks, monkeypatch):
    monkeypatch.setattr(tasks_module, "_FIRST_PAUSE", 3600)
    tries, news = [], Wakeup()

    async def loop():
        tries.append(1)
        raise RuntimeError

    tasks.spawn(tasks.keep_running("A loop", loop, news))
    await until(lambda: tries)
    news.ring()
    await until(lambda: len(tries) == 2)
    assert not tasks.problems()  # Twice is not yet worth the operator's time.


async def test_a_loop_that_keeps_failing_shows_in_health_and_carries_on(world, monkeypatch):
    job = add(world, "water")
    with monkeypatch.context() as broken:
        broken.setattr(jobs, "next_due", lambda db: 1 / 0)
        make_due(world, job)
        await until(world.gateway.tasks.problems)
        assert "The scheduler keeps failing" in await say(world, world.owner, "/status")
        key = {"Authorization": f"Bearer {client.key_file(world.home).read_text()}"}
        url = f"{world.gateway.http.url}/control/status"
        async with aiohttp.request("POST", url, headers=key) as response:
            assert "ZeroDivisionError" in " ".join((await response.json())["problems"])
    await world.chat.sees(world.owner, "echo: water")
    monkeypatch.setattr(tasks_module, "STEADY_SECONDS", 0)
    assert not world.gateway.tasks.problems()


async def test_a_job_that_raises_is_paused_and_the_others_run(world):
    broken = {
        add(world, "broken", world.user): schedule
        for schedule in (
            Schedule("cron", expression="61 * * * *"),
            Schedule("cron", "Nowhere/Land", expression="0 * * * *"),
            Schedule("interval", seconds=0),
            Schedule("interval", seconds=-60),
        )
    }
    damaged, sound = add(world, "damaged", world.user), add(world, "water")
    with transaction(world.home) as db:
        for id, schedule in broken.items():
            job = jobs.get(db, id)
            job.schedule, job.due = schedule, time.time() - 1
            jobs.save(db, job)
        db.execute("UPDATE jobs SET job = ?, due = 1 WHERE id = ?", (b"{\xff", damaged))
    assert await fire(world, sound) == "ok"

    for id in (*broken, damaged):
        assert world.query("SELECT state, due FROM jobs WHERE id = ?", id) == [("paused", None)]
        told = [each.text for each in world.chat.history(world.owner) if id in each.text]
        assert len(told) == 1 and "is paused on a fault" in told[0]
    assert "'61 * * * *' is not a cron expression" in world.chat.screen(world.user)
    assert world.query("SELECT job FROM jobs WHERE id = ?", damaged) == [(b"{\xff",)]
    assert world.query("SELECT DISTINCT source FROM runs") == [(sound,)]
    assert not world.gateway.tasks.problems()

    first = next(iter(broken))
    assert "its row is damaged" in await say(world, world.user, "/cron list")
    assert "cannot be read" in await say(world, world.user, f"/cron run {damaged}")
    assert "Removed" in await say(world, world.user, f"/cron remove {damaged}")
    assert "not a cron expression" in await say(world, world.user, f"/cron resume {first}")
    await say(world, world.user, f"/cron edit {first} schedule every 2h")
    assert "Resumed" in await say(world, world.user, f"/cron resume {first}")


async def test_a_job_whose_ending_raises_is_paused(world, monkeypatch):
    job = add(world, "water")
    monkeypatch.setattr(scheduler.Scheduler, "_deliver", lambda *_: 1 / 0)
    await fire(world, job)
    await world.chat.sees(world.owner, "is paused on a fault")
    assert stored(world, job).state == "paused"


async def test_a_listener_whose_port_was_taken_starts_once_it_is_free(world):
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        port = holder.getsockname()[1]
        with socket.create_server(("127.0.0.1", port)):  # `holder` keeps the port for this test.
            world.configure(platforms={"api_server": {"key": "k" * 32, "port": port}})
            await until(world.gateway.tasks.problems)
        await until(lambda: not world.gateway.tasks.problems())
        async with aiohttp.request("GET", f"http://127.0.0.1:{port}/health") as response:
            assert response.status == 200
    await world.idle()
    assert world.chat.screen(world.owner).count("platforms.api_server: ") == 1


async def test_a_platform_that_cannot_start_holds_up_no_other(home, monkeypatch):
    async with make_world(home, "slack", "telegram") as world:
        await world.start()
        runners = world.gateway.platforms.runners
        slack, telegram = runners["slack"], runners["telegram"]
        monkeypatch.setattr(type(telegram.adapter), "__init__", lambda *_: 1 / 0)
        edit = {"require_mention": False}
        world.configure(platforms={"telegram": edit, "slack": edit})
        await until(lambda: runners.get("slack", slack) is not slack and runners["slack"].task)
        assert "telegram" not in runners
        monkeypatch.undo()
        await until(lambda: "telegram" in runners)


async def test_an_edit_is_warned_about_for_both_access_and_policy(world):
    with capture_logs() as logs:
        world.configure(command_allowlist=["recursive deletes"], gateway={"owners": ["nobody"]})
        for words in ("in gateway.owners", "Did you mean 'recursive delete'"):
            await until(lambda words=words: any(words in each["event"] for each in logs), logs.copy)
