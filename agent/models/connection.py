"""One endpoint, through its official SDK.

The SDK supplies the transport, retries and back-off. Bodies go in and come out as bytes, since its
typed request and response layers cost more than the rest of a turn.
"""

import asyncio
import json
import ssl
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import aclosing, contextmanager
from typing import Any
from urllib.parse import urlsplit

import msgspec

from agent.models.answer import Answer
from agent.models.base import ModelError, PassingFault
from agent.models.dialect import encode
from agent.models.endpoints import Endpoint
from agent.models.faults import Refusal
from agent.models.large_requests import sending_in_slices
from agent.models.streams import documents
from core import descriptors, proxies
from core.descriptor_share import DescriptorShare
from core.heap import import_lasting

CONNECT_SECONDS = 10
IDLE_SECONDS = 300.0  # A model on a CPU can read a long prompt for minutes before its first word.
LINGER_SECONDS = 1.0  # For the usage figures and a clean close, once the answer is complete.
REQUEST_SECONDS = 1800  # However steadily the answer comes.
LIST_SECONDS = 20
KNOCK_SECONDS = 5.0
MAX_RESPONSE_BYTES = 64 * 2**20
SLICE_BYTES = 8192
RETRIES = 2

NETWORK_VARIABLES = (*proxies.VARIABLES, "ssl_cert_file", "ssl_cert_dir")
# The SDKs add headers from os.environ, whichever host they talk to. Only these are let through.
_HEADERS = {"host", "accept", "accept-encoding", "content-type", "content-length", "user-agent"}
_JSON = {"headers": {"Content-Type": "application/json"}}


def network_settings(env: Mapping[str, str]) -> tuple[str, ...]:
    return tuple(env.get(name) or env.get(name.upper(), "") for name in NETWORK_VARIABLES)


def _decode(data: bytes) -> Any:
    try:
        return msgspec.json.decode(data)
    except ValueError:  # Perhaps only a character that the server cut in two.
        return json.loads(encode(json.loads(data.decode(errors="replace"))))


