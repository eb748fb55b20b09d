"""From the bytes of a streamed answer to the JSON documents in it."""

from collections.abc import AsyncIterator
from typing import Any


async def documents(pieces: AsyncIterator[bytes], request: Any) -> AsyncIterator[bytes]:
    """The caller bounds the size. Servers mislabel streams, so the first byte tells the kind."""
    import httpx2

    first = await anext(pieces, b"")
    if first.lstrip().startswith((b"{", b"<")):  # It ignored `stream`, or sent a web page.
        yield first + b"".join([piece async for piece in pieces])
        return
    label = {"content-type": "text/event-stream"}
    stream = httpx2.Response(200, headers=label, content=_ended(first, pieces), request=request)
    async for event in httpx2.EventSource(stream, max_event_size=None):
        lines = [line.strip() for line in event.data.split("\n")]
        lines = [line for line in lines if line not in ("", "[DONE]")]
        # Some servers put no blank line between events, which then arrive here as one.
        apart = all(line.startswith("{") and line.endswith("}") for line in lines)
        for data in lines if apart else ["\n".join(lines)]:
            yield data.encode()


async def _ended(last: bytes, pieces: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """Some servers leave out the final blank line. An event that was cut short gets none."""
    yield last
    async for last in pieces:
        yield last
    if last.endswith((b"}", b"\n")):
        yield b"\n\n"
