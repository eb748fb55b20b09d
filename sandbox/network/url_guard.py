"""The one judge of where the gateway may connect on a model's or a message's word."""

import asyncio
import re
import socket
from collections.abc import Callable
from dataclasses import dataclass
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import quote, urlsplit

import structlog
from yarl import URL

from approvals.actions import Effect, Finding
from core import hosts
from core.config.schema import Config
from core.errors import GatehouseError
from core.hosts import Address
from core.redaction import mask_known
from core.textfiles import TextError
from sandbox.network import blocklist
from sandbox.network.blocklist import Blocklist

log = structlog.get_logger()
MAX_URL_CHARACTERS = 8192
DNS_SECONDS = 10
UNRESOLVED = "url-unresolved"
#: Programs disagree on which host these name.
_AMBIGUOUS = re.compile(r"[\x00-\x1f\x7f]|^[^/]*//[^/?#]*[\\@\s]")


class UrlBlocked(GatehouseError):
    def __init__(self, rule: str, why: str) -> None:
        super().__init__(why)
        self.finding = Finding(rule, Effect.BLOCK, why)


@dataclass(frozen=True)
class UrlGuard:
    """Every method raises `UrlBlocked`, and goes by the settings of that moment."""

    settings: Callable[[], Config]
    home: Path  # Where relative `shared_files` are.

    async def check(self, text: str) -> URL:
        """Judge all that needs no look-up. Use the URL that is returned, never `text`."""
        url = _parse(text.strip())
        if mask_known(text, self.settings()) != text:
            raise UrlBlocked("url-secret", "the address holds a secret")
        await self.check_host(url.raw_host or "")
        return url

    async def check_host(self, spelling: str) -> str:
        """Returns the host's canonical form."""
        try:
            host = hosts.canonical(spelling)
        except ValueError:
            raise UrlBlocked("url-malformed", "the address has no valid host") from None
        if hosts.is_lookalike(host):
            raise UrlBlocked("url-lookalike", f"{host} uses letters that imitate another name")
        if (await self.blocklist()).holds(host):
            raise _by_policy(host)
        if hosts.is_private_name(host) and not self.settings().security.allow_private_urls:
            raise _private(host)
        if address := hosts.as_address(host):
            self._check_address(host, address)
        return host

    async def addresses(self, spelling: str) -> list[Address]:
        """Look a host up, and judge every answer. Connect to these, never to the name."""
        host = await self.check_host(spelling)
        if literal := hosts.as_address(host):
            return [literal]
        try:
            async with asyncio.timeout(DNS_SECONDS):
                loop = asyncio.get_running_loop()
                answers = await loop.getaddrinfo(host, None, type=socket.SOCK_STREAM)
        except OSError:
            answers = []
        found = list(dict.fromkeys(ip_address(answer[4][0]) for answer in answers))
        if not found:
            raise UrlBlocked(UNRESOLVED, f"{host} could not be looked up")
        blocklist = await self.blocklist()
        for address in found:
            self._check_address(host, address)
            if blocklist.holds(str(address)):
                raise _by_policy(host)
        return found

    async def holds(self, url: URL) -> bool:
        """Whether a connection that has passed may stay open. Only a yes can be taken back."""
        return True

    async def report(self, url: URL, sent: int, received: int) -> None:
        """A connection has ended. Only the network gate keeps count."""

    async def blocklist(self) -> Blocklist:
        settings = self.settings().security.website_blocklist
        if not settings.enabled:
            return Blocklist()
        try:
            return await asyncio.to_thread(blocklist.load, settings, self.home)
        except (OSError, TextError) as error:
            log.error("every site is blocked until the blocklist can be read", error=str(error))
            why = "the website policy cannot be read, so no site is open. The log says why"
            raise UrlBlocked("website-blocklist", why) from None

    def _check_address(self, host: str, address: Address) -> None:
        reach = hosts.reach(address)
        if reach == "reserved":
            raise UrlBlocked("url-reserved", f"{host} is a reserved address")
        if reach == "private" and not self.settings().security.allow_private_urls:
            raise _private(host)


def _parse(text: str) -> URL:
    if len(text) > MAX_URL_CHARACTERS:
        raise UrlBlocked("url-malformed", f"the address is over {MAX_URL_CHARACTERS} characters")
    if not re.match(r"https?://", text, re.IGNORECASE):
        raise UrlBlocked("url-scheme", "only http:// and https:// addresses can be opened")
    if _AMBIGUOUS.search(text):
        why = "the address holds a user name, or a character that disguises its host"
        raise UrlBlocked("url-malformed", why)
    try:
        url = URL(text)
        url = url.with_host(hosts.canonical(url.raw_host or ""))
        # `URL` rewrites escapes such as %2F, which breaks a signed link.
        parts = urlsplit(text)
        dotted = {".", ".."} & set(parts.path.split("/"))
        return URL.build(
            scheme=url.scheme,
            authority=url.raw_authority,
            path=url.raw_path if dotted else _escaped(parts.path),
            query_string=_escaped(parts.query),
            fragment=url.raw_fragment,
            encoded=True,
        )
    except ValueError:
        raise UrlBlocked("url-malformed", "the address has no valid host and port") from None


def _escaped(text: str) -> str:
    """Escape what may not be sent as it is, and leave the escapes that are there."""
    text = re.sub(r"%(?![0-9A-Fa-f]{2})", "%25", text)
    return quote(text, safe="%/?:@!$&'()*+,;=", errors="surrogateescape")


def _private(host: str) -> UrlBlocked:
    return UrlBlocked("url-private", f"{host} is a private or internal address")


def _by_policy(host: str) -> UrlBlocked:
    return UrlBlocked("website-blocklist", f"the domain {host} is blocked by policy")
