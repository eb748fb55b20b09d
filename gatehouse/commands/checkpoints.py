"""`gatehouse checkpoints`: what turns changed in the workspace, and taking it back."""

import json
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import click

from core import audit, redaction
from core.config.schema import Config
from core.config.source import ConfigSource
from core.database import transaction
from core.errors import GatehouseError
from core.home import Home
from core.visible import visible_line
from gatehouse.listing import echo_table, local_time
from sandbox.base.folders import Folders
from sandbox.checkpoints import scopes
from sandbox.checkpoints.engine import Engine
from sandbox.checkpoints.entries import Scope
from sandbox.checkpoints.reports import Rollback, headline

WHO = "cli"
_YES = click.option("-y", "--yes", is_flag=True, help="Do not ask.")
_WORKSPACE = click.option(
    "--workspace",
    type=click.Path(file_okay=False, resolve_path=True, path_type=Path),
    help="Another workspace than the owners'. `list` names them.",
)
_CHOICE = click.argument("choice", nargs=-1, metavar="[N] [PATH]")


@click.group("checkpoints")
def command() -> None:
    """See what turns changed in the workspace, and take it back."""


@command.command("list")
@_WORKSPACE
@click.option("-n", "--limit", default=50, type=click.IntRange(1), help="Show so many turns.")
@click.option("--json", "as_json", is_flag=True, help="Print a JSON list.")
def list_(workspace: Path | None, limit: int, as_json: bool) -> None:
    """Show the turns that changed files, latest first, and what is not kept."""
    with _opened(workspace) as (engine, scope, config):
        found = engine.history(scope.workspace, limit)
        if as_json:
            rows = [
                {"turn": turn.number, "at": turn.at, "who": turn.about.who}
                | {"request": turn.about.label, **tally._asdict()}
                for turn, tally in found
            ]
            click.echo(json.dumps(rows, indent=2))
            return
        if found:
            echo_table(
                ("TURN", "WHEN", "WHO", "CHANGES", "REQUEST"),
                (
                    (
                        turn.number,
                        local_time(turn.at),
                        turn.about.who,
                        headline(n),
                        turn.about.label,
                    )
                    for turn, n in found
                ),
            )
        else:
            click.echo(visible_line(f"No turn on record has changed {scope.workspace}."))
        usage = engine.usage(scope)
        off = "" if config.checkpoints.enabled else " checkpoints.enabled is false."
        click.echo(f"\nThe store holds {usage.size / scopes.MB:,.1f} MB.{off}")
        if (backend := config.terminal.backend) != "local":
            click.echo(
                f"On the {backend} backend, only a workspace that is a folder of this machine is "
                "covered. /status says whether yours is."
            )
        if usage.left_out.total:
            click.echo(f"\nNo copy is kept of these:\n{usage.left_out.text(20)}")
        if others := [each for each in engine.workspaces() if each != scope.workspace]:
            click.echo("\n".join(["\nOther workspaces:", *map(visible_line, others)]))


@command.command()
@_CHOICE
@_WORKSPACE
def diff(choice: tuple[str, ...], workspace: Path | None) -> None:
    """Print what turn N changed, with secrets masked. The default is the latest."""
    with _opened(workspace) as (engine, scope, config):
        number, path = _chosen(choice, scope)
        mask = partial(redaction.mask, config=config, always=True)
        (turn, tally), files, _, text = engine.details(scope.workspace, number, path, mask)
    click.echo(f"Turn {turn.number}: {headline(tally)}\n{files.text()}\n\n{text}", nl=False)


@command.command()
@_CHOICE
@_WORKSPACE
@_YES
def restore(choice: tuple[str, ...], workspace: Path | None, yes: bool) -> None:
    """Reverse turn N, or one path of it. The default is the latest turn that changed something.

    A path that has changed since that turn is left alone, and named. The gateway may be running.
    """
    from gateway.chat import rollbacks

    with _opened(workspace) as (engine, scope, _):
        planned = engine.preview(scope, *_chosen(choice, scope))
        if planned.restored.total:
            turn = planned.turn
            click.echo(
                visible_line(f"Turn {turn.number}, {local_time(turn.at)}: {turn.about.label}")
            )
            click.echo(planned.restored.text())
            if not yes:
                _echo_left(planned)
                click.confirm("Roll this back?", abort=True)
            subject = f"roll back turn {turn.number} in {planned.order.path or scope.workspace}"
            _audit(subject, "allowed", files=planned.restored.total)
            planned = engine.roll_back(scope, planned.order, WHO)
            with transaction(Home.find()) as db:
                rollbacks.record(db, planned, WHO)
    click.echo(planned.outcome())
    _echo_left(planned)
    if planned.number:
        click.echo(f"To take that back: gatehouse checkpoints restore {planned.number}")
    if planned.failed or (planned.left.total and not planned.restored.total):
        sys.exit(1)


@command.command()
def verify() -> None:
    """Read every copy, and check it against its checksum."""
    with _opened(None) as (engine, _, _):
        if lost := engine.verify():
            raise GatehouseError(
                f"{lost:,} damaged piece(s) were dropped. Files that are still in the workspace "
                "are copied again at the next checkpoint; older versions cannot be restored."
            )
    click.echo("Every copy is whole.")


@command.command()
@_YES
def purge(yes: bool) -> None:
    """Delete every checkpoint of this profile, with the copies of secrets that they hold."""
    with _opened(None) as (engine, _, _):
        if not yes:
            click.confirm("Delete all checkpoints? No earlier turn can be undone then.", abort=True)
        engine.purge()
    _audit("purge", "done")
    click.echo("Every checkpoint is deleted.")


@contextmanager
def _opened(workspace: Path | None) -> Iterator[tuple[Engine, Scope, Config]]:
    home = Home.find()
    home.create()
    config = ConfigSource(home).current
    scope = scopes.scope_for(config, home, workspace or Folders.find(config.terminal, home).shared)
    engine = Engine(str(home.checkpoints), scopes.limits_for(config), max_lines=sys.maxsize)
    try:
        if workspace and scope.workspace not in engine.workspaces():
            raise GatehouseError(
                f"No turn on record has changed {workspace}. See `gatehouse checkpoints list`."
            )
        yield engine, scope, config
    finally:
        engine.close()
        if home.checkpoints.is_dir():
            home.hand_over(home.checkpoints)


def _chosen(words: tuple[str, ...], scope: Scope) -> tuple[int | None, str]:
    number = scopes.turn_number(words[0]) if words else None
    paths = words if number is None else words[1:]
    if len(paths) > 1:
        raise click.UsageError("Give at most a turn's number and one path, in that order.")
    return number, scopes.absolute(scope, "".join(paths))


def _echo_left(rollback: Rollback) -> None:
    if rollback.left.total:
        click.echo(f"Left alone:\n{rollback.left.text()}")


def _audit(subject: str, outcome: str, **details: Any) -> None:
    with transaction(Home.find()) as db:
        facts = {"person": WHO, "subject": subject, "outcome": outcome}
        audit.record(db, "checkpoints", now=time.time(), details=details, rules=(), **facts)
