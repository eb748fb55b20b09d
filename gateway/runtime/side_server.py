"""An HTTP server on a port of its own, which starts, moves and stops as the settings change."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack
from typing import NamedTuple

import structlog
from aiohttp import web
from aiohttp.http import HttpProcessingError

from adapters.base import Fatal
from adapters.listener import BODY_SECONDS, listening, read_body
from core.config.schema import Config
from core.config.source import ConfigSource
from core.errors import ConfigError

log = structlog.get_logger()


class Binding(NamedTuple):
    host: str
    port: int
    max_body: int


class Rejected(Exception):
    """The request is refused. The text names the cause, and goes to its sender."""

    def __init__(self, status: int, text: str, headers: dict[str, str] | None = None) -> None:
        super().__init__(text)
        self.status, self.headers = status, headers or {}

    def __reduce__(self) -> tuple[type["Rejected"], tuple[int, str, dict[str, str]]]:
        return Rejected, (self.status, str(self), self.headers)


class SideServer:
    def __init__(
        self,
        source: ConfigSource,
        name: str,
        routes: Sequence[web.AbstractRouteDef],
        wanted: Callable[[Config], Binding | None],
        tell_owners: Callable[[str], Awaitable[None]],
    ) -> None:
        """`wanted` gives None for off, and raises `ConfigError` for settings that cannot work."""
        self._source, self._name, self._routes = source, name, routes
        self._wanted, self._tell_owners = wanted, tell_owners
        self._binding: Binding | None = None
        self._serving = AsyncExitStack()
        self._told = ""

    async def follow(self) -> None:
        """As `apply`, and the owners hear once of each fault."""
        try:
            await self.apply()
        except ConfigError as error:
            if str(error) != self._told:
                await self._tell_owners(f"⚠ {error}")
                self._told = str(error)
            raise
        self._told = ""

    async def close(self) -> None:
        await self._serving.aclose()

    async def apply(self) -> None:
        """Listen where the settings say, if at all. Raises `ConfigError`."""
        binding = self._wanted(self._source.current)
        if binding == self._binding:
            return
        await self._serving.aclose()
        self._binding = None
        if binding:
            try:
                port = await self._serving.enter_async_context(listening(self._routes, *binding))
            except Fatal as error:
                raise ConfigError(f"platforms.{self._name}: {error}.") from None
            self._binding = binding
            log.info("listening", server=self._name, host=binding.host, port=port)


async def body_of(request: web.Request) -> bytes:
    """Raises `Rejected`."""
    if request.headers.get("Content-Encoding", "identity").lower() != "identity":
        raise Rejected(415, "Send the body without Content-Encoding.")
    try:
        return await read_body(request)
    except web.HTTPRequestEntityTooLarge:
        raise Rejected(413, f"The body is over {request.client_max_size:,} bytes.") from None
    except web.HTTPRequestTimeout:
        raise Rejected(408, f"The body did not arrive within {BODY_SECONDS:g} s.") from None
    except (web.RequestPayloadError, HttpProcessingError, ConnectionError):
        raise Rejected(400, "The body is cut short or wrongly framed.") from None
