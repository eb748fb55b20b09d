"""Names, addresses and sites for the web tools, with nothing real behind them.

It replaces the event loop's resolver and dialler, beneath the code under test. So even with a
broken guard, every connection ends at a loopback server of the test's own, or nowhere.
"""

import asyncio
import socket
from ipaddress import ip_address

from aiohttp import web
from yarl import URL

from tests.support import serve

PUBLIC = "93.184.216.34"
PNG = bytes.fromhex(
    "89504e470d0a1a0a0000000d49484452000000010000000108060000001f15c489"
    "0000000d49444154789c63f8cfc0f01f00050001ff89993d1d0000000049454e44ae426082"
)


class Internet:
    def __init__(self, monkeypatch):
        #: Name -> its addresses, or a function that gives them. Any other `.com` is public.
        self.names = {"intranet.corp": ["10.0.0.5"], "localhost": ["127.0.0.1"]}
        self.looked_up, self.dialled = [], []
        self.requests = []  # Each as (host, path, headers).
        self.routes = {}
        self._ports = {}  # Port dialled -> the loopback port that stands in for it.
        self._own = set()
        loop = asyncio.get_running_loop()
        self._connect = loop.sock_connect
        monkeypatch.setattr(loop, "getaddrinfo", self._resolve)
        monkeypatch.setattr(loop, "sock_connect", self._dial)

    async def __aenter__(self):
        app = web.Application()
        app.router.add_route("*", "/{path:.*}", self._answer)
        self._app = app
        self._runner, self.loopback = await serve(app)
        self.port = URL(self.loopback).port
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    async def serve_tls(self, context):
        await web.TCPSite(self._runner, "127.0.0.1", 0, ssl_context=context).start()
        self._ports[443] = self._runner.addresses[-1][1]

    def admit(self, *urls):
        """Let connections through to the test's other stand-ins."""
        self._own.update(("127.0.0.1", URL(url).port) for url in urls)

    def page(self, path, body, kind="text/plain", status=200, **headers):
        body = body.encode() if isinstance(body, str) else body

        async def answer(request):
            return web.Response(body=body, status=status, headers={"Content-Type": kind, **headers})

        self.routes[path] = answer

    def redirect(self, path, to, status=302):
        self.page(path, "", status=status, Location=to)

    @property
    def paths(self):
        return [path for _, path, _ in self.requests]

    async def _answer(self, request):
        self.requests.append((request.host, request.path, request.headers))
        if request.path in self.routes:
            return await self.routes[request.path](request)
        return web.Response(text=f"content of {request.path}")

    async def _resolve(self, host, port, **_):
        self.looked_up.append(host)
        found = self.names.get(host, [PUBLIC] if host.endswith(".com") else [])
        if not (found := found() if callable(found) else found):
            raise socket.gaierror(socket.EAI_NONAME, "no such name")
        families = {4: socket.AF_INET, 6: socket.AF_INET6}
        return [
            (families[ip_address(each).version], socket.SOCK_STREAM, 6, "", (each, port or 0))
            for each in found
        ]

    async def _dial(self, sock, address):
        if address[:2] not in self._own:
            self.dialled.append(address[0])
            if sock.family != socket.AF_INET:
                raise ConnectionRefusedError
            address = ("127.0.0.1", self._ports.get(address[1], self.port))
        await self._connect(sock, address)
