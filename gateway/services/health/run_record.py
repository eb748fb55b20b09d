"""Notes each run of the daemon, so that health can tell crashes from clean stops."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import structlog

from core.errors import StoreError
from core.store import Store
from gateway.services.health import sql


@asynccontextmanager
async def recorded(store: Store, started_at: float) -> AsyncIterator[None]:
    """A block that is left by an exception counts as a crash."""
    await store.write(sql.note_start, started_at)
    yield
    try:
        await store.write(sql.note_stop)
    except StoreError as error:
        structlog.get_logger().warning("this stop will count as a crash", error=str(error))
