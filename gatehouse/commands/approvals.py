"""`gatehouse approvals`: standing permissions, and proposals for more."""

import json
import time
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from core.errors import GatehouseError
from core.home import Home
from core.visible import visible_line
from gatehouse.amounts import Amount
from gatehouse.listing import local_time

if TYPE_CHECKING:
    from approvals.standing.suggest import Proposal

_JSON = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


@click.group("approvals")
def command() -> None:
    """List and revoke grants, and get allowlist proposals."""


@command.command()
@_JSON
def grants(as_json: bool) -> None:
    """List Session, Always and cron job grants, and hand-written commands and hosts."""
    from approvals.standing.grants import listing
    from core.config.source import load
    from core.database import reading

    home = Home.find()
    config = load(home)
    with reading(home) as db:
        found = listing(db, config, time.time())
    if as_json:
        click.echo(json.dumps([asdict(each) for each in found], indent=2))
        return
    if not found:
        click.echo("No grants, and command_allowlist is empty.")
    for each in found:
        facts = {
            "place": each.place,
            "directory": each.directory,
            "conversation": each.conversation,
            "job": each.job,
            "by": each.who,
            "given": _time(each.when),
            "last used": _time(each.last_use) or "never",
        }
        detail = ", ".join(f"{name} {value}" for name, value in facts.items() if value)
        if each.scope == "revoked":
            detail = "grants nothing; revoke it again to take it out of config.yaml"
        click.echo(f"{each.id}  {each.scope:7}  {visible_line(each.what)}")
        click.echo(f"{'':19}{visible_line(detail)}")


@command.command()
@click.argument("grant_id", metavar="ID")
def revoke(grant_id: str) -> None:
    """End a grant at once. `gatehouse approvals grants` shows the ids."""
    from approvals.standing.grants import withdraw
    from core.config.source import load

    home = Home.find()
    withdraw(home, load(home), grant_id, by="cli", now=time.time())
    click.echo(f"Revoked {grant_id}.")


@command.command()
@click.option("--apply", "picks", metavar="N[,M...]", help="Add these to their lists.")
@click.option("--days", type=Amount("days", click.IntRange(0, 36500)), default=90,
              show_default=True, help="How far back to look; 0 is all history.")  # fmt: skip
@click.option("--min-count", type=click.IntRange(1), default=2, show_default=True,
              help="Fewest approvals that make a proposal.")  # fmt: skip
@click.option("--limit", type=click.IntRange(1), default=20, show_default=True,
              help="Most proposals to show.")  # fmt: skip
@click.option("--db", type=click.Path(exists=True, dir_okay=False, path_type=Path),
              help="Read this state.db, of gatehouse or Hermes, instead.")  # fmt: skip
@_JSON
def suggest(
    picks: str | None, days: int, min_count: int, limit: int, db: Path | None, as_json: bool
) -> None:
    """Propose allowlist entries from past approvals. Changes nothing without --apply."""
    from approvals.standing.suggest import accept, propose
    from approvals.standing.suggest_history import from_file
    from core.config.source import load
    from sandbox.base.sites import default_site

    home = Home.find()
    config = load(home)
    since = time.time() - days * 86400 if days else 0
    history = from_file(db or home.database, since) if db or home.database.exists() else []
    site = default_site(config, home)
    proposals = propose(history, site, config, min_count=min_count, limit=limit)
    if picks is not None:
        chosen = _chosen(picks, proposals)
        for each in chosen:
            accept(home, each, by="cli", now=time.time())
        added = [each.pattern for each in chosen]
        lines = [f"Added to {each.setting}: {visible_line(each.pattern)}" for each in chosen]
        click.echo(json.dumps({"applied": added}) if as_json else "\n".join(lines))
    elif as_json:
        numbered = [{"n": n, **asdict(each)} for n, each in enumerate(proposals, 1)]
        click.echo(json.dumps({"days": days, "proposals": numbered}, indent=2))
    else:
        _show(proposals, f"last {days} days" if days else "all time")


def _chosen(picks: str, proposals: list["Proposal"]) -> list["Proposal"]:
    numbered = {str(n): each for n, each in enumerate(proposals, 1)}
    numbers = [pick.strip() for pick in picks.split(",")]
    for number in numbers:
        if number not in numbered:
            known = f"they run from 1 to {len(proposals)}" if proposals else "there are none"
            raise GatehouseError(
                f"No proposal has the number {number!r}: {known}. Nothing was added. "
                "Run this with the same options but without --apply to see them."
            )
    return [numbered[number] for number in dict.fromkeys(numbers)]


def _show(proposals: list["Proposal"], window: str) -> None:
    if not proposals:
        click.echo(f"No proposals from approval history ({window}).")
        click.echo("Destructive commands, and those already allowed, are never proposed.")
        return
    click.echo(f"Proposed command_allowlist additions (from approval history, {window}):\n")
    for number, each in enumerate(proposals, 1):
        mark = {"class": " (class key)", "host": " (for terminal.allowed_hosts)"}.get(each.kind, "")
        click.echo(f"  {number}. {visible_line(each.pattern)}    — approved {each.count}x{mark}")
        for example in each.examples:
            click.echo(f"       e.g. {visible_line(example)}")
    click.echo("\nA glob covers all that it matches, on the host too.")
    click.echo("A class key covers its whole rule: for `python -c`, any code in the sandbox.")
    click.echo("Nothing has been changed.")
    click.echo("To add some, run this again with --apply and their numbers, such as --apply 1.")


def _time(seconds: float | None) -> str:
    return "" if seconds is None else local_time(seconds, "%Y-%m-%d %H:%M")
