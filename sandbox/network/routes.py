"""Where a host is, and whether it may be reached at all, whoever says yes."""

import asyncio
import errno
import socket
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from ipaddress import ip_address
from pathlib import Path

from approvals.classifier.hosts import is_localhost
from approvals.connections import Reach
from core import host_patterns, hosts, proxies
from core.config.schema import Config
from core.host_patterns import THIS_MACHINE, WEB_PORTS
from core.hosts import Address
from sandbox.network.ports import Ports
from sandbox.network.url_guard import DNS_SECONDS, UrlBlocked, UrlGuard

REMEMBER_SECONDS = 5  # A burst of connections shares one look-up.
MAX_REMEMBERED = 1024
_LOOPBACK = (ip_address("127.0.0.1"), ip_address("::1"))


@dataclass(frozen=True)
class Route:
    host: str
    port: int
    addresses: tuple[Address, ...]  # Connect to these, never to the name.
    reach: Reach
    proxy: str = ""  # The upstream proxy's URL, if the way leads through it.

    @property
    def inner_address(self) -> str:
        """For a card: the private address, or this machine's, that a name has led to."""
        if self.reach is Reach.PUBLIC or known_addresses(self.host):
            return ""
        return str(min(self.addresses, key=lambda address: hosts.reach(address) == "public"))


class Routes:
    def __init__(self, settings: Callable[[], Config], home: Path, ports: Ports) -> None:
        self._settings, self._ports = settings, ports
        self._guard = UrlGuard(settings, home)
        self._lookups: dict[str, tuple[float, asyncio.Future[tuple[Address, ...]]]] = {}
        # Not the loop's own threads: slow names must not hold up the gateway's other work.
        self._threads = ThreadPoolExecutor(8, "lookup")

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)

    async def check(self, host: str, port: int, addresses: tuple[Address, ...] = ()) -> None:
        """Raises `UrlBlocked` for what is refused in every mode. Looks nothing up."""
        config, blocklist = self._settings(), await self._guard.blocklist()
        if config.terminal.network is False:
            raise UrlBlocked("network-off", "the network has been switched off")
        for each in (host, *map(str, addresses)):
            if hosts.is_metadata(each):
                raise UrlBlocked("network-metadata", "it is a metadata or link-local address")
            if blocklist.holds(each):
                raise UrlBlocked("website-blocklist", "it is blocked by policy")
        for address in addresses:
            if host_patterns.denying(config.terminal.denied_hosts, str(address), port):
                raise UrlBlocked("denied-hosts", "its address is blocked by policy")
            if address.is_unspecified or address.is_multicast:
                raise UrlBlocked("url-reserved", "it is a reserved address")
        if any(map(_is_this_machine, addresses)):
            if port in self._ports.of_gateway(config):
                raise UrlBlocked("network-gateway", "that port is the gateway's own")
            if port in self._ports.forwarded:
                why = f"that port is a sandbox's, whose own commands reach it at localhost:{port}"
                raise UrlBlocked("network-gateway", why)

    async def find(self, host: str, port: int) -> Route:
        """Looks the name up, so call it only after a yes. Raises `UrlBlocked`."""
        addresses = known_addresses(host) or await self._look_up(host)
        await self.check(host, port, addresses)
        if any(map(_is_this_machine, addresses)):
            return Route(host, port, addresses, Reach.LOOPBACK)
        public = all(hosts.reach(address) == "public" for address in addresses)
        proxy = _upstream_proxy(self._settings(), host, port) if public or port in WEB_PORTS else ""
        return Route(host, port, addresses, Reach.PUBLIC if public else Reach.PRIVATE, proxy)

    async def _look_up(self, host: str) -> tuple[Address, ...]:
        began, lookup = self._lookups.get(host, (0, None))
        if not lookup or time.monotonic() - began > REMEMBER_SECONDS:
            if len(self._lookups) >= MAX_REMEMBERED:
                self._lookups.clear()
            lookup = asyncio.get_running_loop().run_in_executor(self._threads, _resolve, host)
            self._lookups[host] = (time.monotonic(), lookup)
        if not lookup.done():
            await asyncio.wait([lookup], timeout=DNS_SECONDS)
            lookup.cancel()
        return () if lookup.cancelled() else lookup.result()


def known_addresses(host: str) -> tuple[Address, ...]:
    """Of a host that needs no look-up."""
    if host == THIS_MACHINE or is_localhost(host):
        return _LOOPBACK
    return (address,) if (address := hosts.as_address(host)) else ()


def _resolve(host: str) -> tuple[Address, ...]:
    try:
        answers = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except OSError:
        return ()
    found = (ip_address(answer[4][0]) for answer in answers)
    return tuple(dict.fromkeys(getattr(each, "ipv4_mapped", None) or each for each in found))


def _is_this_machine(address: Address) -> bool:
    """Its services answer on its public address too. Only an address of its own can be bound."""
    if address.is_loopback:
        return True
    try:
        family = socket.AF_INET if address.version == 4 else socket.AF_INET6
        with socket.socket(family, socket.SOCK_DGRAM) as probe:
            probe.bind((str(address), 0))
    except OSError as error:  # Any other fault leaves it in doubt.
        return error.errno not in (errno.EADDRNOTAVAIL, errno.EAFNOSUPPORT)
    return True


def _upstream_proxy(config: Config, host: str, port: int) -> str:
    return proxies.from_variables(config.env, "http" if port == 80 else "https", f"{host}:{port}")
