"""Optional parts, installed on first use: by name, from this list, into our own environment."""

import asyncio
import importlib
import time
from typing import NamedTuple

from core.config.schema import Config
from core.config.terminal import TerminalSettings
from core.errors import GatehouseError

#: After a failed install, callers get that error for this long and no new attempt is made.
RETRY_SECONDS = 60


class Extra(NamedTuple):
    purpose: str
    requirements: tuple[str, ...]


#: The extras of pyproject.toml. Nothing else can be installed this way.
EXTRAS = {
    "acp": Extra("Other agents and editors, over ACP", ("agent-client-protocol>=1.1,<2",)),
    "browser": Extra("The browser tools", ("playwright>=1.65,<2",)),
    "daytona": Extra("The Daytona backend", ("daytona>=2.17,<3",)),
    "mcp": Extra("MCP servers", ("mcp>=2.4,<3",)),
    "modal": Extra("The Modal backend", ("modal>=1.7,<2",)),
    "vercel": Extra("The Vercel Sandbox backend", ("vercel-sandbox>=0.10,<0.11",)),
    "web": Extra("Web search and page extraction", ("ddgs>=9", "trafilatura>=2,<3")),
}

_present: set[str] = set()
_installing: dict[str, asyncio.Task[str]] = {}
_failures: dict[str, tuple[float, str]] = {}


class FeatureUnavailable(GatehouseError):
    """An optional part is missing. The model may read this, so it names no setting."""


async def ensure(extra: str, config: Config) -> None:
    """Return once the extra can be imported. Raises `FeatureUnavailable`."""
    if extra in _present:
        return
    absent = await asyncio.to_thread(missing, extra)
    if absent or extra in _installing:
        if not config.security.allow_lazy_installs:
            raise _unavailable(extra, "This gateway installs nothing by itself.")
        until, failure = _failures.get(extra, (0, ""))
        if time.monotonic() < until:
            raise _unavailable(extra, failure)
        if extra not in _installing:
            _installing[extra] = asyncio.create_task(_install_once(extra, config))
        # A caller that gives up must not leave the packages half installed.
        if failure := await asyncio.shield(_installing[extra]):
            raise _unavailable(extra, failure)
    _present.add(extra)


def missing(extra: str) -> list[str]:
    """The extra's requirements that are absent, or at a version that does not fit."""
    from importlib import metadata

    from packaging.requirements import Requirement

    def met(requirement: Requirement) -> bool:
        found = next(iter(metadata.distributions(name=requirement.name)), None)
        return found is not None and requirement.specifier.contains(found.version, True)

    if extra not in EXTRAS:
        raise FeatureUnavailable(
            f"There is no optional part {extra[:40]!a}. There are: {', '.join(EXTRAS)}."
        )
    return [each for each in EXTRAS[extra].requirements if not met(Requirement(each))]


async def install(extra: str, *, in_use: bool, terminal: TerminalSettings | None = None) -> None:
    """Raises `GatehouseError`. While the environment is `in_use`, no package changes version."""
    from core import installer

    constraints = await asyncio.to_thread(installer.pins if in_use else installer.own_needs)
    # Wheels only: building from source would run a stranger's code outside any sandbox.
    arguments = ["--only-binary", ":all:", *EXTRAS[extra].requirements]
    await installer.install(arguments, constraints, terminal)
    importlib.invalidate_caches()
    if absent := await asyncio.to_thread(missing, extra):
        raise GatehouseError(
            f"The installer put {', '.join(absent)} somewhere else. Check its configuration."
        )


async def _install_once(extra: str, config: Config) -> str:
    """Returns why it failed, if it did."""
    import structlog

    log = structlog.get_logger()
    log.info("installing an optional part", extra=extra)
    try:
        await install(extra, in_use=True, terminal=config.terminal)
    except GatehouseError as error:
        log.error("an optional part was not installed", extra=extra, error=str(error))
        _failures[extra] = time.monotonic() + RETRY_SECONDS, str(error)
        return str(error)
    finally:
        del _installing[extra]
    return ""


def _unavailable(extra: str, reason: str) -> FeatureUnavailable:
    packages = " ".join(f"'{each}'" for each in EXTRAS[extra].requirements)
    return FeatureUnavailable(
        f"The optional part `{extra}` is not installed. {reason}\nThe operator can run "
        f"`gatehouse tools install {extra}`, or `pip install {packages}` in its environment."
    )
