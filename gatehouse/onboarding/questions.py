"""Asking, and judging a check's result."""

from collections.abc import Callable, Sequence

import click

from core.checks import Check
from core.config.schema import Config
from core.redaction import mask
from gatehouse.findings import echo_checks


def heading(text: str) -> None:
    click.secho(f"\n{text}", bold=True)


def choose(
    question: str, options: Sequence[str], more: str = "", other: Callable[[str], str] | None = None
) -> str:
    """By number or by name. `more` tells of further names, which `other` reads or refuses."""
    click.echo("  " + "   ".join(f"{number}) {name}" for number, name in enumerate(options, 1)))
    if more:
        click.echo(more)
    names = {str(number): name for number, name in enumerate(options, 1)}
    while True:
        answer = ask(question, options[0]).lower()
        if (answer := names.get(answer, answer)) in options:
            return answer
        if other and not answer.isdigit():
            try:
                return other(answer)
            except click.UsageError as error:
                click.echo(error.message)
        click.echo(f"Type a number from 1 to {len(options)}, or a name.")


def ask(question: str, default: str | None = None) -> str:
    return str(click.prompt(question, default=default, show_default=bool(default))).strip()


def ask_secret(question: str, default: str | None = None) -> str:
    typed = click.prompt(f"{question} (hidden)", default, hide_input=True, show_default=False)
    return pasted(str(typed))


def pasted(key: str) -> str:
    """Without the quotes and invisible marks that come along from a file or a web page."""
    return key.strip(" \t\r\n'\"\xa0\u200b\ufeff")


def passed(checks: Sequence[Check], config: Config) -> bool:
    """Show the checks. `config` holds the secrets to keep off the screen."""
    echo_checks(
        Check(c.name, c.state, *(mask(text, config, always=True) for text in (c.detail, c.fix)))
        for c in checks
    )
    return all(check.state != "failure" for check in checks)
