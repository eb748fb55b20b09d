"""How the gateway is doing."""

import time

from aiohttp import web

from agent import usage
from gateway.services.console.page_request import PageRequest
from gateway.services.cron import status
from gateway.services.health import snapshot

_WORST_FIRST = ("failure", "warning", "ok")


async def _page(visit: PageRequest) -> web.Response:
    gateway = visit.gateway
    return await visit.show(
        "health",
        health=await snapshot.take(gateway),
        sandbox_warnings=gateway.backends.warnings,
        jobs=await gateway.store.scan(status.statuses, visit.config),
        usage=await gateway.store.scan(usage.everyone_today, time.time()),
    )


async def _doctor(visit: PageRequest) -> web.Response:
    at, checks = await visit.site.examination.findings()
    checks = sorted(checks, key=lambda check: _WORST_FIRST.index(check.state))
    return await visit.show("doctor", checks=checks, at=at)


async def _examine(visit: PageRequest) -> web.Response:
    visit.site.examination.forget()
    await visit.site.examination.findings()
    return visit.tell()


ROUTES = {"GET health": _page, "GET doctor": _doctor, "POST examine": _examine}
