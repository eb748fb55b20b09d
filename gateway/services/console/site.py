"""The console's routes. A page is an empty frame; what fills it takes a session."""

import asyncio
import json
import time
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from aiohttp import web

from adapters.console import transcript
from adapters.console.adapter import MAX_FILE_BYTES, OWNER, ConsoleAdapter
from approvals.requests import sql as requests
from core import audit
from core.errors import GatehouseError, StoreError
from core.pacing import RateWindow
from core.wakeup import Wakeup
from gateway.runtime.http import MAX_BODY
from gateway.services.console import address, links, rendering
from gateway.services.console.chain import Chain
from gateway.services.console.doctor_cache import DoctorCache
from gateway.services.console.page_request import PageRequest
from gateway.services.console.pages import approvals, chat, health, history, people, policy
from gateway.services.console.sessions import (
    ATTEMPT_SECONDS,
    MAX_ATTEMPTS,
    SESSION_SECONDS,
    Sessions,
)
from pairing import codes

if TYPE_CHECKING:
    from gateway.app import Gateway

PAGES = ("approvals", "chat", "people", "policy", "history", "health")
KEY_HEADER = "X-Console-Key"
MAX_STREAMS = 50
#: How soon a page hears of what wakes no stream, such as a pairing request.
_LOOK_SECONDS = 1
_KEEP_ALIVE_SECONDS = 20
_STATIC = {each.name: each for each in Path(__file__).with_name("static").iterdir()}
Handler = Callable[[PageRequest], Awaitable[web.StreamResponse]]


