"""The one door to every backend."""

import asyncio
import importlib
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace

from approvals.actions import Action, Kind, Place, Site
from approvals.grant import Grant
from core import redaction
from core.config.schema import Config
from core.config.source import ConfigSource
from core.errors import ConfigError, GatehouseError
from core.people import Conversation, Role
from sandbox import advice
from sandbox.base.backend import Backend, BackendError, Child, Launch, Process, Workspace
from sandbox.base.folders import Folders
from sandbox.base.mounts import USUAL_HOMES, mounts
from sandbox.base.sites import default_site, gateway_paths
from sandbox.base.workspaces import Leases, Workspaces
from sandbox.commands.environment import passed_through
from sandbox.commands.hints import host_hint, sandbox_hint
from sandbox.commands.output import Output
from sandbox.commands.running import Outcome, Running
from sandbox.commands.script import Script, absolute, check_path, check_text, python_argv
from sandbox.files import fileops
from sandbox.files.access import Files
from sandbox.files.path_guard import PathGuard, Target
from sandbox.local import confinement
from sandbox.local.backend import LocalBackend
from sandbox.local.entering import MissingDirectory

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
class _Setup:
    """The backend for one version of the settings."""

    config: Config
    folders: Folders
    leases: Leases | None  # None if the backend could not even be built.
    trouble: str = ""
    probed: bool = False


