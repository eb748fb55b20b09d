"""The connection to the real host, directly or through the gateway's own proxy."""

import asyncio
import base64
import os
import socket
import ssl
from collections.abc import Mapping
from functools import lru_cache

import h11
from aiohappyeyeballs import AddrInfoType, start_connection
from anyio.abc import ByteStream
from anyio.streams.tls import TLSStream
from yarl import URL

from core import proxies
from core.errors import GatehouseError
from core.host_patterns import with_port
from sandbox.network.http_peer import HttpPeer
from sandbox.network.routes import Route
from sandbox.network.secrets import Header
from sandbox.network.streams import FAULTS, Wire

CONNECT_SECONDS = 30


class Unreachable(GatehouseError):
    """The text never quotes the other side."""


class Upstream:
    """Raises `Unreachable`. It can be opened again, to the same addresses."""

    stream: ByteStream

    def __init__(self, route: Route, env: Mapping[str, str]) -> None:
        self._route = route
        self._trusted = (env.get("SSL_CERT_FILE", ""), env.get("SSL_CERT_DIR", ""))
        self._wire: Wire | None = None
        self._earlier = (0, 0)
        self._is_tls = False
        #: HTTP proxies rarely tunnel to port 80. They take its requests, with the whole URL.
        self.takes_whole_urls = route.port == 80 and route.proxy.lower().startswith("http")

    @property
    def bytes_each_way(self) -> tuple[int, int]:
        sent, received = self._earlier
        return (sent + self._wire.sent, received + self._wire.received) if self._wire else (0, 0)

    @property
    def has_hung_up(self) -> bool:
        return not self._wire or self._wire.has_hung_up

    @property
    def proxy_login(self) -> list[Header]:
        proxy = URL(self._route.proxy)
        login = base64.b64encode(f"{proxy.user}:{proxy.password or ''}".encode())
        return [(b"Proxy-Authorization", b"Basic " + login)] if proxy.user else []

    async def open(self) -> None:
        self.close()
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                await (self._open_by_proxy() if self._route.proxy else self._open_directly())
        except (*FAULTS, h11.ProtocolError) as error:
            who = "the upstream proxy" if self._route.proxy else "it"
            raise Unreachable(f"{who} could not be reached ({_reason(error)})") from None
        if self._is_tls:
            await self.start_tls()

    async def start_tls(self) -> None:
        """From now on it is known to be the real host, or nothing is sent."""
        self._is_tls = True
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                await self._wrap(self._route.host)
        except FAULTS as error:
            raise Unreachable(f"no secure connection could be made ({_reason(error)})") from None

    def close(self, *, reset: bool = False) -> None:
        if self._wire:
            self._wire.close(reset=reset)

    async def _open_directly(self) -> None:
        if not self._route.addresses:
            raise Unreachable("its name could not be looked up")
        kind = (socket.SOCK_STREAM, socket.IPPROTO_TCP, "")
        families = {4: socket.AF_INET, 6: socket.AF_INET6}
        port = self._route.port
        await self._connect(
            [(families[each.version], *kind, (str(each), port)) for each in self._route.addresses]
        )

    async def _open_by_proxy(self) -> None:
        if not proxies.is_usable(self._route.proxy):
            raise Unreachable(f"the gateway's upstream proxy is not {proxies.WANTED}")
        await (self._by_socks() if proxies.is_socks(self._route.proxy) else self._by_http())

    async def _by_socks(self) -> None:
        from python_socks import ProxyError
        from python_socks.async_.asyncio import Proxy

        proxy = Proxy(**proxies.socks_options(self._route.proxy))
        try:
            self._adopt(await proxy.connect(self._route.host, self._route.port))
        except (ProxyError, ValueError):
            raise Unreachable("the upstream proxy refused it, or its password") from None

    async def _by_http(self) -> None:
        proxy = URL(self._route.proxy)
        look_up = asyncio.get_running_loop().getaddrinfo
        await self._connect([*await look_up(proxy.raw_host, proxy.port, type=socket.SOCK_STREAM)])
        if proxy.scheme == "https":
            await self._wrap(proxy.raw_host or "")
        if self.takes_whole_urls:
            return
        peer = HttpPeer(self.stream, h11.CLIENT)
        target = with_port(self._route.host, self._route.port).encode()
        headers = [(b"Host", target), *self.proxy_login]
        await peer.send(h11.Request(method="CONNECT", target=target, headers=headers))
        await peer.send(h11.EndOfMessage())
        answer = await peer.next()
        if peer.http.their_state is not h11.SWITCHED_PROTOCOL:
            status = answer.status_code if isinstance(answer, h11.Response) else "no answer"
            raise Unreachable(f"the upstream proxy refused it ({status})")
        self.stream = peer.rest()

    async def _connect(self, addresses: list[AddrInfoType]) -> None:
        self._adopt(await start_connection(addresses, happy_eyeballs_delay=0.25))

    def _adopt(self, connected: socket.socket) -> None:
        self._earlier = self.bytes_each_way
        self.stream = self._wire = Wire(connected)

    async def _wrap(self, name: str) -> None:
        context = await asyncio.to_thread(_verifying, *self._trusted)
        self.stream = await TLSStream.wrap(
            self.stream, hostname=name, ssl_context=context, standard_compatible=False
        )


@lru_cache(maxsize=2)
def _verifying(file: str, folder: str) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=file or None, capath=folder or None)
    context.set_alpn_protocols(["http/1.1"])
    return context


def _reason(error: Exception) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted: {error.verify_message}"
    if isinstance(error, TimeoutError):
        return f"no answer in {CONNECT_SECONDS} s"
    if isinstance(error, OSError) and not isinstance(error, ssl.SSLError | socket.gaierror):
        return os.strerror(error.errno).lower() if error.errno else "no address answered"
    return type(error).__name__
