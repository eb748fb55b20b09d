"""How the gateway is doing."""

import time

from aiohttp import web

from agent import usage
from core.errors import StoreError
from core.store import Store
from gateway.services.console import names
from gateway.services.console.doctor_cache import DoctorCache
from gateway.services.console.page_request import Handler, PageRequest
from gateway.services.cron import status
from gateway.services.health.snapshot import Snapshots

_WORST_FIRST = ("failure", "warning", "ok")


class HealthPage:
    name = "health"

    def __init__(self, store: Store, snapshots: Snapshots, doctor_cache: DoctorCache) -> None:
        self._store, self._snapshots = store, snapshots
        self._doctor_cache = doctor_cache

    def routes(self) -> dict[str, Handler]:
        return {"GET health": self._page, "GET doctor": self._doctor, "POST examine": self._examine}

    async def _page(self, request: PageRequest) -> web.Response:
        now = time.time()
        try:
            jobs = await self._store.scan(status.statuses, request.config)
            use = await self._store.scan(usage.everyone_today, now)
            labels = await self._store.scan(names.labels, use)
        except StoreError:  # This page is where that is explained.
            jobs, use, labels = None, None, {}
        health = await self._snapshots.take()
        return await request.show(
            "health", health=health, jobs=jobs, usage=use, labels=labels, day=usage.day_of(now)
        )

    async def _doctor(self, request: PageRequest) -> web.Response:
        at, checks = await self._doctor_cache.findings()
        checks = sorted(checks, key=lambda check: _WORST_FIRST.index(check.state))
        return await request.show("doctor", checks=checks, at=at)

    async def _examine(self, request: PageRequest) -> web.Response:
        self._doctor_cache.forget()
        await self._doctor_cache.findings()
        return request.tell()
