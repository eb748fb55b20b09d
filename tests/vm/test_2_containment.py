"""The sandbox and its limits, for an ordinary user under the real units, beside Docker."""

import pytest

from tests.vm.inside import contained, under_unit

HOG = "python3 -c \"import time; held = b'x' * (400 << 20); time.sleep(300)\"; echo went on"
STORM = "for i in $(seq 200); do sleep 300 & done; wait; echo went on"


@pytest.fixture(autouse=True)
async def hardened(servers):
    await servers.install(sudo=False)


async def test_a_runaway_command_ends_at_its_limit_and_the_gateway_lives(guest, servers):
    async def scenario(server):
        pid, cgroup = await server.show("MainPID"), await server.show("ControlGroup")
        async with server.configured(max_memory_mb=100, max_processes=40):
            for script, limit in ((HOG, "max_memory_mb"), (STORM, "max_processes")):
                told = await server.script(script)
                assert limit in told and "went on" not in told, told
                await server.sees(limit)
        events = await guest.run(f"cat /sys/fs/cgroup{cgroup}/commands/memory.events")
        assert "oom_kill 0" not in events, "the kernel did not enforce it"
        await guest.until(f"grep 'populated 0' /sys/fs/cgroup{cgroup}/commands/cgroup.events")
        assert await server.show("MainPID") == pid

    await servers.each(scenario)


async def test_bubblewrap_holds(servers, stopped):
    await servers.each(lambda server: contained(server, "bubblewrap"))


async def test_every_limit_holds_by_cgroup(servers, stopped):
    async def scenario(server, chosen):
        passed, skipped = await under_unit(server, "tests/sandbox/test_limits.py", *chosen)
        assert passed and not skipped

    hogs = ("-k", "not Landlock and (a_hog or shared_memory)")
    await servers.each(scenario, (hogs, ("-k", "not Landlock", "-m", "not slow")))
