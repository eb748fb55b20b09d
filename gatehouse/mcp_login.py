"""An OAuth login at a terminal whose machine may have no browser."""

import asyncio
import secrets
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import click
from aiohttp import web
from mcp.client.oauth import OAuthError, PreRegistrationRequiredError

from adapters.base import Fatal
from adapters.listener import listening
from agent.mcp import oauth
from core.config.web import McpOAuth, McpServer
from core.errors import GatehouseError
from core.visible import visible

MAX_PASTED_BYTES = 16_384
_LOOPBACK = ("127.0.0.1", "localhost", "::1")
_STEPS = """\
To log in to {name} at {issuer}, open this address in a browser on any machine:

{url}

If that is another machine, the browser ends on a page that cannot load.
Copy that page's whole address, and paste it here:"""


async def log_in(name: str, server: McpServer, folder: Path, scopes: Sequence[str]) -> None:
    """Raises `GatehouseError`, and then leaves any earlier login as it was."""
    where = f"mcp_servers.{name}.oauth"
    try:
        await _log_in(name, server, folder, scopes)
    except PreRegistrationRequiredError as error:
        raise GatehouseError(
            f"{visible(error.issuer)} does not register clients by itself. Register one there with "
            "the redirect address http://127.0.0.1:PORT/callback, and set client_id, "
            f"redirect_port and any client_secret under {where}."
        ) from None
    except OAuthError as error:
        said = f" ({error.description[:300]})" if error.description else ""
        raise GatehouseError(visible(f"The login to {name} failed: {error}{said}")) from None
    except (Fatal, ValueError) as error:
        raise GatehouseError(f"{where}: {error}") from None


async def _log_in(name: str, server: McpServer, folder: Path, scopes: Sequence[str]) -> None:
    given, session = server.oauth, secrets.token_hex(16)
    issuer = (await oauth.auth(name, server, folder).discover()).authorization_server.issuer
    auth = oauth.auth(name, server, folder, issuer)
    arrivals: asyncio.Queue[str] = asyncio.Queue()
    state = ""

    async def called_back(request: web.Request) -> web.Response:
        if not state or request.query.get("state") != state:
            raise web.HTTPNotFound
        # A proxy in front of a configured address may have changed the path.
        page = given.redirect_uri.partition("?")[0] or request.rel_url.raw_path
        arrivals.put_nowait(f"{page}?{request.rel_url.raw_query_string}")
        return web.Response(text="You can close this page, and go back to the terminal.")

    def pasted(line: str) -> None:
        if parse_qs(line.partition("?")[2].partition("#")[0]).get("state") == [state]:
            arrivals.put_nowait(line if "://" in line else f"http://{line}")
        else:
            click.echo("That is not where this login ended. Paste the whole address:", err=True)

    async with listening([web.get("/{path:.*}", called_back)], *_listening_at(given)) as port:
        request = await auth.start_authorization(
            session_id=session, additional_scopes=scopes, redirect_uri=_redirect(given, port)
        )
        state = request.state
        click.echo(_STEPS.format(name=name, issuer=visible(issuer), url=visible(request.url)))
        _read_lines(pasted)
        try:
            address = await asyncio.wait_for(arrivals.get(), given.timeout)
        except TimeoutError:
            raise GatehouseError(
                f"The login was not finished within {given.timeout:g} s. Run it again."
            ) from None
    await auth.finish_authorization(address, session_id=session)


def _listening_at(given: McpOAuth) -> tuple[str, int]:
    """Always on loopback, which a browser here, `ssh -L` or a reverse proxy can reach."""
    chosen = urlsplit(given.redirect_uri)
    host, port = given.redirect_host, given.redirect_port
    if chosen.hostname in _LOOPBACK:
        host, port = chosen.hostname or host, port or chosen.port or 0
    return "::1" if host == "::1" else "127.0.0.1", port


def _redirect(given: McpOAuth, port: int) -> str:
    host = f"[{given.redirect_host}]" if ":" in given.redirect_host else given.redirect_host
    path = "callback" if given.client_id else "{issuer_hash}/callback"
    return given.redirect_uri or f"http://{host}:{port}/{path}"


def _read_lines(take: Callable[[str], None]) -> None:
    """Unbuffered and on a daemon thread, so that a login that ends otherwise can still exit."""
    loop = asyncio.get_running_loop()

    def read() -> None:
        # With no input, or once the loop has closed, only the browser can answer.
        with suppress(OSError, RuntimeError), open(0, "rb", buffering=0, closefd=False) as lines:
            while line := lines.readline(MAX_PASTED_BYTES):
                if text := line.decode(errors="replace").strip().strip("'\"<>"):
                    loop.call_soon_threadsafe(take, text)

    threading.Thread(target=read, daemon=True).start()
