import pytest

from sandbox.checkpoints import reading
from tests.checkpoints.support import Place


@pytest.fixture
def place(tmp_path):
    place = Place(tmp_path / "place")
    yield place
    place.engine.close()


@pytest.fixture
def settled(monkeypatch):
    """Files count as long untouched at once, so that their stamps are trusted."""
    monkeypatch.setattr(reading, "SETTLE_NS", 0)
