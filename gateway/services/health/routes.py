"""The health routes. A sandboxed command can reach loopback, so the open ones give only states
and numbers. The rest takes a key that is kept in the home, where no sandbox sees."""

import asyncio
import hmac
import importlib
import secrets
import signal
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import msgspec
from aiohttp import web

from core.config.source import ConfigSource
from core.database import explained
from core.errors import GatehouseError
from core.textfiles import write_atomically
from gateway.runtime.lifetime import SHARED, Lifetime
from gateway.services import restart
from gateway.services.health import client
from gateway.services.health.snapshot import Snapshots
from gateway.services.restart import Restart


class HealthRoutes:
    def __init__(
        self, source: ConfigSource, lifetime: Lifetime, snapshots: Snapshots, restart: Restart
    ) -> None:
        self._source, self._lifetime, self._snapshots = source, lifetime, snapshots
        self._restart = restart
        self._key = secrets.token_hex(32)

    def table(self) -> list[web.RouteDef]:
        return [
            web.get("/healthz", self._alive),
            web.get("/readyz", self._ready),
            web.get("/metrics", self._metrics),
            web.post("/control/{verb:status|stop|restart}", self._control),
        ]

    @asynccontextmanager
    async def key_in_home(self) -> AsyncIterator[None]:
        """For the command line, which reads it there."""
        file = client.key_file(self._source.home)
        with explained(file):
            await asyncio.to_thread(write_atomically, file, self._key.encode())
        try:
            yield
        finally:
            file.unlink(missing_ok=True)

    async def _alive(self, _: web.Request) -> web.Response:
        return web.json_response({"alive": True})

    async def _ready(self, _: web.Request) -> web.Response:
        health = await self._snapshots.take()
        platforms = {
            name: {"state": each.state, "last_round_trip": each.last_round_trip}
            for name, each in health.platforms.items()
        }
        body = {
            "ready": health.ready,
            "stopping": health.stopping,
            "database": "failing" if health.store_fault else "ok",
            "platforms": platforms,
            "parts": {
                part.name: {"state": part.state, "cause": part.cause, "since": part.since}
                for part in health.parts
            },
        }
        if not health.ready:
            body["next"] = "Run `gatehouse gateway status` for the details and the fix."
        return web.json_response(body, status=200 if health.ready else 503)

    async def _metrics(self, _: web.Request) -> web.Response:
        metrics = await asyncio.to_thread(
            importlib.import_module, "gateway.services.health.metrics"
        )
        body = metrics.render(await self._snapshots.take())
        kind = "text/plain; version=0.0.4; charset=utf-8"
        return web.Response(body=body, headers={"Content-Type": kind})

    async def _control(self, request: web.Request) -> web.Response:
        offered = request.headers.get("Authorization", "").encode(errors="replace")
        if not hmac.compare_digest(offered, f"Bearer {self._key}".encode()):
            raise web.HTTPUnauthorized(text="That is not this gateway's key.")
        verb = request.match_info["verb"]
        health = await self._snapshots.take()
        try:
            if verb == "stop":
                self._stop()
            elif verb == "restart":
                await self._restart.check()
                self._restart.begin()
        except GatehouseError as error:
            raise web.HTTPConflict(text=self._source.mask(str(error))) from error
        return web.Response(body=msgspec.json.encode(health), content_type="application/json")

    def _stop(self) -> None:
        home = self._source.home
        if not SHARED.get():
            restart.take(home)
            self._lifetime.stop()
        elif home.path == home.root:
            signal.raise_signal(signal.SIGTERM)
        else:
            raise GatehouseError(
                "One process serves every profile, so they stop together. "
                "Run `gatehouse gateway stop` without --profile."
            )
