"""`gatehouse repair`."""

from pathlib import Path

import click

from core.home import Home


@click.command("repair")
@click.argument("file", required=False, type=click.Path(True, dir_okay=False, path_type=Path))
@click.option("-y", "--yes", is_flag=True, help="Do not ask.")
def command(file: Path | None, yes: bool) -> None:
    """Rebuild state.db from all that can still be read of it, or of FILE. Stop the gateway first.

    It shows what would be lost before it changes anything, and keeps the old files.
    """
    from gatehouse.repairing import repair

    home = Home.find()

    def confirm(damaged: dict[str, int], cancels: bool) -> None:
        for table, kept in damaged.items():
            click.echo(f"The table {table} is damaged: {kept:,} row(s) of it can be kept.")
        click.echo("Every other table is whole." if damaged else "Nothing was lost.")
        if cancels:
            click.echo("Work in progress will be cancelled, so that nothing runs twice.")
        if "audit" in damaged:
            click.echo("`gatehouse audit verify` will report the gap in the audit log.")
        if not yes:
            click.confirm(f"Replace {home.database}?", abort=True)

    is_rescued = home.rescued.exists() and not home.database.exists()
    aside = repair(home, file or (home.rescued if is_rescued else home.database), confirm)
    click.echo(f"Repaired {home.database}. The files that it replaced are in {aside}.")
