"""`gatehouse cron`: manage scheduled jobs. A running gateway follows at once."""

import json
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

from gatehouse.commands import TAKES_ANY_TEXT

if TYPE_CHECKING:
    from gateway.services.cron.jobs import Job
    from gateway.services.cron.manage import Fields, Manager

_JSON = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
_JOB = click.argument("job")


def _options(function: Callable[..., None]) -> Callable[..., None]:
    for option in (
        click.option("--name", help="A name to use in place of the id."),
        click.option("--deliver", help="owners (the default), local, PLATFORM:CHAT[:THREAD]..."),
        click.option("--timezone", help="Such as Europe/Berlin. The default is the config's."),
        click.option("--skill", "skills", multiple=True, help="A skill to load. Repeatable."),
        click.option("--repeat", type=click.IntRange(0), help="How many runs. 0 is no limit."),
    ):
        function = option(function)
    return function


@click.group("cron")
def command() -> None:
    """Schedule prompts. JOB is an id or a name."""


@command.command("list")
@_JSON
def list_(as_json: bool) -> None:
    """Show everyone's jobs."""
    from gatehouse.listing import echo_table
    from gateway.services.cron import status

    with _manager(writes=False) as manager:
        jobs = manager.visible()
        found = [status.status(manager.db, manager.config, job) for job in jobs]
    if as_json:
        _echo_json(found)
    elif found:
        nexts = (job.schedule.clock(job.due) if job.due else "-" for job in jobs)
        echo_table(
            ("ID", "STATE", "SCHEDULE", "NEXT", "LAST", "CREATOR", "NAME"),
            (
                (s.id, s.state, s.schedule, due, s.last_outcome or "-", s.creator, s.name)
                for s, due in zip(found, nexts, strict=True)
            ),
        )
    else:
        click.echo("There are no jobs. To add one: gatehouse cron add 'every 2h' 'PROMPT'")


@command.command()
@_JOB
@_JSON
def show(job: str, as_json: bool) -> None:
    """Show a job's prompt, last output, blocked commands and grants."""
    from gateway.services.cron import status

    with _manager(writes=False) as manager:
        about = manager.db, manager.config, manager.find(job)
        if as_json:
            _echo_json(status.status(*about))
        else:
            click.echo(status.details(*about).text)


@command.command(context_settings=TAKES_ANY_TEXT)
@click.argument("schedule")
@click.argument("prompt")
@_options
def add(**given: Any) -> None:
    """Add a job. SCHEDULE is 'in 30m', 'every 2h', '0 9 * * 1-5' or '2030-01-31 09:00'."""
    _change("Scheduled", lambda manager: manager.add(_fields(given)))


@command.command()
@_JOB
@click.option("--schedule", help="As for add.")
@click.option("--prompt", help="What to do.")
@_options
def edit(job: str, **given: Any) -> None:
    """Change a job. This voids its grants, and stops a run that is in hand."""
    _change("Edited", lambda manager: manager.edit(manager.find(job), _fields(given)))


@command.command()
@_JOB
def pause(job: str) -> None:
    """Stop a job until it is resumed."""
    _change("Paused", lambda manager: manager.pause(manager.find(job)))


@command.command()
@_JOB
def resume(job: str) -> None:
    """Carry on with a paused job."""
    _change("Resumed", lambda manager: manager.resume(manager.find(job)))


@command.command()
@_JOB
def run(job: str) -> None:
    """Have the gateway run a job now, under the same policy as any other run."""
    _change("Queued", lambda manager: manager.run(manager.find(job)))


@command.command()
@_JOB
def remove(job: str) -> None:
    """Delete a job, with its grants."""
    _change("Removed", lambda manager: manager.remove(manager.find(job)))


@command.command()
@click.argument("id")
def grant(id: str) -> None:
    """Let a job do one thing that it was refused. `show` gives the ID."""
    from gateway.services.cron import status

    with _manager() as manager:
        entry = manager.grant(id)
    click.echo(f"Granted to job {entry.job}, until it is edited:")
    click.echo("\n".join(block.text for block in status.action_blocks(entry)))


@command.command()
@click.argument("id")
def revoke(id: str) -> None:
    """Take back a job's grant."""
    with _manager() as manager:
        manager.revoke(id)
    click.echo("Revoked.")


@contextmanager
def _manager(*, writes: bool = True) -> Iterator["Manager"]:
    from core.config.source import load
    from core.database import reading, transaction
    from core.home import Home
    from gateway.services.cron.manage import Manager

    home = Home.find()
    config = load(home)
    with (transaction if writes else reading)(home) as db:
        yield Manager(db, config, time.time())


def _change(done: str, change: Callable[["Manager"], Any]) -> None:
    from core.home import Home
    from gateway.runtime import lock
    from gateway.services.cron import status

    with _manager() as manager:
        job = change(manager)
        line = status.outcome(manager.db, manager.config, job, done)
        doubts = list(_doubts(manager, job)) if done in ("Scheduled", "Edited") else []
    click.echo(line)
    for doubt in doubts:
        click.echo(f"warning: {doubt}", err=True)
    if done in ("Scheduled", "Resumed", "Queued") and lock.holder(Home.find()) is None:
        click.echo(status.NO_GATEWAY, err=True)


def _doubts(manager: "Manager", job: "Job") -> Iterator[str]:
    """What would otherwise show only when it runs."""
    from agent.skills import library
    from core.errors import GatehouseError
    from core.home import Home
    from gateway.access import targets

    if "owners" in targets.split(job.deliver) and not targets.resolve(
        manager.db, manager.config, "owners"
    ):
        yield "There is no owner to deliver to yet. `gatehouse cron show` will have its output."
    try:
        for name in job.skills:
            library.find(Home.find(), manager.config).get(name)
    except GatehouseError as error:
        yield f"{error} Without it, each run fails."


def _fields(given: dict[str, Any]) -> "Fields":
    from gateway.services.cron.manage import Fields

    skills = given.pop("skills")
    return Fields(**given, skills=tuple(filter(None, skills)) if skills else None)


def _echo_json(value: object) -> None:
    import msgspec

    click.echo(json.dumps(msgspec.to_builtins(value), indent=2))
