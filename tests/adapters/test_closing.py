"""An adapter that was closed opens no connection again."""

import pytest

from adapters.base import Unavailable
from core.replies import Reply
from tests.adapters.wire import wired


@pytest.mark.parametrize("platform", ["telegram", "discord", "slack", "whatsapp"])
async def test_a_late_send_is_left_for_the_next_adapter(platform):
    async with wired(platform) as wire:
        await wire.start()
        await wire.stop()
        await wire.adapter.close()
        with pytest.raises(Unavailable, match="closed"):
            await wire.send(Reply.plain("late"))
        assert not wire.server.messages
