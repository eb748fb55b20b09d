"""`gatehouse logs`: the end of a log, and what is added to it."""

import json
import os
import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path

import click

from core.errors import GatehouseError
from core.home import Home
from core.log_lines import for_people
from core.visible import visible_line
from gatehouse.listing import zone_name

POLL_SECONDS = 0.2


@click.command("logs")
@click.argument("name", default="gateway")
@click.option("-f", "--follow", is_flag=True, help="Keep printing lines as they are written.")
@click.option("-n", "--lines", type=click.IntRange(0, 10**9), default=50, show_default=True)
@click.option("--json", "as_json", is_flag=True, help="Print the JSON lines as they are stored.")
def command(name: str, follow: bool, lines: int, as_json: bool) -> None:
    """Show the end of the gateway's log, or of the log NAME."""
    home = Home.find()
    path = home.logs / f"{Path(name).stem}.log"
    try:
        if not follow and not path.exists():
            raise GatehouseError(f"There is no {path} yet. `gatehouse gateway run` starts a log.")
        for line in _read(path, lines, follow):
            text = line.decode(errors="replace").rstrip("\n")
            click.echo(text if as_json else _readable(text, zone_name(home)))
    except (PermissionError, IsADirectoryError) as error:
        raise GatehouseError(f"{path} cannot be read: {error.strerror}.") from None


def _readable(text: str, zone: str) -> str:
    try:
        return for_people(json.loads(text), zone)
    except (ValueError, TypeError):  # A line that a crash cut short.
        return visible_line(text)


def _read(path: Path, count: int, follow: bool) -> Iterator[bytes]:
    last: int | None = count
    while True:
        try:
            file = path.open("rb")
        except FileNotFoundError:  # Not started yet, or in the middle of a rotation.
            last = None
            time.sleep(POLL_SECONDS)
            continue
        with file:
            tail = deque(file, maxlen=last)
            partial = tail.pop() if follow and tail and not tail[-1].endswith(b"\n") else b""
            yield from tail
            if not follow:
                return
            last, rotated = None, False
            while not rotated:
                time.sleep(POLL_SECONDS)
                rotated = not _is_at(path, file.fileno())
                *whole, partial = (partial + file.read()).split(b"\n")
                yield from whole


def _is_at(path: Path, descriptor: int) -> bool:
    try:
        return os.path.samestat(path.stat(), os.fstat(descriptor))
    except FileNotFoundError:
        return False
