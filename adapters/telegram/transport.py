"""HTTP for python-telegram-bot on aiohttp, whose pool stays fast with hundreds of connections."""

from io import BytesIO
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp
import msgspec
from telegram.request import BaseRequest, RequestData

from adapters.base import CLOSED, Fatal, Unavailable

CONNECT_SECONDS = 10.0


class Transport(BaseRequest):
    def __init__(self, base_url: str, proxy: str) -> None:
        self._base_url = base_url
        self._proxy = proxy
        self._session: aiohttp.ClientSession | None = None
        self._closed = False

    @property
    def read_timeout(self) -> None:
        return None  # The caller puts one deadline around the whole request.

    @property
    def session(self) -> aiohttp.ClientSession:
        if self._closed:
            raise Unavailable(CLOSED)
        if self._session is None:
            self._session = aiohttp.ClientSession(
                proxy=self._chosen_proxy(),
                connector=aiohttp.TCPConnector(limit=0),  # A poll never queues behind sends.
                cookie_jar=aiohttp.DummyCookieJar(),
                timeout=aiohttp.ClientTimeout(connect=CONNECT_SECONDS),
            )
        return self._session

    def _chosen_proxy(self) -> str | None:
        # aiohttp's `trust_env` would look this up in a thread for every request.
        server = urlsplit(self._base_url)
        proxy = self._proxy
        if not proxy and not proxy_bypass(server.netloc):
            proxy = getproxies().get(server.scheme, "")
        if proxy and not proxy.startswith(("http://", "https://")):
            raise Fatal("set platforms.telegram.proxy to an http:// or https:// proxy")
        return proxy or None

    async def initialize(self) -> None:
        """The session opens on first use."""

    async def shutdown(self) -> None:
        self._closed = True
        session, self._session = self._session, None
        if session:
            await session.close()

    async def do_request(
        self, url: str, method: str, request_data: RequestData | None = None, *_: Any, **__: Any
    ) -> tuple[int, bytes]:
        body = _body(request_data or RequestData())
        async with self.session.request(method, url, data=body, allow_redirects=False) as response:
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
