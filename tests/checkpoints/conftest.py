import pytest

from sandbox.checkpoints import reading
from tests.checkpoints.chatting import ON
from tests.checkpoints.mistakes import PROJECT
from tests.checkpoints.support import Place, fill, tree
from tests.harness import make_world


@pytest.fixture
def place(tmp_path):
    place = Place(tmp_path / "place")
    yield place
    place.engine.close()


@pytest.fixture
def settled(monkeypatch):
    """Files count as long untouched at once, so that their stamps are trusted."""
    monkeypatch.setattr(reading, "SETTLE_NS", 0)


@pytest.fixture
async def world(home):
    async with make_world(home, "telegram", **ON) as world:
        fill(world.workspace, PROJECT)
        world.before = tree(world.workspace)
        yield world
