"""`gatehouse gateway`: run the daemon, here or as a service, and see how it is doing."""

import json
import os
import sys
import time
from typing import TYPE_CHECKING

import click

from core.errors import ConfigError, GatehouseError
from core.home import Home
from gatehouse.amounts import Amount

if TYPE_CHECKING:
    from gateway.services.health.report import Health

_wait = click.option(
    "--wait",
    type=Amount("seconds", click.IntRange(1, 3600)),
    default=60,
    show_default=True,
    metavar="SECONDS",
    help="How long to wait for the result.",
)
_ALL_PROFILES = "Serve every profile from one process."


@click.group("gateway")
def command() -> None:
    """Run the daemon, here or as a service."""


@command.command()
@click.option("--chat", is_flag=True, help="Also chat in this terminal.")
@click.option("--all-profiles", is_flag=True, help=_ALL_PROFILES)
@click.option("--launchd", is_flag=True, hidden=True)
def run(chat: bool, all_profiles: bool, launchd: bool) -> None:
    """Run the gateway in the foreground, with every configured platform."""
    if chat and all_profiles:
        raise click.UsageError("--chat talks to one profile, so leave out --all-profiles.")
    try:
        # launchd never rotates what it captures, so there the log goes only to its own file.
        _serve(chat, all_profiles, log_to_stderr=not chat and not launchd)
    except GatehouseError as error:
        if launchd and error.exit_status == ConfigError.exit_status:
            error.exit_status = 0  # It restarts after any other status, for ever.
        raise


def _serve(chat: bool, all_profiles: bool, *, log_to_stderr: bool) -> None:
    import asyncio

    from core import heap, logs
    from gatehouse.startup import open_home

    if all_profiles:
        from gatehouse import profiles

        profiles.run_all()
        return
    source = open_home(log_name="gateway", log_to_stderr=log_to_stderr)

    heap.import_lasting("gateway.app")
    from gateway import foreground
    from gateway.runtime import notify, signals
    from gateway.services import restart

    # After each system call, the loop waits this long for a busy thread to give up the
    # interpreter's lock. At the usual 5 ms, the waits of one step can add up to over 100 ms.
    sys.setswitchinterval(0.001)
    asyncio.run(foreground.run(source, daemon=True, chat=chat))
    if restart.take(source.home):
        notify.allow_a_start()
        logs.close()
        sys.stdout.flush()
        signals.ignore_again()
        os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])
    notify.send("STOPPING=1")


@command.command()
@click.option("--system", is_flag=True, help="Install for the machine, with sudo.")
@click.option("--run-as", metavar="USER", help="Who a system service runs as. [default: you]")
@click.option(
    "--no-sudo/--sudo", default=None, help="Harden it further; approved commands lose sudo."
)
@click.option("--all-profiles/--no-all-profiles", default=None, help=_ALL_PROFILES)
@click.option("--start/--no-start", "start_it", default=True, help="Start it now. [default: start]")
@click.option("--force", is_flag=True, help="Replace a service that serves another home.")
@click.option("--print", "only_print", is_flag=True, help="Print the service file, and stop.")
@_wait
def install(
    system: bool,
    run_as: str | None,
    no_sudo: bool | None,
    all_profiles: bool | None,
    start_it: bool,
    force: bool,
    only_print: bool,
    wait: int,
) -> None:
    """Install the gateway as a systemd or launchd service, and start it.

    Installing again keeps --no-sudo and --all-profiles, unless their opposites are given.
    """
    from gatehouse.service import choose, control
    from gatehouse.service.base import Options

    if run_as and not system:
        raise click.UsageError("--run-as needs --system.")
    if all_profiles and Home.find().path != Home.find().root:
        raise click.UsageError("--all-profiles serves them all, so leave out --profile.")
    user, home = control.system_account(Home.find(), run_as) if system else ("", Home.find())
    service = choose(home, system=system)
    all_profiles = service.all_profiles if all_profiles is None else all_profiles
    no_sudo = service.no_sudo if no_sudo is None else no_sudo
    options = Options(control.checked(home).gateway.drain_seconds, all_profiles, no_sudo, user)
    if only_print:
        click.echo(service.render(options), nl=False)
        return
    control.install(service, options, force=force)
    if start_it:
        control.start(service, wait, afresh=True)


@command.command()
def uninstall() -> None:
    """Stop and remove the service. Settings and data stay."""
    from gatehouse.service import find, shared

    if service := find(Home.find()):
        service.uninstall()
        click.echo(f"Removed {service.path}. Settings and data stay in {service.home.path}.")
    elif service := shared(Home.find()):
        raise GatehouseError(f"{service.path} serves every profile, so leave out --profile.")
    else:
        click.echo(f"No service is installed for {Home.find().path}.")


@command.command()
@_wait
def start(wait: int) -> None:
    """Start the service, and wait until every platform is receiving."""
    from gatehouse.service import control, find

    if not (service := find(Home.find())):
        raise GatehouseError(_no_service(Home.find()))
    control.start(service, wait)


