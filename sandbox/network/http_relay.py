"""Passing HTTP on a request at a time. Each is read, checked and written anew.

What the host gets is h11's spelling of what was checked, so the two cannot disagree on where
one request ends and the next begins.
"""

import asyncio
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import TypeVar

import h11
from anyio.abc import ByteStream

from sandbox.network.greeting import check_name
from sandbox.network.http_peer import HttpPeer
from sandbox.network.secrets import Header
from sandbox.network.streams import FAULTS, join, side_by_side
from sandbox.network.upstream import Unreachable, Upstream
from sandbox.network.url_guard import UrlBlocked

Head = TypeVar("Head", h11.Response, h11.InformationalResponse)
LINGER_SECONDS = 2  # For the rest of a request that the host has answered early.
_WHOLE_URL = re.compile(rb"https?://([^/?#]*)", re.I)


class Declined(Exception):
    """This request is not passed on. The client is told why, with status 403."""


class Editor:
    """Sees each request and its answer go by. This one changes nothing."""

    async def request(self, request: h11.Request) -> h11.Request:
        return request

    def head(self, head: Head) -> Head:
        return head

    def body(self, data: bytes) -> Iterator[bytes]:
        yield data

    def end(self, end: h11.EndOfMessage) -> Iterator[h11.Event]:
        yield end


class HttpRelay:
    def __init__(self, client: ByteStream, upstream: Upstream, host: str, editor: Editor) -> None:
        self._client = HttpPeer(client, h11.SERVER)
        self._server = HttpPeer(upstream.stream, h11.CLIENT)
        self._upstream, self._host, self._editor = upstream, host, editor

    async def run(self) -> None:
        """Raises `UrlBlocked`, `Unreachable`, `h11.ProtocolError` or what the streams raise."""
        while request := await self._next_request():
            if self._upstream.has_hung_up:  # It tired of waiting, for the client or for a card.
                await self._upstream.open()
                self._server = HttpPeer(self._upstream.stream, h11.CLIENT)
            await self._exchange(request)
            ends = (self._client.http, self._server.http)
            states = {state for end in ends for state in end.states.values()}
            if states == {h11.SWITCHED_PROTOCOL}:
                await join(self._client.rest(), self._server.rest())
            if states != {h11.DONE}:
                return
            for end in ends:
                end.start_next_cycle()

    async def _next_request(self) -> h11.Request | None:
        try:
            request = await self._client.next()
        except h11.RemoteProtocolError:
            raise _unreadable("it is not well-formed HTTP/1.1") from None
        if not isinstance(request, h11.Request):
            return None
        try:
            request = await self._editor.request(checked(request, self._host))
        except Declined as why:
            await self._decline(f"gatehouse did not send this request: {why}\n".encode())
            return None
        if not self._upstream.takes_whole_urls:
            return request
        origin = f"http://{self._host}".encode() if request.target.startswith(b"/") else b""
        headers = [*without(request, b"proxy-authorization"), *self._upstream.proxy_login]
        return h11.Request(method=request.method, target=origin + request.target, headers=headers)

    async def _decline(self, text: bytes) -> None:
        headers = [("Content-Type", "text/plain"), ("Content-Length", str(len(text)))]
        head = h11.Response(status_code=403, headers=[*headers, ("Connection", "close")])
        for event in (head, h11.Data(text), h11.EndOfMessage()):
            await self._client.send(event)

    async def _exchange(self, request: h11.Request) -> None:
        await self._server.send(request)
        async with side_by_side() as group:
            upload = group.create_task(self._upload())
            await self._download()
            if not upload.done():
                await asyncio.wait([upload], timeout=LINGER_SECONDS)
                upload.cancel()

    async def _upload(self) -> None:
        while isinstance(event := await self._client.next(), h11.Data):
            try:
                await self._server.send(event)
            except FAULTS:  # The host has stopped reading. Its answer says why.
                return
        await self._server.send(h11.EndOfMessage())  # No trailers: they are headers unchecked.

    async def _next_head(self) -> h11.Response | h11.InformationalResponse:
        with suppress(h11.RemoteProtocolError):
            head = await self._server.next()
            if isinstance(head, h11.Response | h11.InformationalResponse):
                return head
        raise Unreachable("it gave no well-formed HTTP/1.1 answer")

    async def _download(self) -> None:
        while isinstance(head := await self._next_head(), h11.InformationalResponse):
            await self._client.send(self._editor.head(_as_ours(head)))
            if head.status_code == 101:
                return
        await self._client.send(self._editor.head(_as_ours(head)))
        if self._server.http.their_state is h11.SWITCHED_PROTOCOL:
            return
        while isinstance(event := await self._server.next(), h11.Data):
            for piece in self._editor.body(event.data):
                await (self._client.send(h11.Data(piece)) if piece else asyncio.sleep(0))
        assert isinstance(event, h11.EndOfMessage)
        for last in self._editor.end(event):
            await self._client.send(last)


def checked(request: h11.Request, host: str) -> h11.Request:
    """The request as it may go to `host`. Raises `UrlBlocked`."""
    if not request.http_version.startswith(b"1."):
        raise _unreadable("HTTP/2 without TLS cannot be checked")
    found = dict(request.headers)
    if b"transfer-encoding" in found and b"content-length" in found:
        raise _unreadable("its request has two lengths")
    if whole := _WHOLE_URL.match(request.target):
        check_name(whole[1].decode(), host)
    elif not request.target.startswith(b"/") and request.target != b"*":
        check_name(request.target.decode(), host)
    check_name(found.get(b"host", host.encode()).decode("latin-1"), host)
    # After an upgrade to these, further requests could not be read.
    hides = re.search(rb"h2|http|tls", found.get(b"upgrade", b""), re.I)
    headers = without(request, b"upgrade") if hides else request.headers.raw_items()
    headers += [] if b"host" in found else [(b"Host", host.encode())]
    headers += [(b"Connection", b"close")] if request.http_version == b"1.0" else []
    return h11.Request(method=request.method, target=request.target, headers=headers)


def without(
    head: h11.Request | h11.Response | h11.InformationalResponse, *names: bytes
) -> list[Header]:
    return [header for header in head.headers.raw_items() if header[0].lower() not in names]


def with_headers(head: Head, headers: Iterable[Header], reason: bytes) -> Head:
    return type(head)(status_code=head.status_code, headers=list(headers), reason=reason)


def _as_ours(head: Head) -> Head:
    """h11 writes only HTTP/1.1, in which an older server's silence on closing means otherwise."""
    if head.http_version == b"1.1":
        return head
    return with_headers(
        head, [*without(head, b"connection"), (b"Connection", b"close")], head.reason
    )


def _unreadable(why: str) -> UrlBlocked:
    return UrlBlocked("network-unreadable", why)
