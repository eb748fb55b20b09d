"""A machine that withholds user namespaces, so that bubblewrap cannot start."""

import pytest

from tests.vm.guest import NEWER, STOCK
from tests.vm.inside import contained

SWITCH = "kernel.unprivileged_userns_clone"


@pytest.fixture
async def withhold(guest, servers):
    async def withhold(kernel):
        await servers.install()
        await guest.use(kernel)
        await guest.run(f"sysctl {SWITCH}=0")

    yield withhold
    await guest.run(f"sysctl {SWITCH}=1")


async def test_landlock_takes_over_and_the_owner_hears_how_to_mend_it(servers, withhold):
    await withhold(STOCK)

    async def scenario(server):
        await server.cannot_read_the_token()
        await server.say("/status", "local, Landlock")
        notice = await server.sees(f"{SWITCH}=1")
        assert "Commands run in" not in notice.text, "it was told only when asked"

    await servers.each(scenario)
    assert "ermi" in await servers.system.script("docker ps")  # Permission, or not permitted.
    assert f"{SWITCH}=1" in await servers.user.shell("gatehouse doctor --offline", status=None)


@pytest.mark.parametrize("kernel", [STOCK, NEWER])
async def test_landlock_holds(servers, withhold, kernel):
    await withhold(kernel)
    await servers.each(lambda server: contained(server, "Landlock"))
