"""HTTP for python-telegram-bot on aiohttp, whose pool stays fast with hundreds of connections."""

from io import BytesIO
from typing import Any

import aiohttp
import msgspec
from telegram.request import BaseRequest, RequestData

from adapters.base import Unavailable
from adapters.session import Session


class Transport(BaseRequest):
    def __init__(self, base_url: str, proxy: str) -> None:
        self._session = Session(base_url, proxy)

    @property
    def read_timeout(self) -> None:
        return None  # The caller puts one deadline around the whole request.

    @property
    def session(self) -> aiohttp.ClientSession:
        return self._session.get()

    async def initialize(self) -> None:
        """The session opens on first use."""

    async def shutdown(self) -> None:
        await self._session.close()

    async def do_request(
        self, url: str, method: str, request_data: RequestData | None = None, *_: Any, **__: Any
    ) -> tuple[int, bytes]:
        body = _body(request_data or RequestData())
        async with self.session.request(method, url, data=body, allow_redirects=False) as response:
            # The library would report only that it is no JSON.
            if response.status >= 500 and response.content_type != "application/json":
                raise Unavailable(f"Telegram failed: HTTP {response.status}")
            return response.status, await response.read()


def _body(data: RequestData) -> aiohttp.BytesPayload | aiohttp.FormData:
    if not data.contains_files:
        encoded = msgspec.json.encode(data.parameters)
        return aiohttp.BytesPayload(encoded, content_type="application/json")
    form = aiohttp.FormData(data.json_parameters, quote_fields=False)
    for field, (name, content, media_type) in data.multipart_data.items():
        stream = BytesIO(content) if isinstance(content, bytes) else content
        form.add_field(field, stream, filename=name, content_type=media_type)
    return form
