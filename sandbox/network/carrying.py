"""Carrying an allowed connection, by what its client turns out to speak."""

import asyncio
import ssl
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass

from anyio.abc import ByteStream
from anyio.streams.tls import TLSStream

from core.host_patterns import WEB_PORTS
from sandbox.network.greeting import MAX_GREETING_BYTES, Hello, Speech, speech
from sandbox.network.http_relay import Editor, HttpRelay
from sandbox.network.routes import Route
from sandbox.network.streams import Rewound, copy, read, side_by_side
from sandbox.network.upstream import Unreachable, Upstream
from sandbox.network.url_guard import UrlBlocked

PATIENCE_SECONDS = 0.25  # Then bytes that might still become HTTP are taken for something else.
LATE_TLS_PIECES = 8  # Databases and mail begin TLS after a few words of their own.


@dataclass(frozen=True)
class Opening:
    """For a host whose TLS the gate ends itself."""

    context: Callable[[], Awaitable[ssl.SSLContext]]
    editor: Editor


async def carry(client: ByteStream, upstream: Upstream, route: Route, how: Opening | None) -> None:
    """Raises `UrlBlocked`, `Unreachable`, `h11.ProtocolError` or what the streams raise."""
    on_web_port = route.port in WEB_PORTS
    async with side_by_side() as group:
        answers = group.create_task(copy(upstream.stream, client))  # The host may speak first.
        kind, start = await _first_words(client, None if on_web_port else PATIENCE_SECONDS)
        if kind is Speech.TLS:
            start = await _whole_hello(client, start, route.host)
        if kind is Speech.HTTP or (kind is Speech.TLS and how):
            answers.cancel()
        elif start and (upstream.takes_whole_urls or (on_web_port and kind not in _TUNNELLED)):
            raise UrlBlocked("network-unreadable", "only HTTP, TLS and SSH pass on this port")
        else:
            await upstream.stream.send(start)
            if kind not in _TUNNELLED:
                await _watch(client, upstream.stream, route.host, start)
            await copy(client, upstream.stream)
            return
    if how and kind is Speech.TLS:
        await upstream.start_tls()
        opened = await _answer_tls(Rewound(start, client), await how.context())
        await HttpRelay(opened, upstream, route.host, how.editor).run()
    else:
        await HttpRelay(Rewound(start.lstrip(), client), upstream, route.host, Editor()).run()


_TUNNELLED = (Speech.TLS, Speech.SSH)


async def _first_words(client: ByteStream, patience: float | None) -> tuple[Speech, bytes]:
    start = more = await read(client)
    with suppress(TimeoutError):
        async with asyncio.timeout(patience):
            while more and len(start) < MAX_GREETING_BYTES and speech(start) is Speech.UNCLEAR:
                start += (more := await read(client))
                await asyncio.sleep(0)
    return speech(start), start


async def _whole_hello(client: ByteStream, start: bytes, host: str) -> bytes:
    hello, pieces = Hello(host), [start]
    while not hello.feed(pieces[-1]):
        pieces.append(await read(client))
        await asyncio.sleep(0)
    return b"".join(pieces)


async def _watch(client: ByteStream, server: ByteStream, host: str, start: bytes) -> None:
    """Pass on the beginning of another protocol, which must not turn into one that names a host."""
    unclear, pieces = speech(start) is Speech.UNCLEAR, 0
    while (unclear or pieces < LATE_TLS_PIECES) and (data := await read(client)):
        pieces += 1
        if speech(data) is Speech.TLS and data[0] == 0x16 and data[5:6] == b"\x01":
            await server.send(await _whole_hello(client, data, host))
            return
        if unclear:
            start = (start + data).lstrip()
            kind = speech(start)
            endless = kind is Speech.UNCLEAR and len(start) > MAX_GREETING_BYTES
            if kind in (Speech.HTTP, Speech.TLS) or (endless and len(start.split(None, 1)) > 1):
                raise UrlBlocked("network-unreadable", "its first line was too slow or too long")
            unclear = kind is Speech.UNCLEAR and not endless
        await server.send(data)


async def _answer_tls(client: ByteStream, context: ssl.SSLContext) -> ByteStream:
    try:
        return await TLSStream.wrap(
            client, server_side=True, ssl_context=context, standard_compatible=False
        )
    except ssl.SSLError:
        why = "a secret is set for it, so the program must trust the file in $SSL_CERT_FILE"
        raise Unreachable(why) from None
