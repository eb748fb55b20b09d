"""The one reading behind `gateway status`, the health routes, the metrics and the console."""

import asyncio
import os
import time
from collections.abc import Mapping
from dataclasses import dataclass

from agent.configured import ConfiguredAgent
from core.config.source import ConfigSource
from core.errors import StoreError
from core.store import Store
from gateway.delivery.registry import AdapterRegistry
from gateway.runtime.lifetime import Lifetime
from gateway.runtime.stalls import Stalls
from gateway.services.health import sql
from gateway.services.health.diagnostics import Diagnostics
from gateway.services.health.report import DATABASE, DISK, Counts, Health, Part, PlatformHealth


@dataclass
class Snapshots:
    store: Store
    source: ConfigSource
    lifetime: Lifetime
    adapters: AdapterRegistry
    agent: ConfiguredAgent
    diagnostics: Diagnostics
    stalls: Stalls
    network_bytes: Mapping[str, int]

    async def take(self) -> Health:
        counts, unread = Counts(), ""
        try:
            async with self.store.reading() as db:
                counts = await sql.counts(db, time.time())
        except StoreError as error:
            unread = str(error)
        parts = {part.name: part for part in self.diagnostics.parts.read()}
        if unread and parts[DATABASE].state == "ok":
            parts[DATABASE] = Part(DATABASE, "failing", "reads or writes fail", unread, time.time())
        return Health(
            pid=os.getpid(),
            uid=os.geteuid(),
            started_at=self.lifetime.started_at,
            stopping=self.lifetime.stopping.is_set(),
            tasks=len(asyncio.all_tasks()),
            model=self.source.mask(self.agent.model_name()),
            runs_in=self.diagnostics.runs_in,
            platforms=self._platforms(),
            counts=counts,
            store_fault=parts[DATABASE].detail or parts[DISK].detail,
            problems=[self.source.mask(problem) for problem in self.diagnostics.problems()],
            network_bytes=dict(self.network_bytes),
            parts=list(parts.values()),
            taken_at=time.time(),
            longest_stall=self.stalls.longest,
            long_stalls=self.stalls.long_ones,
        )

    def _platforms(self) -> dict[str, PlatformHealth]:
        since = time.time() - sql.RECENT_SECONDS
        # One that could not even be built has no status, and must not pass for healthy.
        missing = PlatformHealth("failed", None, "It could not be started: see `gatehouse logs`.")
        return dict.fromkeys(self.source.current.enabled_platforms(), missing) | {
            name: PlatformHealth(
                status.state,
                status.last_alive,
                status.problem,
                tuple(text for text, at in status.troubles.items() if at > since),
            )
            for name, status in self.adapters.statuses.items()
        }
