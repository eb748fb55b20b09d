"""`/v1/chat/completions` and `/v1/models`, in OpenAI's wire format."""

import asyncio
import json
import secrets
import time
from typing import Any

import structlog
from aiohttp import web

from adapters.listener import same_secret
from core.config.schema import Config
from core.config.source import ConfigSource
from core.errors import ConfigError, GatehouseError
from gateway.runtime.side_server import Binding, Rejected, body_of
from gateway.services.openai_api import messages
from gateway.services.openai_api.exchange import Exchange
from gateway.services.openai_api.turns import ApiTurns

log = structlog.get_logger()
MAX_BODY = 10 * 2**20
SHORTEST_PUBLIC_KEY = 16
_LOOPBACK = ("127.0.0.1", "::1", "localhost")
_LOOK_SECONDS = 0.25  # How soon a client's leaving is noticed.
_KEEP_ALIVE_SECONDS = 15
_TYPES = {401: "authentication_error", 429: "rate_limit_error"}
# OpenAI's clients repeat a request after a 5xx, which would run its commands again.
_NO_RETRY = {"x-should-retry": "false"}


def binding(config: Config) -> Binding | None:
    """Where to listen, if at all. Raises `ConfigError` without a fit key."""
    settings = config.platforms.api_server
    if not (bool(settings.key) if settings.enabled is None else settings.enabled):
        return None
    if not _key(config):
        raise ConfigError(
            f"The API server needs a key, of at least {SHORTEST_PUBLIC_KEY} characters unless it "
            "listens on loopback. Set API_SERVER_KEY to the output of `openssl rand -hex 32`."
        )
    return Binding(settings.host, settings.port, MAX_BODY)


def _key(config: Config) -> str:
    """Empty, which matches nothing, if it is not fit for use."""
    settings = config.platforms.api_server
    key, shortest = settings.key.strip(), 1 if settings.host in _LOOPBACK else SHORTEST_PUBLIC_KEY
    return key if len(key) >= shortest and not key.startswith("${") else ""


