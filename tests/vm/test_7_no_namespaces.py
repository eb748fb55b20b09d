"""A machine that withholds user namespaces, so that bubblewrap cannot start."""

import pytest

from tests.vm.inside import contained

SWITCH = "kernel.unprivileged_userns_clone"


@pytest.fixture(scope="module", autouse=True)
async def withheld(guest, servers):
    await servers.install()
    await guest.run(f"sysctl {SWITCH}=0")
    yield
    await guest.run(f"sysctl {SWITCH}=1")


async def test_landlock_takes_over_and_the_owner_hears_how_to_mend_it(servers):
    async def scenario(server):
        told = await server.run("echo $((6 * 7))")
        assert "42" in told or "Not run" in told, told  # It may be the first to meet the loss.
        await server.cannot_read_the_token()
        await server.say("/status", "local, Landlock")
        notice = await server.sees(f"{SWITCH}=1")
        assert "Commands run in" not in notice.text, "it was told only when asked"

    await servers.each(scenario)
    assert "ermi" in await servers.system.script("docker ps")  # Permission, or not permitted.
    assert f"{SWITCH}=1" in await servers.user.shell("gatehouse doctor --offline", status=None)


async def test_landlock_holds(servers, stopped):
    await servers.each(lambda server: contained(server, "Landlock"))
