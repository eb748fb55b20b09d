"""A machine and an internet, in network namespaces of the test's own. No packet can leave them.

The test itself moves into the machine's namespace, so the gateway runs there unchanged. A cable
leads to the second, where the servers and the name server stand and every packet is recorded.
"""

import asyncio
import ctypes
import os
import socket
import ssl
import subprocess
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from functools import cache
from pathlib import Path

import dns.message
import dns.rcode
import dns.rdatatype
import dns.rrset
import trustme
from aiohttp import web

from tests.support import need_root, program

PUBLIC, OTHER, NAME_SERVER = "93.184.216.34", "93.184.216.35", "93.184.216.53"
PRIVATE, METADATA, PUBLIC_V6 = "10.9.0.5", "169.254.169.254", "2606:2800::34"
MACHINE = "93.184.215.2"  # Its own public address.
SITES = ("shop.test", "*.shop.test", "other.test", "pypi.test", "npm.test", "git.test", "db.test")
SYSTEM_BUNDLE = "/etc/ssl/certs/ca-certificates.crt"
_NEWNET, _NEWNS, _FS = 0x40000000, 0x20000, 0x200
_libc = ctypes.CDLL(None, use_errno=True)

_MACHINE = f"""link set lo up
link add name cable type veth peer name far netns /proc/{{pid}}/fd/{{outside}}
address add {MACHINE}/24 dev cable
address add 2606:2801::2/64 dev cable nodad
link set cable up
route add default via 93.184.215.1
route add default via 2606:2801::1
"""
_OUTSIDE = f"""link set lo up
address add 93.184.215.1/24 dev far
address add 2606:2801::1/64 dev far nodad
link set far up
address add {PUBLIC_V6} dev lo nodad
""" + "".join(
    f"address add {each} dev lo\n" for each in (PUBLIC, OTHER, NAME_SERVER, PRIVATE, METADATA)
)


def _check(result):
    if result:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def _here(kind):
    return os.open(f"/proc/thread-self/ns/{kind}", os.O_RDONLY)


def _ip(commands):
    subprocess.run([program("ip"), "-batch", "-"], input=commands, text=True, check=True)


@cache
def authority():
    return trustme.CA()


@cache
def server_context():
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority().issue_cert(*SITES).configure_cert(context)
    return context


@contextmanager
def isolated(folder: Path):
    """Move this thread, and all that it starts, to the machine. Yields the `Lab`."""
    need_root()
    for name in ("ip", "nft", "bwrap", "curl"):
        program(name)
    directory, network, mounts = os.getcwd(), _here("net"), _here("mnt")
    _check(_libc.unshare(_NEWNET))
    outside = _here("net")
    try:
        _check(_libc.unshare(_NEWNET | _NEWNS))
        subprocess.run(["mount", "--make-rprivate", "/"], check=True)
        files = {
            "/etc/resolv.conf": f"nameserver {NAME_SERVER}\n".encode(),
            "/etc/hosts": b"127.0.0.1 localhost\n",
            SYSTEM_BUNDLE: authority().cert_pem.bytes(),
        }
        for path, data in files.items():
            (source := folder / Path(path).name).write_bytes(data)
            subprocess.run(["mount", "--bind", source, path], check=True)
        lab = Lab(outside)
        _ip(_MACHINE.format(pid=os.getpid(), outside=outside))
        with lab.outside():
            _ip(_OUTSIDE)
        yield lab
    finally:
        _check(_libc.setns(network, _NEWNET) or _libc.unshare(_FS) or _libc.setns(mounts, _NEWNS))
        os.chdir(directory)
        for descriptor in (network, mounts, outside):
            os.close(descriptor)


