"""`gatehouse doctor`."""

import json
import sys
from collections import Counter
from dataclasses import asdict

import click

from core.checks import Check
from core.errors import GatehouseError
from core.home import Home


@click.command("doctor")
@click.option("--fix", is_flag=True, help="Tighten file permissions, and install tirith.")
@click.option("--ack", metavar="ID", multiple=True, help="Dismiss a security advisory for good.")
@click.option("--offline", is_flag=True, help="Call neither the platforms nor the model.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON list.")
def command(fix: bool, ack: tuple[str, ...], offline: bool, as_json: bool) -> None:
    """Check the installation, and say how to fix each fault. Exits 1 on a failure."""
    import asyncio

    home = Home.find()
    if ack:
        _acknowledge(home, ack)
        return

    import structlog

    from gatehouse.findings import echo_checks
    from gatehouse.hooks import examining
    from gateway.services import doctor
    from gateway.services.doctor.repairs import repair

    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())  # The findings say it all.
    checks = list(repair(home)) if fix else []
    checks += asyncio.run(doctor.examine(home, offline=offline))
    checks += [*_service(home), *examining.examine(home)]
    states = Counter(check.state for check in checks)
    if as_json:
        click.echo(json.dumps([asdict(check) for check in checks], indent=2))
    else:
        echo_checks(checks)
        click.echo(
            f"\n{states['failure']} failed, {states['warning']} to look at, {states['ok']} ok."
        )
    sys.exit(1 if states["failure"] else 0)


def _service(home: Home) -> list[Check]:
    from gatehouse.service import find, shared
    from gateway.services.doctor.wording import finding

    if not (service := find(home) or shared(home)):
        return []
    if shortfall := service.shortfall():
        return [finding("service", "warning", shortfall, "")]
    return [Check("service", "ok", f"{service.path} starts at boot")]


def _acknowledge(home: Home, ids: tuple[str, ...]) -> None:
    from core.advisories import CATALOGUE
    from core.config.editing import add_to_list

    known = [advisory.id for advisory in CATALOGUE]
    if unknown := [each for each in ids if each not in known]:
        raise GatehouseError(f"There is no advisory {unknown[0]!r}. They are: {', '.join(known)}.")
    for each in ids:
        add_to_list(home, "security.acked_advisories", each)
        click.echo(f"Acknowledged {each}. It will not be shown again.")
