"""The health routes. A sandboxed command can reach loopback, so the open ones give only states
and numbers. The rest takes a key that is kept in the home, where no sandbox sees."""

import asyncio
import hmac
import importlib
import secrets
import signal
from typing import TYPE_CHECKING

import msgspec
from aiohttp import web

from core.errors import GatehouseError
from gateway.foreground import SHARED
from gateway.services import restart
from gateway.services.health import snapshot

if TYPE_CHECKING:
    from gateway.app import Gateway


class Routes:
    def __init__(self, gateway: "Gateway") -> None:
        self._gateway = gateway
        self.key = secrets.token_hex(32)
        gateway.http.app.add_routes(
            [
                web.get("/healthz", self._alive),
                web.get("/readyz", self._ready),
                web.get("/metrics", self._metrics),
                web.post("/control/{verb:status|stop|restart}", self._control),
            ]
        )

    async def _alive(self, _: web.Request) -> web.Response:
        return web.json_response({"alive": True})

    async def _ready(self, _: web.Request) -> web.Response:
        health = await snapshot.take(self._gateway)
        platforms = {
            name: {"state": each.state, "last_round_trip": each.last_round_trip}
            for name, each in health.platforms.items()
        }
        body = {
            "ready": health.ready,
            "stopping": health.stopping,
            "database": "failing" if health.store_fault else "ok",
            "platforms": platforms,
        }
        return web.json_response(body, status=200 if health.ready else 503)

    async def _metrics(self, _: web.Request) -> web.Response:
        metrics = await asyncio.to_thread(
            importlib.import_module, "gateway.services.health.metrics"
        )
        body = metrics.render(await snapshot.take(self._gateway))
        kind = "text/plain; version=0.0.4; charset=utf-8"
        return web.Response(body=body, headers={"Content-Type": kind})

    async def _control(self, request: web.Request) -> web.Response:
        offered = request.headers.get("Authorization", "").encode(errors="replace")
        if not hmac.compare_digest(offered, f"Bearer {self.key}".encode()):
            raise web.HTTPUnauthorized(text="That is not this gateway's key.")
        gateway, verb = self._gateway, request.match_info["verb"]
        health = await snapshot.take(gateway)
        try:
            if verb == "stop":
                self._stop()
            elif verb == "restart":
                await restart.check(gateway)
                restart.begin(gateway)
        except GatehouseError as error:
            raise web.HTTPConflict(text=gateway.mask(str(error))) from error
        return web.Response(body=msgspec.json.encode(health), content_type="application/json")

    def _stop(self) -> None:
        home = self._gateway.source.home
        if not SHARED.get():
            restart.take(home)
            self._gateway.stop()
        elif home.path == home.root:
            signal.raise_signal(signal.SIGTERM)
        else:
            raise GatehouseError(
                "One process serves every profile, so they stop together. "
                "Run `gatehouse gateway stop` without --profile."
            )
