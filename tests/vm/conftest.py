"""Scenarios on a real machine. docs/testing-in-a-vm.md says how to run them and add one."""

import os
from contextlib import AsyncExitStack

import pytest

from tests.conftest import pytest_runtest_makereport
from tests.vm import images
from tests.vm.guest import Guest
from tests.vm.servers import UNIT, Server, Servers

__all__ = ["pytest_runtest_makereport"]

#: Undoes an earlier run on a guest that was kept, and unpacks this checkout.
AFRESH = """
set -e
systemctl disable --now gatehouse-gateway 2>/dev/null || :
loginctl disable-linger admin plain
systemctl stop user-1000.slice user-1001.slice
docker ps -aq | xargs -r docker rm -f
rm -rf /etc/systemd/system/gatehouse-* /home/*/{*,.gatehouse,.config,.local} /srv/checks
(cd /srv/gatehouse/lib/python3*/site-packages
 cut -sd/ -f1 gatehouse_gateway-*/RECORD 2>/dev/null | grep -vxF .. | sort -u | xargs rm -rf)
tar -C / -x
sync
"""


@pytest.fixture(scope="session")
async def guest(tmp_path_factory):
    built = images.build()
    guest = Guest(built, keep=bool(os.environ.get("GATEHOUSE_VM_KEEP")))
    try:
        checkout = images.pack(built, tmp_path_factory.mktemp("checkout"))
        await guest.start()
        await guest.run(AFRESH, input=checkout.read_bytes())
        yield guest
    finally:
        await guest.close()


@pytest.fixture(scope="session")
async def servers(guest):
    """Two gateways that are not yet installed. Scenarios run on both at once."""
    async with AsyncExitStack() as stack:
        yield Servers(
            await stack.enter_async_context(Server(guest, "plain", 9100, system=False)),
            await stack.enter_async_context(Server(guest, "admin", 9200, system=True)),
        )


@pytest.fixture
async def stopped(servers):
    """For a test that needs no running gateway. Even an idle one costs the emulator dearly."""
    for server in (servers.user, servers.system):
        if server.sudo is not None:
            await server.systemctl(f"stop {UNIT}")


def pytest_collection_modifyitems(items):
    """A start costs a minute, so nothing that needs a gateway comes after `stopped`."""
    items.sort(key=lambda item: "stopped" in item.fixturenames)
