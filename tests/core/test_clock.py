import asyncio

import pytest

from core.clock import Clock


async def test_a_limit_waits_out_every_overlapping_pause_and_then_runs_out():
    clock, outlasted = Clock(), False
    with pytest.raises(TimeoutError):
        async with clock.limit(0.01):
            with clock.paused():
                with clock.paused():
                    stood_at = clock.now()
                await asyncio.sleep(0.05)  # Longer than the limit.
                outlasted = clock.now() == stood_at
            await asyncio.Event().wait()
    assert outlasted and not clock.is_paused
