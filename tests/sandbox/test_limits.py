"""A runaway command is ended, and says at which limit. Every hog here is bounded.

Under a systemd unit with `Delegate=memory pids`, the same tests go through cgroups.
"""

import os
from functools import cache

import pytest

from approvals.actions import Kind, Place
from core.config.terminal import TerminalSettings
from sandbox.base.backend import LimitExceeded
from sandbox.local.limits import amounts, cgroups, limiter
from sandbox.local.limits.amounts import MB, Limits
from sandbox.local.limits.limited import Limited
from tests.sandbox.driver import driving
from tests.support import program, until

HOLD = "import time; held = b'x' * ({} << 20); time.sleep(80)"
MANY = "for i in $(seq 60); do sleep 80 & done; wait"
TINY = {"max_memory_mb": 100, "max_processes": 40, "max_temporary_mb": 2}


@pytest.fixture
async def box(home, mechanism):
    async with driving(home, TINY) as box:
        yield box


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "limit"),
    [
        (f'python3 -c "{HOLD.format(150)}"', "100 MB of memory (terminal.max_memory_mb)"),
        (f'for i in 1 2 3; do python3 -c "{HOLD.format(50)}" & done; wait', "100 MB of memory"),
        (MANY, "40 processes and threads (terminal.max_processes)"),
        ("head -c 3M /dev/urandom > $TMPDIR/big; sleep 80", "(terminal.max_temporary_mb)"),
        ("exec 5>$TMPDIR/a; rm $TMPDIR/a; head -c 3M /dev/urandom >&5; sleep 80", "2 MB of temp"),
    ],
    ids=["memory", "memory in parts", "processes", "temporary", "deleted but open"],
)
async def test_a_hog_is_stopped_and_others_go_on(box, command, limit):
    other = box.of("2")
    waiting = other.grant("until [ -e go ]; do sleep 0.05; done")
    bystander = await box.backends.launch(waiting, other.workspace, timeout=90)
    outcome = await box.run(f"echo began; {command}; echo went on")
    assert outcome.status and limit in outcome.limit and limit in outcome.text
    assert outcome.output.startswith("began") and "\nwent on" not in outcome.output
    (other.workspace.root / "go").touch()
    assert (await bystander.outcome()).text == "exit 0"
    assert (await box.run("true")).text == "exit 0"


async def test_code_the_host_and_outside_agents_are_limited_too(home):
    async with driving(home, TINY) as box:
        assert "memory" in (await box.run(HOLD.format(150), kind=Kind.CODE)).limit
        assert "processes" in (await box.run(MANY, place=Place.HOST)).limit
        with pytest.raises(LimitExceeded, match="processes"):
            await box.child(MANY)


@pytest.mark.slow
async def test_measuring_goes_on_after_any_fault_and_health_hears_of_it(home, monkeypatch):
    monkeypatch.setattr(limiter, "LONGEST_REST", 0.01)
    async with driving(home, TINY) as box:
        usual = box.backends.warnings
        grant = box.grant(f"until [ -e go ]; do sleep 0.05; done; {MANY}")
        with monkeypatch.context() as broken:
            broken.setattr(Limited, "excess", lambda *_: 1 / 0)
            running = await box.backends.launch(grant, box.workspace, timeout=90)
            (problem,) = await until(lambda: set(box.backends.warnings) - set(usual))
            assert "memory and processes keeps failing" in problem
        await until(lambda: box.backends.warnings == usual)
        (box.workspace.root / "go").touch()
        assert "40 processes" in (await running.outcome()).limit


async def test_one_huge_request_is_refused_outright(box):
    outcome = await box.run("held = b'x' * (1200 << 20)", kind=Kind.CODE)
    assert outcome.status and "100 MB of memory" in outcome.limit


async def test_reserved_addresses_and_shared_pages_are_not_held_against_a_command(box):
    code = """
import mmap, os, time
reserved = mmap.mmap(-1, 64 << 30, mmap.MAP_PRIVATE, prot=0)
held = b'x' * (40 << 20)
os.fork(), os.fork()
time.sleep(0.6)
"""
    assert (await box.run(code, kind=Kind.CODE)).text == "exit 0"


async def test_a_quick_command_cannot_leave_the_folder_overfull_and_older_files_stay(box):
    await box.output("echo kept > $TMPDIR/older; ln -s $PWD $TMPDIR/link")
    outcome = await box.run("echo mine > work; head -c 3M /dev/urandom > $TMPDIR/big")
    assert "temporary files" in outcome.limit
    assert await box.output("cat work $TMPDIR/older; [ ! -e $TMPDIR/big ]") == "mine\nkept"


async def test_a_runaways_folders_go_too_even_those_that_cannot_be_written(box):
    await box.output("mkdir -p $TMPDIR/older; echo kept > $TMPDIR/older/file")
    make = "mkdir -p older/new a/b; chmod 555 a; exec 5>a/b/big; chmod 555 a/b"
    outcome = await box.run(f"cd $TMPDIR; {make}; head -c 3M /dev/urandom >&5")
    assert "are removed" in outcome.limit and "Older" not in outcome.limit
    assert await box.output("cd $TMPDIR; [ ! -e a ] && find older") == "older\nolder/file"


