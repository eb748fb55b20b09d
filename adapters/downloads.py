"""Fetching a file whose address came with a message."""

from collections.abc import Collection

import aiohttp
from yarl import URL

from adapters.base import Permanent, Unavailable

DOWNLOAD_SECONDS = 120


async def fetch(address: str, origins: Collection[str], limit: int, token: str = "") -> bytes:
    """At most `limit` bytes from one of `origins`. `token` follows no redirect."""
    try:
        url = URL(address)
        trusted = url.user is None and url.origin() in [URL(known).origin() for known in origins]
    except ValueError:
        trusted = False
    if not trusted:
        raise Permanent("the file is not on the platform's own file host")
    too_large = Permanent(f"the file is larger than {limit} bytes")
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    try:
        async with (
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(DOWNLOAD_SECONDS)) as session,
            session.get(url, headers=headers, allow_redirects=False) as response,
        ):
            if response.status != 200:
                failure = Unavailable if response.status in (429, *range(500, 600)) else Permanent
                raise failure(f"the file could not be fetched (HTTP {response.status})")
            if (response.content_length or 0) > limit:
                raise too_large
            content = bytearray()
            async for chunk in response.content.iter_any():
                content += chunk
                if len(content) > limit:
                    raise too_large
            return bytes(content)
    except (aiohttp.ClientError, OSError) as error:
        raise Unavailable(f"the file could not be fetched ({type(error).__name__})") from None
