"""`gatehouse backup`."""

from pathlib import Path

import click

from core.errors import GatehouseError
from core.home import Home
from core.visible import visible_line


@click.command("backup")
@click.argument("place", metavar="[TARGET]", required=False, type=click.Path())
@click.option("--all-profiles", is_flag=True, help="Write one archive for each profile.")
def command(place: str | None, all_profiles: bool) -> None:
    """Save settings, tokens, skills and the database. The gateway may be running.

    TARGET is a new file or a folder; by default, `backups` in the home. Prints the archive's path.
    """
    from gatehouse import backups

    home, target = Home.find(), Path(place) if place else None
    if target and (all_profiles or str(place).endswith("/")) and not target.is_dir():
        raise GatehouseError(f"There is no folder {target}. Make it first.")
    used = list(filter(backups.is_used, home.profiles())) if all_profiles else []
    for each in used or [home]:
        backup = backups.create(each, target and target.absolute())
        click.echo(backup.path)
        for path in backup.left_out:
            click.echo(f"Left out, since it is not a file: {visible_line(str(path))}", err=True)
    if target and not target.resolve().is_relative_to(home.root):
        click.echo(
            "A backup holds your tokens, and outside the home the agent's commands can read it. "
            "Move it off this machine.",
            err=True,
        )
