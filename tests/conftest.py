import gc
import os
import signal
import sys

import pytest
from hypothesis import settings

from core.home import Home
from core.store import Store

# Every worker collects every test. Compiling them anew, and sweeping the SDKs' many objects for
# garbage again and again, is a large part of a run.
sys.dont_write_bytecode = False
gc.set_threshold(50_000)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")
IN_CI = bool(os.environ.get("CI"))
collect_ignore = ["vm"]  # `make test-vm` runs those.

# Under `nohup` or a script's `&` these come ignored, and every child would inherit that.
for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
    if signal.getsignal(number) is signal.SIG_IGN:
        signal.signal(number, lambda *_: None)


def pytest_collection_finish():
    gc.freeze()


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Every test gets a temporary home, and none of the machine's keys or endpoints."""
    for name in set(os.environ) - {"PATH", "PYTEST_CURRENT_TEST"}:
        monkeypatch.delenv(name)
    home = Home(tmp_path / ".gatehouse")
    home.create()
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("GATEHOUSE_HOME", str(home.path))
    monkeypatch.setenv("LANG", "C.UTF-8")
    return home


@pytest.fixture
async def store(home):
    store = Store(home)
    yield store
    await store.close()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if IN_CI and report.skipped:
        report.outcome = "failed"
        report.longrepr = f"a skip is a failure in CI: {report.longrepr}"
    return report


@pytest.fixture
async def world(home):
    """A gateway in this process, on Telegram."""
    from tests.harness import make_world

    async with make_world(home, "telegram") as world:
        await world.start()
        yield world
