"""Where the console may be reached, and from where."""

import ipaddress
import re
from urllib.parse import urlsplit

from core.config.gateway import GatewaySettings
from core.errors import GatehouseError

PATH = "/console/"
_LOCAL_HOST = re.compile(r"(localhost|127(\.[0-9]{1,3}){3}|\[::1\])(:[0-9]{1,5})?")


def public_origin(settings: GatewaySettings) -> str:
    """As a browser writes it, or empty."""
    url = settings.console_url.lower().rstrip("/")
    return url.removesuffix(":443" if url.startswith("https:") else ":80")


def origin_for(settings: GatewaySettings, host: str, peer: str) -> str | None:
    """The only origin that may make this request, or None if the console is not served to it."""
    public, host = public_origin(settings), host.lower()
    if not settings.console:
        return None
    if public and host == urlsplit(public).netloc:
        return public
    # Any port, since an SSH tunnel may change it. A name that DNS could rebind is never local.
    return f"http://{host}" if _LOCAL_HOST.fullmatch(host) and _is_loopback(peer) else None


def base(settings: GatewaySettings, listening_at: str, *, local: bool = False) -> str:
    """What a sign-in link begins with. Raises `GatehouseError` if no address would work."""
    if not settings.console:
        raise GatehouseError("The console is switched off. Set gateway.console to true.")
    if settings.console_url and not local:
        return public_origin(settings) + PATH
    if not _LOCAL_HOST.fullmatch(urlsplit(listening_at).netloc):
        raise GatehouseError(
            f"The gateway listens at {listening_at}, and the console answers only on loopback. "
            "Change gateway.http_host, or use a TLS proxy and gateway.console_url."
        )
    return listening_at + PATH


def _is_loopback(peer: str) -> bool:
    try:
        address = ipaddress.ip_address(peer)
    except ValueError:
        return False
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback
