"""Finding the owner: by pairing with a live bot, or by id."""

import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import TemporaryFile

import click

from core.config.editing import add_to_list, set_env
from core.config.source import load
from core.database import reading, transaction
from core.errors import GatehouseError
from core.home import Home
from core.people import Person
from core.visible import visible_line
from gatehouse.onboarding.questions import ask, heading
from gatehouse.service.base import RUN
from gatehouse.service.control import WAIT_SECONDS
from gateway.access import authorization
from gateway.access.allowlists import ANYONE
from gateway.access.strangers import behavior_on
from gateway.runtime import lock
from gateway.services.health import client
from pairing import codes, ids

_WELCOME_SECONDS = 5


def interview(home: Home, platform: str) -> None:
    heading("3. The owner")
    config = load(home)
    with reading(home) as db:
        owners = [each for each in authorization.owners(db, config) if each.platform == platform]
        everyone = [each.person for each in authorization.everyone(db, config)]
    if owners:
        click.echo(f"Already {', '.join(each.key for each in owners)}.")
        return
    admitted = [p for p in everyone if p.platform == platform and not ids.fault(platform, p.id)]
    # No code goes to someone who is admitted, so waiting for theirs would never end.
    pairs = behavior_on(config, platform) == "pair" and Person(platform, ANYONE) not in everyone
    try:
        if (admitted or not pairs) and (person := _named(platform, admitted, pairs)):
            appoint(home, person)
            return
        with _gateway(home):
            click.echo(f"Send your bot a direct message on {platform} now. Ctrl-C skips this.")
            _pair(home, _first_confirmed(home, platform))
            _let_the_welcome_out(home, platform)
    except (KeyboardInterrupt, click.Abort):
        click.echo(f"\nSkipped. Later, run `gatehouse setup --platform {platform} --owner ID`.")


def _named(platform: str, admitted: list[Person], pairs: bool) -> Person | None:
    """None if the operator would rather pair someone new."""
    for each in admitted:
        click.echo(f"{visible_line(each.label)} is admitted already.")
    click.echo("An owner can run commands on this machine. Ctrl-C skips this.")
    question = f"The owner's id on {platform}{', or Enter to pair someone new' * pairs}"
    while (typed := ask(question, "")) or not pairs:
        try:
            return parse(platform, typed)
        except GatehouseError as error:
            click.echo(str(error))
    return None


def parse(platform: str, text: str) -> Person:
    user = ids.normalize(platform, text.strip().removeprefix(f"{platform}:"))
    if fault := ids.fault(platform, user):
        raise GatehouseError(f'"{visible_line(text)}" cannot be the owner: {fault}.')
    return Person(platform, user)


def appoint(home: Home, person: Person) -> None:
    """Admit them and make them an owner, beside any that there are."""
    config = load(home)
    with reading(home) as db:
        access, present = (
            authorization.authorize(db, config, person),
            authorization.owners(db, config),
        )
    # An owner by default would be displaced by this entry, or by a later one on an allowlist.
    for each in (*present, person):
        _add(home, "gateway.owners", "GATEWAY_OWNERS", config.gateway.owners, each.key)
        config = load(home)
    if access.step in (1, 5, 6):  # Admitted only with everyone else, or not at all.
        name, listed = person.platform, config.platform(person.platform).allow_from
        _add(
            home, f"platforms.{name}.allow_from", f"{name.upper()}_ALLOWED_USERS", listed, person.id
        )
    click.echo(f"{visible_line(person.label)} is an owner.")


def _add(home: Home, key: str, variable: str, present: tuple[str, ...], item: str) -> None:
    """A variable outranks config.yaml, so the item goes wherever the list now comes from."""
    if load(home).env.get(variable, "").strip():
        set_env(home, variable, ",".join(dict.fromkeys((*present, item))))
    else:
        add_to_list(home, key, item)


@contextmanager
def _gateway(home: Home) -> Iterator[None]:
    """The one that is running, which follows the new settings by itself; or one for the moment."""
    if lock.holder(home) is not None:
        client.wait_until_receiving(home, WAIT_SECONDS)
        yield
        return
    click.echo("Starting the bot...")
    with TemporaryFile("w+", errors="replace") as output:
        process = subprocess.Popen(RUN, stdin=subprocess.DEVNULL, stdout=output, stderr=output)

        def last_words() -> str:
            if process.poll() is None:
                return ""
            output.seek(0)
            return f"The gateway did not start.\n{output.read()[-1000:].strip()}"

        try:
            client.wait_until_receiving(home, WAIT_SECONDS, gave_up=last_words)
            yield
        finally:
            process.terminate()
            process.wait()


def _first_confirmed(home: Home, platform: str) -> codes.Pending:
    declined: set[str] = set()
    while lock.holder(home) is not None:
        with reading(home) as db:
            waiting = codes.pending(db, time.time(), platform)
        for request in (each for each in waiting if each.request_id not in declined):
            click.echo(
                f"{visible_line(request.person.label)} wrote, and was sent a pairing code.\n"
                "An owner can run commands on this machine, so say yes only if you got that code."
            )
            if click.confirm("Make them the owner?", default=None):
                return request
            declined.add(request.request_id)
            click.echo("Waiting for another message.")
        time.sleep(client.POLL_SECONDS)
    raise GatehouseError("The gateway stopped before anyone was paired. See `gatehouse logs`.")


def _pair(home: Home, request: codes.Pending) -> None:
    may_own = authorization.may_own(load(home))
    with transaction(home) as db:
        what = request.platform, request.request_id
        codes.approve(db, *what, by="terminal:setup", now=time.time(), may_own=may_own)
    appoint(home, request.person)


def _let_the_welcome_out(home: Home, platform: str) -> None:
    """Once it is queued, the gateway's drain sends it."""
    deadline = time.monotonic() + _WELCOME_SECONDS
    while time.monotonic() < deadline:
        with reading(home) as db:
            if not codes.unwelcomed(db, [platform]):
                return
        time.sleep(client.POLL_SECONDS)
