"""`gatehouse profile`: separate homes, each with its own bots, policy and people."""

import json
from typing import Any

import click

from core.errors import GatehouseError
from core.home import DEFAULT_PROFILE, Home
from gatehouse import homes
from gatehouse.listing import echo_table
from gateway.runtime import lock


@click.group("profile")
def command() -> None:
    """Keep several bots apart, each in a home of its own."""


@command.command("list")
@click.option("--json", "as_json", is_flag=True, help="Print a JSON list.")
def list_(as_json: bool) -> None:
    """Show every profile."""
    rows = [_describe(home) for home in Home.find().profiles()]
    if as_json:
        click.echo(json.dumps(rows, indent=2))
        return
    echo_table(
        ("PROFILE", "GATEWAY", "PLATFORMS", "HOME"),
        (
            (
                row["name"],
                "running" if row["running"] else "stopped",
                ", ".join(row["platforms"]) or "none",
                row["home"],
            )
            for row in rows
        ),
    )
    for row in rows:
        if row["problem"]:
            click.echo(f"{row['name']}: {row['problem']}", err=True)


def _describe(home: Home) -> dict[str, Any]:
    from core.config.source import load

    try:
        platforms, problem = load(home).enabled_platforms(), ""
    except GatehouseError as error:
        platforms, problem = [], str(error)
    return {
        "name": home.profile,
        "home": str(home.path),
        "running": lock.holder(home) is not None,
        "platforms": platforms,
        "problem": problem,
    }


@command.command()
@click.argument("name")
def create(name: str) -> None:
    """Make an empty profile. It inherits nothing from the others."""
    from core.config.editing import create_home

    home = Home.find().named(name)
    with homes.explained("The profile was not made"):
        if name == DEFAULT_PROFILE or home.path.exists():
            raise GatehouseError(f"Profile {name} exists already, in {home.path}.")
        homes.make(home)
    create_home(home)
    click.echo(f"Made {home.path}.\nNext: gatehouse --profile {name} setup")


@command.command()
@click.argument("name")
@click.option("-y", "--yes", is_flag=True, help="Do not ask.")
def delete(name: str, yes: bool) -> None:
    """Delete a profile's settings, tokens, history, audit log and backups."""
    import shutil

    from core.config.terminal import TerminalSettings
    from gatehouse import service
    from sandbox.base.folders import Folders

    if name == DEFAULT_PROFILE:
        raise GatehouseError("The default profile holds the others, so it cannot be deleted.")
    home = Home.find().existing(name)
    if (installed := service.find(home)) and installed.installed_for() == home:
        raise GatehouseError(
            f"It has a service. Remove that first: gatehouse --profile {name} gateway uninstall"
        )
    with homes.unused(home), homes.explained("The profile was not fully deleted"):
        if not yes:
            click.confirm(f"Delete {home.path} and all in it, its backups included?", abort=True)
        shutil.rmtree(home.path)
    click.echo(f"Deleted {home.path}.")
    folders = Folders.find(TerminalSettings(), home)
    for folder in (folders.shared, folders.private):
        if folder.exists():
            click.echo(f"Kept its workspace {folder}. A new profile {name} would use it again.")
