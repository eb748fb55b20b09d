"""Plain tables for the terminal, safe for text that strangers wrote."""

import time
from collections.abc import Iterable, Sequence

import click

from core.visible import visible_line


def echo_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    lines = [[visible_line(str(cell)) for cell in row] for row in (headings, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        click.echo("  ".join(map(str.ljust, line, widths)).rstrip())


def local_time(at: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(at))
