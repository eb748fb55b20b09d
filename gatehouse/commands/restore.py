"""`gatehouse restore`."""

from pathlib import Path

import click

from core.errors import GatehouseError
from core.home import Home
from core.visible import visible_line


@click.command("restore")
@click.argument("archive", required=False, type=click.Path(True, dir_okay=False, path_type=Path))
@click.option("-y", "--yes", is_flag=True, help="Do not ask.")
def command(archive: Path | None, yes: bool) -> None:
    """Replace this home with a backup: by default, its newest. Stop the gateway first.

    Requests and turns that were open at the backup are cancelled, never run.
    """
    from gatehouse import backups
    from gatehouse.restoring import restore

    home = Home.find()
    own = (each for each in home.backups.glob("*.tar.gz") if not backups.other_profile(home, each))
    archive = archive or max(own, key=_written, default=None)
    if archive is None:
        raise GatehouseError(
            f"There is no backup of this profile in {home.backups}. Name the archive to restore."
        )
    if other := backups.other_profile(home, archive):
        warning = f"Warning: {archive} is a backup of profile {other}, not of {home.profile}."
        click.secho(visible_line(warning), fg="yellow", err=True)

    def confirm(allowed: list[str]) -> None:
        if allowed:
            click.echo("The backup allows what this home does not allow now:")
            click.echo("\n".join(f"  {visible_line(line)}" for line in allowed))
        if not yes:
            click.confirm(f"Replace {home.path} with {archive}?", abort=True)

    links = backups.links(home)
    aside = restore(home, archive, confirm)
    click.echo(f"Restored {archive}. What was in progress at the backup has been cancelled.")
    if aside:
        click.echo(f"The files that it replaced are in {aside}.")
    for link, target in links.items():
        if not link.is_symlink():
            click.echo(visible_line(f"{link} is no longer a link to {target}, which is untouched."))


def _written(path: Path) -> int:
    return path.lstat().st_mtime_ns