class Lab(asyncio.DatagramProtocol):
    def __init__(self, outside):
        self._outside = outside
        self.names = {"intranet.test": PRIVATE, "other.test": OTHER}  # Any other .test is PUBLIC.
        self.looked_up = []
        self.requests = []  # Each an aiohttp request, on port 80 or 443.
        self.routes = {}  # Path -> handler. One that ends in / takes all below it.
        self.cleanup = AsyncExitStack()

    @contextmanager
    def outside(self):
        """Sockets and processes that are made meanwhile are outside. Do not await within."""
        machine = _here("net")
        _check(_libc.setns(self._outside, _NEWNET))
        try:
            yield
        finally:
            _check(_libc.setns(machine, _NEWNET))
            os.close(machine)

    def listener(self, port):
        with self.outside():
            return socket.create_server(
                ("", port), family=socket.AF_INET6, dualstack_ipv6=True, backlog=1024
            )

    @asynccontextmanager
    async def serving(self):
        async with self.cleanup:
            with self.outside():
                names = socket.socket(type=socket.SOCK_DGRAM)
                self._tap = socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM)
                self._tap.bind(("far", 3))  # ETH_P_ALL
            self.cleanup.enter_context(self._tap).setblocking(False)
            names.bind((NAME_SERVER, 53))
            loop = asyncio.get_running_loop()
            self._dns, _ = await loop.create_datagram_endpoint(lambda: self, sock=names)
            self.cleanup.callback(self._dns.close)
            app = web.Application(client_max_size=1 << 26)
            app.router.add_route("*", "/{path:.*}", self._answer)
            self._runner = web.AppRunner(
                app, access_log=None, shutdown_timeout=0.1, handler_cancellation=True
            )
            await self._runner.setup()
            self.cleanup.push_async_callback(self._runner.cleanup)
            await self.site(80)
            await self.site(443, server_context())
            yield self

    async def site(self, port, context=None):
        await web.SockSite(self._runner, self.listener(port), ssl_context=context).start()

    async def site_on_machine(self, address="127.0.0.1"):
        """Returns its port."""
        await web.TCPSite(self._runner, address, 0).start()
        return self._runner.addresses[-1][1]

    async def service(self, port, handler, context=None):
        """`handler` takes a reader and a writer."""

        async def serve(reader, writer):
            with suppress(OSError, EOFError):
                await handler(reader, writer)
            writer.close()

        server = await asyncio.start_server(
            serve, sock=self.listener(port), ssl=context, backlog=1024
        )
        self.cleanup.callback(server.close)

    def start(self, *argv, **how):
        """A program that runs outside until the test ends."""
        with self.outside():
            process = subprocess.Popen(argv, **how)
        self.cleanup.enter_context(process)
        self.cleanup.callback(process.terminate)
        return process

    def packets(self):
        """The IP packets on the cable since this was last called, without IPv6's own chatter."""
        found = []
        with suppress(BlockingIOError):
            while True:
                data, (_, protocol, *_) = self._tap.recvfrom(200)
                chatter = data[6] == 0 or (data[6] == 58 and data[40] >= 130)
                if protocol == 0x0800 or (protocol == 0x86DD and not chatter):
                    found.append(data)
        return found

    @property
    def seen(self):
        return [(request.method, request.host, request.path) for request in self.requests]

    def datagram_received(self, data, asker):
        query = dns.message.from_wire(data)
        response, question = dns.message.make_response(query), query.question[0]
        name = question.name.to_text(omit_final_dot=True)
        self.looked_up.append(name)
        address = self.names.get(name, PUBLIC if name.endswith(".test") else "")
        kind = "AAAA" if ":" in address else "A"
        if not address:
            response.set_rcode(dns.rcode.NXDOMAIN)
        elif dns.rdatatype.to_text(question.rdtype) == kind:
            response.answer.append(dns.rrset.from_text(question.name, 0, "IN", kind, address))
        self._dns.sendto(response.to_wire(), asker)

    async def _answer(self, request):
        self.requests.append(request)
        for path, handler in self.routes.items():
            if request.path == path or (path.endswith("/") and request.path.startswith(path)):
                return await handler(request)
        await request.read()
        return web.Response(text=f"content of {request.host}{request.path}")
