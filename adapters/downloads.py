"""Fetching a file whose address came with a message."""

import asyncio
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import aiohttp
from yarl import URL

from adapters.base import Permanent, Unavailable
from adapters.session import open_session, proxy_for
from sandbox.network import guarded_http
from sandbox.network.url_guard import UrlBlocked, UrlGuard

DOWNLOAD_SECONDS = 120
_guard: ContextVar[UrlGuard | None] = ContextVar("guard", default=None)


@contextmanager
def guarded(guard: UrlGuard) -> Iterator[None]:
    """The gateway puts this round `Adapter.download`, since adapters know no security settings."""
    before = _guard.set(guard)
    try:
        yield
    finally:
        _guard.reset(before)


async def fetch(
    address: str, origins: Collection[str], limit: int, token: str = "", *, proxy: str = ""
) -> bytes:
    """At most `limit` bytes from one of `origins`. `token` follows no redirect."""
    if not _is_on(address, origins):
        raise Permanent("the file is not on the platform's own file host")
    guard, proxy = _guard_for(address), proxy_for(address, proxy)
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    try:
        url = await guard.check(address) if guard else URL(address)
        async with (
            asyncio.timeout(DOWNLOAD_SECONDS),
            # A proxy looks the name up itself, so only the name can be judged.
            open_session(proxy) if proxy else guarded_http.session(guard) as session,
            session.get(url, headers=headers, allow_redirects=False) as response,
        ):
            if response.status != 200:
                failure = Unavailable if response.status in (429, *range(500, 600)) else Permanent
                raise failure(f"the file could not be fetched (HTTP {response.status})")
            return await guarded_http.read(response, limit)
    except (UrlBlocked, guarded_http.TooLarge) as error:
        raise Permanent(str(error)) from None
    except (aiohttp.ClientError, OSError) as error:
        raise Unavailable(f"the file could not be fetched ({type(error).__name__})") from None


def _guard_for(address: str) -> UrlGuard | None:
    """None for a `base_url`, which the operator chose and which may well be private."""
    if guard := _guard.get():
        config = guard.settings()
        if _is_on(address, [config.platform(name).base_url for name in config.enabled_platforms()]):
            return None
    return guard


def _is_on(address: str, origins: Collection[str]) -> bool:
    try:
        url = URL(address)
        return url.user is None and url.origin() in [URL(each).origin() for each in origins if each]
    except ValueError:
        return False
