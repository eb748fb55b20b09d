"""`gatehouse console`: a way into the web console."""

import time

import click

from core.errors import GatehouseError
from core.home import Home


@click.command("console")
@click.option("--as", "account", metavar="PLATFORM:ID", help="Count as this approver in a quorum.")
@click.option("--local", is_flag=True, help="Link to loopback, though gateway.console_url is set.")
def command(account: str | None, local: bool) -> None:
    """Print a link that signs one browser in to the web console, as an owner."""
    from core.config.source import load
    from core.database import transaction
    from core.people import Person
    from gateway.access import authorization
    from gateway.runtime import lock
    from gateway.services.console import address, links

    home = Home.find()
    # The lock comes first: after a crash, the address may have passed to another program.
    if lock.holder(home) is None or not home.url.exists():
        raise GatehouseError(
            f"No gateway is serving {home.path}. Start one with `gatehouse gateway run`."
        )
    config = load(home)
    base = address.base(config.gateway, home.url.read_text(encoding="utf-8"), local=local)
    with transaction(home) as db:
        platform, _, user = (account or "").strip().partition(":")
        approver = Person(platform.lower(), user)
        if account is not None and not (user and authorization.authorize(db, config, approver)):
            raise GatehouseError(
                f"Nobody has access as {account!r}. Name an approver, such as telegram:1001."
            )
        link = links.make(db, base, time.time(), by="cli", approver=approver.key if user else "")
    minutes = links.LINK_SECONDS // 60
    click.echo(f"It works once, within {minutes} minutes. Whoever opens it is an owner.", err=True)
    click.echo(link)
