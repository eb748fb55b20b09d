"""One request from someone who is signed in."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from datetime import UTC, tzinfo
from typing import Protocol

from aiohttp import web

from core import times
from core.config.schema import Config
from core.errors import GatehouseError
from core.redaction import mask
from gateway.services.console import rendering
from gateway.services.console.sessions import Session

MAX_FIELD = 300


@dataclass(frozen=True)
class PageRequest:
    config: Config
    http: web.Request
    session: Session
    fields: Mapping[str, object]  # The query of a GET, or the form of a POST.

    @property
    def zone(self) -> tzinfo:
        """The zone in which the page shows times: the `timezone` setting, or the browser's."""
        browsers = self.http.headers.get("X-Console-Zone") or self.text("browser_zone")
        return times.named(self.config.timezone) or times.named(browsers[:MAX_FIELD]) or UTC

    def text(self, name: str, limit: int = MAX_FIELD) -> str:
        value = self.fields.get(name, "")
        if not isinstance(value, str) or value.encode(errors="replace").decode() != value:
            raise GatehouseError(f"The {name} must be text.")
        value = value.replace("\r\n", "\n")  # A form sends each line end so.
        if len(value) > limit:
            raise GatehouseError(f"The {name} is over {limit:,} characters. Shorten it.")
        return value

    def number(self, name: str) -> int:
        value = self.text(name, 18) or "0"
        if not (value.isascii() and value.isdigit()):
            raise GatehouseError(f"The {name} must be a whole number.")
        return int(value)

    async def show(self, template: str, **facts: object) -> web.Response:
        page = await asyncio.to_thread(rendering.render, template, self.config, **facts)
        return web.Response(text=page, content_type="text/html")

    def tell(self, message: str = "") -> web.Response:
        """The answer to an action, which the page shows as text."""
        return web.Response(text=mask(message, self.config))


Handler = Callable[[PageRequest], Awaitable[web.StreamResponse]]


class Page(Protocol):
    name: str  # Its address and its tab. The route "GET name" fills it.

    def routes(self) -> Mapping[str, Handler]:
        """By method and name, such as "POST answer". They are reached only with a session."""
