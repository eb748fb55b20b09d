"""aiohttp through a SOCKS proxy. It is imported only where one is set."""

from typing import Any

import aiohttp
import aiohttp_socks
from aiohttp.connector import Connection

_FAULTS = (
    aiohttp_socks.ProxyError,
    aiohttp_socks.ProxyConnectionError,
    aiohttp_socks.ProxyTimeoutError,
    EOFError,
    ValueError,  # A name or a password that the protocol cannot carry.
)


class SocksProxyError(aiohttp.ClientConnectionError):
    """The proxy is down, or refused the password or the connection."""


class Connector(aiohttp_socks.ProxyConnector):
    """Fails with one of aiohttp's own errors, which is what callers and their SDKs catch."""

    async def connect(self, *args: Any, **kwargs: Any) -> Connection:
        try:
            return await super().connect(*args, **kwargs)
        except _FAULTS as error:
            raise SocksProxyError(type(error).__name__) from None
