import pytest

from tests.relays.support import Service, relaying


@pytest.fixture
async def service(tmp_path):
    async with Service(tmp_path) as service:
        yield service


@pytest.fixture
async def box(home, service):
    """A whole gateway, whose commands are run as an owner's."""
    async with relaying(home, service) as box:
        yield box
