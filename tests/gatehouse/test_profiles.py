import json
import signal
import subprocess
import sys
from contextlib import AsyncExitStack

import pytest

from core.errors import GatehouseError
from gatehouse import homes
from gatehouse.commands import profile
from gatehouse.profiles import environment_for
from gateway.runtime import lock
from tests.harness import make_world
from tests.support import cli, until

RUN_ALL = ("gateway", "run", "--all-profiles")


def test_a_profile_has_settings_of_its_own_until_it_is_deleted(home):
    assert cli(home, "profile", "create", "work").returncode == 0
    work = home.named("work")
    assert work.path.stat().st_mode & 0o777 == 0o700
    assert cli(home, "--profile", "work", "config", "set", "timezone", "UTC").returncode == 0
    assert "UTC" in work.config.read_text() and not home.config.exists()
    listed = json.loads(cli(work, "profile", "list", "--json").stdout)
    assert [each["name"] for each in listed] == ["default", "work"]

    with lock.hold(lock.gateway_lock(work)):
        assert "Stop it first" in cli(home, "profile", "delete", "work", "--yes").stderr
    assert cli(home, "profile", "delete", "work", input="n\n").returncode == 1
    assert work.config.exists()
    assert cli(home, "profile", "delete", "work", "--yes").returncode == 0
    assert "no profile work" in cli(home, "-p", "work", "pairing", "list").stderr
    assert not work.path.exists()


@pytest.mark.parametrize("name", ["", "..", "../x", "a/b", "Work", "x\n", "default"])
def test_a_name_cannot_reach_another_folder(home, name):
    with pytest.raises(GatehouseError, match="cannot"):
        profile.delete.callback(name, yes=True)
    assert home.path.exists()


def test_the_entry_point_imports_nothing_by_itself():
    code = "import sys; old = {*sys.modules}; import gatehouse.cli; print(*{*sys.modules} - old)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert sorted(loaded.split()) == ["gatehouse", "gatehouse.cli"]


def test_a_shared_process_gives_its_settings_to_the_default_profile_alone(home):
    shared = {"PATH": "/bin", "HTTPS_PROXY": "x", "GATEHOUSE_WRITE_SAFE_ROOT": "/data"}
    own = ("OPENAI_API_KEY", "OPENAI_BASE_URL", "GATEWAY_ALLOW_ALL_USERS", "HERMES_YOLO_MODE")
    environ = shared | dict.fromkeys(own, "1")
    assert environment_for(home, environ).items() >= environ.items()
    work = home.named("work")
    assert environment_for(work, environ) == {**shared, "GATEHOUSE_HOME": str(work.path)}


@pytest.fixture
async def pair(home):
    """Makes two worlds on one platform: the default profile, and `second`."""
    async with AsyncExitStack() as stack:

        async def make(platform):
            work = home.named("second")
            homes.make(work)
            first = await stack.enter_async_context(make_world(home, platform))
            second = await stack.enter_async_context(make_world(work, platform))
            second.workspace.rmdir()
            second.workspace = home.path.parent / "second"
            second.chat.token = second.chat.token[:-4] + "work"
            second.configure(
                terminal={"cwd": str(second.workspace)},
                platforms={platform: second.chat.settings()},
            )
            stack.push_async_callback(first.stop)
            return first, second

        yield make


def logged(world):
    return (world.home.logs / "gateway.log").read_text()


@pytest.mark.slow
async def test_profiles_in_one_process_share_nothing_and_one_may_fail(home, pair):
    first, second = await pair("telegram")
    broken = home.named("broken")
    homes.make(broken)
    broken.config.write_text("approvals: {mode: never}\n")
    await first.spawn(*RUN_ALL, GATEHOUSE_YOLO_MODE="1")
    await until(lambda: "profile=broken" in first.output, lambda: first.output)

    job = first.job()
    await first.chat.say(first.owner, f"run: {job.command}")
    await first.chat.sees(first.owner, "exit 0")
    job, card = await second.ask()  # YOLO was for the default profile.
    await second.chat.press(second.owner, card, "once")
    await second.chat.sees(second.owner, "exit 0")
    assert job.runs == 1 and not first.query("SELECT 1 FROM requests")

    second.model.script(400)
    await second.chat.say(second.owner, "fail")
    await until(lambda: "turn ended early" in logged(second), lambda: first.output)

    second.configure(platforms={"telegram": {"token": first.chat.token}})
    await second.chat.sees(second.owner, "Profile default already uses this telegram account")

    assert await first.kill(signal.SIGTERM) == 0
    assert "turn ended early" not in logged(first)
    for world in (first, second):
        lines = [json.loads(line) for line in logged(world).splitlines()]
        assert {line.get("profile") for line in lines} == {world.home.profile}
        assert lines[-1]["event"] == "stopped"
        assert world.chat.token not in first.output


@pytest.mark.slow
async def test_a_restart_in_one_profile_leaves_the_other_connected(pair):
    first, second = await pair("telegram")
    await first.spawn(*RUN_ALL)
    await second.chat.say(second.owner, "/restart")
    await until(lambda: logged(second).count('"started"') == 2, lambda: first.output)
    await second.chat.say(second.owner, "again")
    await second.chat.sees(second.owner, "echo: again")
    assert logged(first).count('"started"') == 1


@pytest.mark.slow
async def test_a_discord_token_is_never_sent_to_another_profiles_address(pair):
    first, second = await pair("discord")
    await first.spawn(*RUN_ALL)
    await until(lambda: "reaches Discord at another address" in first.output)
    await first.chat.say(first.owner, "hello")
    await first.chat.sees(first.owner, "echo: hello")
    assert second.chat.connections == 0


def test_with_no_profile_running_the_process_ends_and_says_why(home):
    home.config.write_text("approvals: {mode: never}\n")
    result = cli(home, *RUN_ALL)
    assert result.returncode == 78 and "config.yaml:1" in result.stderr


def test_advice_about_a_profile_acts_on_that_profile(home):
    work = home.named("work")
    homes.make(work)
    assert (
        "`gatehouse --profile work setup`" in cli(home, "-p", "work", "doctor", "--offline").stdout
    )
    for each in (home, work):
        each.database.write_bytes(b"damaged" * 1000)
    assert "gatehouse --profile work restore" in cli(home, "-p", "work", "cron", "list").stderr
    assert "gatehouse restore" in cli(home, "cron", "list").stderr
