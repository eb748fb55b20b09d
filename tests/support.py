"""Small helpers that any test may use."""

import asyncio
import fcntl
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
from aiohttp import web

ROOT = Path(__file__).parent.parent
GATEHOUSE = [sys.executable, "-m", "gatehouse"]


async def until(condition, describe=lambda: "", seconds=120):
    """Wait for a condition and return its value. The deadline only ends a test that has failed."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting: {describe()}"
        await asyncio.sleep(0.01)
    return value


def is_locked(path):
    """Whether a process that `flock PATH ...` started still lives, in whatever sandbox."""
    with path.open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def detached(name):
    """A command that leaves its session, and holds the lock NAME for 100 s. NAME.up says so."""
    return f"(setsid flock {name} sh -c 'touch {name}.up; sleep 100' &)"


async def released(path):
    """Wait for the end of what `detached` started, for less long than it would live."""
    await until(lambda: not is_locked(path), lambda: f"{path} is still held", seconds=60)


async def serve(app):
    """Serve an aiohttp application on loopback. Returns its runner and its URL."""
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1, handler_cancellation=True)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, backlog=1024).start()
    return runner, f"http://127.0.0.1:{runner.addresses[0][1]}"


def clean_env(home, **more):
    """An environment with no key or endpoint but those given. `home` is a `core.home.Home`."""
    return {
        "PATH": os.defpath,
        "HOME": str(home.path.parent),
        "GATEHOUSE_HOME": str(home.path),
        "LANG": "C.UTF-8",
        "PYTHONPATH": str(ROOT),
        **more,
    }


def cli(home, *args, input="", **env):
    """Run the real program to its end."""
    return subprocess.run(
        [*GATEHOUSE, *args],
        env=clean_env(home, **env),
        cwd=home.path.parent,
        input=input,
        capture_output=True,
        text=True,
        timeout=200,
    )


def program(name):
    """The path of an optional program, which `.ci/install.d` puts in `.tools/bin`; or a skip."""
    path = os.pathsep.join([str(ROOT / ".tools/bin"), os.environ["PATH"], "/usr/sbin"])
    return shutil.which(name, path=path) or pytest.skip(f"{name} is not installed")


def need_root():
    if os.geteuid():
        pytest.skip("needs root")


def as_user(uid):
    """Words that run the rest as this user, who reaches the checkout even in a closed folder."""
    become = ["setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups"]
    needed = sorted({Path(path).resolve() for path in (ROOT, sys.prefix, sys.base_prefix)})
    closed = {up for path in needed for up in (path, *path.parents) if not up.stat().st_mode & 1}
    if not closed:
        return become
    words = [program("bwrap"), "--dev-bind", "/", "/", "--cap-add", "ALL"]
    for folder in sorted(closed):
        words += ["--tmpfs", folder]
    for path in needed:
        for inner in path.iterdir() if path in closed else [path]:
            words += ["--dir", inner.parent, "--ro-bind-try", inner, inner]
    return [*words, *become]