class Connection:
    def __init__(self, endpoint: Endpoint, network: tuple[str, ...], room: DescriptorShare) -> None:
        self.endpoint, self._room = endpoint, room
        self._network = dict(zip(NETWORK_VARIABLES, network, strict=True))
        self._opening = asyncio.Lock()
        self._client: Any = None
        self.streams = 0  # How many answers are awaited now.

    async def open(self) -> None:
        """Importing an SDK takes a second or two, so it happens in a thread."""
        if self._client is None:
            async with self._opening:
                if self._client is None:
                    self._client = await asyncio.to_thread(self._build)

    async def close(self) -> None:
        client, self._client = self._client, None
        if client is not None:
            await client.close()

    async def stream(self, path: str, body: bytes, answer: Answer) -> None:
        """Feed each event to `answer`. One that adds nothing to it counts as silence."""
        await self.open()
        clock = asyncio.get_running_loop().time
        self.streams += 1
        try:
            async with self._room, asyncio.timeout(REQUEST_SECONDS):
                with self._translated(IDLE_SECONDS):
                    async with asyncio.timeout(IDLE_SECONDS) as idle:
                        response = await self._client.post(
                            path, cast_to=self._response, content=body, options=_JSON, stream=True
                        )
                        async with aclosing(response):
                            async for data in documents(self._pieces(response), response.request):
                                was_complete = answer.complete
                                grew = answer.feed(self._parse(data))
                                if grew or answer.complete != was_complete:
                                    seconds = LINGER_SECONDS if answer.complete else IDLE_SECONDS
                                    idle.reschedule(clock() + seconds)
        except _Interrupted:
            if not answer.complete:
                raise
        except TimeoutError:
            if not answer.complete:
                raise PassingFault(
                    f"{self.endpoint.host} had not finished its answer after {REQUEST_SECONDS:g} s."
                    f" Ask for less at a time, or set {self.endpoint.section}.max_tokens."
                ) from None
        finally:
            self.streams -= 1

    async def knock(self) -> None:
        """Ask once for the list of models, which costs no tokens, and read only the status."""
        await self.open()
        with self._translated(KNOCK_SECONDS):
            async with asyncio.timeout(KNOCK_SECONDS):
                response = await self._client.get(
                    "/models", cast_to=self._response, options={"max_retries": 0}, stream=True
                )
                await response.aclose()

    async def names(self) -> list[str]:
        await self.open()
        query = {"limit": 1000} if self.endpoint.api == "anthropic_messages" else {}
        with self._translated(LIST_SECONDS):
            async with asyncio.timeout(LIST_SECONDS):
                body = await self._client.get("/models", cast_to=bytes, options={"params": query})
        listed = self._parse(body).get("data")
        if not isinstance(listed, list):
            return []
        return [str(each["id"]) for each in listed if isinstance(each, dict) and "id" in each]

    async def transcribe(self, model: str, file: tuple[str, bytes, str]) -> str:
        await self.open()
        with self._translated(IDLE_SECONDS):
            async with asyncio.timeout(IDLE_SECONDS):
                body = await self._client.post(
                    "/audio/transcriptions",
                    cast_to=bytes,
                    body={"model": model},
                    files=[("file", file)],
                    options={"headers": {"Content-Type": "multipart/form-data"}},
                )
        text = self._parse(body).get("text")
        if not isinstance(text, str):
            raise self.garbled()
        return text.strip()

    def garbled(self) -> ModelError:
        section = self.endpoint.section
        return ModelError(
            f"{self.endpoint.host} did not answer as a model server does. Check "
            f"{section}.base_url (it usually ends in /v1) and {section}.api_mode."
        )

    def _parse(self, data: bytes) -> dict[str, Any]:
        try:
            event = _decode(data)
        except (ValueError, RecursionError):
            raise self.garbled() from None
        if not isinstance(event, dict):
            raise self.garbled()
        if event.get("error") or event.get("type") == "error":
            raise Refusal(200, event)
        return event

    async def _pieces(self, response: Any) -> AsyncIterator[bytes]:
        size = 0
        try:
            async for piece in response.aiter_bytes():
                size += len(piece)
                if size > MAX_RESPONSE_BYTES:
                    raise ModelError(
                        f"The model's answer passed {MAX_RESPONSE_BYTES // 2**20} MiB. "
                        f"Set {self.endpoint.section}.max_tokens."
                    )
                yield piece[:SLICE_BYTES]
                for start in range(SLICE_BYTES, len(piece), SLICE_BYTES):
                    await asyncio.sleep(0)  # A burst can hold thousands of events.
                    yield piece[start : start + SLICE_BYTES]
        except self._sdk.APIConnectionError:
            raise ConnectionResetError from None  # The server was reached, so say that it broke.

    @contextmanager
    def _translated(self, seconds: float) -> Iterator[None]:
        """The SDK's exceptions are dropped, not chained: they hold the request and its key."""
        host, section = self.endpoint.host, self.endpoint.section
        try:
            yield
        except self._sdk.APIStatusError as error:
            raise Refusal(error.status_code, error.body) from None
        except self._sdk.APIConnectionError as error:
            if shortage := descriptors.shortage(error):
                raise ModelError(f"The model could not be asked. {shortage}") from None
            if "CERTIFICATE_VERIFY_FAILED" in str(error.__cause__):
                fix = "Its certificate is not trusted; SSL_CERT_FILE can name your own authority."
            else:
                fix = f"Check that it is running, the network, and {section}.base_url."
            raise ModelError(f"Could not reach the model at {host}. {fix}") from None
        except TimeoutError:
            raise _Interrupted(f"{host} sent nothing for {seconds:g} s.") from None
        except self._broken:
            raise _Interrupted(f"The connection to {host} broke.") from None

    def _build(self) -> Any:
        is_anthropic = self.endpoint.api == "anthropic_messages"
        self._sdk: Any = import_lasting("anthropic" if is_anthropic else "openai")
        import aiohttp
        import anyio
        import httpx2

        anyio.run(anyio.sleep, 0)  # Or the first request would import its back end, on the loop.
        endpoint = self.endpoint
        self._response = httpx2.Response
        self._broken = (httpx2.HTTPError, aiohttp.ClientError, OSError)
        headers = {"authorization": f"Bearer {endpoint.key}"} if endpoint.key else {}
        headers |= endpoint.headers
        kept = _HEADERS
        if is_anthropic:
            make, options = self._sdk.AsyncAnthropic, {"open_telemetry": False}
            kept = kept | {"anthropic-version"}
            if endpoint.key and endpoint.host != "api.anthropic.com":
                headers["x-api-key"] = endpoint.key  # Compatible servers read one or the other.
        else:
            make, options = self._sdk.AsyncOpenAI, {}

        async def set_headers(request: httpx2.Request) -> None:
            for name in set(request.headers) - kept:
                del request.headers[name]
            request.headers.update(headers)

        async def spare_retries(response: httpx2.Response) -> None:
            if response.status_code == 429 and b"insufficient_quota" in await response.aread():
                response.headers["x-should-retry"] = "false"

        try:
            # The SDKs' aiohttp client, which is the faster, knows only HTTP proxies.
            socks = proxies.is_socks(self._proxy() or "")
            http = sending_in_slices(
                httpx2.AsyncClient if socks else self._sdk.DefaultAioHttpClient
            )(
                trust_env=False,
                follow_redirects=False,
                verify=self._trust(),
                proxy=self._proxy(),
                # Each spells "no limit" in its own way.
                limits=httpx2.Limits(max_connections=None if socks else 0, keepalive_expiry=30),
                event_hooks={"request": [set_headers], "response": [spare_retries]},
            )
            return make(
                api_key="set-per-request",
                base_url=endpoint.url,
                http_client=http,
                max_retries=RETRIES,
                timeout=httpx2.Timeout(None, connect=CONNECT_SECONDS),
                **options,
            )
        except (ValueError, OSError, httpx2.InvalidURL):
            raise ModelError(
                f"Could not set up the connection to {endpoint.host}. Check "
                f"{endpoint.section}.base_url, HTTPS_PROXY and SSL_CERT_FILE."
            ) from None

    def _trust(self) -> ssl.SSLContext | bool:
        if self.endpoint.url.startswith("http://") and not self._proxy():
            return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # Trusts nobody, and loads nothing.
        file, folder = self._network["ssl_cert_file"], self._network["ssl_cert_dir"]
        if not (file or folder):
            return True
        return ssl.create_default_context(cafile=file or None, capath=folder or None)

    def _proxy(self) -> str | None:
        parts = urlsplit(self.endpoint.url)
        if parts.hostname in ("localhost", "127.0.0.1", "::1"):
            return None
        return proxies.from_variables(self._network, parts.scheme, parts.netloc) or None


class _Interrupted(PassingFault):
    """The stream stalled or broke, which only matters if the answer was not yet complete."""
