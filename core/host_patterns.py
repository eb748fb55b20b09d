"""The entries of `allowed_hosts`, `denied_hosts` and a secret's `hosts`. No I/O."""

import re
from dataclasses import dataclass
from functools import lru_cache
from ipaddress import IPv4Network, IPv6Network, ip_network
from typing import Literal

from core.hosts import as_address, canonical, destination

THIS_MACHINE = "host.internal"  # `localhost` is the sandbox's own.
WEB_PORTS = (80, 443)
_ENTRY = re.compile(
    r"(?:\[(?P<bracketed>[^]]+)\]|(?P<plain>[^:]+))(?::(?P<port>\*|[0-9]{1,5}))?|(?P<bare>.+)"
)
_FORMS = "example.com, *.example.com, example.com:22, example.com:* or 10.0.0.0/8:5432"


@dataclass(frozen=True)
class Pattern:
    text: str  # As it was written.
    name: str  # A canonical name, `*.name` or `*`. Empty for addresses.
    network: IPv4Network | IPv6Network | None
    port: int | Literal["*"] | None

    @property
    def exact(self) -> bool:
        """Whether it spells out its hosts, so that it may hold for a private address too."""
        return not self.name.startswith("*")

    def names(self, host: str) -> bool:
        if self.network:
            address = as_address(host)
            return address is not None and destination(address) in self.network
        return host == self.name if self.exact else host.endswith(self.name[1:])


def parse(text: str) -> Pattern:
    """Raises ValueError."""
    entry = _ENTRY.fullmatch(text.strip())
    if not entry:
        raise ValueError("not a host")
    host = entry["bracketed"] or entry["plain"] or entry["bare"]
    port: int | Literal["*"] | None = None
    if entry["port"]:
        port = "*" if entry["port"] == "*" else int(entry["port"])
    if isinstance(port, int) and not 0 < port < 65536:
        raise ValueError("not a port")
    if "/" in host:
        return Pattern(text, "", ip_network(host), port)
    if host == "*":
        return Pattern(text, host, None, port)
    name = canonical(host.removeprefix("*."))
    if not (address := as_address(name)):
        return Pattern(text, "*." * host.startswith("*.") + name, None, port)
    if host.startswith("*."):
        raise ValueError("an address has no subdomains")
    return Pattern(text, "", ip_network(destination(address)), port)


def one_host(text: str) -> tuple[str, int]:
    """A canonical host and its port, which is 443 unless one is given. Raises ValueError."""
    pattern = parse(text)
    if "/" in text or not pattern.exact or pattern.port == "*":
        raise ValueError("not one host")
    host = str(pattern.network.network_address) if pattern.network else pattern.name
    return host, pattern.port or 443


def parse_all(key: str, entries: tuple[str, ...]) -> tuple[Pattern, ...]:
    """Raises ValueError, which names the key, the entry and the fix."""
    try:
        return _parsed(entries)
    except ValueError as error:
        raise ValueError(f"`{key}` has {error}. Write a host like {_FORMS}.") from None


@lru_cache(maxsize=64)
def _parsed(entries: tuple[str, ...]) -> tuple[Pattern, ...]:
    patterns = []
    for entry in entries:
        try:
            patterns.append(parse(entry))
        except ValueError:
            raise ValueError(repr(entry[:80])) from None
    return tuple(patterns)


def allowing(entries: tuple[str, ...], host: str, port: int) -> list[Pattern]:
    """The entries that cover a canonical host. One without a port covers 80 and 443."""
    return [
        pattern
        for pattern in _parsed(entries)
        if (pattern.port in ("*", port) or (pattern.port is None and port in WEB_PORTS))
        and pattern.names(host)
    ]


def denying(entries: tuple[str, ...], host: str, port: int) -> list[Pattern]:
    """The entries that forbid a canonical host. One without a port forbids every port."""
    return [p for p in _parsed(entries) if p.port in (None, "*", port) and p.names(host)]


def with_port(host: str, port: int) -> str:
    """The entry for exactly this host and port, which is also how both are shown."""
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
