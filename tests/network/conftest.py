import pytest

from approvals import connection_gate
from tests.network.chatting import gated_world
from tests.network.judge import behind_gate
from tests.network.lab import isolated


@pytest.fixture
def namespaces(tmp_path_factory):
    with isolated(tmp_path_factory.mktemp("lab")) as lab:
        yield lab


@pytest.fixture
async def lab(namespaces):
    async with namespaces.serving():
        yield namespaces


@pytest.fixture
async def box(lab, home):
    """Behind the gate, with shop.test listed."""
    async with behind_gate(home, "shop.test") as box:
        yield box


@pytest.fixture
async def world(lab, home, monkeypatch):
    monkeypatch.setattr(connection_gate, "GATHER_SECONDS", 0.01)
    monkeypatch.setattr(connection_gate, "RECORD_SECONDS", 3600)  # The machine may be loaded.
    async with gated_world(home) as world:
        await world.start()
        yield world
