"""An adapter's HTTP connections, which all go through its platform's proxy if it has one."""

import os
from urllib.parse import urlsplit

import aiohttp

from adapters.base import CLOSED, Fatal, Unavailable
from core import proxies

CONNECT_SECONDS = 10.0


def proxy_for(address: str, setting: str) -> str:
    """The platform's `proxy`, or else the environment's. Raises `Fatal` rather than go round it."""
    server = urlsplit(address)
    # aiohttp's `trust_env` would look this up in a thread for every request.
    proxy = setting or proxies.from_variables(os.environ, server.scheme, server.netloc)
    if proxy and not proxies.is_usable(proxy):
        raise Fatal(f"set the platform's proxy, or HTTPS_PROXY, to {proxies.WANTED}")
    return proxy


def open_session(proxy: str, seconds: float | None = None) -> aiohttp.ClientSession:
    """Without `seconds`, the caller sets each request's deadline."""
    return aiohttp.ClientSession(
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(seconds, connect=CONNECT_SECONDS),
        **proxies.through(proxy),
    )


class Session:
    """Opens on first use, and never again once it is closed."""

    def __init__(self, address: str, proxy: str, seconds: float | None = None) -> None:
        self._address, self._proxy, self._seconds = address, proxy, seconds
        self._session: aiohttp.ClientSession | None = None
        self._closed = False

    def get(self) -> aiohttp.ClientSession:
        if self._closed:
            raise Unavailable(CLOSED)
        self._session = self._session or self.another(self._seconds)
        return self._session

    def another(self, seconds: float | None = None) -> aiohttp.ClientSession:
        """One that goes the same way, for its caller to close."""
        return open_session(proxy_for(self._address, self._proxy), seconds)

    async def close(self) -> None:
        self._closed = True
        session, self._session = self._session, None
        if session:
            await session.close()
