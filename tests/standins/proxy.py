"""A proxy that speaks SOCKS5 (RFC 1928 and 1929) or HTTP, and leads only to this machine."""

import asyncio
import socket
from contextlib import asynccontextmanager, suppress
from urllib.parse import quote, urlsplit

USER, PASSWORD = "ana", "p@ss:w/rd"


class Proxy:
    def __init__(self, scheme, password, dial):
        self.scheme, self.password = scheme, password
        self.asked = []  # (host, port), as the client named them.
        self.carried = bytearray()  # Both ways.
        self._dial = dial or (lambda host, port: asyncio.open_connection("127.0.0.1", port))
        self._tasks = set()
        # While this is clear, connections stay open and carry nothing.
        self.flowing = asyncio.Event()
        self.flowing.set()

    @property
    def url(self):
        login = f"{USER}:{quote(self.password, safe='')}@" if self.password else ""
        return f"{self.scheme}://{login}127.0.0.1:{self.port}"

    async def start(self):
        self._server = await asyncio.start_server(self._accept, "127.0.0.1", 0)
        self.port = self._server.sockets[0].getsockname()[1]

    async def stop(self):
        self._server.close()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _accept(self, reader, writer):
        task = asyncio.create_task(self._serve(reader, writer))
        task.add_done_callback(lambda _: writer.close())
        self._tasks.add(task)

    async def _serve(self, reader, writer):
        await self.flowing.wait()
        greet = self._http if self.scheme == "http" else self._socks
        if not (wish := await greet(reader, writer)):
            return
        host, port, first = wish
        self.asked.append((host, port))
        far_reader, far_writer = await self._dial(host, port)
        try:
            self.carried += first
            far_writer.write(first)
            await asyncio.gather(self._pump(reader, far_writer), self._pump(far_reader, writer))
        finally:
            far_writer.close()

    async def _http(self, reader, writer):
        head = await reader.readuntil(b"\r\n\r\n")
        method, target, _ = head.decode().split(" ", 2)
        if method == "CONNECT":
            writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
            target, head = f"//{target}", b""
        return urlsplit(target).hostname, urlsplit(target).port, head

    async def _socks(self, reader, writer):
        async def counted():
            return await reader.readexactly((await reader.readexactly(1))[0])

        assert await reader.readexactly(1) == b"\x05"
        method = 2 if self.password else 0
        if method not in await counted():
            return writer.write(b"\x05\xff")
        writer.write(bytes([5, method]))
        if self.password:
            await reader.readexactly(1)
            if (await counted(), await counted()) != (USER.encode(), self.password.encode()):
                return writer.write(b"\x01\x01")
            writer.write(b"\x01\x00")
        *command, kind = await reader.readexactly(4)
        assert command == [5, 1, 0] and kind in (1, 3)
        is_name = kind == 3
        host = (await counted()).decode() if is_name else socket.inet_ntoa(await reader.read(4))
        port = int.from_bytes(await reader.readexactly(2))
        writer.write(b"\x05\x00\x00\x01" + bytes(6))
        return host, port, b""

    async def _pump(self, reader, writer):
        with suppress(OSError):
            while data := await reader.read(65536):
                await self.flowing.wait()
                self.carried += data
                writer.write(data)
                await writer.drain()
        writer.close()


@asynccontextmanager
async def proxying(scheme="socks5", password="", dial=None):
    """Whatever host is asked for, it connects to that port on loopback, or where `dial` says."""
    proxy = Proxy(scheme, password, dial)
    await proxy.start()
    try:
        yield proxy
    finally:
        await proxy.stop()
