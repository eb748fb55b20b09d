import json
import time

import click

from core.database import reading, transaction
from core.errors import GatehouseError
from core.home import Home
from gatehouse.listing import echo_table, local_time
from gateway.services.approval_api import tokens


@click.group("token")
def command() -> None:
    """Manage the tokens with which other programs ask for approval."""


@command.command()
@click.argument("name")
def create(name: str) -> None:
    """Print a new token. It can ask, but never answer."""
    with transaction(Home.find()) as db:
        secret = tokens.create(db, name, time.time())
    click.echo("Set this as GATEHOUSE_TOKEN. It is not shown again.", err=True)
    click.echo(secret)


@command.command("list")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def list_tokens(as_json: bool) -> None:
    """List the tokens, without their secrets."""
    with reading(Home.find()) as db:
        found = tokens.listing(db)
    if as_json:
        click.echo(json.dumps([token._asdict() for token in found]))
    elif found:
        rows = (
            (
                each.name,
                local_time(each.created_at),
                local_time(each.used_at) if each.used_at else "",
            )
            for each in found
        )
        echo_table(("NAME", "CREATED", "LAST USED"), rows)
    else:
        click.echo("No tokens. `gatehouse token create NAME` makes one.")


@command.command()
@click.argument("name")
def revoke(name: str) -> None:
    """End a token at once, and withdraw its open requests."""
    with transaction(Home.find()) as db:
        if not tokens.revoke(db, name, time.time()):
            raise GatehouseError(f"No token is named {name!r}. See `gatehouse token list`.")
    click.echo(f"Revoked {name}.")
