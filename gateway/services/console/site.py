"""The console's routes. A page is an empty frame; what fills it takes a session."""

import asyncio
import json
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from aiohttp import web

from adapters.console import transcript
from adapters.console.adapter import MAX_FILE_BYTES, OWNER
from approvals.requests import sql as requests
from core import audit, times
from core.config.source import ConfigSource
from core.errors import GatehouseError, StoreError
from core.pacing import RateWindow
from core.store import Store
from core.wakeup import Wakeup
from gateway.cards.publisher import CardPublisher
from gateway.runtime.http import MAX_BODY
from gateway.services.console import address, links, rendering
from gateway.services.console.chain import Chain
from gateway.services.console.chat_platform import ChatPlatform
from gateway.services.console.page_request import Handler, Page, PageRequest
from gateway.services.console.sessions import (
    ATTEMPT_SECONDS,
    MAX_ATTEMPTS,
    SESSION_SECONDS,
    Sessions,
)
from pairing import codes

KEY_HEADER = "X-Console-Key"
MAX_STREAMS = 50
#: How soon a page hears of what wakes no stream, such as a pairing request.
_LOOK_SECONDS = 1
#: A page takes silence for a gateway that hangs: see SILENCE_MS in console.js.
_KEEP_ALIVE_SECONDS = 1.5
_STATIC = {each.name: each for each in Path(__file__).with_name("static").iterdir()}


