"""The HTTP server for platforms that push events to us."""

import asyncio
import hmac
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager

from aiohttp import web
from aiohttp.http import HttpProcessingError

from adapters.base import Fatal

MAX_BODY_BYTES = 1 << 20
BODY_SECONDS = 30.0


@asynccontextmanager
async def listening(
    routes: Iterable[web.AbstractRouteDef], host: str, port: int, max_body: int = MAX_BODY_BYTES
) -> AsyncIterator[int]:
    """Serve while the block runs. Gives the port, or raises `Fatal` if it cannot be had."""
    app = web.Application(client_max_size=max_body)
    app.add_routes(routes)
    # URLs can hold secrets, and a compressed body could dodge the limit or the signature.
    runner = web.AppRunner(app, access_log=None, auto_decompress=False, shutdown_timeout=2)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port).start()
        except OSError as error:
            raise Fatal(
                f"cannot listen on {host}:{port} ({error.strerror}): free it or choose another"
            ) from None
        yield runner.addresses[0][1]
    finally:
        await runner.cleanup()


async def read_body(request: web.Request) -> bytes:
    """The body as it was sent. Answers 413 if it is too large, and 408 if it is too slow."""
    try:
        async with asyncio.timeout(BODY_SECONDS):
            return await request.read()
    except TimeoutError:
        raise web.HTTPRequestTimeout(text=f"The body took over {BODY_SECONDS:g} s.") from None
    except (web.RequestPayloadError, HttpProcessingError, ConnectionError):
        raise web.HTTPBadRequest(text="The body is cut short or badly framed.") from None


def same_secret(offered: str, expected: str) -> bool:
    """Compare in constant time. An empty secret matches nothing."""
    return bool(expected) and hmac.compare_digest(
        offered.encode(errors="surrogatepass"), expected.encode(errors="surrogatepass")
    )
