"""`gatehouse import hermes`."""

import json
import shutil
import sys
import textwrap
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from core.home import DEFAULT_PROFILE, Home
from core.visible import visible_line

if TYPE_CHECKING:
    from gatehouse.hermes.move import Report

_LONGEST_LINE = 600  # Characters shown of one item, such as the list of ignored keys.


@click.group("import")
def command() -> None:
    """Move in from another program."""


@command.command()
@click.argument("path", envvar="HERMES_HOME", default="~/.hermes", type=click.Path(path_type=Path))
@click.option("--dry-run", is_flag=True, help="Say what would happen, and change nothing.")
@click.option("--owner", "owners", multiple=True, metavar="PLATFORM:ID", help="Name an owner.")
@click.option("--replace", is_flag=True, help="Back up, then overwrite files that differ here.")
@click.option("--json", "as_json", is_flag=True, help="Print the whole report as JSON.")
def hermes(
    path: Path, dry_run: bool, owners: tuple[str, ...], replace: bool, as_json: bool
) -> None:
    """Copy settings, paired users, jobs, skills, SOUL.md and profiles from Hermes Agent.

    PATH is its home: by default $HERMES_HOME, else ~/.hermes. It is never changed. Importing
    again brings what is new, and undoes nothing that was done here.
    """
    from gatehouse.hermes import import_all
    from gateway.access.allowlists import split
    from pairing import ids

    for platform, user in map(split, owners):
        if not platform or ids.fault(platform, ids.normalize(platform, user)):
            raise click.UsageError("--owner takes PLATFORM:ID, such as telegram:123456789.")
    source = path.expanduser().resolve()
    reports = list(import_all(source, Home.find(), owners=owners, dry_run=dry_run, replace=replace))
    failed = any(report.errors for report in reports)
    if as_json:
        click.echo(json.dumps([asdict(report) for report in reports], indent=2))
    else:
        for report in reports:
            _show(report, dry_run)
        if dry_run:
            click.echo("This was a dry run: nothing was changed.")
        elif not failed:
            profile = reports[0].profile
            program = "gatehouse" + f" --profile {profile}" * (profile != DEFAULT_PROFILE)
            click.echo("Next: stop Hermes's gateway, which uses the same bots, and run")
            click.echo(f"`{program} doctor`, then `{program} gateway run`.")
    sys.exit(int(failed))


def _show(report: "Report", dry_run: bool) -> None:
    click.secho(visible_line(f"{report.profile}: {report.source} -> {report.home}"), bold=True)
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize
    for heading, lines in (
        ("Would be carried" if dry_run else "Carried", report.carried or ["Nothing new"]),
        ("Check these", report.review),
        ("Not carried", report.left),
        ("Errors", report.errors),
    ):
        if lines:
            click.echo(f"  {heading}:")
        for line in lines:
            if line.startswith("Ignored") and len(line) > _LONGEST_LINE:
                line = f"{line[:_LONGEST_LINE].rpartition(' ')[0]} ... (--json lists them all)"
            rows = textwrap.wrap(visible_line(line), max(width - 6, 20), break_long_words=False)
            click.echo("    - " + "\n      ".join(rows))
    click.echo()
