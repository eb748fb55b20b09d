"""Break each thing that an answer needs. Health says so, the owner hears once, and it recovers."""

import asyncio
import json
import os
import re
import resource
import sqlite3
import time
from contextlib import AsyncExitStack, ExitStack, closing

import aiohttp
import pytest
from aiohttp import web

from adapters.base import Permanent, RetryAfter, Unavailable
from adapters.discord import connection as discord
from adapters.slack import connection as slack
from adapters.telegram import receiving as telegram
from agent.models import catalog
from core import descriptors
from core.people import Chat
from gateway.delivery import send_record
from gateway.runtime import lock, tasks
from gateway.services.health import alerts, database, parts, probes
from gateway.services.health import model as model_watch
from sandbox.network import namespace
from tests.console.support import signed_in
from tests.harness import PLATFORMS, make_world
from tests.sandbox.breakable import Breakable
from tests.standins.model import follow_orders
from tests.standins.proxy import proxying
from tests.support import GATEHOUSE, ROOT, until

slow = pytest.mark.slow


@pytest.fixture(autouse=True)
def quick_windows(monkeypatch):
    for module in (alerts, database, probes):
        monkeypatch.setattr(module, "LOOK_SECONDS", 0.05)
    monkeypatch.setattr(alerts, "SETTLE_SECONDS", 0.2)
    monkeypatch.setattr(database, "QUIET_SECONDS", 0)
    monkeypatch.setattr(parts, "MODEL_SECONDS", 0)
    monkeypatch.setattr(model_watch, "RETRY_SECONDS", 0)
    monkeypatch.setattr(model_watch, "SECOND_LOOK_SECONDS", 0.05)
    monkeypatch.setattr(send_record, "FAILING_SECONDS", 0.2)
    monkeypatch.setattr(tasks, "_LONGEST_PAUSE", 0.25)


class Watch:
    def __init__(self, world, gatehouse, console):
        self.world, self._gatehouse, self._console = world, gatehouse, console

    def state(self, name):
        return {each.name: each.state for each in self.world.gateway.diagnostics.parts.read()}[name]

    async def readyz(self):
        async with aiohttp.request("GET", f"{self.world.gateway.http.url}/readyz") as response:
            return response.status, await response.json()

    async def page(self):
        """Without what the browser keeps for when the gateway stops answering."""
        return re.sub(r"(?s)<template.*?</template>", "", await self._console.get("health"))

    async def fails(self, name, *words):
        await until(lambda: self.state(name) == "failing")
        status, body = await self.readyz()
        part = body["parts"][name]
        assert (status, part["state"]) == (503, "failing") and part["cause"] and part["since"]
        assert str(self.world.home.path) not in json.dumps(body)
        code, output = await self._gatehouse("gateway", "status")
        page = await self.page()
        assert code == 1 and re.search(rf"{name}, failing since \d", output) and "not ready" in page
        assert all(word in output and word in page for word in words), output

    async def recovers(self, name, told="Not ready"):
        await until(lambda: self.state(name) == "ok")
        await until(
            lambda: all(p.state != "failing" for p in self.world.gateway.diagnostics.parts.read())
        )
        assert (await self.readyz())[0] == 200
        assert (await self._gatehouse("gateway", "status"))[0] == 0
        assert "not ready" not in await self.page()
        chat, owner = self.world.chat, self.world.owner
        if told == "Not ready":
            await chat.sees(owner, f"Working again: {name}")
        assert sum(told in each.text for each in chat.history(owner)) == 1


@pytest.fixture
async def start(home, gatehouse):
    async def start(*names, **settings):
        world = await stack.enter_async_context(
            make_world(home, *names or ["telegram"], **settings)
        )
        stack.enter_context(lock.hold(lock.gateway_lock(home)))
        await world.start()
        statuses = world.gateway.adapters.statuses.values()
        await until(lambda: all(each.state == "connected" for each in statuses))
        return world, Watch(world, gatehouse, await signed_in(world))

    async with AsyncExitStack() as stack:
        yield start