@command.command()
@_wait
def stop(wait: int) -> None:
    """Stop the gateway once it has drained. Open approvals are kept."""
    from gatehouse.service import find
    from gateway.runtime import lock
    from gateway.services.health import client

    service = find(Home.find())
    home = service.home if service else Home.find()
    was_running = lock.holder(home) is not None
    managed = service and service.is_active()
    if service:
        service.stop()  # Even if it is down just now: it may be between two attempts.
    if was_running and not managed:
        client.ask(home, "stop")
    client.wait_until_stopped(home, wait)
    click.echo("The gateway has stopped." if was_running else "The gateway was not running.")


@command.command()
@_wait
def restart(wait: int) -> None:
    """Restart the gateway, and wait until every platform is receiving."""
    from gatehouse.service import control, find
    from gateway.runtime import lock
    from gateway.services.health import client

    service = find(Home.find())
    home = service.home if service else Home.find()
    if service and (service.is_active() or lock.holder(home) is None):
        control.start(service, wait, afresh=True)
    elif lock.holder(home) is None:
        raise client.NotRunning(f"No gateway is running. {_no_service(home)}")
    else:
        before = client.ask(home, "restart")
        control.report(client.wait_until_receiving(home, wait, since=before.started_at))


@command.command()
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def status(as_json: bool) -> None:
    """Show how the gateway is doing. Exits 1 if it is not ready, 3 if it is not running."""
    import msgspec

    from gatehouse.service import find, shared
    from gatehouse.service.base import RESTART_ALL, program
    from gateway.services.health import client

    service = find(Home.find())
    serving = service or shared(Home.find())
    installed = str(serving.path) if serving else None
    try:
        health = client.ask(service.home if service else Home.find())
    except client.Unreachable as error:
        down = isinstance(error, client.NotRunning)
        state = {"running": not down, "ready": False, "faults": [str(error)], "service": installed}
        own = f"{program(Home.find())} gateway {'start' if service else 'run'}"
        advice = f" Start it with `{own if serving is service else RESTART_ALL}`." * down
        click.echo(json.dumps(state, indent=2) if as_json else f"{error}{advice}")
        sys.exit(error.exit_status)
    if as_json:
        state = {"running": True, "ready": health.ready, "faults": health.faults}
        click.echo(
            json.dumps(state | {"service": installed} | msgspec.to_builtins(health), indent=2)
        )
    else:
        _show(health, installed)
    sys.exit(0 if health.ready else 1)


def _no_service(home: Home) -> str:
    from gatehouse.service import shared
    from gatehouse.service.base import RESTART_ALL, program

    if service := shared(home):
        return f"{service.path} serves every profile, this one too. Run `{RESTART_ALL}`."
    return (
        f"No service is installed for {home.path}. Run `{program(home)} gateway install`, "
        f"or `{program(home)} gateway run` to stay in this terminal."
    )


def _show(health: "Health", service: str | None) -> None:
    from core.visible import visible_line
    from gatehouse.listing import echo_table, local_time

    counts = health.counts
    verdict = "ready" if health.ready else "NOT READY"
    rows = [
        ("Service", service or "not installed"),
        ("Commands", health.runs_in),
        ("Model", f"{health.model}; {counts.model_calls:,} call(s) so far"),
        ("Tokens", f"{counts.input_tokens:,} in, {counts.output_tokens:,} out"),
        ("Queues", f"{counts.inbox} to handle, {counts.outbox} to send"),
        ("Approvals", f"{counts.open_approvals} open"),
    ]
    if health.store_fault:
        del rows[2:]  # Those counts may be unknown, and zeros would mislead.
    for event, outcomes in counts.decisions.items():
        totals = ", ".join(f"{total:,} {outcome}" for outcome, total in outcomes.items())
        rows.append(("Decisions", f"{event}: {totals}"))
    for name, each in health.platforms.items():
        at = each.last_round_trip
        heard = f"{local_time(at)} ({max(0, time.time() - at):.0f} s ago)" if at else "never"
        rows.append((name, f"{each.state}, last good round trip {heard}"))
    if not health.platforms:
        rows.append(("Platforms", "none"))
    rows.append(("Working", ", ".join(part.name for part in health.parts if part.state == "ok")))
    if counts.recent_crashes:
        rows.append(("Crashes", f"{counts.recent_crashes} in the last ten minutes"))
    since = local_time(health.started_at)
    echo_table(("Gateway", f"{verdict}, process {health.pid}, since {since}"), rows)
    unwell = [
        f"{part.name}, {part.state} since {local_time(part.since)}: {part.detail}"
        for part in health.parts
        if part.state != "ok"
    ]
    stopping = ["The gateway is stopping."] * health.stopping
    for line in (*stopping, *unwell, *health.platform_warnings, *health.other_problems):
        click.echo(f"⚠ {visible_line(line)}")
