"""Writing and sending a request of many megabytes without holding up the event loop."""

import asyncio
import json
from collections.abc import AsyncIterator, Iterator
from typing import Any

import msgspec

from agent.models.dialect import Dialect, encode
from agent.models.long_calls import working_on

MAX_AT_ONCE = 2**20  # Bytes: of the images that are encoded on the loop, and of one write.
_IMAGE_DEPTH = 6  # The deepest are Anthropic's: messages[i].content[j].content[k].


async def body_of(dialect: Dialect) -> bytes:
    entries = dialect.request.entries
    if sum(len(image.content) for entry in entries for image in entry.images) > MAX_AT_ONCE:
        return await asyncio.to_thread(lambda: encode_in_pieces(dialect.body()))
    calls = (call for entry in entries for call in entry.calls)
    return encode(await working_on(calls, dialect.body))


def encode_in_pieces(value: Any) -> bytes:
    """The bytes of `encode`, whose one call would keep the interpreter's lock throughout.

    Other threads run between the pieces, and during a long `join`.
    """
    try:
        return b"".join(_pieces(value, _IMAGE_DEPTH))
    except UnicodeEncodeError:  # Half of a surrogate pair.
        texts = json.JSONEncoder(ensure_ascii=False).iterencode(value)
        return b"".join(text.encode(errors="replace") for text in texts)


def _pieces(value: Any, depth: int) -> Iterator[bytes]:
    if depth and isinstance(value, dict):
        yield b"{"
        for index, (key, each) in enumerate(value.items()):
            yield (b"," if index else b"") + msgspec.json.encode(key) + b":"
            yield from _pieces(each, depth - 1)
        yield b"}"
    elif depth and isinstance(value, list):
        yield b"["
        for index, each in enumerate(value):
            yield b"," if index else b""
            yield from _pieces(each, depth - 1)
        yield b"]"
    else:
        yield msgspec.json.encode(value)


def sending_in_slices(client: Any) -> Any:
    """A subclass of this HTTP client. Given a body whole, a transport copies it several times.

    The slicing is done below the SDKs because OpenAI's does not retry a body that is an iterator.
    """
    import httpx2

    class Slices(httpx2.AsyncByteStream):
        def __init__(self, body: bytes) -> None:
            self._body = body

        async def __aiter__(self) -> AsyncIterator[bytes]:
            for start in range(0, len(self._body), MAX_AT_ONCE):
                yield self._body[start : start + MAX_AT_ONCE]
                await asyncio.sleep(0)  # A write to a fast reader never waits.

    class Client(client):  # type: ignore[misc]
        async def send(self, request: httpx2.Request, **options: Any) -> Any:
            if isinstance(request.stream, httpx2.ByteStream) and len(request.content) > MAX_AT_ONCE:
                request = httpx2.Request(
                    request.method,
                    request.url,
                    headers=request.headers,  # With Content-Length, so it is not sent in chunks.
                    stream=Slices(request.content),
                    extensions=request.extensions,
                )
            return await super().send(request, **options)

    return Client