class Api:
    def __init__(self, source: ConfigSource, turns: ApiTurns, started_at: float) -> None:
        self._source, self._turns, self._started_at = source, turns, started_at
        self.routes = [web.route("*", "/{path:(?s:.*)}", self._handle)]

    async def _handle(self, request: web.Request) -> web.StreamResponse:
        try:
            response = await self._answer(request)
        except Rejected as no:
            response = web.json_response(_error(no), status=no.status, headers=no.headers)
        if not response.prepared:
            response.headers.update(self._cors(request))
        return response

    async def _answer(self, request: web.Request) -> web.StreamResponse:
        config, path = await self._source.latest(), request.path.removesuffix("/")
        if "Origin" in request.headers and request.method == "OPTIONS":
            if not self._cors(request):
                raise Rejected(403, "This origin is not in API_SERVER_CORS_ORIGINS.")
            return web.Response(status=204)
        if path in ("/health", "/v1/health"):
            return web.json_response({"status": "ok"})
        scheme, _, key = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not same_secret(key.strip(), _key(config)):
            text = "The API key is missing or wrong. Send it as `Authorization: Bearer KEY`."
            raise Rejected(401, text, {"WWW-Authenticate": "Bearer"})
        name = config.platforms.api_server.model_name
        created = int(self._started_at)
        model = {"id": name, "object": "model", "created": created, "owned_by": "gatehouse"}
        pages = {"/v1/models": {"object": "list", "data": [model]}, f"/v1/models/{name}": model}
        if path not in pages and path != "/v1/chat/completions":
            raise Rejected(404, "There are only /v1/chat/completions and /v1/models.")
        if request.method != (method := "GET" if path in pages else "POST"):
            raise Rejected(405, f"Use {method}.", {"Allow": method})
        if path in pages:
            return web.json_response(pages[path])
        return await self._complete(request, name)

    async def _complete(self, request: web.Request, model: str) -> web.StreamResponse:
        asked = await asyncio.to_thread(messages.read, await body_of(request))
        head = {
            "id": f"chatcmpl-{secrets.token_hex(12)}",
            "created": int(time.time()),
            "model": model,
        }
        async with self._turns.running(asked) as (exchange, task):
            if asked.stream:
                headers = {"Content-Type": "text/event-stream", "Cache-Control": "no-cache"}
                headers |= {"X-Accel-Buffering": "no", **self._cors(request)}
                response = web.StreamResponse(headers=headers)
                try:
                    await response.prepare(request)
                    stream = _Stream(response, head | {"object": "chat.completion.chunk"})
                    await self._stream(request, stream, exchange, task, asked.include_usage)
                except ConnectionError:
                    log.info("an API client went away")
                return response
            while not task.done():
                if _has_left(request):
                    raise Rejected(400, "The connection was closed.")
                await asyncio.wait([task], timeout=_LOOK_SECONDS)
            if failure := self._failure(exchange, task):
                raise failure
        message = {"role": "assistant", "content": exchange.answer}
        choice = {"index": 0, "message": message, "finish_reason": "stop"}
        rest = {"object": "chat.completion", "choices": [choice], "usage": exchange.usage}
        return web.json_response(head | rest)

    async def _stream(
        self,
        request: web.Request,
        stream: "_Stream",
        exchange: Exchange,
        task: asyncio.Task[None],
        include_usage: bool,
    ) -> None:
        await stream.delta({"role": "assistant", "content": ""})
        while True:
            if text := exchange.take():
                await stream.delta({"content": text})
            elif task.done():
                break
            elif _has_left(request):
                raise ConnectionResetError
            else:
                await stream.keep_alive()
                await exchange.news.sleep(_LOOK_SECONDS)
        if failure := self._failure(exchange, task):
            await stream.event(json.dumps(_error(failure)))
        else:
            await stream.delta({}, "stop")
            if include_usage:
                await stream.chunk(choices=[], usage=exchange.usage)
        await stream.event("[DONE]")

    def _failure(self, exchange: Exchange, task: asyncio.Task[None]) -> Rejected | None:
        if task.cancelled():
            return Rejected(503, "The gateway stopped before the answer was finished.", _NO_RETRY)
        if error := task.exception():
            known = isinstance(error, GatehouseError)
            text = str(error) if known else "A fault in the gateway. Its log has the details."
            return Rejected(503, self._source.mask(text), _NO_RETRY)
        return Rejected(502, exchange.answer, _NO_RETRY) if exchange.failed else None

    def _cors(self, request: web.Request) -> dict[str, str]:
        origin = request.headers.get("Origin", "")
        listed = self._source.current.platforms.api_server.cors_origins
        asked = request.headers.get("Access-Control-Request-Headers", "Authorization, Content-Type")
        allowed = {origin, "*"} & {each.removesuffix("/") for each in listed}
        if not (origin and allowed and (origin + asked).isprintable()):
            return {}
        return {
            "Access-Control-Allow-Origin": origin,
            "Access-Control-Allow-Headers": asked,
            "Access-Control-Allow-Methods": "GET, POST",
            "Access-Control-Expose-Headers": "Retry-After, x-should-retry",
            "Vary": "Origin",
        }


class _Stream:
    def __init__(self, response: web.StreamResponse, head: dict[str, Any]) -> None:
        self._response, self._head = response, head
        self._written = time.monotonic()

    async def delta(self, delta: dict[str, str], finish_reason: str | None = None) -> None:
        await self.chunk(choices=[{"index": 0, "delta": delta, "finish_reason": finish_reason}])

    async def chunk(self, **fields: object) -> None:
        await self.event(json.dumps(self._head | fields))

    async def event(self, data: str) -> None:
        await self._write(f"data: {data}")

    async def keep_alive(self) -> None:
        """Proxies drop a quiet connection, and a command or a card can take minutes."""
        if time.monotonic() - self._written > _KEEP_ALIVE_SECONDS:
            await self._write(": working")

    async def _write(self, line: str) -> None:
        self._written = time.monotonic()
        await self._response.write(f"{line}\n\n".encode())


def _has_left(request: web.Request) -> bool:
    return request.transport is None or request.transport.is_closing()


def _error(no: Rejected) -> dict[str, Any]:
    kind = _TYPES.get(no.status, "server_error" if no.status >= 500 else "invalid_request_error")
    code = "invalid_api_key" if no.status == 401 else None
    return {"error": {"message": str(no), "type": kind, "param": None, "code": code}}
