"""Receives deliveries. Each is on disk before its sender is told that it arrived."""

import hashlib
import math
import time
from collections import defaultdict

import structlog
from aiohttp import web

from core.config.platforms import WebhookRoute
from core.config.source import ConfigSource
from core.database import Db
from core.errors import StoreError
from core.pacing import RateWindow
from core.replies import Reply
from core.store import Store
from core.wakeup import Wakeup
from gateway.access.targets import TargetError
from gateway.delivery.outbox import Outbox
from gateway.runtime.large_bodies import BodyReader
from gateway.runtime.side_server import Rejected, body_of
from gateway.services.runs import sql as runs
from gateway.services.webhooks import payloads, routes, signatures

log = structlog.get_logger()
MAX_QUEUED = 100  # For each route.
ID_SECONDS = 7 * 86400  # How long a delivery's id is remembered.
BODY_SECONDS = 300  # Without an id, an equal body is a repeat for this long.
_MINUTE = 60


class Receiver:
    def __init__(
        self, store: Store, source: ConfigSource, outbox: Outbox, runs_changed: Wakeup
    ) -> None:
        self._store, self._source, self._outbox = store, source, outbox
        self._runs_changed = runs_changed
        self._bodies = BodyReader()
        self._accepted = defaultdict[str, RateWindow](lambda: RateWindow(_MINUTE))
        self._forgery_noted: dict[str, float] = {}
        self.routes = [web.route("*", "/{path:(?s:.*)}", self._handle)]

    async def _handle(self, request: web.Request) -> web.Response:
        try:
            status = "ok" if request.path == "/health" else await self._receive(request)
        except Rejected as no:
            return web.json_response({"error": str(no)}, status=no.status, headers=no.headers)
        except (StoreError, TargetError) as error:
            log.error("a delivery could not be taken", error=self._source.mask(str(error)))
            text = "The gateway cannot take this now; its log says why. Send it again later."
            return web.json_response({"error": text}, status=503, headers={"Retry-After": "60"})
        return web.json_response({"status": status}, status=202 if status == "accepted" else 200)

    async def _receive(self, request: web.Request) -> str:
        config = await self._source.latest()
        name = request.path.removeprefix("/webhooks/").removesuffix("/")
        route = routes.enabled(config).get(name)
        if route is None:
            raise Rejected(404, "There is no such route. Post to /webhooks/NAME.")
        if request.method != "POST":
            raise Rejected(405, "Use POST.", {"Allow": "POST"})
        body, now = await body_of(request), time.time()
        try:
            id = signatures.verify(request.headers, body, routes.secret_of(config, route), now)
        except Rejected as refusal:
            # At most one row a minute, so that a stranger cannot fill the disk.
            if abs(now - self._forgery_noted.get(name, 0)) > _MINUTE:
                self._forgery_noted[name] = now
                await self._store.write(routes.record, name, "refused", str(refusal), now)
            raise
        named = {each: request.headers.get(each, "") for each in payloads.EVENT_HEADERS}
        wanted = await self._bodies.read(payloads.read, body, request.content_type, named, route)
        if wanted is None:
            return "ignored"
        event, text = wanted
        key = hashlib.sha256(id.encode(errors="surrogateescape") or body).hexdigest()
        keep = ID_SECONDS if id else BODY_SECONDS
        return await self._store.write(self._accept, name, route, key, keep, event, text)

    def _accept(
        self, db: Db, name: str, route: WebhookRoute, key: str, keep: int, event: str, text: str
    ) -> str:
        """Raising takes back the record of the key, so that the sender's retry is not a repeat."""
        now = time.time()
        routes.forget_old(db, now)
        if not routes.is_new(db, name, key, now + keep):
            return "duplicate"
        chats = routes.chats_of(db, self._source.current, route)
        if route.deliver_only and not chats:
            raise TargetError(f"The route {name} names no chat just now.")
        if runs.waiting(db, routes.KIND, name) >= MAX_QUEUED:
            text = f"{MAX_QUEUED} deliveries are waiting on this route. Send it again later."
            raise Rejected(429, text, {"Retry-After": str(_MINUTE)})
        self._count(name, time.monotonic())
        if route.deliver_only:
            reply = Reply.plain(
                self._source.mask(text) if text.strip() else f"Webhook {name}: (empty)"
            )
            for chat in chats:
                self._outbox.put_result(db, chat, reply)
        else:
            routes.queue(db, name, key, text, now)
            self._store.after_commit(self._runs_changed.ring)
        routes.record(db, name, "accepted", self._source.mask(event), now)
        return "accepted"

    def _count(self, name: str, now: float) -> None:
        """Only signed deliveries count, so that forged ones cannot use up a route's allowance."""
        limit = self._source.current.platforms.webhook.rate_limit
        if seconds := self._accepted[name].wait(limit, now):
            wait = {"Retry-After": str(math.ceil(seconds))}
            raise Rejected(429, f"This route takes {limit} deliveries a minute.", wait)
        self._accepted[name].note(now)
