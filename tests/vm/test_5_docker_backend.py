"""The docker backend, with Debian's own engine."""

import pytest

from tests.vm.inside import under_unit


@pytest.fixture
async def server(guest, servers):
    """The one whose user may use Docker."""
    await servers.system.install()
    await guest.run("docker import /opt/busybox.tar busybox:local")
    return servers.system


async def test_a_real_engine_keeps_every_promise_of_a_backend(guest, server, stopped):
    listing = "docker ps --all --quiet --filter label=gatehouse.home"
    before = await guest.run(listing)
    folder = f"--basetemp={server.home}/checks"  # The engine cannot see the unit's private /tmp.
    passed, skipped = await under_unit(server, "tests/sandbox/engine_checks.py", folder)
    assert "test_the_engine_enforces_the_hardening_and_the_limits" in passed and not skipped
    assert await guest.run(listing) == before


async def test_the_person_can_edit_and_delete_what_a_build_made_in_their_folder(server):
    await server.shell("mkdir -p project; echo from the person >project/source")
    docker = {"backend": "docker", "docker_image": "busybox:local", "network": True}
    async with server.configured(**docker, cwd="~/project"):
        await server.say("/status", f"Files are in: {server.home}/project")
        build = "cp /bin/busybox /tmp/cat; mkdir -m 700 out; /tmp/cat source | tee out/made"
        assert "from the person" in await server.script(build)
        await server.shell("echo more >>project/out/made && rm -r project/out")
        assert "exit 0" in await server.tap(await server.card("test -e /.dockerenv"))