async def test_it_is_said_when_older_files_take_the_room(box):
    await box.output("head -c 1800K /dev/urandom > $TMPDIR/older; sleep 0.02")
    outcome = await box.run("head -c 400K /dev/urandom > $TMPDIR/new")
    assert "Older files in $TMPDIR take 1 MB" in outcome.limit


@pytest.mark.slow
@pytest.mark.parametrize("mechanism", ["bubblewrap"], indirect=True)
async def test_files_in_shared_memory_count_once(box):
    mapped = """
import mmap, os, time
os.ftruncate(file := os.open('/dev/shm/a', os.O_RDWR | os.O_CREAT), 60 << 20)
held = mmap.mmap(file, 0)
for page in range(0, len(held), 4096): held[page] = 1
time.sleep(0.6)
"""
    assert (await box.run(mapped, kind=Kind.CODE)).text == "exit 0"
    outcome = await box.run("head -c 150M /dev/zero > /dev/shm/a; sleep 80")
    assert "100 MB of memory" in outcome.limit


async def test_a_server_that_shares_the_folder_is_not_blamed(box):
    grant = box.grant("exec >$TMPDIR/log; touch up; sleep 80")
    server = await box.backends.launch(grant, box.workspace, timeout=90)
    await until((box.workspace.root / "up").exists)
    assert (await box.run("head -c 3M /dev/urandom > $TMPDIR/big; sleep 80")).limit
    assert not server.ended.done()


async def test_a_folder_that_was_already_overfull_can_be_cleared(box):
    box.workspace.temporary.mkdir(parents=True)
    (box.workspace.temporary / "old").write_bytes(os.urandom(3 * MB))
    await box.run("true")
    assert (await box.run("rm $TMPDIR/old")).text == "exit 0"


async def test_zero_lifts_a_limit(home):
    async with driving(home, dict.fromkeys(TINY, 0)) as box:
        command = "head -c 3M /dev/urandom > $TMPDIR/big; ulimit -d; sleep 0.3"
        assert (await box.run(command)).text == "exit 0\nunlimited"


@pytest.mark.parametrize(
    ("file", "events", "told"),
    [
        ("memory.events", "max 9\noom 1\noom_kill 1\n", "100 MB of memory"),
        ("memory.events", "max 0\noom 0\noom_kill 1\n", "memory that commands share"),
        ("pids.events", "max 1\n", "40 processes"),
    ],
)
async def test_a_cgroups_events_name_the_limit(home, tmp_path, monkeypatch, file, events, told):
    """A plain folder stands in for the unit's cgroup, so this shows no enforcement."""
    (unit := tmp_path / "gatehouse.service").mkdir()
    (unit / "cgroup.procs").write_text(f"{os.getpid()}\n")
    (unit / "pids.max").write_text("4096\n")
    monkeypatch.setattr(cgroups, "_own", lambda: unit)
    monkeypatch.setattr(cgroups, "_is_delegated", lambda _: True)
    monkeypatch.setattr(cgroups, "_occupied", set())
    monkeypatch.setattr(cgroups, "for_commands", cache(cgroups.for_commands.__wrapped__))
    async with driving(home, TINY) as box:
        running = await box.backends.launch(box.grant("sleep 80"), box.workspace, timeout=90)
        assert (unit / "gateway/cgroup.procs").read_text() == str(os.getpid())
        assert (unit / "commands/pids.max").read_text() == str(4096 - cgroups.KEPT_TASKS)
        (own,) = filter(os.path.isdir, (unit / "commands").iterdir())
        held = [(own / name).read_text() for name in ("memory.max", "pids.max")]
        assert held == [str(100 * MB), "40"]
        (own / file).write_text(events)
        outcome = await running.outcome()
    assert outcome.status == 137 and told in outcome.limit


def test_the_defaults_leave_room_in_a_small_service_or_container(monkeypatch):
    caps = {"memory.max": 400 * MB, "pids.max": 1024}
    monkeypatch.setattr(cgroups, "own_limit", caps.get)
    limits = Limits.find(TerminalSettings())
    assert (limits.memory, limits.processes) == (300 * MB, 512)
    caps.update(dict.fromkeys(caps, 0))
    assert Limits.find(TerminalSettings()).processes == amounts.USUAL_PROCESSES


@pytest.mark.slow
async def test_runtimes_that_reserve_much_start_under_a_small_limit(home, monkeypatch):
    folders = [os.path.dirname(program(name)) for name in ("node", "java")]
    monkeypatch.setenv("PATH", ":".join([*folders, os.defpath]))
    async with driving(home, {"max_memory_mb": 512}) as box:
        await box.output("node -e 'new WebAssembly.Memory({initial: 1})'; java -version")
