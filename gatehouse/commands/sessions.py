"""`gatehouse sessions`: stored conversations."""

import json
import time

import click

from core.database import Db, reading, transaction
from core.errors import GatehouseError
from core.home import Home
from core.visible import visible, visible_line
from gatehouse.listing import echo_table, local_time

_JSON = click.option("--json", "as_json", is_flag=True, help="Print a JSON list.")


@click.group("sessions")
def command() -> None:
    """List, read or delete stored conversations."""


@command.command("list")
@_JSON
def list_(as_json: bool) -> None:
    """Show each conversation, latest first. It is named PLATFORM:CHAT:THREAD:USER[#N]."""
    from agent import sessions

    with reading(Home.find()) as db:
        found = sessions.every(db)
    if as_json:
        click.echo(json.dumps([each._asdict() for each in found], indent=2))
    elif found:
        echo_table(
            ("SESSION", "TURNS", "FIRST", "LAST"),
            ((s.key, s.turns, local_time(s.first_at), local_time(s.last_at)) for s in found),
        )
    else:
        click.echo("No conversation is stored.")


@command.command()
@click.argument("session")
@_JSON
def show(session: str, as_json: bool) -> None:
    """Print a conversation. SESSION is its name, or a start that no other shares."""
    from msgspec import to_builtins

    from agent import sessions

    with reading(Home.find()) as db:
        entries = list(sessions.entries(db, _find(db, session)))
    if as_json:
        click.echo(json.dumps([{"at": at, **to_builtins(each)} for at, each in entries], indent=2))
        return
    for at, entry in entries:
        click.secho(f"{local_time(at)} {entry.role}", bold=True)
        lines = visible(entry.text).splitlines()
        lines += (visible_line(f"-> {call.name} {call.arguments}") for call in entry.calls)
        click.echo("\n".join(f"  {line}" for line in lines))


@command.command()
@click.argument("session")
@click.option("-y", "--yes", is_flag=True, help="Do not ask.")
def delete(session: str, yes: bool) -> None:
    """Delete a conversation's history and end its Session grants. The audit log stays."""
    from agent import history
    from agent.past import index
    from approvals.standing import grants
    from core import audit
    from gateway.chat import shares

    home = Home.find()
    with reading(home) as db:
        key = _find(db, session)
    if not yes:
        click.confirm(f"Delete the history of {visible_line(key)}?", abort=True)
    with transaction(home) as db:
        if _has_open_turn(db, key):
            raise GatehouseError(
                "That conversation has a turn in progress, which needs its history. "
                "Wait for it to end, or send /stop there."
            )
        db.execute("PRAGMA secure_delete = ON")
        history.forget(db, key)
        for each in (key, *(member.key for member in shares.members(db, key))):
            grants.end_session(db, each)
        audit.record(db, "session", now=time.time(), conversation=key, outcome="deleted")
    unfinished = True
    while unfinished:  # In steps, between which a running gateway can write.
        with transaction(home) as db:
            db.execute("PRAGMA secure_delete = ON")
            unfinished = index.compact(db)
    click.echo(f"Deleted {visible_line(key)}.")


def _has_open_turn(db: Db, key: str) -> bool:
    from agent.history import last_turn
    from gateway.services.retention import open_turns

    return last_turn(db, key) in open_turns(db)


def _find(db: Db, typed: str) -> str:
    from agent import sessions
    from agent.origins import ENDED

    found = [key for key in sessions.keys(db) if typed and key.startswith(typed)]
    if typed in found:
        return typed
    found = [key for key in found if ENDED not in key] or found  # Open ones go first.
    if len(found) != 1:
        count = f"{len(found)} conversations begin" if found else "No conversation begins"
        raise GatehouseError(f"{count} with {typed[:100]!a}. See `gatehouse sessions list`.")
    return found[0]