class Site:
    def __init__(self, gateway: "Gateway", attach: Callable[[], ConsoleAdapter]) -> None:
        self._gateway, self._attach = gateway, attach
        self._sessions = Sessions()
        # Counted apart, so that strangers at the proxy cannot lock out the machine's own operator.
        self._attempts = {secure: RateWindow(ATTEMPT_SECONDS) for secure in (False, True)}
        self._streams: set[Wakeup] = set()
        self.chain, self.examination = Chain(gateway), DoctorCache(gateway)
        self._routes: dict[str, Handler] = {
            "GET events": self._events,
            "POST sign-out": self._sign_out,
            **approvals.ROUTES,
            **chat.ROUTES,
            **people.ROUTES,
            **policy.ROUTES,
            **history.ROUTES,
            **health.ROUTES,
        }

    @property
    def adapter(self) -> ConsoleAdapter:
        return self._attach()

    async def serve(self, request: web.Request, origin: str) -> web.StreamResponse:
        """`request` has passed the door, so it comes from `origin` or changes nothing."""
        path, config = request.path.removeprefix(address.PATH), self._gateway.source.current
        if request.method == "GET" and path in _STATIC:
            return web.FileResponse(_STATIC[path])
        if request.method == "GET" and (page := path or PAGES[0]) in PAGES:
            frame = await asyncio.to_thread(
                rendering.render, "frame", config, page=page, pages=PAGES
            )
            return web.Response(text=frame, content_type="text/html")
        try:
            if (request.method, path) == ("POST", "api/sign-in"):
                return await self._sign_in(request, origin)
            handler = self._routes.get(f"{request.method} {path.removeprefix('api/')}")
            if handler is None or not path.startswith("api/"):
                raise web.HTTPNotFound(text="The console has no such page.")
            return await handler(await self._visit(request, origin))
        except GatehouseError as error:
            status = 503 if isinstance(error, StoreError) else 400
            return web.Response(status=status, text=self._gateway.mask(str(error)))

    async def _visit(self, request: web.Request, origin: str) -> PageRequest:
        key, fields = request.headers.get(KEY_HEADER), None
        if key is None and request.method == "POST":
            fields = await _form(request)  # A download is a plain form, which sets no header.
            key = str(fields.get("key"))
        cookie = request.cookies.get(_cookie_name(origin), "")
        session = self._sessions.find(cookie, key or "", origin, time.time())
        if session is None:
            raise web.HTTPUnauthorized(text="You are not signed in.")
        if fields is None and request.method == "POST":
            fields = await _form(request.clone(client_max_size=MAX_FILE_BYTES + MAX_BODY))
        gateway = self._gateway
        return PageRequest(
            self, gateway, gateway.source.current, request, session, fields or request.query
        )

    async def _sign_in(self, request: web.Request, origin: str) -> web.Response:
        gateway, secure = self._gateway, origin.startswith("https:")
        secret = str((await _form(request)).get("secret"))
        attempts, now = self._attempts[secure], time.time()
        if attempts.wait(MAX_ATTEMPTS, now):
            raise web.HTTPTooManyRequests(
                text="Too many wrong links were tried. Open yours again in a minute.",
                headers={"Retry-After": str(ATTEMPT_SECONDS)},
            )
        attempts.note(now)  # It counts as wrong while it is being checked.
        link = await gateway.store.write(
            links.spend, secret, now, not_before=gateway.started_at, person=OWNER.key
        )
        if link is None:
            raise web.HTTPUnauthorized(text="That link has been used, or has expired.")
        attempts.take_back()
        cookie, key = self._sessions.begin(origin, link.approver, now)
        gateway.copies.watched_until = self._sessions.last_expiry
        for listeners in (gateway.copies.on_change, self.adapter.on_change):
            if self._wake not in listeners:
                listeners.append(self._wake)
        response = web.Response(text=key)
        response.set_cookie(
            _cookie_name(origin),
            cookie,
            max_age=SESSION_SECONDS,
            path=address.PATH,
            httponly=True,
            samesite="Strict",
            secure=secure,
        )
        return response

    async def _sign_out(self, visit: PageRequest) -> web.Response:
        self._sessions.end(visit.session)
        self._gateway.copies.watched_until = self._sessions.last_expiry
        self._wake()
        await self._gateway.store.write(
            audit.record, "console", now=time.time(), person=OWNER.key, outcome="signed out"
        )
        response = visit.tell()
        response.del_cookie(_cookie_name(visit.session.origin), path=address.PATH)
        return response

    async def _events(self, visit: PageRequest) -> web.StreamResponse:
        """Server-sent events. Each says how things stand, and the page fetches what has changed."""
        if len(self._streams) >= MAX_STREAMS:
            raise web.HTTPTooManyRequests(text=f"{MAX_STREAMS} pages are open. Close some.")
        response = web.StreamResponse(
            headers={"Content-Type": "text/event-stream", "X-Accel-Buffering": "no"}
        )
        self._streams.add(wakeup := Wakeup())
        try:
            await response.prepare(visit.request)
            sent, sent_at = "", 0.0
            while self._may_stream(visit, now := time.time()):
                if (state := self._state(now)) != sent or now - sent_at > _KEEP_ALIVE_SECONDS:
                    await response.write(f"data: {state}\n\n".encode())
                    sent, sent_at = state, now
                await wakeup.sleep(_LOOK_SECONDS)
        except (ConnectionError, StoreError):
            response.force_close()  # The page connects again, and is then told what is wrong.
        finally:
            self._streams.remove(wakeup)
        return response

    def _may_stream(self, visit: PageRequest, now: float) -> bool:
        served = self._gateway.source.current.gateway.console
        return served and self._sessions.is_live(visit.session, now)

    def _state(self, now: float) -> str:
        peek = self._gateway.store.peek
        return json.dumps(
            {
                "approvals": peek(requests.count_pending),
                "people": len(peek(codes.pending, now)),
                "audit": peek(audit.head).id,
                "chat": peek(transcript.revision),
                "chain": self.chain.result and self.chain.result.at,
                "typing": now < self.adapter.typing_until,
                "toast": self.adapter.toast,
            }
        )

    def _wake(self) -> None:
        for wakeup in self._streams:
            wakeup.ring()


def _cookie_name(origin: str) -> str:
    """Its own for each port, so that two profiles do not sign each other out."""
    return f"gatehouse-{links.digest(origin)[:8]}"


async def _form(request: web.Request) -> Mapping[str, object]:
    try:
        return await request.post()
    except web.HTTPRequestEntityTooLarge as error:
        raise GatehouseError(
            f"That is too large: a file may be {MAX_FILE_BYTES >> 20} MB."
        ) from error
    except Exception as error:  # The parser also raises its own errors, and fails assertions.
        raise GatehouseError("The form could not be read. Reload the page.") from error
