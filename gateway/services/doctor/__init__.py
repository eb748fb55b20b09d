"""Examining an installation. It works whether or not the gateway runs."""

import asyncio
from collections.abc import Iterator
from dataclasses import replace

from core.advice import for_profile
from core.checks import Check
from core.config.schema import Config
from core.config.source import ConfigSource
from core.database import Db
from core.errors import GatehouseError
from core.home import Home
from core.redaction import mask
from gateway.services.doctor import (
    access,
    checkpoints,
    context_files,
    files,
    network,
    parts,
    relays,
    upkeep,
)


async def examine(home: Home, *, offline: bool = False) -> list[Check]:
    """Every finding, with secrets masked. `offline` calls neither platforms nor the model."""
    checks = await asyncio.to_thread(_examine, home, offline)
    return [replace(check, fix=for_profile(check.fix, home)) for check in checks]


def _examine(home: Home, offline: bool) -> list[Check]:
    """Has a thread and an event loop to itself, so that a gateway can examine its own home."""
    if faults := files.home_folder(home):
        return [*faults, *upkeep.advisories(Config())]
    try:
        source = ConfigSource(home)
    except GatehouseError as error:
        broken = Check("settings", "failure", str(error), "Then run `gatehouse doctor` again.")
        found = [broken, *files.permissions(home), *upkeep.advisories(Config())]
        return [_masked(each, None) for each in found]
    config = source.current
    health, running = upkeep.gateway(home)

    def records(db: Db) -> Iterator[Check]:
        yield from access.people(db, config)
        yield from access.listeners(db, config)
        yield from upkeep.jobs(db, config)
        yield upkeep.logs(home, db, config)

    tried = asyncio.run(parts.examine(source, health, offline=offline))
    gate = network.examine(home, config, health, tried)
    found = [
        *running,
        *access.settings(config),
        *tried,
        *gate,
        *relays.examine(config, tried + gate),
        *files.database(home, records),
        *access.approvals(config),
        *files.permissions(home),
        files.secrets(home, config),
        files.workspace(home, config),
        *context_files.examine(home, config),
        checkpoints.examine(home, config),
        files.disk(home),
        upkeep.account(health),
        upkeep.limits(config, health),
        upkeep.updates(health),
        *upkeep.advisories(config),
    ]
    return [_masked(each, config) for each in dict.fromkeys(found)]


def _masked(check: Check, config: Config | None) -> Check:
    detail, fix = (mask(text, config, always=True) for text in (check.detail, check.fix))
    return replace(check, detail=detail, fix=fix)
