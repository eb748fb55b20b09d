"""Showing checks in a terminal."""

from collections.abc import Iterable

import click

from core.checks import Check
from core.visible import visible_line

_MARKS = {"ok": ("ok  ", "green"), "warning": ("warn", "yellow"), "failure": ("FAIL", "red")}


def echo_checks(checks: Iterable[Check]) -> None:
    for check in checks:
        mark, colour = _MARKS[check.state]
        click.echo(
            f"{click.style(mark, fg=colour)}  {visible_line(f'{check.name}: {check.detail}')}"
        )
        for number, line in enumerate(check.fix.splitlines()):
            click.echo(f"      {'    ' if number else 'Fix:'} {visible_line(line)}")