class Site:
    def __init__(
        self,
        store: Store,
        source: ConfigSource,
        cards: CardPublisher,
        chat: ChatPlatform,
        chain: Chain,
        started_at: float,
        pages: Sequence[Page],
    ) -> None:
        self._store, self._source, self._cards = store, source, cards
        self._chat, self._chain, self._started_at = chat, chain, started_at
        self._sessions = Sessions()
        # Counted apart, so that strangers at the proxy cannot lock out the machine's own operator.
        self._attempts = {secure: RateWindow(ATTEMPT_SECONDS) for secure in (False, True)}
        self._streams: set[Wakeup] = set()
        self._config, self._edits = source.current, 0
        self._pages = [page.name for page in pages]
        self.routes: dict[str, Handler] = {
            "GET events": self._events,
            "POST sign-out": self._sign_out,
        }
        for page in pages:
            self.routes |= page.routes()

    async def serve(self, request: web.Request, origin: str) -> web.StreamResponse:
        """`RequestFilter` has passed it, so it comes from `origin` or changes nothing."""
        path = request.path.removeprefix(address.PATH)
        if request.method == "GET" and path in _STATIC:
            return web.FileResponse(_STATIC[path])
        if request.method == "GET" and (page := path or self._pages[0]) in self._pages:
            zone = self._zone()
            return await self._html(
                "frame", page=page, pages=self._pages, static=_STATIC, zone=zone
            )
        try:
            if (request.method, path) == ("POST", "api/sign-in"):
                return await self._sign_in(request, origin)
            handler = self.routes.get(f"{request.method} {path.removeprefix('api/')}")
            if handler is None or not path.startswith("api/"):
                raise web.HTTPNotFound(text="The console has no such page.")
            return await handler(await self._signed_in(request, origin))
        except GatehouseError as error:
            status = 503 if isinstance(error, StoreError) else 400
            return await self._refuse(request, status, self._source.mask(str(error)))
        except (web.HTTPNotFound, web.HTTPUnauthorized) as error:
            return await self._refuse(request, error.status, error.text or error.reason)

    async def _refuse(self, request: web.Request, status: int, message: str) -> web.Response:
        """Text for the script. A download or a mistyped address gets a page with a way back."""
        if "text/html" not in request.headers.get("Accept", ""):
            return web.Response(status=status, text=message)
        came_from = request.headers.get("Referer", "").partition("?")[0].rpartition("/")[2]
        back = came_from if came_from in self._pages else self._pages[0]
        return await self._html("fault", status, message=message, root=address.PATH, back=back)

    async def _html(self, template: str, status: int = 200, **facts: object) -> web.Response:
        page = await asyncio.to_thread(rendering.render, template, self._source.current, **facts)
        return web.Response(status=status, text=page, content_type="text/html")

    def _zone(self) -> str:
        """Empty leaves it to the browser."""
        return str(times.named(self._source.current.timezone) or "")

    async def _signed_in(self, request: web.Request, origin: str) -> PageRequest:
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
        return PageRequest(self._source.current, request, session, fields or request.query)

    async def _sign_in(self, request: web.Request, origin: str) -> web.Response:
        secure = origin.startswith("https:")
        secret = str((await _form(request)).get("secret"))
        attempts, now = self._attempts[secure], time.time()
        if attempts.wait(MAX_ATTEMPTS, now):
            raise web.HTTPTooManyRequests(
                text="Too many wrong links were tried. Open yours again in a minute.",
                headers={"Retry-After": str(ATTEMPT_SECONDS)},
            )
        attempts.note(now)  # It counts as wrong while it is being checked.
        link = await self._store.write(
            links.spend, secret, now, not_before=self._started_at, person=OWNER.key
        )
        if link is None:
            raise web.HTTPUnauthorized(text="That link has been used, or has expired.")
        attempts.take_back()
        cookie, key = self._sessions.begin(origin, link.approver, now)
        self._cards.watched_until = self._sessions.last_expiry
        self._chat.adapter()  # From now on the console can be sent messages.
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

    async def _sign_out(self, request: PageRequest) -> web.Response:
        self._sessions.end(request.session)
        self._cards.watched_until = self._sessions.last_expiry
        for wakeup in self._streams:
            wakeup.ring()
        await self._store.write(
            audit.record, "console", now=time.time(), person=OWNER.key, outcome="signed out"
        )
        response = request.tell()
        response.del_cookie(_cookie_name(request.session.origin), path=address.PATH)
        return response

    async def _events(self, request: PageRequest) -> web.StreamResponse:
        """Server-sent events. Each says how things stand, and the page fetches what has changed."""
        if len(self._streams) >= MAX_STREAMS:
            raise web.HTTPTooManyRequests(text=f"{MAX_STREAMS} pages are open. Close some.")
        response = web.StreamResponse(
            headers={"Content-Type": "text/event-stream", "X-Accel-Buffering": "no"}
        )
        self._streams.add(wakeup := Wakeup())
        try:
            await response.prepare(request.http)
            with self._cards.news.waking(wakeup), self._chat.adapter().news.waking(wakeup):
                await self._stream(request, response, wakeup)
        except (ConnectionError, StoreError):
            response.force_close()  # The page connects again, and is then told what is wrong.
        finally:
            self._streams.remove(wakeup)
        return response

    async def _stream(
        self, request: PageRequest, response: web.StreamResponse, wakeup: Wakeup
    ) -> None:
        sent, sent_at = "", 0.0
        while self._may_stream(request, now := time.time()):
            if (state := self._state(now)) != sent or now - sent_at > _KEEP_ALIVE_SECONDS:
                await response.write(f"data: {state}\n\n".encode())
                sent, sent_at = state, now
            await wakeup.sleep(_LOOK_SECONDS)

    def _may_stream(self, request: PageRequest, now: float) -> bool:
        served = self._source.current.gateway.console
        return served and self._sessions.is_live(request.session, now)

    def _state(self, now: float) -> str:
        peek = self._store.peek
        if self._source.current is not self._config:
            self._config, self._edits = self._source.current, self._edits + 1
        return json.dumps(
            {
                "approvals": peek(requests.count_pending),
                "people": len(peek(codes.pending, now)),
                "audit": peek(audit.head).id,
                "chat": peek(transcript.revision),
                "chain": self._chain.result and self._chain.result.at,
                "settings": self._edits,
                "zone": self._zone(),
                "typing": now < self._chat.adapter().typing_until,
                "toast": self._chat.adapter().toast,
            }
        )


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
