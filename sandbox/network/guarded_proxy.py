"""A forward proxy on loopback, which puts another program's connections behind the URL guard."""

import asyncio
import base64
import re
import secrets
from asyncio import StreamReader, StreamWriter
from collections import Counter
from contextlib import AsyncExitStack

import structlog

from approvals.actions import Finding
from sandbox.network.url_guard import UrlBlocked, UrlGuard

log = structlog.get_logger()
MAX_CONNECTIONS = 128
MAX_NOTED = 10
MAX_CONNECTION_BYTES = 100 * 1024 * 1024  # In each direction.
CONNECT_SECONDS = 10
RECHECK_SECONDS = 2
USER = "gatehouse"
_REQUEST = re.compile(
    r"CONNECT (?P<tunnel>[^\s/]+:[0-9]+) HTTP/1\.[01]"
    r"|(?P<method>[A-Z]+) (?P<origin>http://[^\s/]+)(?P<path>/\S*) HTTP/1\.[01]"
)
_FOR_THIS_HOP = ("connection:", "keep-alive:", "proxy-")
_FAULTS = (OSError, EOFError, asyncio.LimitOverrunError)


class Proxy:
    """It wants a password, since any program on this machine can reach its port."""

    def __init__(self, guard: UrlGuard) -> None:
        self._guard = guard
        self.password = secrets.token_hex(16)
        self._credentials = b"Basic " + base64.b64encode(f"{USER}:{self.password}".encode())
        self._refused: dict[Finding, None] = {}
        self._serving: set[asyncio.Task[None]] = set()

    async def __aenter__(self) -> "Proxy":
        self._server = await asyncio.start_server(self._accept, "127.0.0.1", 0)
        self.address = f"127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        return self

    async def __aexit__(self, *_: object) -> None:
        self._server.close()
        await self.hang_up()

    async def hang_up(self) -> None:
        """End every connection, so that each is judged afresh."""
        for task in self._serving:
            task.cancel()
        await asyncio.gather(*self._serving, return_exceptions=True)

    def take_refusals(self) -> list[Finding]:
        """The first few since this was last called."""
        refused, self._refused = self._refused, {}
        return list(refused)

    def _accept(self, reader: StreamReader, writer: StreamWriter) -> None:
        if len(self._serving) >= MAX_CONNECTIONS:
            writer.close()
            return
        task = asyncio.create_task(self._serve(reader, writer))
        self._serving.add(task)
        task.add_done_callback(self._serving.discard)
        task.add_done_callback(lambda _: writer.close())

    async def _serve(self, reader: StreamReader, writer: StreamWriter) -> None:
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                first, *headers = await _read_head(reader)
            if not any(map(self._admits, headers)):
                _answer(writer, "407 Password Needed", 'Proxy-Authenticate: Basic realm="guard"')
            elif request := _REQUEST.fullmatch(first):
                await self._forward(request, headers, reader, writer)
            else:
                _answer(writer, "400 Bad Request")
        except UrlBlocked as blocked:
            if len(self._refused) < MAX_NOTED:
                self._refused[blocked.finding] = None
            _answer(writer, "403 Blocked")
        except _FAULTS as error:
            log.debug("a proxied connection ended", error=type(error).__name__)

    def _admits(self, header: str) -> bool:
        name, _, value = header.partition(":")
        return name.lower() == "proxy-authorization" and secrets.compare_digest(
            value.strip().encode(), self._credentials
        )

    async def _forward(
        self, request: re.Match[str], headers: list[str], reader: StreamReader, writer: StreamWriter
    ) -> None:
        url = await self._guard.check(request["origin"] or f"https://{request['tunnel']}")
        far_reader, far_writer = await self._connect(url.raw_host or "", url.port or 0)
        carried: Counter[StreamWriter] = Counter()
        async with AsyncExitStack() as stack:
            stack.push_async_callback(
                lambda: self._guard.report(url, carried[far_writer], carried[writer])
            )
            stack.callback(far_writer.close)
            if request["tunnel"]:
                writer.write(b"HTTP/1.1 200 Connected\r\n\r\n")
            else:
                first = f"{request['method']} {request['path']} HTTP/1.1"
                carried[far_writer] += _write_head(far_writer, first, headers)
            ways = [
                asyncio.create_task(_copy(reader, far_writer, carried)),
                asyncio.create_task(
                    _copy(far_reader, writer, carried, response=not request["tunnel"])
                ),
            ]
            for way in ways:
                stack.callback(way.cancel)
            while not any(way.done() for way in ways) and await self._guard.holds(url):
                await asyncio.wait(
                    ways, timeout=RECHECK_SECONDS, return_when=asyncio.FIRST_COMPLETED
                )

    async def _connect(self, host: str, port: int) -> tuple[StreamReader, StreamWriter]:
        for address in await self._guard.addresses(host):
            try:
                async with asyncio.timeout(CONNECT_SECONDS):
                    return await asyncio.open_connection(str(address), port)
            except OSError as error:
                log.debug("an address did not answer", error=type(error).__name__)
        raise ConnectionError("no address answered")


async def _read_head(reader: StreamReader) -> list[str]:
    return (await reader.readuntil(b"\r\n\r\n")).decode("latin-1").split("\r\n")[:-2]


def _write_head(writer: StreamWriter, first: str, headers: list[str]) -> int:
    # One request a connection: the next may be for another host, and must be judged afresh.
    kept = [header for header in headers if not header.lower().startswith(_FOR_THIS_HOP)]
    head = "\r\n".join([first, "Connection: close", *kept, "", ""]).encode("latin-1")
    writer.write(head)
    return len(head)


def _answer(writer: StreamWriter, status: str, *headers: str) -> None:
    lines = [f"HTTP/1.1 {status}", "Connection: close", "Content-Length: 0", *headers, "", ""]
    writer.write("\r\n".join(lines).encode())


async def _copy(
    reader: StreamReader,
    writer: StreamWriter,
    carried: Counter[StreamWriter],
    *,
    response: bool = False,
) -> None:
    try:
        while response:
            first, *headers = await _read_head(reader)
            if not re.match(r"\S+\s+1[0-9][0-9]\b", first):  # Interim answers are dropped.
                carried[writer] += _write_head(writer, first, headers)
                break
        left = MAX_CONNECTION_BYTES
        while chunk := await reader.read(min(left, 65536)):
            left -= len(chunk)
            carried[writer] += len(chunk)
            writer.write(chunk)
            await writer.drain()
    except _FAULTS as error:
        log.debug("a proxied connection ended", error=type(error).__name__)
