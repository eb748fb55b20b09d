import asyncio

import pytest
import structlog
from click.testing import CliRunner

from core.errors import GatehouseError
from gatehouse.program import cli
from gatehouse.service import systemd
from gateway.runtime import lock
from tests.harness import make_world
from tests.standins.supervisors import Supervisors
from tests.support import ROOT, until


@pytest.fixture(autouse=True)
def supervisors(home, tmp_path, monkeypatch):
    """No test here can reach the machine's own service manager."""
    units = tmp_path / ".config/systemd/user"
    standin = Supervisors(tmp_path / "bin", units, HOME=str(tmp_path), PYTHONPATH=str(ROOT))
    monkeypatch.setenv("PATH", standin.path)
    monkeypatch.setattr(systemd, "SYSTEM_UNITS", tmp_path / "system-units")
    yield standin
    standin.close()


@pytest.fixture
def gatehouse():
    """Run a command in this process, which is quick. Returns its status and its output."""

    async def run(*args, input=""):
        done = await asyncio.to_thread(CliRunner().invoke, cli, args, input)
        if isinstance(done.exception, GatehouseError):
            return done.exception.exit_status, f"{done.output}{done.exception}"
        if not isinstance(done.exception, SystemExit | None):
            raise done.exception
        return done.exit_code, done.output

    before = structlog.get_config()
    # Its default writes to standard output, where it would mix with the command's.
    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())
    yield run
    structlog.configure(**before)


@pytest.fixture
async def world(home):
    """A gateway in this process that holds its lock, as the daemon does."""
    async with make_world(home, "telegram") as world:
        with lock.hold(lock.gateway_lock(home)):
            await world.start()
            await until(
                lambda: world.gateway.platforms.runners["telegram"].status.state == "connected"
            )
            yield world