@pytest.mark.parametrize("pattern", ["state.db*", pytest.param("state.db-wal", marks=slow)])
async def test_with_the_database_moved_nothing_runs_until_it_is_back(start, tmp_path, pattern):
    world, watch = await start()
    job, card = await world.ask()
    moved = {path: path.rename(tmp_path / path.name) for path in [*world.home.path.glob(pattern)]}
    await world.chat.press(world.owner, card, "once")
    await watch.fails("database", "moved, deleted or replaced", "gatehouse repair")
    await world.chat.sees(world.owner, "Not ready: " + str(world.home.database))
    assert job.runs == 0
    await until(lambda: watch.state("telegram receiving") == "failing" or job.runs)
    for path, aside in moved.items():
        aside.rename(path)
    await world.chat.sees(world.owner, "exit 0")
    await watch.recovers("database", told="moved, deleted or replaced")
    assert job.runs == 1 and world.audit(event="result")


@slow
async def test_a_deleted_database_is_brought_back_whole(gatehouse, home):
    async with make_world(home, "telegram") as world:
        await world.start()
        job, card = await world.ask()
        for path in [*home.path.glob("state.db*")]:
            path.unlink()
        await world.chat.sees(world.owner, "Not ready")
        await until(home.rescued.exists)
        assert (await gatehouse("audit", "list"))[0] == 78  # It does not pass for a new home.
        await world.stop()
        assert "Nothing was lost" in (await gatehouse("repair", "-y"))[1]
        await world.start()
        await world.chat.press(world.owner, card, "once")
        await world.chat.sees(world.owner, "exit 0")
        assert job.runs == 1


@slow
async def test_a_damaged_table_is_noticed_with_nobody_writing(start):
    world, watch = await start()
    page, size = world.query(
        "SELECT rootpage, page_size FROM sqlite_master, pragma_page_size WHERE name = 'history'"
    )[0]
    with world.home.database.open("r+b", buffering=0) as file:  # Closing it would drop the locks.
        whole = os.pread(file.fileno(), size, (page - 1) * size)
        os.pwrite(file.fileno(), bytes(size), (page - 1) * size)
        await watch.fails("database", "damaged", "gatehouse repair")
        await world.chat.sees(world.owner, "Not ready")
        os.pwrite(file.fileno(), whole, (page - 1) * size)
        await watch.recovers("database")
        await world.stop()


@slow
async def test_a_write_that_keeps_failing_is_not_ready_though_others_work(start, monkeypatch):
    monkeypatch.setattr(database, "QUIET_SECONDS", 3600)
    world, watch = await start()
    with closing(sqlite3.connect(world.home.database, isolation_level=None)) as db:
        db.execute(
            "CREATE TRIGGER no BEFORE INSERT ON history BEGIN SELECT RAISE(ABORT, 'nope'); END"
        )
        await world.chat.say(world.user, "run: echo $((6 * 7))")
        await watch.fails("database", "nope")
        await world.chat.sees(world.owner, "Not ready")
        db.execute("DROP TRIGGER no")
    await world.chat.sees(world.user, "42")
    monkeypatch.setattr(database, "QUIET_SECONDS", 0)
    await watch.recovers("database")


@slow
async def test_a_full_disk(start, monkeypatch):
    monkeypatch.setattr(database, "QUIET_SECONDS", 3600)
    world, watch = await start()
    monkeypatch.setattr(parts, "MIN_FREE_BYTES", 2**70)
    await watch.fails("disk", "Free some space")
    await world.chat.sees(world.owner, "Not ready")
    with closing(sqlite3.connect(world.home.database, isolation_level=None)) as db:
        db.execute(
            "CREATE TRIGGER no BEFORE INSERT ON inbox BEGIN SELECT RAISE(ABORT, 'full'); END"
        )
        await world.chat.say(world.user, "Hello")
        await watch.fails("database", "full")  # Which is no further news to the owner.
        await watch.fails("telegram receiving", "full")
        assert "network" not in await watch.page()
        db.execute("DROP TRIGGER no")
    monkeypatch.setattr(parts, "MIN_FREE_BYTES", 0)
    monkeypatch.setattr(database, "QUIET_SECONDS", 0)
    await watch.recovers("disk")


