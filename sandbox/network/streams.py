"""Moving bytes between sockets, a bounded piece at a time, without holding up the event loop."""

import asyncio
import select
import socket
import struct
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

from anyio import BrokenResourceError, EndOfStream
from anyio.abc import AnyByteStream, ByteStream
from anyio.streams.tls import TLSStream

PIECE = 128 * 1024
#: What any connection may end with. `ssl.SSLError` is an `OSError`.
FAULTS = (OSError, BrokenResourceError, EndOfStream)


class Wire(ByteStream):
    """A connected socket. Cancelling `receive` loses no data."""

    def __init__(self, connected: socket.socket) -> None:
        self._socket = connected
        connected.setblocking(False)
        connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._loop = asyncio.get_running_loop()
        self._sending = asyncio.Lock()  # TLS also writes while it reads.
        self.sent = self.received = 0

    @property
    def has_hung_up(self) -> bool:
        """Whether the other side has closed, even if what it sent is still unread."""
        poll = select.poll()
        poll.register(self._socket, select.POLLRDHUP)
        return bool(poll.poll(0))

    async def receive(self, max_bytes: int = PIECE) -> bytes:
        while True:
            try:
                data = self._socket.recv(max_bytes)
            except BlockingIOError:
                await self._until(self._loop.add_reader, self._loop.remove_reader)
                continue
            if not data:
                raise EndOfStream
            self.received += len(data)
            return data

    async def send(self, item: bytes) -> None:
        async with self._sending:
            left = memoryview(item)
            while left:
                try:
                    count = self._socket.send(left)
                except BlockingIOError:
                    await self._until(self._loop.add_writer, self._loop.remove_writer)
                    continue
                self.sent += count
                left = left[count:]
        await asyncio.sleep(0)  # Two fast ends would otherwise never let anything else run.

    async def send_eof(self) -> None:
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_WR)

    async def aclose(self) -> None:
        self.close()

    def close(self, *, reset: bool = False) -> None:
        """A reset tells the other side that what it has got is not the whole."""
        if reset:
            with suppress(OSError):
                self._socket.setsockopt(
                    socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0)
                )
        self._socket.close()

    async def _until(self, watch: Callable[..., object], unwatch: Callable[[int], object]) -> None:
        ready, descriptor = asyncio.Event(), self._socket.fileno()
        watch(descriptor, ready.set)
        try:
            await ready.wait()
        finally:
            unwatch(descriptor)


class Rewound(ByteStream):
    """A stream with some bytes put back at its start."""

    def __init__(self, start: bytes, stream: ByteStream) -> None:
        self._start, self._stream = start, stream

    async def receive(self, max_bytes: int = PIECE) -> bytes:
        if not self._start:
            return await self._stream.receive(max_bytes)
        data, self._start = self._start[:max_bytes], self._start[max_bytes:]
        return data

    async def send(self, item: bytes) -> None:
        await self._stream.send(item)

    async def send_eof(self) -> None:
        await _send_eof(self._stream)

    async def aclose(self) -> None:
        await self._stream.aclose()


async def read(stream: ByteStream) -> bytes:
    """The next piece. Empty at the end."""
    try:
        return await stream.receive(PIECE)
    except EndOfStream:
        return b""


async def copy(source: ByteStream, target: ByteStream) -> None:
    while data := await read(source):
        await target.send(data)
    await _send_eof(target)


async def _send_eof(stream: AnyByteStream) -> None:
    """TLS cannot close one way alone, so the socket beneath it does."""
    while isinstance(stream, TLSStream):
        stream = stream.transport_stream
    await stream.send_eof()


async def join(one: ByteStream, other: ByteStream) -> None:
    """Copy both ways until both have ended."""
    async with side_by_side() as group:
        group.create_task(copy(one, other))
        await copy(other, one)


@asynccontextmanager
async def side_by_side() -> AsyncIterator[asyncio.TaskGroup]:
    """A task group that raises its first error as it is."""
    try:
        async with asyncio.TaskGroup() as group:
            yield group
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
