"""Offering the hosts that the installed package managers fetch from."""

import sys

import click

from core.advice import for_profile
from core.config.editing import add_to_list
from core.config.source import load
from core.home import Home
from gateway.services.doctor.network import described, offer_hosts
from sandbox.network import package_hosts


def offer(home: Home, allow: bool | None, *, may_ask: bool) -> None:
    """Nothing is allowed without a yes. A script's piped answers are never taken for one."""
    config = load(home)
    if allow is False or config.terminal.network != "ask":
        return
    if not (wanted := package_hosts.unlisted(config, package_hosts.find(config, home))):
        return
    click.echo(f"\nYour package managers fetch from {described(wanted)}.")
    if allow is None and may_ask and sys.stdin.isatty():
        allow = click.confirm("Let commands reach these without a card?", default=True)
    if not allow:
        click.echo(for_profile(offer_hosts(config, wanted).fix, home))
        return
    for entry in wanted:
        add_to_list(home, "terminal.allowed_hosts", entry)
    click.echo("They are now in terminal.allowed_hosts.")
