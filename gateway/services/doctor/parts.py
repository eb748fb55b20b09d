"""The parts that are tried for real: platforms, the model, the sandbox and tirith."""

import asyncio
import os
import shutil

from agent.models.catalog import Models
from approvals.scanners.tirith import Tirith
from core.checks import Check
from core.config.platforms import PlatformSettings
from core.config.schema import Config
from core.config.source import ConfigSource
from core.errors import GatehouseError
from gateway.platforms import adapter_class
from gateway.services.doctor import network
from gateway.services.doctor.wording import finding
from gateway.services.health.report import Health
from sandbox import trial
from sandbox.advice import LOST, MISSING
from sandbox.backends import Backends
from sandbox.network.access import NO_GATE

PLATFORM_SECONDS = 30
_SANDBOX_FIX = "Set terminal.sandbox to required, or terminal.backend to docker."
_SECRET_FIX = "It needs a value in .env, terminal.network: ask, and a network gate that works."


async def examine(source: ConfigSource, health: Health | None, *, offline: bool) -> list[Check]:
    config = source.current
    names = config.enabled_platforms()
    calls = [] if offline else [platform(name, config.platform(name)) for name in names]
    outside = config.agent.kind == "acp"
    if not offline and (config.model.default or not outside):
        calls.append(model(config))
    found = [check for group in await asyncio.gather(*calls) for check in group]
    if outside:
        found.append(_outside_agent(config))
    if not names:
        found.append(Check("platforms", "warning", "none is set up", "Run `gatehouse setup`."))
    return [*found, *await sandbox(source, health), _tirith(source)]


async def platform(name: str, settings: PlatformSettings) -> list[Check]:
    try:
        adapter = adapter_class(name)(settings)
        try:
            return await asyncio.wait_for(adapter.diagnose(), PLATFORM_SECONDS)
        finally:
            await adapter.close()
    except TimeoutError:
        detail = f"no answer in {PLATFORM_SECONDS} s"
        return [Check(name, "failure", detail, "Check the network, and any proxy.")]
    except Exception as error:  # It may be another package's adapter, and the rest must go on.
        return [finding(name, "failure", str(error) or repr(error), f"Check platforms.{name}.")]


async def model(config: Config) -> list[Check]:
    models = Models()
    try:
        return [await models.check(config)]
    finally:
        await models.close()


async def sandbox(source: ConfigSource, health: Health | None) -> list[Check]:
    backends = Backends(source)
    try:
        await backends.start()
        description, warnings = backends.description, backends.warnings
    except GatehouseError as error:
        return [finding("sandbox", "failure", str(error), _SANDBOX_FIX)]
    finally:
        await backends.close()
    by_choice = source.current.terminal.sandbox == "off"
    found = []
    for text in warnings:
        grave = text.startswith(("No command", LOST)) or (
            text.startswith(MISSING) and not by_choice
        )
        text = text.removesuffix(" terminal.sandbox is off.")
        name = network.NAME if text.startswith(NO_GATE) else "sandbox"
        fix = _SECRET_FIX if text.startswith("terminal.secrets:") else _SANDBOX_FIX
        found.append(finding(name, "failure" if grave else "warning", text, fix))
    if health and health.runs_in != description:
        detail = f"commands would run in {description}, but the gateway has {health.runs_in}"
        fix = "Restart it. If that does not help, its service's restrictions are in the way."
        found.append(Check("sandbox", "warning", detail, fix))
        # A service can lack what this shell has, and only it knows why.
        theirs = [text for text in health.problems if text.startswith((LOST, MISSING))]
        found += [finding("gateway's sandbox", "failure", text, fix) for text in theirs]
    failed = any(check.state == "failure" for check in found)
    if not (failed or by_choice) and trial.makes_no_folder(source):
        found.append(await trial.read_the_keys(source))
    return found or [Check("sandbox", "ok", description)]


def _outside_agent(config: Config) -> Check:
    command = config.agent.acp.command
    if path := shutil.which(os.path.expanduser(command)):
        return Check("agent", "ok", f"{path} answers the chats")
    fix = "Install it, or put its full path in agent.acp.command."
    return Check("agent", "failure", f"there is no program {command}", fix)


def _tirith(source: ConfigSource) -> Check:
    return Tirith(source.home).status(source.current)