@slow
@pytest.mark.parametrize("name", PLATFORMS)
async def test_a_platform_that_is_down_is_told_on_another(start, name):
    world, watch = await start("slack" if name == "telegram" else "telegram", name)
    world.chats[name].outage(3600)
    await watch.fails(f"{name} receiving", "is not receiving", "network")
    await world.chat.sees(world.owner, f"{name} is not receiving")
    await watch.fails(f"{name} sending", "Nothing can be sent")  # The owner there is told too.
    world.chats[name].outage(0)
    await watch.recovers(f"{name} receiving")


@slow
@pytest.mark.parametrize("name", PLATFORMS)
async def test_a_connection_that_goes_silent_without_closing(start, monkeypatch, name):
    for setting in ("QUIET_SECONDS", "ANSWER_SECONDS", "CLOSE_SECONDS"):
        monkeypatch.setattr(discord, setting, getattr(discord, setting) / 10)
    monkeypatch.setattr(slack, "PING_SECONDS", 1)
    monkeypatch.setattr(telegram, "POLL_SECONDS", 1)
    monkeypatch.setattr(telegram, "POLL_GRACE_SECONDS", 1)
    async with proxying() as proxy:
        world, watch = await start(name, platforms={name: {"proxy": proxy.url}})
        proxy.flowing.clear()
        # Sooner than the SDK or the supervisor would give up.
        await until(lambda: watch.state(f"{name} receiving") == "failing", seconds=25)
        await world.chat.say(world.user, "Hello")
        proxy.flowing.set()
        await world.chat.sees(world.user, "echo: Hello")
        await until(lambda: watch.state(f"{name} receiving") != "failing")
        await world.stop()


@slow
async def test_a_webhook_that_telegram_cannot_deliver_to(start, monkeypatch):
    monkeypatch.setattr(telegram, "WEBHOOK_CHECK_SECONDS", 0.05)
    hook = {"webhook_url": "https://bot.example", "webhook_secret": "s" * 16, "webhook_port": 0}
    world, watch = await start(platforms={"telegram": hook})
    world.chat.webhook |= {"pending_update_count": 2, "last_error_message": "SSL error"}
    await watch.fails("telegram receiving", "cannot deliver to the webhook: SSL error")
    await world.chat.sees(world.owner, "Not ready")
    world.chat.webhook["pending_update_count"] = 0
    await watch.recovers("telegram receiving")


@slow
@pytest.mark.parametrize("name", PLATFORMS)
async def test_a_platform_that_receives_and_refuses_every_reply(start, monkeypatch, name):
    world, watch = await start(name)

    def unavailable(*_, **__):
        raise web.HTTPServiceUnavailable

    with monkeypatch.context() as broken:
        broken.setattr(world.chat, "_send_message" if name == "telegram" else "_post", unavailable)
        await world.chat.say(world.user, "Hello")
        await watch.fails(f"{name} sending", f"Nothing can be sent on {name}", "HTTP 503")
        assert watch.state(f"{name} receiving") == "ok"
        queued = "SELECT 1 FROM outbox WHERE chat = ?"
        await until(lambda: world.query(queued, world.owner))
    await watch.recovers(f"{name} sending")


@pytest.mark.parametrize(
    ("outcomes", "fails"),
    [
        ([Unavailable("503")], True),
        ([Unavailable("503"), None], False),
        ([Permanent("blocked")], False),
        ([RetryAfter(30)], False),
        ([RetryAfter(3600)], True),
    ],
)
def test_which_sends_count_against_a_platform(monkeypatch, outcomes, fails):
    record = send_record.SendRecord()
    monkeypatch.setattr(send_record, "FAILING_SECONDS", 20)
    for number, error in enumerate(outcomes):
        with ExitStack() as stack:
            if error:
                stack.enter_context(pytest.raises(type(error)))
            stack.enter_context(record.attempt(Chat("telegram", str(number)), upload=False))
            if error:
                raise error
    assert not record.fault()
    monkeypatch.setattr(send_record, "FAILING_SECONDS", 0)
    assert bool(record.fault()) == fails


