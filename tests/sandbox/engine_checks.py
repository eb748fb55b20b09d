"""The docker backend against a real engine. `make test-vm` runs it, as an ordinary user."""

import os

import pytest

from tests.sandbox.driver import driving
from tests.sandbox.remote_contract import RemoteContract

ME = f"{os.getuid()}:{os.getgid()}"
OWNERS = "sandboxes/docker/owners/workspace"


class TestEngine(RemoteContract):
    @pytest.fixture
    def terminal(self):
        return {"backend": "docker", "docker_image": "busybox:local", "docker_network": False}

    async def test_the_engine_enforces_the_hardening_and_the_limits(self, box):
        status = await box.output("cat /proc/self/status")
        assert "NoNewPrivs:\t1" in status and "CapEff:\t0000000000000000" in status
        assert "eth0" not in await box.output("ls /sys/class/net")
        limits = await box.output("cd /sys/fs/cgroup; cat pids.max memory.max cpu.max")
        assert limits.split() == ["256", str(5 << 30), "100000", "100000"]
        assert (await box.run("cp /bin/busybox /var/tmp/ls && /var/tmp/ls")).status == 126
        await box.output("cp /bin/busybox /tmp/ls && /tmp/ls")

    async def test_what_root_made_becomes_the_persons(self, home, terminal):
        async with driving(home, {**terminal, "docker_extra_args": ["--user", "0"]}) as box:
            assert "CapEff:\t00000000000000cb" in await box.output("cat /proc/self/status")
            await box.output("mkdir -m 700 old ~/old; touch old/file")
        assert (home.path / OWNERS / "old").stat().st_uid == 0
        async with driving(home, terminal) as box:
            await box.output("touch old/file ~/old/file")
        assert (home.path / OWNERS / "old/file").stat().st_uid == os.getuid()

    async def test_a_container_that_keeps_nothing_is_as_usable(self, home, terminal):
        async with driving(home, {**terminal, "container_persistent": False}) as box:
            assert await box.output("touch a ~/b; stat -c %u:%g a; whoami") == f"{ME}\ngatehouse"
