import asyncio

import pytest

from tests.sandbox.contract import BackendContract


class Local(BackendContract):
    async def check_cleaned_up(self, box):
        beats = box.workspace.root / "beats"
        size = beats.stat().st_size
        await asyncio.sleep(0.3)
        assert beats.stat().st_size == size


class TestSandbox(Local):
    @pytest.fixture
    def terminal(self, mechanism):
        return {"sandbox": "required"}


class TestNoSandbox(Local):
    mounts_files = False

    @pytest.fixture
    def terminal(self):
        return {"sandbox": "off"}
