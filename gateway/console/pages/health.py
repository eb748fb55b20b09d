"""How the gateway is doing."""

import time

from aiohttp import web

from agent import usage
from gateway import doctor
from gateway.console.visit import Visit
from gateway.cron import status
from gateway.health import snapshot

_WORST_FIRST = ("failure", "warning", "ok")


async def _page(visit: Visit) -> web.Response:
    gateway = visit.gateway
    return await visit.show(
        "health",
        health=await snapshot.take(gateway),
        sandbox_warnings=gateway.machine.warnings,
        jobs=await gateway.store.scan(status.statuses, visit.config),
        usage=await gateway.store.scan(usage.everyone_today, time.time()),
    )


async def _doctor(visit: Visit) -> web.Response:
    """Offline, so that opening a page costs no call to a model or a platform."""
    checks = await doctor.examine(visit.gateway.source.home, offline=True)
    checks.sort(key=lambda check: _WORST_FIRST.index(check.state))
    return await visit.show("doctor", checks=checks)


ROUTES = {"GET health": _page, "GET doctor": _doctor}
