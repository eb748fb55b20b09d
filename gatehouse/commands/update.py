"""`gatehouse update`."""

import click

from core.errors import GatehouseError
from core.home import Home


@click.command("update")
@click.option("--from", "given", metavar="SOURCE", help="A folder, wheel or git+https:// URL.")
@click.option("-y", "--yes", is_flag=True, help="Do not ask.")
def command(given: str | None, yes: bool) -> None:
    """Back up every profile, then upgrade gatehouse from where it was installed."""
    import asyncio

    from core import installer
    from core.redaction import mask
    from gatehouse import backups, updating

    installer.require_own_environment()
    source = updating.find(given)
    if not yes:
        click.confirm(f"Update gatehouse from {mask(str(source.path or source.url))}?", abort=True)
    for home in filter(backups.is_used, Home.find().profiles()):
        click.echo(f"Backed up to {backups.create(home).path}")
    click.echo("Installing ...")
    try:
        version = asyncio.run(updating.upgrade(source))
    except GatehouseError as error:
        raise GatehouseError(f"The update did not finish; no data was changed. {error}") from None
    click.echo(f"Installed {version}. Restart each running gateway: gatehouse gateway restart")
