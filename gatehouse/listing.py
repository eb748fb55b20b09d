"""Plain tables for the terminal, safe for text that strangers wrote."""

from collections.abc import Iterable, Sequence
from functools import cache

import click

from core import times
from core.errors import ConfigError
from core.home import Home
from core.visible import visible_line


def echo_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    lines = [[visible_line(str(cell)) for cell in row] for row in (headings, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        click.echo("  ".join(map(str.ljust, line, widths)).rstrip())


def local_time(at: float, form: str = "%Y-%m-%d %H:%M:%S") -> str:
    return times.shown(at, zone_name(Home.find()), form)


@cache
def zone_name(home: Home) -> str:
    """Settings that do not load must not keep anybody from the logs and lists."""
    from core.config.source import load

    try:
        return load(home).timezone
    except ConfigError:
        return ""
