"""`gatehouse audit`: read, check and export the log of decisions."""

import json
import os
import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

import click

from core import audit, audit_export, times, units
from core.database import reading
from core.errors import GatehouseError
from core.home import Home
from gatehouse.listing import echo_table, local_time, zone_name

MAX_LISTED = 10_000
SUBJECT_WIDTH = 100


def _moment(text: str) -> float:
    if ago := re.fullmatch(r"([0-9]{1,9}) ?([smhdw])", text.strip()):
        return time.time() - int(ago[1]) * units.SECONDS[ago[2]]
    try:
        moment = datetime.fromisoformat(text.strip())
        zone = moment.tzinfo or times.zone(zone_name(Home.find()))
        return moment.replace(tzinfo=zone).timestamp()
    except (ValueError, OverflowError):
        raise click.BadParameter("write 2026-03-01, 2026-03-01T14:30, or 30m, 12h, 7d.") from None


def _head(text: str) -> audit.Head:
    if not (match := re.fullmatch(r"([0-9]{1,19}):([0-9a-f]{64})", text.strip().lower())):
        raise click.BadParameter("give the whole NUMBER:HASH that `audit verify` printed.")
    return audit.Head(int(match[1]), match[2])


def _filters(function: Callable[..., None]) -> Callable[..., None]:
    for option in (
        click.option("--until", type=_moment, metavar="TIME", help="Before this time."),
        click.option("--since", type=_moment, metavar="TIME", help="Such as 2026-03-01 or 12h."),
        click.option("--event", help="Such as pairing."),
        click.option("--outcome", help="Such as approved."),
        click.option("--rule", help="A rule's key."),
        click.option("--person", help="Such as telegram:1001."),
    ):
        function = option(function)
    return function


@click.group("audit")
def command() -> None:
    """Read, check and export the log of decisions."""


@command.command("list")
@_filters
@click.option("--before", "before_id", type=int, metavar="ID", help="Entries before this one.")
@click.option("-n", "--limit", type=click.IntRange(1, MAX_LISTED), default=50, show_default=True)
@click.option("--json", "as_json", is_flag=True, help="Print whole entries as a JSON list.")
def list_(as_json: bool, **filters: Any) -> None:
    """Show the latest entries, newest last."""
    with reading(Home.find()) as db:
        entries = audit.search(db, **audit.as_spelled(db, filters))[::-1]
    if as_json:
        click.echo(json.dumps([entry._asdict() for entry in entries], indent=2))
    elif entries:
        echo_table(
            ("ID", "TIME", "EVENT", "OUTCOME", "PERSON", "WHAT"),
            ((e.id, local_time(e.at), e.event, e.outcome, e.person, _summary(e)) for e in entries),
        )
    else:
        click.echo("No entries match.")


@command.command()
@click.option("--head", type=_head, metavar="NUMBER:HASH", help="A head printed earlier.")
def verify(head: audit.Head | None) -> None:
    """Check that nothing was edited, removed, moved or inserted. Exits 1 if it was."""
    home = Home.find()
    with reading(home) as db:
        last = audit.verify(db, head)
    count = f"{last.id} {'entry' if last.id == 1 else 'entries'}"
    click.echo(f"The audit log in {home.database} is {f'intact: {count}' if last.id else 'empty'}.")
    click.echo(f"Head: {last}")
    if head is None:
        click.echo("To catch a rewrite too, keep the head elsewhere and pass it later as --head.")


@command.command()
@_filters
@click.option("--format", "form", type=click.Choice(["jsonl", "csv"]), help="[default: jsonl]")
@click.option("-o", "--output", type=Path, metavar="FILE", help="A new file, made with mode 0600.")
def export(form: str | None, output: Path | None, **filters: Any) -> None:
    """Write every matching entry, oldest first."""
    as_csv = form == "csv" if form else output is not None and output.suffix.lower() == ".csv"
    lines = (audit_export.csv_lines if as_csv else audit_export.json_lines)(_stream(filters))
    data = (line.encode() for line in lines)
    try:
        if output is None:
            sys.stdout.buffer.writelines(data)
            sys.stdout.buffer.flush()
        else:
            _save(output, data)
    except BrokenPipeError:
        raise  # The reader has seen enough; click ends quietly.
    except OSError as error:
        raise GatehouseError(
            f"Cannot write {output or 'the export'}: {error.strerror}. Choose another place."
        ) from error


def _stream(filters: dict[str, Any]) -> Iterator[audit.Entry]:
    # A generator, so that a fault in writing the export is not taken for one in the database.
    with reading(Home.find()) as db:
        yield from audit.stream(db, **audit.as_spelled(db, filters))


def _save(path: Path, data: Iterable[bytes]) -> None:
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    try:
        with open(descriptor, "wb") as file:
            file.writelines(data)
    except BaseException:
        path.unlink()  # Half an export would pass for a whole one.
        raise


def _summary(entry: audit.Entry) -> str:
    text = entry.subject or " ".join(f"{key}={value}" for key, value in entry.details.items())
    if len(text) > SUBJECT_WIDTH:
        text = f"{text[:SUBJECT_WIDTH]}... (+{len(text) - SUBJECT_WIDTH} characters)"
    if entry.event == "connection":
        text += f"  ({entry.details['sent']:,} bytes sent, {entry.details['received']:,} received)"
    if entry.event == "result":
        text += f"  ({audit_export.result_summary(entry)})"
    elif entry.subject and (by := entry.details.get("by")):
        text += f"  (by {by})"  # PERSON is whom it concerned, and would pass for who answered.
    return f"{text}  [{', '.join(entry.rules)}]" if entry.rules else text
