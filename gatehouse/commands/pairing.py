"""`gatehouse pairing`: admit and remove people. A running gateway follows at once."""

import json
import math
import os
import pwd
import time

import click
import msgspec

from core.database import connect, reading, transaction
from core.errors import ConfigError, GatehouseError
from core.home import Home
from core.people import Person
from core.visible import visible_line
from gatehouse.listing import echo_table, local_time
from pairing import codes, ids
from pairing.errors import PairingError


def _platform(_context: click.Context, _parameter: click.Parameter, name: str | None) -> str | None:
    return name and visible_line(name.strip().lower())


@click.group("pairing")
def command() -> None:
    """Admit people by the code that the bot sent them, or remove them."""


@command.command("list")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def list_(as_json: bool) -> None:
    """Show who is waiting and who is paired."""
    now = time.time()
    with reading(Home.find()) as db:
        pending, paired = codes.pending(db, now), codes.paired(db)
        lockouts = codes.lockouts(db, now)
    if as_json:
        state = {"pending": pending, "paired": paired, "locked_until": lockouts}
        click.echo(json.dumps(msgspec.to_builtins(state), indent=2))
        return
    click.echo("Waiting:" if pending else "Nobody is waiting.")
    if pending:
        echo_table(
            ("PLATFORM", "REQUEST", "USER", "EXPIRES IN", "NAME"),
            (
                (p.platform, p.request_id, p.user_id, _minutes(p.expires_at - now), p.name)
                for p in pending
            ),
        )
        click.echo("To admit one: gatehouse pairing approve PLATFORM REQUEST")
    click.echo("\nPaired:" if paired else "Nobody is paired.")
    if paired:
        echo_table(
            ("PLATFORM", "USER", "SINCE", "BY", "NAME"),
            (
                (p.platform, p.user_id, local_time(p.approved_at), p.approved_by, p.name)
                for p in paired
            ),
        )
    for platform, until in lockouts.items():
        click.echo(
            f"Pairing on {visible_line(platform)} is locked out for {_minutes(until - now)}."
        )


@command.command()
@click.argument("platform", callback=_platform)
@click.argument("code", nargs=-1, required=True)
def approve(platform: str, code: tuple[str, ...]) -> None:
    """Admit a person. CODE is their code, or the request id from `pairing list`."""
    from core.config.source import load
    from gateway.access import authorization
    from gateway.access.allowlists import prepared

    home = Home.find()
    connect(home).close()  # If this is the wrong user, say so before the config is blamed.
    config, now = load(home), time.time()
    with transaction(home) as db:
        known = {*prepared(config).platforms, *(each.platform for each in codes.pending(db, now))}
        if platform not in known | ids.SPELLINGS.keys():
            raise GatehouseError(
                f"The platform comes first, then the code. Platforms: {', '.join(sorted(known))}."
            )
        may_own = authorization.may_own(config)
        result = codes.attempt(db, platform, "".join(code), by=_me(), now=now, may_own=may_own)
        if not isinstance(result, PairingError):
            role = authorization.authorize(db, config, result.person).role
    if isinstance(result, PairingError):
        raise result
    click.echo(f"Paired {visible_line(result.person.label)}. Role: {role}.")
    if result.owner:
        click.echo(
            "They are the owner, as the first person paired: they can approve commands on this "
            "host. To choose otherwise, set gateway.owners in config.yaml."
        )


@command.command()
@click.argument("platform", callback=_platform)
@click.argument("user_id")
def revoke(platform: str, user_id: str) -> None:
    """End a person's pairing, and withdraw their codes."""
    from approvals.standing.grants_listing import revoke_person
    from core.config.source import load
    from gateway.access import authorization, mentions

    home, now = Home.find(), time.time()
    user_id = visible_line(user_id).removeprefix(f"{platform}:")
    person = Person(platform, ids.normalize(platform, user_id))
    with transaction(home) as db:
        waiting = any(each.user_id == person.id for each in codes.pending(db, now, platform))
        was = codes.revoke(db, platform, person.id, by=_me(), now=now)
    if was:
        click.echo(f"Revoked {visible_line(was.person.label)}.")
        if was.owner:
            click.echo("Nobody inherits their ownership. Name an owner in gateway.owners.")
    elif waiting:
        click.echo(f"Withdrew the request of {person.key}, who was not paired.")
    # Read only now, so that a broken config file cannot keep someone in.
    try:
        config = load(home)
    except ConfigError as error:
        click.echo(f"Could not check whether an allowlist still admits them. {error}", err=True)
    else:
        with transaction(home) as db:
            ways = authorization.ways_in(db, config, person)
            if was and not ways:
                revoke_person(db, person.key)
        for way in ways:
            click.echo(f"{way} To shut them out, change that in .env or config.yaml.")
        for left in mentions.left_behind(config, person) if was and not ways else ():
            click.echo(visible_line(left))
    if not was and not waiting:
        raise GatehouseError(f"{person.key} is not paired. See `gatehouse pairing list`.")


@command.command("clear-pending")
@click.argument("platform", required=False, callback=_platform)
def clear_pending(platform: str | None) -> None:
    """Withdraw every code that is waiting, or those of one platform."""
    with transaction(Home.find()) as db:
        count = codes.clear_pending(db, platform, by=_me(), now=time.time())
    click.echo(f"Cleared {count} pending request{'' if count == 1 else 's'}.")


def _minutes(seconds: float) -> str:
    return f"{math.ceil(seconds / 60)} min"


def _me() -> str:
    try:
        return f"terminal:{pwd.getpwuid(os.getuid()).pw_name}"
    except KeyError:
        return f"terminal:{os.getuid()}"
