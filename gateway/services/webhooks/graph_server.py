"""Receives Microsoft Graph's notifications. Graph waits 3 seconds, so they are only stored here."""

import time
from ipaddress import ip_address

import structlog
from aiohttp import web

from core.config.platforms import MsgraphWebhookSettings
from core.config.source import ConfigSource
from core.database import Db
from core.errors import ConfigError, StoreError
from core.store import Store
from core.wakeup import Wakeup
from gateway.access.owners import OwnerNotices
from gateway.runtime.large_bodies import BodyReader
from gateway.runtime.side_server import Rejected, body_of
from gateway.services.runs import sql as runs
from gateway.services.webhooks import graph, routes
from gateway.services.webhooks.graph import KIND, SOURCE, Notification

log = structlog.get_logger()
MAX_QUEUED = 1000
_MINUTE = 60
_LATER = {"Retry-After": str(_MINUTE)}
_REPEATS = f"{KIND}:{SOURCE}"  # No webhook route can have this name.


class GraphReceiver:
    def __init__(
        self, store: Store, source: ConfigSource, owners: OwnerNotices, runs_changed: Wakeup
    ) -> None:
        self._store, self._source, self._owners = store, source, owners
        self._runs_changed = runs_changed
        self._bodies = BodyReader()
        self._forgery_noted = 0.0
        self.routes = [web.route("*", "/{path:(?s:.*)}", self._handle)]

    async def _handle(self, request: web.Request) -> web.Response:
        try:
            config = await self._source.latest()
            return await self._answer(request, config.platforms.msgraph_webhook)
        except Rejected as no:
            return web.json_response({"error": str(no)}, status=no.status, headers=no.headers)
        except StoreError as error:
            log.error("notifications could not be taken", error=str(error))
            text = "The gateway cannot take this now; its log says why. Send it again later."
            return web.json_response({"error": text}, status=503, headers=_LATER)

    async def _answer(self, request: web.Request, settings: MsgraphWebhookSettings) -> web.Response:
        if not _is_allowed(request.remote or "", settings):
            raise Rejected(403, "This address is not in allowed_source_cidrs.")
        path = request.path.strip("/")
        if not settings.enabled or path != settings.webhook_path.strip("/"):
            if path == settings.health_path.strip("/"):
                return web.json_response({"status": "ok"})
            raise Rejected(404, "There is no such path. See webhook_path.")
        if token := request.query.get("validationToken"):
            # Anyone can choose these words, so no browser may take them for a page.
            body, headers = token.encode(errors="replace"), {"X-Content-Type-Options": "nosniff"}
            return web.Response(
                body=body, content_type="text/plain", charset="utf-8", headers=headers
            )
        if request.method != "POST":
            raise Rejected(405, "Use POST.", {"Allow": "POST"})
        batch = await self._bodies.read(graph.read, await body_of(request), settings)
        if batch.forged:
            await self._note_forgery()
            if not batch.genuine:
                raise Rejected(403, "clientState does not match.")
        if not await self._store.write(self._accept, batch.notifications):
            raise Rejected(503, f"{MAX_QUEUED:,} notifications are waiting. Send it later.", _LATER)
        return web.Response(status=202)

    async def _note_forgery(self) -> None:
        """At most one row a minute, so that a stranger cannot fill the disk."""
        if abs((now := time.time()) - self._forgery_noted) > _MINUTE:
            self._forgery_noted = now
            why = "clientState does not match."
            await self._store.write(routes.record, SOURCE, "refused", why, now, KIND)

    def _accept(self, db: Db, notifications: list[Notification]) -> bool:
        """False if some found no room. Graph then sends all again, and the rest are repeats."""
        now, taken, all_fit = time.time(), 0, True
        room = MAX_QUEUED - runs.waiting(db, KIND, SOURCE)
        routes.forget_old(db, now)
        for each in notifications:
            if not routes.is_new(db, _REPEATS, each.key, now + each.seconds):
                continue
            if each.is_lifecycle:
                self._owners.put(db, each.text)
                routes.record(db, SOURCE, "lifecycle", self._source.mask(each.text), now, KIND)
            elif taken < room:
                routes.queue(db, SOURCE, each.key, each.text, now, KIND)
                taken += 1
            else:
                routes.forget(db, _REPEATS, each.key)
                all_fit = False
        if taken:
            routes.record(db, SOURCE, "accepted", f"notifications: {taken}", now, KIND)
            self._store.after_commit(self._runs_changed.ring)
        return all_fit


def _is_allowed(peer: str, settings: MsgraphWebhookSettings) -> bool:
    # A listener outlives an edit that it could not follow, so the list is judged here too.
    try:
        address, networks = ip_address(peer), graph.networks(settings)
    except (ValueError, ConfigError):
        return False
    address = getattr(address, "ipv4_mapped", None) or address
    return any(address in each for each in networks) if networks else address.is_loopback
