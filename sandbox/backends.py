"""The one door to every backend."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from approvals.actions import Action, Kind, Network, Place, Site
from approvals.connections import ConnectionPolicy
from approvals.grant import Grant
from approvals.relayed import RelayPolicy
from core import redaction
from core.config.schema import Config
from core.config.source import ConfigSource
from core.descriptor_share import DescriptorShare
from core.errors import ConfigError, GatehouseError
from core.people import Conversation, Role
from sandbox import advice
from sandbox.base.backend import Backend, BackendError, Child, Launch, Process, Workspace
from sandbox.base.mounts import USUAL_HOMES, mounts
from sandbox.base.passage import Passage
from sandbox.base.sites import default_site, gateway_paths
from sandbox.checkpoints.service import Checkpoints
from sandbox.commands.environment import passed_through
from sandbox.commands.hints import home_hint, host_hint, landlock_hint, sandbox_hint
from sandbox.commands.output import Output
from sandbox.commands.running import Outcome, Running
from sandbox.commands.script import Script, absolute, check_path, check_text, python_argv
from sandbox.files import fileops
from sandbox.files.access import Files
from sandbox.files.path_guard import PathGuard, Target
from sandbox.home import naming
from sandbox.in_force import InForce
from sandbox.local import apart
from sandbox.local.availability import Availability
from sandbox.local.backend import LocalBackend
from sandbox.local.confinement import SOCKETS_ABI
from sandbox.local.entering import MissingDirectory
from sandbox.local.hostgit import mentions_git
from sandbox.network.access import NetworkAccess
from sandbox.relays import access as relayed
from sandbox.relays.access import Relays

#: A command holds about eight descriptors, so commands together get a quarter of the limit.
_DESCRIPTORS_PER_COMMAND = 32


class Condition(NamedTuple):
    """Each text names the fix, and is empty while all is well."""

    fault: str  # Commands cannot run where they should.
    shortfall: str  # They run, with less around them than the settings ask for.
    no_gate: str
    gate_is_lost: bool


class Backends:
    def __init__(
        self,
        source: ConfigSource,
        connections: ConnectionPolicy | None = None,
        relays: RelayPolicy | None = None,
    ) -> None:
        """Without a policy to ask, the network gate lets nothing out, and nothing is relayed."""
        self._source = source
        self._network = NetworkAccess(source, connections)
        self._relays = Relays(self._network, relays)
        self._availability = Availability(source.home)
        self._in_force = InForce(source, self._availability)
        self.checkpoints = Checkpoints(source)
        self._room = DescriptorShare(_DESCRIPTORS_PER_COMMAND)
        self._running: set[Running] = set()
        self._looking: list[asyncio.Task[None]] = []

    async def find_sandbox(self) -> None:
        """Enough for `site` to be right. It leaves nothing on disk, and contacts no backend."""
        await self._availability.probe()

    async def start(self) -> None:
        """Raises `ConfigError` if the local backend cannot be what the settings demand."""
        await self.find_sandbox()
        await asyncio.gather(self._availability.remember(), self._network.probe())
        self._in_force.open = True
        try:
            await self._in_force.ready()
        except BackendError as error:
            if self._source.current.terminal.backend == "local":
                raise ConfigError(str(error)) from error
        self._looking = [
            asyncio.create_task(self._availability.keep_looking(self._wants_sandbox)),
            asyncio.create_task(self._network.keep_looking()),
        ]

    async def close(self) -> None:
        self._in_force.open = False
        for task in self._looking:
            task.cancel()
            await asyncio.wait([task])
        await asyncio.gather(*(running.stop() for running in list(self._running)))
        await self.checkpoints.close()
        await self._relays.close()
        await self._network.close()
        await self._in_force.close()

    async def recheck_connections(self) -> None:
        """End the open connections whose hosts are no longer allowed."""
        await self._network.recheck()

    @property
    def _has_bubblewrap(self) -> bool:
        return self._wants_sandbox() and self._availability.mechanism.name == "bubblewrap"

    def _wants_sandbox(self) -> bool:
        settings = self._source.current.terminal
        return settings.backend == "local" and settings.sandbox != "off"

    @property
    def notice(self) -> str:
        """What the owners must hear about the sandbox. Empty while all is well."""
        config, local = self._source.current, self._in_force.local
        if fault := config.terminal.network_fault:
            return f"No command can run. {fault}"
        if not local:
            return ""
        wanted = self._wants_sandbox()
        of_sandbox = advice.notice(config, self._availability, local.fault) if wanted else ""
        of_network = "" if local.fault else self._network.notice(bubblewrap=self._has_bubblewrap)
        return f"{of_sandbox} {of_network}".strip()

    def condition(self) -> Condition:
        config, local, trouble = self._source.current, self.local, self._in_force.setup.trouble
        said = ""
        if local and self._wants_sandbox():
            said = advice.notice(config, self._availability, local.fault)
        lost = said if local and local.fault else ""
        no_gate = self._network.notice(bubblewrap=self._has_bubblewrap)
        gate_is_lost = bool(no_gate) and self._network.has_worked and self._has_bubblewrap
        fault = lost or (trouble and f"No command can run. {trouble}")
        return Condition(fault, said, no_gate, gate_is_lost)

    async def look(self) -> None:
        """Try the backend, the network gate and the sandbox now, though no command needs them."""
        await self._in_force.look()
        if self._has_bubblewrap and self._network.has_worked:
            await self._network.probe()
        found = self._availability
        if self._wants_sandbox() and (found.had_bubblewrap or self.condition().fault):
            await found.recheck()

    def next_look(self) -> asyncio.Event:
        """Set when `notice` may have changed."""
        return self._availability.next_look()

    @property
    def local(self) -> LocalBackend | None:
        """The backend in force, if it is this machine."""
        return self._in_force.local

    def mask(self, text: str) -> str:
        return redaction.mask(text, self._source.current)

    @property
    def description(self) -> str:
        setup = self._in_force.setup
        settings, backend = setup.config.terminal, setup.leases and setup.leases.backend
        text: str = settings.backend
        if isinstance(backend, LocalBackend):
            text = backend.label + (", no network" * (backend.sandboxed and not settings.network))
        return text + (" (not working)" if setup.trouble else "")

    @property
    def warnings(self) -> list[str]:
        setup = self._in_force.setup
        trouble = [f"No command can run. {setup.trouble}"] if setup.trouble else []
        local, mechanism = self._in_force.local, self._availability.mechanism
        fault = local.fault if local else ""
        found = advice.warnings(setup.config, self._source.home, mechanism, fault)
        found += local.problems if local else []
        return trouble + found + self._network.warnings(bubblewrap=self._has_bubblewrap)

    def workspace(self, conversation: Conversation, role: Role) -> Workspace:
        setup = self._in_force.setup
        keeps = setup.leases.backend.keeps_folders() if setup.leases else True
        return self._in_force.workspaces.get(conversation, role, setup.folders, keeps_folders=keeps)

    async def reset(self, conversation: Conversation) -> None:
        """Forget where `cd` ended and what skills asked for. Files stay."""
        self._in_force.workspaces.reset(conversation)

    def whereabouts(self, workspace: Workspace) -> str:
        leases = self._in_force.setup.leases
        return leases.backend.whereabouts(workspace) if leases else str(workspace.root)

    def local_folder(self, workspace: Workspace) -> Path | None:
        """Where its files are, if that is a folder of this machine. Checkpoints need one."""
        leases = self._in_force.setup.leases
        return leases.backend.local_folder(workspace) if leases else None

    def undo_state(self, workspace: Workspace) -> str:
        """Completes "Undo is"."""
        if not self.checkpoints.enabled:
            return "off, because checkpoints.enabled is false"
        if (folder := self.local_folder(workspace)) is None:
            return "not possible here, because the workspace is not a folder of this machine"
        if self.checkpoints.fault:
            return "not working"
        ready = self.checkpoints.is_ready(str(folder))
        return "on" if ready else "not ready: a checkpoint is under way"

    def site(self, workspace: Workspace) -> Site:
        setup, home = self._in_force.setup, self._source.home
        if not setup.leases:
            return default_site(setup.config, home, workspace.root)
        site = setup.leases.backend.site(workspace)
        directory = workspace.directory or site.directory
        paths = tuple(dict.fromkeys((*site.gateway_paths, *gateway_paths(home))))
        # The gate reads $GATEHOUSE_HOME and $HERMES_HOME in a command as their usual folders.
        lent = mounts(setup.config, home, workspace).values()
        usual = [f"{site.user_home}/{folder}/{name}" for folder in USUAL_HOMES for name in lent]
        readable = tuple(dict.fromkeys((*site.readable, *usual)))
        site = replace(site, network=self._network.kind(bubblewrap=self._has_bubblewrap))
        if self._has_bubblewrap and not site.fault:
            site = replace(site, relays=relayed.names(setup.config, site.network))
        return replace(site, directory=directory, gateway_paths=paths, readable=readable)

    async def passage(self, grant: Grant, workspace: Workspace) -> Passage:
        """For a `Child`. Raises `BackendError`."""
        return await self._network.passage(grant, self.site(workspace), workspace.root)

    async def run(
        self, grant: Grant, workspace: Workspace, *, timeout: float | None = None
    ) -> Outcome:
        """Run a command or code to its end. Cancelling this ends all that it started.

        Raises `BackendError` or `InvalidAction` if it cannot be started.
        """
        seconds = timeout or self._source.current.terminal.timeout
        async with self._room:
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
        config, leases = await self._in_force.ready()
        site = self._same_site(action, workspace)
        shell, background = action.kind is Kind.COMMAND, action.arguments.get("background")
        began = time.time()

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
            # The gate's 403 is a person's no, and not a missing login to fetch from the host.
            hint = "" if passage.notes else home_hint(workspace.home, began, status, output)
            if not hint and (mechanism := self._availability.mechanism).name == "Landlock":
                hint = landlock_hint(status, output, sockets=mechanism.abi >= SOCKETS_ABI)
            return hint or sandbox_hint(site, online, status, output)

        give_back, passage = await leases.take(workspace), Passage()
        try:
            passage = await self._network.passage(grant, site, workspace.root)
            if isinstance(backend := leases.backend, LocalBackend):
                passage = await self._relays.passage(
                    passage, grant, config, backend, workspace, lambda: self.site(workspace)
                )
            online = passage.opened or site.network in (Network.OPEN, Network.GATED)
            process, script = await self._start(config, leases.backend, grant, workspace, passage)
        except BaseException as error:
            give_back()
            passage.leave(stopped=True)
            if isinstance(error, MissingDirectory):
                note = _leave(workspace, action.directory)
                raise BackendError(f"{error} Not run. {note}".strip()) from error
            raise
        running = Running(process, script, Output(config), timeout, conclude, passage)
        running.report_to(grant.run)
        self._running.add(running)
        running.ended.add_done_callback(lambda _: self._running.discard(running))
        running.ended.add_done_callback(lambda _: give_back())
        if not self._in_force.open:  # Closed while this was starting.
            await running.stop()
        return running

    async def _start(
        self, config: Config, backend: Backend, grant: Grant, workspace: Workspace, passage: Passage
    ) -> tuple[Process, Script]:
        action, script = grant.action, Script()
        bash = backend.bash if isinstance(backend, LocalBackend) else ""
        shell = action.kind is Kind.COMMAND
        tilde = naming.tilde(action, self.site(workspace), workspace.home)
        argv = script.argv(action.text, bash, tilde) if shell else python_argv(action.text)
        env = passed_through(config, workspace, terminal=shell)
        launch = Launch(argv, env, mounts(config, self._source.home, workspace), passage)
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

    async def foresee(self, action: Action, workspace: Workspace) -> Action:
        """The command, placed by what is on disk. Raises `BackendError` if a yes would fail."""
        site = self.site(workspace)
        if not (site.has_host and mentions_git(action.text)):
            return action
        backend = (await self._in_force.ready())[1].backend
        if not isinstance(backend, LocalBackend):
            return action
        return await asyncio.to_thread(backend.foresee, action, site)

    async def path_guard(self, workspace: Workspace) -> PathGuard:
        """Its methods may touch the disk, so call them off the loop."""
        config, leases = await self._in_force.ready()
        site = self.site(workspace)
        if isinstance(leases.backend, LocalBackend):
            return await asyncio.to_thread(leases.backend.path_guard, site, workspace)
        return PathGuard(site, config, self._source.home, workspace, local=False)

    async def target(self, workspace: Workspace, path: str) -> Target:
        """Judge a path that is to be read. Raises `InvalidAction` or `BackendError`."""
        return await asyncio.to_thread((await self.path_guard(workspace)).judge, path)

    def read_unasked(self, workspace: Workspace, path: Path, limit: int) -> bytes:
        """A workspace's file on this machine, if `read_file` could have it. Blocks.

        Raises `OSError`.
        """
        if not (backend := self._in_force.local):
            # A link means something else on the backend, so none is followed.
            return fileops.read(str(path), limit, sole_name=True)
        try:
            guard = backend.path_guard(self.site(workspace), workspace)
            return guard.read_unasked(guard.judge(str(path)), limit)
        except GatehouseError as error:
            raise OSError(str(error)) from error

    async def parse(self, script: str, libraries: list[str], data: bytes, limit: int) -> bytes:
        """Run the gateway's own parser on this machine, whatever the backend. See `apart`."""
        mechanism, settings = self._availability.mechanism, self._source.current.terminal
        expected = self._availability.has_worked or settings.sandbox == "required"
        if mechanism.name == "none" and expected and settings.sandbox != "off":
            raise BackendError(f"the sandbox is not working. {mechanism.trouble}")
        return await apart.run_python(mechanism, script, libraries, data, limit)

    @asynccontextmanager
    async def files(self, grant: Grant, workspace: Workspace) -> AsyncIterator[Files]:
        """Spend a grant for an action that `Target.action` made."""
        async with self._file(grant, workspace) as (backend, _):
            guard = await self.path_guard(workspace)
            shown = mounts(self._source.current, self._source.home, workspace)
            yield Files(backend, grant, workspace, guard, shown)

    async def start_child(self, grant: Grant, workspace: Workspace, child: Child) -> Process:
        """Start a long-lived program in `workspace.root`.

        It is as confined as this workspace's commands are, so not at all where no sandbox is in
        force. Raises `BackendError` on any backend but the local.
        """
        if grant.spend().arguments["argv"] != list(child.argv):
            raise ValueError("the grant is for another program")
        backend = (await self._in_force.ready())[1].backend
        if not isinstance(backend, LocalBackend):
            raise BackendError("An outside agent can only be started on the local backend.")
        return await backend.start_child(workspace, child)

    @asynccontextmanager
    async def _file(self, grant: Grant, workspace: Workspace) -> AsyncIterator[tuple[Backend, str]]:
        action = grant.spend()
        _, leases = await self._in_force.ready()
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


def _leave(workspace: Workspace, directory: str) -> str:
    """Give up a working directory that cannot be entered, or every later command would fail."""
    if workspace.directory != directory:
        return ""
    workspace.directory = ""
    return "The working directory is now the workspace again."