@slow
async def test_a_platform_that_keeps_reconnecting_shows(start, monkeypatch):
    monkeypatch.setattr(parts, "DROPS_TO_REPORT", 2)
    world, watch = await start()
    status = world.gateway.adapters.statuses["telegram"]
    for _ in range(2):
        world.chat.outage(3600)
        await until(lambda: status.state == "retrying")
        world.chat.outage(0)
        await until(lambda: status.state == "connected")
    assert (await watch.readyz())[1]["parts"]["telegram receiving"]["cause"] == "keeps reconnecting"


@slow
@pytest.mark.parametrize(
    ("status", "words"), [(503, "overloaded or down"), (401, "refused the key")]
)
async def test_a_model_that_fails_recovers_with_nobody_writing(start, status, words):
    world, watch = await start()
    world.model.answer = lambda body: status
    await world.chat.say(world.user, "Hello")
    await watch.fails("model", words)
    await world.chat.sees(world.owner, "Not ready")
    await world.idle()
    world.model.answer = follow_orders
    await watch.recovers("model")


@slow
async def test_a_model_that_goes_down_while_idle(start):
    world, watch = await start()
    await until(lambda: world.model.listings)
    assert not world.model.requests
    world.model.list_status, world.model.answer = 503, lambda body: 503
    await watch.fails("model", "overloaded or down")
    await world.chat.sees(world.owner, "Not ready")
    world.model.list_status, world.model.answer = 200, follow_orders
    await watch.recovers("model")


@slow
async def test_a_sandbox_that_breaks_while_idle(start, tmp_path_factory, monkeypatch):
    bwrap = Breakable(tmp_path_factory.mktemp("bin"), monkeypatch)
    world, watch = await start()
    bwrap.fail("bwrap: setting up uid map: Permission denied")
    await watch.fails("sandbox", "uid map")
    await world.chat.sees(world.owner, "STOPPED WORKING")
    bwrap.mend()
    await watch.recovers("sandbox", told="STOPPED WORKING")


@slow
async def test_a_network_gate_that_breaks_while_idle(start, monkeypatch):
    if trouble := await asyncio.to_thread(namespace.trouble):
        pytest.skip(trouble)
    world, watch = await start(terminal={"network": "ask"})
    with monkeypatch.context() as broken:
        broken.setattr(namespace, "SYSTEM_PATH", str(world.workspace))
        await watch.fails("network gate", "apt install")
        await world.chat.sees(world.owner, "network gate")
    await watch.recovers("network gate", told="network gate")


@slow
async def test_checkpoints_that_break_while_idle(start):
    world, watch = await start(checkpoints={"enabled": True})
    world.home.checkpoints.write_text("not a folder")
    await watch.fails("checkpoints", "cannot be undone", "gatehouse doctor")
    await world.chat.sees(world.owner, "Not ready")
    world.home.checkpoints.unlink()
    await watch.recovers("checkpoints")


@slow
async def test_each_loop_that_keeps_failing_is_named(home, gatehouse, monkeypatch):
    broken, keep_running = set(), tasks.Tasks.keep_running
    mended = asyncio.Event()

    def breaking(self, name, work, *more, vital=True):
        async def failing():
            if not mended.is_set():
                broken.add(name)
                raise RuntimeError("broken on purpose")
            await work()

        return keep_running(self, name, failing if vital else work, *more, vital=vital)

    monkeypatch.setattr(tasks.Tasks, "keep_running", breaking)
    async with make_world(home) as world:
        with lock.hold(lock.gateway_lock(home)):
            await world.start()
            watch = Watch(world, gatehouse, await signed_in(world))
            await until(lambda: len(world.gateway.tasks.problems()) == len(broken) > 10)
            await watch.fails(
                "loops", "The router", "The sender", "The scheduler", "gatehouse logs"
            )
            mended.set()
            monkeypatch.setattr(tasks, "STEADY_SECONDS", 0.5)
            await until(lambda: watch.state("loops") == "ok")