class Backends:
    def __init__(self, source: ConfigSource) -> None:
        self._source = source
        self._mechanism = confinement.Mechanism("none", trouble="It has not been probed yet.")
        self._started = False
        self._current: _Setup | None = None
        self._workspaces = Workspaces()
        self._running: set[Running] = set()
        self._closing: set[asyncio.Task[None]] = set()

    async def find_sandbox(self) -> None:
        """Enough for `site` to be right. It leaves nothing on disk, and contacts no backend."""
        self._mechanism = await asyncio.to_thread(confinement.detect)
        self._retire()

    async def start(self) -> None:
        """Raises `ConfigError` if the local backend cannot be what the settings demand."""
        await self.find_sandbox()
        self._started = True
        try:
            await self._ready()
        except BackendError as error:
            if self._setup.config.terminal.backend == "local":
                raise ConfigError(str(error)) from error

    async def close(self) -> None:
        self._started = False
        await asyncio.gather(*(running.stop() for running in list(self._running)))
        self._retire()
        await asyncio.gather(*self._closing)

    def mask(self, text: str) -> str:
        return redaction.mask(text, self._source.current)

    @property
    def description(self) -> str:
        setup = self._setup
        settings, backend = setup.config.terminal, setup.leases and setup.leases.backend
        text: str = settings.backend
        if isinstance(backend, LocalBackend):
            text = backend.label + (", no network" * (backend.sandboxed and not settings.network))
        return text + (" (not working)" if setup.trouble else "")

    @property
    def warnings(self) -> list[str]:
        setup = self._setup
        trouble = [f"No command can run. {setup.trouble}"] if setup.trouble else []
        return trouble + advice.warnings(setup.config, self._source.home, self._mechanism)

    def workspace(self, conversation: Conversation, role: Role) -> Workspace:
        return self._workspaces.get(conversation, role, self._setup.folders)

    async def reset(self, conversation: Conversation) -> None:
        """Forget where `cd` ended and what skills asked for. Files stay."""
        self._workspaces.reset(conversation)

    def whereabouts(self, workspace: Workspace) -> str:
        leases = self._setup.leases
        return leases.backend.whereabouts(workspace) if leases else str(workspace.root)

    def site(self, workspace: Workspace) -> Site:
        setup, home = self._setup, self._source.home
        if not setup.leases:
            return default_site(setup.config, home, workspace.root)
        site = setup.leases.backend.site(workspace)
        directory = workspace.directory or site.directory
        paths = tuple(dict.fromkeys((*site.gateway_paths, *gateway_paths(home))))
        # The gate reads $GATEHOUSE_HOME and $HERMES_HOME in a command as their usual folders.
        lent = mounts(setup.config, home, workspace).values()
        usual = [f"{site.user_home}/{folder}/{name}" for folder in USUAL_HOMES for name in lent]
        readable = tuple(dict.fromkeys((*site.readable, *usual)))
        return replace(site, directory=directory, gateway_paths=paths, readable=readable)

    async def run(
        self, grant: Grant, workspace: Workspace, *, timeout: float | None = None
    ) -> Outcome:
        """Run a command or code to its end. Cancelling this ends all that it started.

        Raises `BackendError` or `InvalidAction` if it cannot be started.
        """
        seconds = timeout or self._source.current.terminal.timeout
        running = await self.launch(grant, workspace, timeout=seconds)
        return await running.outcome()

    async def launch(self, grant: Grant, workspace: Workspace, *, timeout: float | None) -> Running:
        """Start a command or code. Without a timeout it runs until it ends or is stopped."""
        grant.spend()
        action = grant.action
        if action.kind not in (Kind.COMMAND, Kind.CODE):
            raise ValueError(f"a grant to {action.kind} runs nothing")
        check_text(action.text)
        check_path(action.directory)
        config, leases = await self._ready()
        site = self._same_site(action, workspace)
        shell, background = action.kind is Kind.COMMAND, action.arguments.get("background")

        def conclude(status: int | None, output: str) -> str:
            if shell and status and not script.directories:  # The shell never started.
                return _leave(workspace, action.directory)
            lasts = status is not None and not (grant.host_query or background)
            if lasts and (directory := script.moved_to):
                workspace.directory = directory
            if not site.has_host:
                return ""
            if action.place is Place.HOST:
                return host_hint(status, output)
            return sandbox_hint(site, config.terminal.network is True, status, output)

        give_back = await leases.take(workspace)
        try:
            process, script = await self._start(config, leases.backend, grant, workspace)
        except BaseException as error:
            give_back()
            if isinstance(error, MissingDirectory):
                note = _leave(workspace, action.directory)
                raise BackendError(f"{error} Not run. {note}".strip()) from error
            raise
        running = Running(process, script, Output(config), timeout, conclude)
        self._running.add(running)
        running.ended.add_done_callback(lambda _: self._running.discard(running))
        running.ended.add_done_callback(lambda _: give_back())
        if not self._started:  # Closed while this was starting.
            await running.stop()
        return running

    async def _start(
        self, config: Config, backend: Backend, grant: Grant, workspace: Workspace
    ) -> tuple[Process, Script]:
        action, script = grant.action, Script()
        bash = backend.bash if isinstance(backend, LocalBackend) else ""
        shell = action.kind is Kind.COMMAND
        argv = script.argv(action.text, bash) if shell else python_argv(action.text)
        env = passed_through(config, workspace, terminal=shell)
        launch = Launch(argv, env, mounts(config, self._source.home, workspace))
        return await backend.start(grant, workspace, launch), script

    async def read_file(self, grant: Grant, workspace: Workspace, limit: int) -> bytes:
        """Read `arguments["path"]`. Raises `OSError` as `open` would, and EFBIG past `limit`."""
        async with self._file(grant, workspace) as (backend, path):
            return await backend.read_file(grant, workspace, path, limit)

    async def write_file(self, grant: Grant, workspace: Workspace, data: bytes) -> None:
        """Replace `arguments["path"]` atomically, keeping its mode and making missing folders."""
        if grant.action.kind is not Kind.WRITE:
            raise ValueError(f"a grant to {grant.action.kind} writes nothing")
        async with self._file(grant, workspace) as (backend, path):
            await backend.write_file(grant, workspace, path, data)

    async def path_guard(self, workspace: Workspace) -> PathGuard:
        """Its methods may touch the disk, so call them off the loop."""
        config, leases = await self._ready()
        site = self.site(workspace)
        if isinstance(leases.backend, LocalBackend):
            return await asyncio.to_thread(leases.backend.path_guard, site, workspace)
        return PathGuard(site, config, self._source.home, workspace, local=False)

    async def target(self, workspace: Workspace, path: str) -> Target:
        """Judge a path that is to be read. Raises `InvalidAction` or `BackendError`."""
        return await asyncio.to_thread((await self.path_guard(workspace)).judge, path)

    async def read_unasked(self, workspace: Workspace, name: str, limit: int) -> bytes:
        """A file in `workspace.root`, if `read_file` could have it. Raises `OSError`."""
        path, leases = str(workspace.root / name), self._setup.leases
        if not (leases and isinstance(backend := leases.backend, LocalBackend)):
            # A link means something else on the backend, so none is followed.
            return await asyncio.to_thread(fileops.read, path, limit, sole_name=True)
        try:
            guard = await asyncio.to_thread(backend.path_guard, self.site(workspace), workspace)
            return await asyncio.to_thread(lambda: guard.read_unasked(guard.judge(path), limit))
        except GatehouseError as error:
            raise OSError(str(error)) from error

    @asynccontextmanager
    async def files(self, grant: Grant, workspace: Workspace) -> AsyncIterator[Files]:
        """Spend a grant for an action that `Target.action` made."""
        async with self._file(grant, workspace) as (backend, _):
            guard = await self.path_guard(workspace)
            shown = mounts(self._source.current, self._source.home, workspace)
            yield Files(backend, grant, workspace, guard, shown)

    async def start_child(self, workspace: Workspace, child: Child) -> Process:
        """Start a long-lived program in `workspace.root`.

        It is as confined as this workspace's commands are, so not at all where no sandbox is in
        force. Raises `BackendError` on any backend but the local.
        """
        backend = (await self._ready())[1].backend
        if not isinstance(backend, LocalBackend):
            raise BackendError("An outside agent can only be started on the local backend.")
        return await backend.start_child(workspace, child)

    @asynccontextmanager
    async def _file(self, grant: Grant, workspace: Workspace) -> AsyncIterator[tuple[Backend, str]]:
        action = grant.spend()
        _, leases = await self._ready()
        site = self._same_site(action, workspace)
        directory = action.directory or site.directory
        path = absolute(action.arguments["path"], directory, site.user_home)
        give_back = await leases.take(workspace)
        try:
            yield leases.backend, path
        finally:
            give_back()

    def _same_site(self, action: Action, workspace: Workspace) -> Site:
        site = self.site(workspace)
        moved = action.arguments.get("backend", site.backend) != site.backend
        if moved or (action.place is not site.place and not site.has_host):
            raise BackendError("Not run: it was allowed for another place than the one in force.")
        return site

    @property
    def _setup(self) -> _Setup:
        config, setup = self._source.current, self._current
        if setup and setup.config is config:
            return setup
        old = setup.config if setup else None
        same = old and (old.terminal, old.env) == (config.terminal, config.env)
        if setup and same and config.terminal.backend != "local":  # Keep its containers.
            setup.config = config
            return setup
        if old and old.terminal.backend != config.terminal.backend:
            self._workspaces = Workspaces()  # Their directories were on another machine.
        self._retire()
        self._current = _Setup(config, Folders.find(config.terminal, self._source.home), None)
        try:
            self._current.leases = Leases(self._build(config), config.terminal.lifetime_seconds)
        except BackendError as error:
            self._current.trouble = str(error)
        return self._current

    def _build(self, config: Config) -> Backend:
        if config.terminal.backend == "local":
            return LocalBackend(config, self._source.home, self._mechanism)
        module, name = _REMOTE[config.terminal.backend]
        if config.terminal.network == "ask":
            raise BackendError(
                f"The {config.terminal.backend} backend cannot enforce `terminal.network: ask`. "
                "Set it to true or false, or use the local backend."
            )
        try:
            build = getattr(importlib.import_module(f"sandbox.remote.{module}"), name)
        except ImportError as error:
            raise BackendError(f"The {module} backend is not installed: {error}.") from error
        backend: Backend = build(config, self._source.home)
        return backend

    async def _ready(self) -> tuple[Config, Leases]:
        """The backend in force, which is probed again before each use until it has worked."""
        if not self._started:
            raise BackendError("The gateway is starting or stopping. Not run.")
        setup = self._setup
        if not setup.leases:
            raise BackendError(setup.trouble)
        if not setup.probed:
            try:
                await asyncio.wait_for(setup.leases.backend.probe(), PROBE_SECONDS)
            except (BackendError, TimeoutError) as error:
                silent = f"The {setup.config.terminal.backend} backend does not answer."
                setup.trouble = str(error) or silent
                raise BackendError(setup.trouble) from error
            setup.probed, setup.trouble = True, ""
            return await self._ready()  # The settings may have changed meanwhile.
        return setup.config, setup.leases

    def _retire(self) -> None:
        if self._current and self._current.leases:
            task = asyncio.create_task(self._current.leases.close())
            self._closing.add(task)
            task.add_done_callback(self._closing.discard)
        self._current = None


def _leave(workspace: Workspace, directory: str) -> str:
    """Give up a working directory that cannot be entered, or every later command would fail."""
    if workspace.directory != directory:
        return ""
    workspace.directory = ""
    return "The working directory is now the workspace again."
