"""The one reading behind `gateway status`, the health routes, the metrics and the console."""

import asyncio
import os
import shutil
import time
from typing import TYPE_CHECKING

from core.database import explained
from core.errors import StoreError
from gateway.services.health import sql
from gateway.services.health.report import Counts, Health, PlatformHealth

if TYPE_CHECKING:
    from gateway.app import Gateway

#: With less room than this, reads still work but the next commit may not.
MIN_FREE_BYTES = 2**20


async def take(gateway: "Gateway") -> Health:
    home, counts, fault = gateway.source.home, Counts(), ""
    try:
        async with gateway.store.reading() as db:
            counts = await sql.counts(db, time.time())
        with explained(home.database):
            if shutil.disk_usage(home.path).free < MIN_FREE_BYTES:
                fault = f"The disk that holds {home.path} is full. Free some space."
    except StoreError as error:
        fault = str(error)
    since = time.time() - sql.RECENT_SECONDS
    # One that could not even be built has no link, and must not pass for healthy.
    missing = PlatformHealth("failed", None, "It could not be started: see `gatehouse logs`.")
    platforms = dict.fromkeys(gateway.source.current.enabled_platforms(), missing) | {
        name: PlatformHealth(
            link.state,
            link.last_alive,
            link.problem,
            tuple(text for text, at in link.troubles.items() if at > since),
        )
        for name, link in gateway.platforms.links.items()
        if link.settings
    }
    return Health(
        pid=os.getpid(),
        uid=os.geteuid(),
        started_at=gateway.started_at,
        stopping=gateway.stopping.is_set(),
        tasks=len(asyncio.all_tasks()),
        model=gateway.mask(gateway.model_name()),
        runs_in=gateway.backends.description,
        platforms=platforms,
        counts=counts,
        store_fault=fault,
        problems=[gateway.mask(problem) for problem in gateway.problems()],
    )
