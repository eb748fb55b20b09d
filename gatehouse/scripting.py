"""What `ask` and `exec` share."""

import os
import signal
import sys
from collections.abc import Callable
from typing import Any, TypeVar

import click

from core.home import Home
from core.visible import visible
from gatehouse.amounts import Amount
from gatehouse.client import Client, Decision

F = TypeVar("F", bound=Callable[..., Any])
NO, EXPIRED = 1, 75


def waiting_options(command: F) -> F:
    timeout = Amount("seconds", click.FloatRange(0, min_open=True))
    command = click.option("--timeout", type=timeout, help="Give up after so many seconds.")(
        command
    )
    return click.option("--key", help="A retry with the same key finds the same request.")(command)


def client(tool: str) -> Client:
    """Whoever can read the home may make tokens anyway, so one is made for them."""
    # Ended by an exception, so that the card is taken down on the way out.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    home = Home.find()
    if os.environ.get("GATEHOUSE_TOKEN") or os.environ.get("GATEHOUSE_URL"):
        return Client(tool=tool)
    from gatehouse.kept_tokens import keep

    return Client(keep(home, "cli"), home=home.path, tool=tool)


def exit_unless_allowed(decision: Decision, *, no: int = NO) -> None:
    if not decision:
        click.echo(visible(f"gatehouse: {decision.state}: {decision.reason}"), err=True)
        sys.exit(EXPIRED if decision.state in ("expired", "cancelled") else no)