@slow
@pytest.mark.parametrize("loop", ["The sender", "The router"])
async def test_the_owners_hear_of_a_broken_loop_even_if_it_is_the_sender(start, monkeypatch, loop):
    keep_running = tasks.Tasks.keep_running

    async def failing():
        raise RuntimeError("broken on purpose")

    def breaking(self, name, work, *more, **options):
        return keep_running(self, name, failing if name == loop else work, *more, **options)

    monkeypatch.setattr(tasks.Tasks, "keep_running", breaking)
    world, _ = await start()
    await world.chat.sees(world.owner, f"{loop} keeps failing")


async def test_the_longest_stall_of_the_event_loop_is_a_metric(start):
    world, _ = await start()
    stalls = world.gateway.services.stalls
    stalls.longest = stalls.long_ones = 0
    asyncio.get_running_loop().call_soon(time.sleep, 0.25)
    await until(lambda: stalls.long_ones)
    async with aiohttp.request("GET", f"{world.gateway.http.url}/metrics") as response:
        text = await response.text()
    assert float(re.search(r"\ngatehouse_event_loop_longest_stall_seconds (\S+)", text)[1]) > 0.1


@slow
async def test_under_a_low_limit_on_files_chats_queue_and_all_are_answered(home):
    async with make_world(home, "telegram") as world:
        users = [world.chat.user(number) for number in range(100, 250)]
        world.configure(platforms={"telegram": {"allow_from": users}})
        await world.spawn(program=["prlimit", "--nofile=64:512", *GATEHOUSE])
        assert resource.prlimit(world.process.pid, resource.RLIMIT_NOFILE) == (512, 512)
        world.model.hold()
        for user in users:
            await world.chat.say(user, "Hello")
        await until(lambda: len(world.query("SELECT 1 FROM inbox")) == len(users))
        await until(lambda: world.model.held >= 128)
        assert (await world.cli("gateway", "status")).returncode == 0
        assert world.model.held == 128
        world.model.release()
        await world.idle()
        assert len(world.model.requests) == len(users)


@slow
async def test_with_no_files_left_errors_name_that_cause(home):
    async with make_world(home, "telegram") as world:
        await world.spawn()
        await world.chat.say(world.owner, "!echo $((6 * 7))")
        await world.chat.sees(world.owner, "42")
        await world.idle()
        before = resource.prlimit(world.process.pid, resource.RLIMIT_NOFILE)
        resource.prlimit(world.process.pid, resource.RLIMIT_NOFILE, (4, before[1]))
        assert "run out of open files" in (await world.cli("gateway", "status")).stdout
        resource.prlimit(world.process.pid, resource.RLIMIT_NOFILE, before)


@slow
async def test_a_model_call_without_a_descriptor_says_so(start):
    world, watch = await start()
    config = world.gateway.source.current
    await world.gateway.models.preload(config)
    model, before = world.gateway.models.main(config), resource.getrlimit(resource.RLIMIT_NOFILE)
    await model.complete("", [catalog.QUESTION])  # So that nothing is left to import.
    await world.model.stop()
    resource.setrlimit(resource.RLIMIT_NOFILE, (4, before[1]))
    try:
        assert watch.state("open files") == "failing"
        with pytest.raises(catalog.ModelError, match="run out of open files"):
            await model.complete("", [catalog.QUESTION])
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, before)
    assert watch.state("open files") == "ok" and not descriptors.shortage()


@pytest.mark.parametrize("name", ["*gateway.service", "*.system.service", "*.plist", "*.yaml"])
def test_each_service_file_raises_the_limit_on_files(name):
    text = "".join(path.read_text() for path in (ROOT / "deploy").glob(name))
    assert int(re.search(r"(?:LimitNOFILE|NumberOfFiles|nofile)\D+(\d+)", text)[1]) > 10_000
