"""The backend that the settings name just now: building it, probing it and retiring it."""

import asyncio
import importlib
from contextlib import suppress
from dataclasses import dataclass

from core.config.schema import Config
from core.config.source import ConfigSource
from sandbox.base.backend import Backend, BackendError
from sandbox.base.folders import Folders
from sandbox.base.workspaces import Leases, Workspaces
from sandbox.local.availability import Availability
from sandbox.local.backend import LocalBackend

PROBE_SECONDS = 15
_REMOTE = {
    "ssh": ("ssh", "SshBackend"),
    "docker": ("docker", "DockerBackend"),
    "singularity": ("singularity", "SingularityBackend"),
    "modal": ("modal", "ModalBackend"),
    "daytona": ("daytona", "DaytonaBackend"),
    "vercel_sandbox": ("vercel", "VercelBackend"),
}


@dataclass
class Setup:
    """The backend for one version of the settings."""

    config: Config
    folders: Folders
    leases: Leases | None  # None if the backend could not even be built.
    trouble: str = ""
    probed: bool = False


class InForce:
    def __init__(self, source: ConfigSource, availability: Availability) -> None:
        self._source, self._availability = source, availability
        self.open = False  # Between the start and the stop.
        self.workspaces = Workspaces()
        self._current: Setup | None = None
        self._closing: set[asyncio.Task[None]] = set()

    @property
    def local(self) -> LocalBackend | None:
        leases = self.setup.leases
        return leases.backend if leases and isinstance(leases.backend, LocalBackend) else None

    async def close(self) -> None:
        self.retire()
        await asyncio.gather(*self._closing)

    @property
    def setup(self) -> Setup:
        config, setup = self._source.current, self._current
        if setup and setup.config is config:
            return setup
        old = setup.config if setup else None
        same = old and (old.terminal, old.env) == (config.terminal, config.env)
        if setup and same and config.terminal.backend != "local":  # Keep its containers.
            setup.config = config
            return setup
        if old and old.terminal.backend != config.terminal.backend:
            self.workspaces = Workspaces()  # Their directories were on another machine.
        self.retire()
        self._current = Setup(config, Folders.find(config.terminal, self._source.home), None)
        try:
            self._current.leases = Leases(self._build(config), config.terminal.lifetime_seconds)
        except BackendError as error:
            self._current.trouble = str(error)
        return self._current

    def _build(self, config: Config) -> Backend:
        if config.terminal.backend == "local":
            return LocalBackend(config, self._source.home, self._availability)
        module, name = _REMOTE[config.terminal.backend]
        if config.terminal.network_fault:
            raise BackendError(config.terminal.network_fault)
        try:
            build = getattr(importlib.import_module(f"sandbox.remote.{module}"), name)
        except ImportError as error:
            raise BackendError(f"The {module} backend is not installed: {error}.") from error
        backend: Backend = build(config, self._source.home)
        return backend

    async def ready(self) -> tuple[Config, Leases]:
        """The backend in force, which is probed again before each use until it has worked."""
        if not self.open:
            raise BackendError("The gateway is starting or stopping. Not run.")
        setup = self.setup
        if not setup.leases:
            raise BackendError(setup.trouble)
        if not setup.probed:
            await _probe(setup, setup.leases.backend)
            return await self.ready()  # The settings may have changed meanwhile.
        return setup.config, setup.leases

    async def look(self) -> None:
        """Bring `trouble` up to date. Another machine can fail at any time."""
        setup = self.setup
        if self.open and setup.leases and not (setup.probed and self.local):
            with suppress(BackendError):
                await _probe(setup, setup.leases.backend)

    def retire(self) -> None:
        if self._current and self._current.leases:
            task = asyncio.create_task(self._current.leases.close())
            self._closing.add(task)
            task.add_done_callback(self._closing.discard)
        self._current = None


async def _probe(setup: Setup, backend: Backend) -> None:
    try:
        async with asyncio.timeout(PROBE_SECONDS):  # `wait_for` can lose a cancellation.
            await backend.probe()
    except (BackendError, TimeoutError) as error:
        silent = f"The {setup.config.terminal.backend} backend does not answer."
        setup.probed, setup.trouble = False, str(error) or silent
        raise BackendError(setup.trouble) from error
    setup.probed, setup.trouble = True, ""
