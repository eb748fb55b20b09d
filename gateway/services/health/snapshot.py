"""The one reading behind `gateway status`, the health routes, the metrics and the console."""

import asyncio
import os
import shutil
import time
from collections.abc import Mapping

from agent.configured import ConfiguredAgent
from core.config.source import ConfigSource
from core.database import explained
from core.errors import StoreError
from core.store import Store
from gateway.delivery.registry import AdapterRegistry
from gateway.runtime.lifetime import Lifetime
from gateway.services.health import sql
from gateway.services.health.diagnostics import Diagnostics
from gateway.services.health.report import Counts, Health, PlatformHealth

#: With less room than this, reads still work but the next commit may not.
MIN_FREE_BYTES = 2**20


class Snapshots:
    def __init__(
        self,
        store: Store,
        source: ConfigSource,
        lifetime: Lifetime,
        adapters: AdapterRegistry,
        agent: ConfiguredAgent,
        diagnostics: Diagnostics,
        network_bytes: Mapping[str, int],
    ) -> None:
        self._network_bytes = network_bytes
        self._store, self._source, self._lifetime = store, source, lifetime
        self._adapters, self._agent, self._diagnostics = adapters, agent, diagnostics

    async def take(self) -> Health:
        home, counts, fault = self._source.home, Counts(), ""
        try:
            async with self._store.reading() as db:
                counts = await sql.counts(db, time.time())
            with explained(home.database):
                if shutil.disk_usage(home.path).free < MIN_FREE_BYTES:
                    fault = f"The disk that holds {home.path} is full. Free some space."
        except StoreError as error:
            fault = str(error)
        since = time.time() - sql.RECENT_SECONDS
        # One that could not even be built has no status, and must not pass for healthy.
        missing = PlatformHealth("failed", None, "It could not be started: see `gatehouse logs`.")
        platforms = dict.fromkeys(self._source.current.enabled_platforms(), missing) | {
            name: PlatformHealth(
                status.state,
                status.last_alive,
                status.problem,
                tuple(text for text, at in status.troubles.items() if at > since),
            )
            for name, status in self._adapters.statuses.items()
        }
        return Health(
            pid=os.getpid(),
            uid=os.geteuid(),
            started_at=self._lifetime.started_at,
            stopping=self._lifetime.stopping.is_set(),
            tasks=len(asyncio.all_tasks()),
            model=self._source.mask(self._agent.model_name()),
            runs_in=self._diagnostics.runs_in,
            platforms=platforms,
            counts=counts,
            store_fault=fault,
            problems=[self._source.mask(problem) for problem in self._diagnostics.problems()],
            network_bytes=dict(self._network_bytes),
        )
