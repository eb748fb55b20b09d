"""`gatehouse tools`: the optional parts."""

import json

import click

from gatehouse.listing import echo_table

_JSON = click.option("--json", "as_json", is_flag=True, help="Print a JSON list.")


@click.group("tools", invoke_without_command=True)
@_JSON
@click.pass_context
def command(context: click.Context, as_json: bool) -> None:
    """List or install the optional parts."""
    if context.invoked_subcommand is None:
        context.invoke(list_, as_json=as_json)


@command.command("list")
@_JSON
def list_(as_json: bool) -> None:
    """Show each optional part, and whether it is installed."""
    from core.extras import EXTRAS, missing

    if as_json:
        rows = [{"name": n, "installed": not missing(n), **e._asdict()} for n, e in EXTRAS.items()]
        click.echo(json.dumps(rows, indent=2))
        return
    echo_table(
        ("PART", "INSTALLED", "FOR", "PACKAGES"),
        (
            (name, "no" if missing(name) else "yes", extra.purpose, " ".join(extra.requirements))
            for name, extra in EXTRAS.items()
        ),
    )
    click.echo("To install one: gatehouse tools install PART")


@command.command()
@click.argument("parts", nargs=-1, required=True)
def install(parts: tuple[str, ...]) -> None:
    """Install optional parts now, even where installs on first use are off."""
    import asyncio

    from core import extras, installer

    before = set(installer.pins())
    wanted = [part for part in parts if extras.missing(part)]
    for part in dict.fromkeys(parts):
        if part in wanted:
            click.echo(f"Installing {part} ...", err=True)
            asyncio.run(extras.install(part, in_use=False))
        click.echo(f"{part} is installed.")
    if before - set(installer.pins()):
        click.echo("Other packages changed version, so restart any running gateway.")
