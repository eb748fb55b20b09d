"""Which proxy an outgoing connection takes, and what its address may look like."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote, urlsplit

SOCKS = ("socks5", "socks5h")  # With either, the proxy looks names up: the machine may not be able.
SOCKS_PORT = 1080
VARIABLES = ("https_proxy", "http_proxy", "all_proxy", "no_proxy")
WANTED = "an http://, https://, socks5:// or socks5h:// address"


def from_variables(env: Mapping[str, str], scheme: str, authority: str) -> str:
    """The proxy that the usual variables name for a server. Empty means a direct connection."""

    def variable(name: str) -> str:
        return (env.get(name) or env.get(name.upper(), "")).strip()

    if not (url := variable(f"{scheme}_proxy") or variable("all_proxy")):
        return ""
    from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

    if proxy_bypass_environment(authority, {"no": variable("no_proxy")}):
        return ""
    if url.startswith("socks://"):  # As GNOME writes it.
        return url.replace("socks", "socks5", 1)
    return url if "://" in url else f"http://{url}"


def is_usable(proxy: str) -> bool:
    try:
        parts = urlsplit(proxy)
        return (
            parts.scheme in ("http", "https", *SOCKS) and bool(parts.hostname) and parts.port != 0
        )
    except ValueError:
        return False


def is_socks(proxy: str) -> bool:
    return proxy.partition(":")[0].lower() in SOCKS


def socks_options(proxy: str) -> dict[str, Any]:
    """For python-socks, whose own reader knows neither `socks5h` nor a default port."""
    from python_socks import ProxyType

    parts = urlsplit(proxy)
    return {
        "proxy_type": ProxyType.SOCKS5,
        "host": parts.hostname,
        "port": parts.port or SOCKS_PORT,
        "username": unquote(parts.username or ""),
        "password": unquote(parts.password or ""),
        "rdns": True,
    }


def through(proxy: str) -> dict[str, Any]:
    """The arguments for one aiohttp session or discord.py client."""
    import aiohttp

    if is_socks(proxy):
        from core.socks import Connector

        return {"connector": Connector(limit=0, **socks_options(proxy))}
    # With no limit, a long poll never queues behind sends.
    return {"connector": aiohttp.TCPConnector(limit=0), "proxy": proxy or None}
