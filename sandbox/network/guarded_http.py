"""HTTP that connects only to addresses that the URL guard has just passed."""

import socket
from dataclasses import dataclass

import aiohttp
from aiohttp.abc import AbstractResolver, ResolveResult
from yarl import URL

from core.clock import Clock
from core.errors import GatehouseError
from sandbox.network.url_guard import UrlGuard

MAX_REDIRECTS = 10
MAX_HEADER_BYTES = 64 * 1024
_REDIRECTS = (301, 302, 303, 307, 308)
_HEADERS = {"User-Agent": "Mozilla/5.0 (compatible; gatehouse)"}


class FetchError(GatehouseError):
    """The text never quotes the other side."""


class TooLarge(FetchError):
    def __init__(self, limit: int) -> None:
        super().__init__(f"the file is larger than {limit} bytes")


@dataclass(frozen=True)
class Page:
    url: URL  # After redirects.
    media_type: str
    charset: str
    content: bytes
    is_cut: bool = False


class _Resolver(AbstractResolver):
    def __init__(self, guard: UrlGuard) -> None:
        self._guard = guard

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        return [
            ResolveResult(
                hostname=host,
                host=str(address),
                port=port,
                family=socket.AF_INET if address.version == 4 else socket.AF_INET6,
                proto=0,
                flags=socket.AI_NUMERICHOST,
            )
            for address in await self._guard.addresses(host)
        ]

    async def close(self) -> None:
        """Nothing is held."""


def session(guard: UrlGuard | None) -> aiohttp.ClientSession:
    """Callers `check` each URL, follow no redirect unchecked, and set their own deadline.

    `guard` is None only for an address that the operator wrote.
    """
    resolver = _Resolver(guard) if guard else None
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(resolver=resolver, use_dns_cache=False),
        headers=_HEADERS,
        timeout=aiohttp.ClientTimeout(),
        max_line_size=MAX_HEADER_BYTES,
        max_field_size=MAX_HEADER_BYTES,
    )


async def read(response: aiohttp.ClientResponse, limit: int) -> bytes:
    """The body, counted after decompression."""
    if (response.content_length or 0) > limit:
        raise TooLarge(limit)
    if len(content := await _start(response, limit)) > limit:
        raise TooLarge(limit)
    return content


async def _start(response: aiohttp.ClientResponse, limit: int) -> bytes:
    """The body, or more than `limit` bytes of it."""
    content = bytearray()
    async for chunk in response.content.iter_any():
        content += chunk
        if len(content) > limit:
            break
    return bytes(content)


async def _visit(client: aiohttp.ClientSession, url: URL, limit: int, cut: bool) -> Page | str:
    """The page, or the address that it redirects to."""
    async with client.get(url, allow_redirects=False) as response:
        if response.status in _REDIRECTS and "Location" in response.headers:
            return str(url.join(URL(response.headers["Location"], encoded=True)))
        if not 200 <= response.status < 300:
            raise FetchError(f"the site answered with HTTP {response.status}")
        content = await (_start if cut else read)(response, limit)
        kind, charset = response.content_type, response.charset or ""
        return Page(url, kind, charset, content[:limit], len(content) > limit)


async def get(
    guard: UrlGuard,
    address: str,
    limit: int,
    seconds: float,
    *,
    cut: bool = False,
    clock: Clock | None = None,
) -> Page:
    """Follow redirects, judging each. Raises `UrlBlocked` or `FetchError`.

    With `cut`, a body past `limit` is shortened and not refused.
    """
    try:
        async with (clock or Clock()).limit(seconds), session(guard) as client:
            for _ in range(MAX_REDIRECTS + 1):
                url, found = await guard.check(address), None
                try:
                    found = await _visit(client, url, limit, cut)
                finally:
                    size = len(found.content) if isinstance(found, Page) else 0
                    await guard.report(url, len(url.raw_path_qs), size)
                if isinstance(found, Page):
                    return found
                address = found
    except TimeoutError:
        raise FetchError(f"the site took more than {seconds:g} s") from None
    except (aiohttp.ClientError, OSError, ValueError) as error:
        raise FetchError(f"the site could not be read ({type(error).__name__})") from None
    raise FetchError(f"the site redirected more than {MAX_REDIRECTS} times")
