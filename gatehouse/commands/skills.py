"""`gatehouse skills`: list, install and remove skills. A running gateway follows by itself."""

import json
import os
import shutil
from typing import TYPE_CHECKING

import click

from core.errors import GatehouseError
from core.home import Home
from core.visible import shortened, visible_line
from gatehouse.listing import echo_table

if TYPE_CHECKING:
    from agent.skills.library import Library
    from agent.skills.package import Package
    from core.config.schema import Config


@click.group("skills")
def command() -> None:
    """List, install and remove the agent's skills."""


@command.command("list")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def list_(as_json: bool) -> None:
    """Show each skill, and what it asks for."""
    _, _, library = _installed()
    skills = [(skill.manifest, str(skill.folder)) for skill in library.skills.values()]
    if as_json:
        keys = ("name", "description", "variables", "credential_files")
        rows = [{key: getattr(m, key) for key in keys} | {"folder": at} for m, at in skills]
        click.echo(json.dumps({"skills": rows, "problems": library.problems}, indent=2))
        return
    if skills:
        echo_table(
            ("NAME", "ASKS FOR", "DESCRIPTION"),
            (
                (
                    m.name,
                    ", ".join(m.variables + m.credential_files) or "-",
                    shortened(m.description, 80),
                )
                for m, _ in skills
            ),
        )
    else:
        click.echo("No skills. To add one: gatehouse skills install FOLDER|ARCHIVE|GIT_URL")
    for problem in library.problems:
        click.echo(f"Not loaded: {visible_line(problem)}", err=True)


@command.command()
@click.argument("source")
@click.option("--path", "inner", default="", help="The skill's folder, if the source has several.")
@click.option("--replace", is_flag=True, help="Replace an installed skill of the same name.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask, unless the scan has warnings.")
@click.option("--force", is_flag=True, help="Do not ask, even if the scan has warnings.")
def install(source: str, inner: str, replace: bool, yes: bool, force: bool) -> None:
    """Scan a skill from a folder, a zip or tar archive or a git URL, and then install it."""
    from agent.skills import review
    from agent.skills.package import fetch

    (home, config, library), package = _installed(), fetch(source, inner)
    name = package.manifest.name
    old = library.skills.get(name)
    folder = old.folder if old and old.folder.is_relative_to(home.skills) else home.skills / name
    if os.path.lexists(folder) and not (folder / "SKILL.md").exists():
        raise GatehouseError(f"{folder} is there, and is not a skill. Move it away first.")
    if (old or os.path.lexists(folder)) and not replace:
        raise GatehouseError(f"{name} is installed already. Add --replace to replace it.")
    warnings = list(review.warnings(package, home, config))
    for line in _report(package, config, warnings):
        click.echo(visible_line(line))
    if yes and warnings and not force:
        raise GatehouseError(
            "Not installed. Read the warnings, then leave out --yes or add --force."
        )
    if not (yes or force):
        click.confirm(f"Install {name}?", abort=True)
    try:
        package.install(home, folder)
    except OSError as error:
        raise GatehouseError(f"Not installed: {error}") from error
    click.echo(f"Installed in {folder}.")


@command.command()
@click.argument("name")
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
def remove(name: str, yes: bool) -> None:
    """Delete an installed skill's folder."""
    home, _, library = _installed()
    broken = home.skills / os.path.basename(name)
    by_folder = name not in library.skills and (broken / "SKILL.md").is_file() and name.strip("./")
    folder = broken if by_folder else library.get(name).folder
    if not folder.is_relative_to(home.skills):
        raise GatehouseError(f"{folder} comes from skills.external_dirs. Remove it there.")
    if not yes:
        click.confirm(f"Delete {visible_line(str(folder))}?", abort=True)
    try:
        if folder.is_symlink():
            folder.unlink()
        else:
            shutil.rmtree(folder)
    except OSError as error:
        raise GatehouseError(f"Not removed: {error}") from error
    click.echo("Removed. A conversation that has loaded it keeps its variables until /new.")


def _installed() -> tuple[Home, "Config", "Library"]:
    from agent.skills.library import find
    from core.config.source import ConfigSource

    home = Home.find()
    config = ConfigSource(home).current
    return home, config, find(home, config)


def _report(package: "Package", config: "Config", warnings: list[str]) -> list[str]:
    manifest = package.manifest
    variables = [f"{v} ({'set' if config.env.get(v) else 'not set'})" for v in manifest.variables]
    return [
        f"{manifest.name}: {manifest.description}",
        f"Files:            {len(package.files)}, of which {len(package.executable)} executable",
        f"Variables:        {', '.join(variables) or 'none'}",
        f"Credential files: {', '.join(manifest.credential_files) or 'none'}",
        f"Programs:         {', '.join(manifest.commands) or 'none'}",
        *(
            [f"Warning: {warning}" for warning in warnings]
            or ["The scan found nothing suspicious."]
        ),
    ]
