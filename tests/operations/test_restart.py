import asyncio
import os
import signal
import socket

import pytest

from gateway.runtime import notify
from tests.harness import make_world
from tests.support import GATEHOUSE, until

pytestmark = pytest.mark.slow


class Systemd:
    """The receiving end of the notify protocol."""

    def __init__(self, address):
        self.socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.socket.bind(address.replace("@", "\0"))
        self.heard = []
        self._loop = asyncio.get_running_loop()
        self._loop.add_reader(self.socket, lambda: self.heard.append(self.socket.recv(99).decode()))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._loop.remove_reader(self.socket)
        self.socket.close()


async def test_restart_comes_back_once_under_systemd_with_its_cards(home, tmp_path):
    address = f"@gatehouse-test-{os.getpid()}"
    async with make_world(home, "telegram", gateway={"drain_seconds": 20}) as world:
        with Systemd(address) as systemd:
            await world.spawn(NOTIFY_SOCKET=address, WATCHDOG_USEC="300000")
            await until(
                lambda: systemd.heard.count("WATCHDOG=1") > 2 and "READY=1" in systemd.heard
            )
            job, card = await world.ask()
            event = await world.chat.say(world.owner, "/restart", chat=world.chat.group)
            await world.chat.sees(world.chat.group, "has restarted")
            await world.chat.redeliver(event)
            await world.chat.press(world.owner, card, "once")
            await until(lambda: job.runs)
            await world.idle()
            assert world.chat.screen(world.chat.group).count("Restarting") == 1
            assert systemd.heard.count("READY=1") == 2 and "STOPPING=1" not in systemd.heard
            limits = [said.partition("=")[2] for said in systemd.heard if "_USEC" in said]
            assert limits == ["300000", "300000000", "300000"]  # A slow start is not a hang.

            second = await world.cli("gateway", "run")
            assert second.returncode == 1 and f"process {world.process.pid}" in second.stderr
            assert await world.kill(signal.SIGTERM) == 0
            await until(lambda: systemd.heard[-1] == "STOPPING=1")


async def test_a_stop_during_the_drain_outranks_the_restart(home):
    async with make_world(home, "telegram", gateway={"drain_seconds": 30}) as world:
        await world.spawn()
        world.model.hold()
        await world.chat.say(world.user, "hello")
        await until(lambda: world.model.held)
        await world.chat.say(world.owner, "/restart")
        await world.chat.sees(world.owner, "Restarting")
        world.process.send_signal(signal.SIGTERM)
        world.model.release()
        assert await world.process.wait() == 0


async def test_the_command_line_restarts_and_stops_a_gateway_in_a_terminal(home, gatehouse):
    async with make_world(home, "telegram") as world:
        await world.spawn()
        assert await gatehouse("gateway", "restart") == (
            0,
            "The gateway is receiving on telegram.\n",
        )
        assert world.query("SELECT stopped FROM daemon_runs ORDER BY id") == [(1,), (0,)]
        assert (await gatehouse("gateway", "stop"))[0] == 0
        assert await world.process.wait() == 0


async def test_only_an_owner_may_restart(world):
    await world.chat.say(world.user, "/restart")
    await world.chat.sees(world.user, "Only an owner")
    assert not world.gateway.lifetime.stopping.is_set()


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"approvals": {"timeout": "soon"}}, "timeout"),
        ({"terminal": {"cwd": "~/.gatehouse/work"}}, "terminal.cwd"),
        ({"platforms": {"api_server": {"enabled": True}}}, "API_SERVER_KEY"),
        ({"platforms": {"webhook": {"routes": {"ci": {"prompt": "hi"}}}}}, "secret"),
    ],
)
async def test_restart_is_refused_on_settings_that_would_not_start(
    world, gatehouse, settings, named
):
    world.configure(**settings)
    await world.chat.say(world.owner, "/restart")
    await world.chat.sees(world.owner, "would not come back")
    status, output = await gatehouse("gateway", "restart")
    assert status == 1 and named in output
    assert not world.gateway.lifetime.stopping.is_set()


async def test_notify_takes_a_path_and_outlives_a_missing_socket(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NOTIFY_SOCKET", "notify")
    notify.send("READY=1")
    with Systemd("notify") as systemd:
        notify.send("READY=1")
        assert await until(lambda: systemd.heard) == ["READY=1"]


@pytest.mark.parametrize(("flags", "status"), [((), 78), (("--launchd",), 0)])
async def test_bad_settings_end_in_the_status_that_stops_the_supervisor(
    home, gatehouse, flags, status
):
    home.config.write_text("approvals:\n  mdoe: off\n")
    ended, output = await gatehouse("gateway", "run", *flags)
    assert ended == status and "mdoe" in output


async def test_nohup_holds_across_a_restart_and_commands_do_not_inherit_it(home):
    detached = ("sh", "-c", 'trap "" HUP INT QUIT; exec "$@"', "sh", *GATEHOUSE)
    async with make_world(home, "telegram") as world:
        await world.spawn(program=detached)
        await world.chat.say(world.owner, "/restart")
        await world.chat.sees(world.owner, "has restarted")
        world.process.send_signal(signal.SIGHUP)
        await world.chat.say(world.owner, "!trap -p HUP INT QUIT; echo that is all")
        said = await world.chat.sees(world.owner, "that is all")
        assert "SIG" not in said.text and "stopped" not in world.output.rpartition("started")[2]
        assert await world.kill(signal.SIGTERM) == 0


async def test_a_hang_up_stops_a_gateway_in_good_order(home):
    async with make_world(home, "telegram") as world:
        await world.spawn()
        assert await world.kill(signal.SIGHUP) == 0
