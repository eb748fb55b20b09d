"""Applies `gateway.retention_days` at the start, after an edit of it, and every hour."""

import time
from typing import TYPE_CHECKING

import structlog

from core.wakeup import Wakeup
from gateway.runtime.tasks import retry_on_store_error

if TYPE_CHECKING:
    from gateway.app import Gateway

log = structlog.get_logger()
_EVERY_SECONDS = 3600


async def install(gateway: "Gateway") -> None:
    wakeup, applied = Wakeup(), 0.0

    async def keep_pruning() -> None:
        nonlocal applied
        while True:
            if applied := gateway.source.current.gateway.retention_days:
                from gateway.services.retention import prune

                if rows := await prune(gateway.store, applied, time.time()):
                    log.info("deleted old rows", rows=rows, retention_days=applied)
            await wakeup.sleep(_EVERY_SECONDS if applied else None)

    async def follow() -> None:
        if gateway.source.current.gateway.retention_days != applied:
            wakeup.ring()

    gateway.changes.followers.append(follow)
    gateway.tasks.spawn(retry_on_store_error(keep_pruning))
