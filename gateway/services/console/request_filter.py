"""Screens every request to the console, and loads the rest of it when the first one passes."""

import asyncio
from collections.abc import Callable
from typing import TYPE_CHECKING

from aiohttp import web

from core.config.source import ConfigSource
from gateway.services.console import address

if TYPE_CHECKING:
    from gateway.services.console.site import Site

HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; "
    "frame-ancestors 'none'",
    "X-Frame-Options": "DENY",
    "X-Content-Type-Options": "nosniff",
    # Under `no-referrer` a form's Origin would be `null`.
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Origin-Agent-Cluster": "?1",
    "Cache-Control": "no-store",
}
_NOT_SERVED = "The console is not served at this address. `gatehouse console` prints a link."


class RequestFilter:
    def __init__(self, source: ConfigSource, build_site: Callable[[], "Site"]) -> None:
        """`build_site` is called off the event loop, since its imports are slow."""
        self._source, self._build_site = source, build_site
        self.site: Site | None = None

    def add_to(self, app: web.Application) -> None:
        app.router.add_get("/", self._enter)
        app.router.add_route("*", "/console{rest:(/.*)?}", self._enter)
        app.on_response_prepare.append(_add_headers)

    async def _enter(self, request: web.Request) -> web.StreamResponse:
        settings, headers = (await self._source.latest()).gateway, request.headers
        origin = address.origin_for(settings, headers.get("Host", ""), request.remote or "")
        # A proxy on this machine makes every visitor look local.
        proxied = any(name in headers for name in ("Forwarded", "X-Forwarded-For", "X-Real-IP"))
        if origin is None or (proxied and origin != address.public_origin(settings)):
            raise web.HTTPForbidden(text=_NOT_SERVED)
        if headers.get("Origin", origin if request.method == "GET" else "") != origin:
            raise web.HTTPForbidden(text="Only the console's own pages may ask this.")
        if not request.path.startswith(address.PATH):
            raise web.HTTPFound(address.PATH)
        if self.site is None:
            built = await asyncio.to_thread(self._build_site)
            self.site = self.site or built  # Another request may have been quicker.
        return await self.site.serve(request, origin)


async def _add_headers(request: web.Request, response: web.StreamResponse) -> None:
    if request.path == "/" or request.path.startswith("/console"):
        response.headers.update(HEADERS)
