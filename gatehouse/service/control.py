"""Installing and starting, as `gateway` and `setup` do them: success means receiving."""

import os
import pwd
import re
import time
from pathlib import Path

import click

from core.config.schema import Config
from core.config.source import load
from core.errors import ConfigError, GatehouseError
from core.home import Home
from gatehouse import service as services
from gatehouse.service.base import Options, Service, program
from gateway.runtime import lock
from gateway.services.health import client
from gateway.services.health.report import Health

WAIT_SECONDS = 60
_MATTERS = re.compile(r"(OPENROUTER|OPENAI|ANTHROPIC)_(API_KEY|BASE_URL)|(HTTPS?|ALL)_PROXY", re.I)


def checked(home: Home) -> Config:
    """Raises `ConfigError` for settings that a gateway would refuse."""
    from gatehouse import preflight

    config = load(home)
    if fault := preflight.fault(home, config):
        raise ConfigError(fault)
    return config


def system_account(home: Home, name: str | None) -> tuple[str, Home]:
    """Who a system service runs as, and on which home."""
    chosen = name or os.environ.get("SUDO_USER")
    try:
        account = pwd.getpwnam(chosen) if chosen else pwd.getpwuid(os.getuid())
    except KeyError:
        raise GatehouseError(f"There is no user {chosen!r}. Create it with useradd -m.") from None
    if not account.pw_uid and not name:
        raise GatehouseError("The gateway should not run as root. Name a user with --run-as.")
    if services.is_unused_default(home):
        home = Home(Path(account.pw_dir, ".gatehouse", home.path.relative_to(home.root)))
    if not os.path.isdir(home.path) or home.path.stat().st_uid != account.pw_uid:
        raise GatehouseError(
            f"{account.pw_name} does not own a home at {home.path}. Run `gatehouse setup` as "
            "that user first, or set GATEHOUSE_HOME."
        )
    return account.pw_name, home


def install(service: Service, options: Options, *, force: bool = False) -> None:
    from core.config.editing import create_home

    home = service.home
    if (served := service.installed_for()) and served != home and not force:
        raise GatehouseError(
            f"{service.path} serves another home, {served.path}. Use a profile, or --force."
        )
    for each in home.profiles() if options.all_profiles else [home]:
        if (other := services.find(each)) and other.path != service.path:
            raise GatehouseError(f"{other.path} serves {each.path}. Uninstall it first.")
    if other := services.shared(home):
        raise GatehouseError(
            f"{other.path} serves every profile, this one too. For a service each, first run "
            "`gatehouse --profile default gateway install --no-all-profiles`."
        )
    create_home(home)
    service.install(options)
    click.echo(f"Installed {service.path}\nIts PATH is {service.environment()['PATH']}")
    if names := _only_in_this_shell(home):
        warn(f"The service will not have {', '.join(names)}. Put what it needs in {home.env}.")
    try:
        load(home, {name: os.environ.get(name, "") for name in ("HOME", "USER", "LOGNAME", "PATH")})
    except ConfigError as error:
        warn(f"Without this shell's variables, the service will not start. {error}")
    if shortfall := service.shortfall():
        warn(shortfall)


def start(service: Service, seconds: float, *, afresh: bool = False) -> None:
    home, since = service.home, 0.0
    checked(home)
    if (pid := lock.holder(home)) is not None and not service.is_active():
        raise GatehouseError(
            f"A gateway (process {pid}) is running outside the service. "
            f"Run `{program(home)} gateway stop`, then `{program(home)} gateway start`."
        )
    if afresh:
        service.stop()
        since = time.time()
    service.start()
    for each in service.served():
        if each != home:
            click.echo(f"Profile {each.profile}:")
        report(client.wait_until_receiving(each, seconds, since=since))


def report(health: Health) -> None:
    if health.platforms:
        click.echo(f"The gateway is receiving on {', '.join(health.platforms)}.")
    else:
        click.echo("The gateway is running, with no chat platform.")
    for fault in health.faults:
        warn(fault)


def warn(text: str) -> None:
    click.secho(f"Warning: {text}", fg="yellow", err=True)


def _only_in_this_shell(home: Home) -> list[str]:
    config = load(home)
    settings = re.findall(r"environment \((\w+)\)", " ".join(config.sources.values()))
    return sorted({*settings, *filter(_MATTERS.fullmatch, os.environ)} - config.env_file_names)
