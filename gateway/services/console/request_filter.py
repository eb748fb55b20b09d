"""Screens every request to the console, and loads the rest of it when the first one passes."""

import asyncio
import importlib
import os
import time
from typing import TYPE_CHECKING

from aiohttp import web

from adapters.console import transcript
from core.errors import GatehouseError
from gateway.services.console import address, links

if TYPE_CHECKING:
    from adapters.console.adapter import ConsoleAdapter
    from gateway.app import Gateway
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
    def __init__(self, gateway: "Gateway") -> None:
        self._gateway = gateway
        self._site: Site | None = None
        self._adapter: ConsoleAdapter | None = None
        app = gateway.http.app
        app.router.add_get("/", self._enter)
        app.router.add_route("*", "/console{rest:(/.*)?}", self._enter)
        app.on_response_prepare.append(_add_headers)
        if gateway.store.peek(transcript.revision):
            self.adapter()  # A turn from before the restart may have more to say.

    def adapter(self) -> "ConsoleAdapter":
        if self._adapter is None:
            from adapters.console.adapter import CHAT, ConsoleAdapter

            self._adapter = ConsoleAdapter(self._gateway.store)
            self._gateway.platforms.add(self._adapter, only_chat=CHAT.id)
        return self._adapter

    async def offer_link(self) -> None:
        """Only to someone at the terminal: redirected output is as good as a log."""
        gateway = self._gateway
        settings = gateway.source.current.gateway
        if not settings.console:
            return
        line = "Console: `gatehouse console` prints a sign-in link."
        if "terminal" in gateway.platforms.links and os.isatty(0) and os.isatty(1) and os.isatty(2):
            try:
                base = address.base(settings, gateway.http.url)
                link = await gateway.store.write(links.make, base, time.time(), by="terminal")
                line = f"Console (one use, {links.LINK_SECONDS // 60} minutes): {link}"
            except GatehouseError as error:
                line = f"Console: {error}"
        gateway.banner.append(line)

    async def _enter(self, request: web.Request) -> web.StreamResponse:
        settings, headers = self._gateway.source.current.gateway, request.headers
        origin = address.origin_for(settings, headers.get("Host", ""), request.remote or "")
        # A proxy on this machine makes every visitor look local.
        proxied = any(name in headers for name in ("Forwarded", "X-Forwarded-For", "X-Real-IP"))
        if origin is None or (proxied and origin != address.public_origin(settings)):
            raise web.HTTPForbidden(text=_NOT_SERVED)
        if headers.get("Origin", origin if request.method == "GET" else "") != origin:
            raise web.HTTPForbidden(text="Only the console's own pages may ask this.")
        if not request.path.startswith(address.PATH):
            raise web.HTTPFound(address.PATH)
        if self._site is None:
            module = await asyncio.to_thread(
                importlib.import_module, "gateway.services.console.site"
            )
            self._site = self._site or module.Site(self._gateway, self.adapter)
        return await self._site.serve(request, origin)


async def _add_headers(request: web.Request, response: web.StreamResponse) -> None:
    if request.path == "/" or request.path.startswith("/console"):
        response.headers.update(HEADERS)
