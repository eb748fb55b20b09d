"""The approval API's routes. None of them answers a request."""

import math
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable

import msgspec
from aiohttp import web

from adapters.listener import read_body
from core.database import Db
from core.errors import StoreError
from core.pacing import RateWindow
from core.store import Store
from gateway.services.approval_api import openapi, sql, tokens
from gateway.services.approval_api.client_requests import ClientRequests
from gateway.services.approval_api.shapes import MAX_KEY, MAX_WAIT_SECONDS, Asked, Problem, Status
from gateway.services.approval_api.tokens import Token

CALLS_A_MINUTE = 600
MAX_PENDING = 20
_GAVE_UP = "The program stopped waiting."


class _Rejected(Exception):
    def __init__(self, status: int, text: str, **headers: str) -> None:
        super().__init__(text)
        self.status = status
        self.headers = {name.replace("_", "-"): value for name, value in headers.items()}


class ApprovalRoutes:
    def __init__(self, store: Store, requests: ClientRequests) -> None:
        self._store, self._requests = store, requests
        self._calls = defaultdict[str, RateWindow](lambda: RateWindow(60))

    def table(self) -> list[web.RouteDef]:
        return [
            web.post("/v1/requests", self._guarded(self._create)),
            web.delete("/v1/requests", self._guarded(self._cancel_by_key)),
            web.get("/v1/requests/{id}", self._guarded(self._find), allow_head=False),
            web.delete("/v1/requests/{id}", self._guarded(self._cancel)),
            web.post("/v1/requests/{id}/claim", self._guarded(self._claim)),
            web.get("/openapi.json", _document),
        ]

    def _guarded(
        self, handler: Callable[[web.Request, Token], Awaitable[str | Status | None]]
    ) -> Callable[[web.Request], Awaitable[web.Response]]:
        """`handler` names one of the token's requests, or gives the status to answer with."""

        async def handle(request: web.Request) -> web.Response:
            try:
                token, seconds = self._authenticate(request), _wait(request)
                found = await handler(request, token)
                if isinstance(found, str):
                    await self._requests.wait(found, seconds)
                    found = self._store.peek(sql.status, token.id, found, time.time())
                return _json(found)
            except _Rejected as error:
                return _json(Problem(str(error)), error.status, error.headers)
            except web.HTTPClientError as error:
                return _json(Problem(error.text or error.reason), error.status)
            except StoreError:
                return _json(Problem("The gateway cannot use its database just now."), 503)

        return handle

    def _authenticate(self, request: web.Request) -> Token:
        scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
        token = (
            self._store.peek(tokens.find, secret.strip()) if scheme.lower() == "bearer" else None
        )
        if token is None:
            text = "The token is missing, wrong or revoked. `gatehouse token create` makes one."
            raise _Rejected(401, text, WWW_Authenticate="Bearer")
        calls, now = self._calls[token.id], time.monotonic()
        if seconds := calls.wait(CALLS_A_MINUTE, now):
            text = f"A token may make {CALLS_A_MINUTE} calls a minute."
            raise _Rejected(429, text, Retry_After=str(math.ceil(seconds)))
        calls.note(now)
        return token

    async def _create(self, request: web.Request, token: Token) -> str:
        key = _key(request)
        try:
            asked = msgspec.json.decode(await read_body(request), type=Asked)
        except (
            msgspec.DecodeError,
            UnicodeError,
            RecursionError,
            web.RequestPayloadError,
        ) as error:
            raise _Rejected(400, f"The body is not a request: {error}") from None
        return await self._store.write(self._add, token, key, asked)

    def _add(self, db: Db, token: Token, key: str | None, asked: Asked) -> str:
        if key and (earlier := sql.by_key(db, token.id, key)):
            if earlier[1] != sql.digest(asked):
                raise _Rejected(409, "That Idempotency-Key was used for a different request.")
            if not sql.free_key(db, earlier[0], _GAVE_UP):  # Nobody answered, so ask anew.
                return earlier[0]
        if sql.count_pending(db, token.id) >= MAX_PENDING:
            text = f"A token may have {MAX_PENDING} requests waiting. Cancel one, or wait."
            raise _Rejected(429, text, Retry_After="10")
        request_id = sql.add(db, token.id, key, asked, time.time())
        tokens.note_use(db, token, time.time())
        self._store.after_commit(lambda: self._requests.start(request_id, token, asked))
        return request_id

    async def _find(self, request: web.Request, token: Token) -> str:
        request_id = request.match_info["id"].encode(errors="replace").decode()
        if self._store.peek(sql.status, token.id, request_id, time.time()) is None:
            raise _Rejected(404, "This token has no request with that id.")
        return request_id

    async def _claim(self, request: web.Request, token: Token) -> Status | None:
        request_id = await self._find(request, token)
        return await self._store.write(sql.claim, token.id, request_id, time.time())

    async def _cancel(self, request: web.Request, token: Token) -> str:
        request_id = await self._find(request, token)
        await self._requests.withdraw(request_id, _GAVE_UP)
        return request_id

    async def _cancel_by_key(self, request: web.Request, token: Token) -> str:
        """For a client that was stopped before it learnt the id."""
        # As a write, so that it queues behind the one that creates the request.
        found = await self._store.write(sql.by_key, token.id, _key(request) or "")
        if found is None:
            raise _Rejected(404, "This token has no request with that Idempotency-Key.")
        await self._requests.withdraw(found[0], _GAVE_UP)
        return found[0]


def _key(request: web.Request) -> str | None:
    key = request.headers.get("Idempotency-Key") or None
    if key and (len(key) > MAX_KEY or not key.isascii()):
        raise _Rejected(400, f"Idempotency-Key is at most {MAX_KEY} ASCII characters.")
    return key


def _wait(request: web.Request) -> float:
    try:
        seconds = float(request.query.get("wait", 0))
    except ValueError:
        seconds = math.nan
    if not 0 <= seconds <= MAX_WAIT_SECONDS:
        raise _Rejected(400, f"wait is a number of seconds from 0 to {MAX_WAIT_SECONDS}.")
    return seconds


def _json(body: object, status: int = 200, headers: dict[str, str] | None = None) -> web.Response:
    encoded = msgspec.json.encode(body)
    return web.Response(
        body=encoded, status=status, headers=headers, content_type="application/json"
    )


async def _document(_: web.Request) -> web.Response:
    return _json(openapi.document())
