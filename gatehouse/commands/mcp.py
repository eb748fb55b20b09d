import asyncio
import time

import click

from core import audit, extras
from core.config.source import load
from core.config.web import McpServer
from core.database import transaction
from core.errors import GatehouseError
from core.home import Home
from gateway.services import mcp_logins


@click.group("mcp")
def command() -> None:
    """Log in to the MCP servers that use OAuth, and out again."""


@command.command()
@click.argument("name")
@click.option("--scope", "scopes", multiple=True, help="Ask for this scope too. Repeatable.")
def login(name: str, scopes: tuple[str, ...]) -> None:
    """Log in, with a browser on any machine. A running gateway picks the login up."""
    home = Home.find()
    server = _server(home, name)
    from gatehouse.mcp_login import log_in

    try:
        asyncio.run(log_in(name, server, home.mcp_tokens, scopes))
    finally:
        _hand_over(home)
    _record(home, name, "logged in")
    click.echo(f"Logged in to {name}.")


@command.command()
@click.argument("name")
def logout(name: str) -> None:
    """Delete a server's tokens, and ask their issuer to revoke them."""
    home = Home.find()
    server = _server(home, name)
    from mcp.client.oauth import OAuthError

    from agent.mcp import oauth

    async def delete() -> str:
        auth = await oauth.stored_auth(name, server, home.mcp_tokens)
        if not await auth.get_tokens():
            raise GatehouseError(f"There is no login to {name}.")
        return "" if await auth.delete_tokens() else " Its issuer did not revoke the tokens."

    try:
        remark = asyncio.run(delete())
    except OAuthError as error:
        raise GatehouseError(f"{error}. Check {home.mcp_tokens}.") from None
    finally:
        _hand_over(home)
    _record(home, name, "logged out")
    click.echo(f"Logged out of {name}.{remark}")


def _server(home: Home, name: str) -> McpServer:
    """Also makes sure that the SDK is there."""
    config = load(home)
    server = config.mcp_servers.get(name)
    if server is None:
        known = ", ".join(config.mcp_servers) or "none"
        raise GatehouseError(f"No server under mcp_servers is named {name!r}. There are: {known}.")
    if not server.uses_oauth:
        raise GatehouseError(f"{name} takes no login. Give it a `url` and `auth: oauth`.")
    asyncio.run(extras.ensure("mcp", config))
    return server


def _hand_over(home: Home) -> None:
    if home.mcp_tokens.exists():
        home.hand_over(home.mcp_tokens)


def _record(home: Home, name: str, outcome: str) -> None:
    """A write to the database is also what makes a running gateway look again."""
    with transaction(home) as db:
        mcp_logins.forget(db, name)
        audit.record(db, "mcp", now=time.time(), subject=name, outcome=outcome)
