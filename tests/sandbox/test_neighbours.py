"""No socket, mount, link or permission of another program costs the sandbox."""

import os
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from approvals.actions import Kind
from core.home import Home
from sandbox.local import sockets
from tests.sandbox.driver import BOT_TOKEN, driving
from tests.support import ROOT, as_user, clean_env, need_root, program

CONNECT = """
import socket
for path in {!a}:
    try:
        socket.socket(socket.AF_UNIX).connect(path)
        print("reached")
    except OSError:
        print("closed")
"""
#: A gateway's first commands, in a process that a test has put somewhere awkward.
GATEWAY = """
import asyncio, sys
from approvals.actions import Kind
from core.home import Home
from sandbox.base import patience
from sandbox.local import confinement
from tests.sandbox.driver import driving

async def main():
    async with driving(Home.find()) as box:
        print(box.backends.description)
        for background in (False, True):
            print(await box.output(sys.argv[2], kind=Kind.CODE, background=background))
        print((await box.run(f"cat {Home.find().env}")).output)

patience.SECONDS = 0.2
if sys.argv[1] == "Landlock":
    confinement._try_bubblewrap = lambda _: "No user namespaces."
asyncio.run(main())
"""
#: Sockets, and over their folders a FUSE mount whose server has gone and some that never answer:
#: in the home, deep in a tool's folder, and elsewhere at the end of the home's links.
BAD_MOUNTS = """
import ctypes, os, socket
kept = []
os.symlink("../elsewhere mount/docs", os.path.expanduser("~/.near"))
os.symlink(".near", os.path.expanduser("~/.far"))
for name in ("gone", "silent", ".local/share/vault/open/silent", "../elsewhere"):
    os.makedirs(folder := os.path.expanduser(f"~/{name} mount"))
    kept.append(socket.socket(socket.AF_UNIX))
    kept[-1].bind(f"{folder}/sock")
    server = os.open("/dev/fuse", os.O_RDWR)
    options = f"fd={server},rootmode=40000,user_id=0,group_id=0".encode()
    assert not ctypes.CDLL(None).mount(b"test", folder.encode(), b"fuse", 0, options)
    if name == "gone":
        os.close(server)
"""


@pytest.fixture
def folder():
    """In the sandbox's sight, which /tmp is not."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as name:
        os.chmod(name, 0o755)
        yield Path(name)


@pytest.fixture
def listen():
    with ExitStack() as stack:

        def listen(path):
            server = stack.enter_context(socket.socket(socket.AF_UNIX))
            server.bind(str(path))
            server.listen()
            return str(path)

        yield listen


async def reach(box, *paths):
    return set((await box.output(CONNECT.format(list(paths)), kind=Kind.CODE)).split())


def first_commands(prefix, home, mechanism, path, before=""):
    argv = [*prefix, sys.executable, "-B", "-c", before + GATEWAY, mechanism]
    argv.append(CONNECT.format([path]))
    done = subprocess.run(
        argv, env=clean_env(home), cwd=ROOT, capture_output=True, text=True, timeout=250
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.splitlines()[:3] == [f"local, {mechanism}", "closed", "closed"]
    assert BOT_TOKEN not in done.stdout and str(home.env) in done.stdout


async def test_sockets_with_odd_names_are_hidden(home, folder, listen, mechanism):
    names = ["a b", "a /b", "line\nbreak", "return\r", "end\n", "\udcff", "--bind", "a\\040"]
    (folder / "a ").mkdir()
    paths = [listen(folder / name) for name in names]
    (folder / "link").symlink_to(folder)
    paths += [listen(folder / "link/through"), listen(f"{folder}//a /../dots")]
    async with driving(home) as box:
        assert await reach(box, *paths) == {"closed"}


async def test_names_that_no_longer_lead_to_a_socket_are_passed_over(home, folder, listen):
    program("bwrap")
    for name, target in (("dangling", "nowhere"), ("loop", "loop"), ("shell", "/bin/sh")):
        os.unlink(listen(folder / name))
        (folder / name).symlink_to(target)
    async with driving(home) as box:
        own = "import socket; socket.socket(socket.AF_UNIX).bind('own.sock')"
        await box.output(own, kind=Kind.CODE)


@pytest.mark.parametrize("becomes", [None, "nowhere/at/all", "/bin/sh", "/usr"])
async def test_a_socket_that_changes_while_being_hidden_costs_nothing(
    home, folder, listen, monkeypatch, becomes
):
    program("bwrap")
    steady, fickle = listen(folder / "steady"), folder / "fickle"
    if becomes:
        fickle.symlink_to(becomes)
    monkeypatch.setattr(sockets, "in_sight", lambda _: [steady, str(fickle)])
    async with driving(home) as box:
        assert await box.output("echo x >> runs; cat runs", background=True) == "x"
        assert await box.read("runs") == b"x\n"
        assert await box.child("cat", b"hello") == ("hello", "")
        assert await reach(box, steady) == {"closed"}


async def test_a_command_that_talks_like_bubblewrap_is_not_run_again(home):
    async with driving(home) as box:
        assert (await box.run('echo x >> runs; echo "bwrap: Can\'t mkdir"; exit 1')).status == 1
        assert await box.read("runs") == b"x\n"


async def test_more_sockets_than_can_be_covered_are_all_closed(
    home, folder, listen, mechanism, monkeypatch
):
    monkeypatch.setattr(sockets, "MAX_COVERED", 3)  # Tests that run meanwhile see these too.
    paths = [listen(folder / str(number)) for number in range(4)]
    async with driving(home) as box:
        assert await reach(box, *paths) == {"closed"}


@pytest.mark.slow
@pytest.mark.parametrize("mode", [0o711, 0o700], ids=oct)
def test_folders_that_only_root_may_list_cost_a_user_nothing(folder, listen, mechanism, mode):
    need_root()
    home = Home(folder / "homes/user/.gatehouse")
    home.create()
    for path in (home.path, home.path.parent):
        os.chown(path, 65534, 65534)
    (folder / "engine/inner").mkdir(parents=True)
    os.chmod(path := listen(folder / "engine/inner/sock"), 0o777)
    (folder / "homes").chmod(0o711)
    for name in ("engine", "engine/inner"):
        (folder / name).chmod(mode)
    first_commands(as_user(65534), home, mechanism, path)


@pytest.mark.slow
def test_mounts_that_are_dead_or_silent_cost_nothing(folder, listen, mechanism):
    need_root()
    if not os.path.exists("/dev/fuse"):
        pytest.skip("needs /dev/fuse")
    home = Home(folder / "user/.gatehouse")
    home.create()
    private = [program("unshare"), "--mount"]
    first_commands(private, home, mechanism, listen(folder / "sock"), before=BAD_MOUNTS)
