"""This machine: its sandbox and its host."""

import asyncio
import errno
import os
import re
import shutil
import sys
import tempfile
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import IO

from approvals.actions import Action, Kind, Place, Site
from approvals.grant import Grant
from core.config.schema import Config
from core.home import Home
from sandbox.base.backend import Backend, BackendError, Child, Launch, Process, Workspace
from sandbox.base.folders import Folders, within
from sandbox.base.mounts import mounts
from sandbox.base.passage import Passage
from sandbox.base.private_tmp import behind
from sandbox.base.sites import default_site, gateway_paths
from sandbox.base.view import Access, View, build_view, leaves_by_link, writable_folders
from sandbox.commands import environment
from sandbox.commands.helpers import FILE_SECONDS, PYTHON, collect
from sandbox.files import fileops
from sandbox.files.path_guard import PathGuard
from sandbox.home import furnishing, naming
from sandbox.local import hostgit
from sandbox.local.availability import Availability
from sandbox.local.confinement import Entrance, Mechanism
from sandbox.local.entering import MissingDirectory, SandboxFailed, enter
from sandbox.local.limits import cgroups
from sandbox.local.limits.limited import Limited
from sandbox.local.limits.limiter import Limiter
from sandbox.local.supervisor import Supervised, supervise


class LocalBackend(Backend):
    def __init__(self, config: Config, home: Home, availability: Availability) -> None:
        self._config, self._home, self._availability = config, home, availability
        self._folders = Folders.find(config.terminal, home)
        self._site = default_site(config, home)
        self._inherited = {**environment.inherited(config), "GATEHOUSE_HOME": str(home.path)}
        self.limiter = Limiter(config.terminal)
        self._last_view: tuple[str, float, View | None] = "", 0, None
        self.bash = shutil.which("bash", path=environment.SYSTEM_PATH) or ""

    @property
    def _mechanism(self) -> Mechanism:
        return self._availability.mechanism

    @property
    def sandboxed(self) -> bool:
        """Whether there is meant to be a sandbox. It stays so during a `fault`."""
        return self._config.terminal.sandbox != "off" and self._availability.has_worked

    @property
    def fault(self) -> str:
        """Why a sandbox that has worked does not, and the fix; or nothing."""
        settings, mechanism = self._config.terminal, self._mechanism
        if self.sandboxed and (mechanism.name == "none" or settings.sandbox == "required"):
            return mechanism.shortfall(settings.network is True)
        return ""

    @property
    def problems(self) -> list[str]:
        return self.limiter.problems

    @property
    def label(self) -> str:
        if self.fault:
            return "local, sandbox not working"
        return f"local, {self._mechanism.name if self.sandboxed else 'no sandbox'}"

    async def probe(self) -> None:
        settings = self._config.terminal
        network = settings.network is True
        if settings.sandbox == "required" and (why := self._mechanism.shortfall(network)):
            raise BackendError(f"A sandbox is required, and none here is good enough. {why}")
        if fault := self._folders.fault(self._home):
            raise BackendError(fault)
        chosen = self._folders.expand([settings.cwd])[0]
        if leaves_by_link(chosen, writable_folders(self._folders, self._site.writable[1:-1])):
            raise BackendError(f"terminal.cwd, {chosen}, is a link in a writable folder.")
        if sys.platform == "linux":  # Before the gateway has children to move.
            await asyncio.to_thread(cgroups.for_commands)

    def local_folder(self, workspace: Workspace) -> Path | None:
        return workspace.root

    def whereabouts(self, workspace: Workspace) -> str:
        return str(workspace.root)  # Not wherever a `cd` has gone.

    def site(self, workspace: Workspace) -> Site:
        writable = [str(workspace.root), *self._site.writable[1:]]
        if self.sandboxed and self._mechanism.name == "Landlock":
            writable.pop()  # It cannot offer a private /tmp.
        others = [] if workspace.root == self._folders.shared else [str(self._folders.shared)]
        return replace(
            self._site,
            directory=workspace.directory or str(workspace.root),
            writable=(*writable, *map(str, (workspace.home, workspace.temporary, workspace.cache))),
            hidden=(*self._site.hidden, *self._mechanism.secrets, *others),
            readable=(*self._site.readable, *self._mounted(workspace)),
            place=Place.SANDBOX if self.sandboxed else Place.HOST,
            has_host=self.sandboxed,
            backend=self.label,
            fault=bool(self.fault),
            temporary=str(workspace.temporary),
            cache=str(workspace.cache),
        )

    async def start(self, grant: Grant, workspace: Workspace, launch: Launch) -> Process:
        if self._in_sandbox(grant):
            action = grant.action
            return await self._enter(
                workspace,
                launch.argv,
                self._base_env(action, launch),
                action.directory,
                launch.mounts,
                passage=launch.passage,
                lasting=bool(action.arguments.get("background")),
            )
        if grant.host_query:
            env = environment.for_query(self._inherited)
            return await self.limiter.supervise(Entrance(launch.argv, "/"), env, sweep=False)
        entrance, env = await asyncio.to_thread(self._for_host, grant, workspace, launch)
        sweep = bool(grant.action.arguments.get("background"))
        return await self.limiter.supervise(entrance, env, sweep=sweep)

    async def read_file(self, grant: Grant, workspace: Workspace, path: str, limit: int) -> bytes:
        if self._in_sandbox(grant):
            return await self._file_in_sandbox(workspace, ["read-through", path, str(limit)], b"")
        return await asyncio.to_thread(
            lambda: fileops.read(self._host_file(workspace, path, write=False), limit)
        )

    async def write_file(self, grant: Grant, workspace: Workspace, path: str, data: bytes) -> None:
        if self._in_sandbox(grant):
            await self._file_in_sandbox(workspace, ["write-through", path], data)
        else:
            await asyncio.to_thread(
                lambda: fileops.write(self._host_file(workspace, path, write=True), data)
            )

    async def operate(
        self, grant: Grant, workspace: Workspace, words: list[str], data: bytes
    ) -> bytes:
        """Do one of `fileops.perform`'s operations, in the grant's place."""
        if self._in_sandbox(grant):
            return await self._file_in_sandbox(workspace, words, data)
        return await asyncio.to_thread(fileops.perform, words, data)

    def foresee(self, action: Action, site: Site) -> Action:
        """See `Backends.foresee`. Blocks."""
        plantable = self.plantable()
        env = environment.for_host(self._inherited, plantable)
        return hostgit.foresee(action, site, self._config, plantable, env)

    def path_guard(self, site: Site, workspace: Workspace) -> PathGuard:
        """For the disk as it is now. Blocks."""
        self._make_folders(workspace)
        view = self._view(workspace, self._mounted(workspace)) if self.sandboxed else None
        private_tmp = self._mechanism.name == "bubblewrap"
        config, home = self._config, self._home
        return PathGuard(
            site, config, home, workspace, local=True, view=view, private_tmp=private_tmp
        )

    async def start_child(self, workspace: Workspace, child: Child) -> Process:
        """See `Backends.start_child`."""
        env = self._inherited | environment.passed_through(self._config, workspace, terminal=False)
        # The supervisor would merge standard error into the output.
        argv = ["/bin/sh", "-c", 'exec "$@" 2>"$0"', f"/dev/fd/{child.stderr}", *child.argv]
        directory = str(workspace.root)
        if self.sandboxed:
            shown = [*self._folders.expand(child.readable), *self._mounted(workspace)]
            return await self._enter(
                workspace, argv, env, directory, shown, lasting=True, stdin=child.stdin, child=child
            )
        await asyncio.to_thread(self._make_folders, workspace)
        entrance, env = Entrance(argv, directory), _changed(env, child.env)
        return await self.limiter.supervise(
            entrance, env, sweep=True, stdin=child.stdin, keep=[child.stderr]
        )

    async def can_open(self, workspace: Workspace, path: Path) -> bool:
        """Whether a command that runs unasked could read the file. None of it is read."""
        script = 'if (: <"$0") 2>/dev/null; then echo yes; else echo no; fi'
        argv = ["/bin/sh", "-c", script, str(path)]
        if self.sandboxed:
            process = await self._enter(workspace, argv, {}, "/", self._mounted(workspace))
        else:
            process = await supervise(Entrance(argv, "/"), {}, sweep=False)
        return await collect(process, FILE_SECONDS) != b"no\n"

    def visible(self, workspace: Workspace, place: Place) -> dict[str, bool]:
        """Where a look sees what an action in that place would, by the nearest path. Blocks."""
        settings, shown = self._config.terminal, self._mounted(workspace)
        secrets = self._mechanism.secrets
        view = build_view(
            settings, self._home, self._folders, workspace, secrets=secrets, readable=shown
        )
        rules = {path: access != Access.HIDDEN for path, access in view.rules.items()}
        private_tmp = self._mechanism.name == "bubblewrap" and place is Place.SANDBOX
        return rules | {"/tmp": rules["/tmp"] or private_tmp or not self.sandboxed}

    async def inspect(self, workspace: Workspace, argv: Sequence[str], orders: bytes) -> Process:
        """Start one of the gateway's own programs with nothing writable and no network."""
        env = {"PATH": environment.SYSTEM_PATH}
        with tempfile.TemporaryFile() as stdin:
            stdin.write(orders)
            stdin.seek(0)
            if not self.sandboxed:
                return await supervise(Entrance(argv, "/"), env, sweep=True, stdin=stdin)
            shown = self._mounted(workspace)
            return await self._enter(workspace, argv, env, "/", shown, stdin=stdin, read_only=True)

    def view(self, workspace: Workspace) -> View:
        """What its commands see, for the disk as it is now. Blocks."""
        return self._remember(workspace, self._view(workspace, self._mounted(workspace)))

    def recent_view(self, workspace: Workspace, seconds: float) -> View | None:
        """The last one that was made, if it is this workspace's and no older than that."""
        key, made, view = self._last_view
        return view if key == workspace.key and time.monotonic() - made < seconds else None

    @property
    def bubblewrap(self) -> str:
        return self._mechanism.program

    @property
    def private_folder(self) -> Path:
        """This profile's, into which no sandbox sees."""
        return self._folders.private

    async def release(self, workspace: Workspace) -> None:
        """Nothing is kept between commands."""

    async def close(self) -> None:
        """Nothing is kept between commands."""

    def _in_sandbox(self, grant: Grant) -> bool:
        if grant.action.place is Place.SANDBOX and not self.sandboxed:
            raise BackendError("This was allowed for the sandbox, and none is in force. Not run.")
        return grant.action.place is Place.SANDBOX

    def _mounted(self, workspace: Workspace) -> list[str]:
        return [str(path) for path in mounts(self._config, self._home, workspace)]

    def _make_folders(self, workspace: Workspace) -> None:
        try:
            self._folders.data.mkdir(mode=0o700, parents=True, exist_ok=True)
            # The owners' too: only what exists can be hidden.
            for folder in (
                self._folders.shared,
                workspace.root,
                workspace.temporary,
                workspace.cache,
                workspace.home,
            ):
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise BackendError(f"Cannot create {error.filename}: {error.strerror}.") from error
        if workspace.root.resolve() != workspace.root:
            raise BackendError(f"The workspace {workspace.root} has been replaced by a link.")
        # By this link, other profiles know to hide this one's workspace.
        link = self._folders.private / "shared"
        if link.resolve() != self._folders.shared:
            link.unlink(missing_ok=True)
            with suppress(FileExistsError):
                link.symlink_to(self._folders.shared)

    def _view(self, workspace: Workspace, readable: Iterable[str | Path]) -> View:
        self._make_folders(workspace)
        view = build_view(
            self._config.terminal,
            self._home,
            self._folders,
            workspace,
            secrets=self._mechanism.secrets,
            readable=map(str, readable),
        )
        passed = environment.passed_through(self._config, workspace, terminal=False)
        return furnishing.move_in(
            workspace, view, passed, mounts=self._mechanism.name == "bubblewrap"
        )

    def _remember(self, workspace: Workspace, view: View) -> View:
        self._last_view = workspace.key, time.monotonic(), view
        return view

    def _base_env(self, action: Action, launch: Launch) -> dict[str, str]:
        env = self._inherited
        env = environment.for_code(env) if action.kind is Kind.CODE else env
        homes = ("GATEHOUSE_HOME", "HERMES_HOME") if launch.mounts else ()
        return {**env, **dict.fromkeys(homes, str(self._home.path)), **launch.env}

    def _sandbox_env(self, env: dict[str, str], workspace: Workspace) -> dict[str, str]:
        temporary = "/tmp" if self._mechanism.name == "bubblewrap" else str(workspace.temporary)
        # bubblewrap itself starts on the host, with this environment.
        env = environment.without_folders(env, ["LD_LIBRARY_PATH"], self.plantable())
        return environment.for_sandbox(env, temporary, str(workspace.cache))

    async def _enter(
        self,
        workspace: Workspace,
        argv: Sequence[str],
        env: dict[str, str],
        directory: str,
        shown: Iterable[str | Path],
        *,
        lasting: bool = False,
        stdin: IO[bytes] | None = None,
        child: Child | None = None,
        passage: Passage | None = None,
        read_only: bool = False,
    ) -> Process:
        if fault := self.fault:
            raise BackendError(f"Not run, as the sandbox is not working. {fault}")
        mechanism = self._mechanism
        mounted = mechanism.name == "bubblewrap"
        way = passage or (child and child.passage) or Passage()

        def prepare(wary: bool) -> tuple[Entrance, dict[str, str]]:
            view = self._view(workspace, shown)
            view = (view if child else self._remember(workspace, view)).through(way)
            view = view.for_looking() if read_only else view
            real = os.path.realpath(behind(view, directory) if mounted else directory)
            if not os.path.isdir(real) or view.access(real) == Access.HIDDEN:
                raise MissingDirectory(f"There is no folder {directory} in the sandbox.")
            variables = self._sandbox_env(naming.variables(env, view, workspace.home), workspace)
            variables = _changed(variables, child.env if child else {})
            return mechanism.enter(view, argv, directory, lasting=lasting, wary=wary), variables

        async def attempt(wary: bool) -> Limited | Supervised:
            entrance, variables = await asyncio.to_thread(prepare, wary)
            keep = [child.stderr] if child else []
            process = await self.limiter.supervise(
                entrance,
                way.variables(variables),
                sweep=not mounted,
                stdin=stdin,
                keep=keep,
                temporary=workspace.temporary,
            )
            way.started(process.pid)
            return process

        try:
            return await enter(attempt)
        except SandboxFailed as error:
            await self._availability.recheck()
            if self._mechanism.name == mechanism.name and not self.fault:
                raise
            raise BackendError(f"{error} Commands now run in: {self.label}. Try again.") from error

    def plantable(self) -> list[str]:
        """Every folder that some sandbox may have written to."""
        if not self.sandboxed:
            return []
        return writable_folders(self._folders, [str(self._folders.data), *self._site.writable[:-1]])

    def _for_host(
        self, grant: Grant, workspace: Workspace, launch: Launch
    ) -> tuple[Entrance, dict[str, str]]:
        self._make_folders(workspace)
        directory, plantable = grant.action.directory, self.plantable()
        if not os.path.isdir(directory):
            raise MissingDirectory(f"There is no folder {directory} on the host.")
        if leaves_by_link(directory, plantable):
            raise MissingDirectory(f"{directory} is a link out of the workspace. Name its target.")
        env, argv = self._base_env(grant.action, launch), launch.argv
        if self.sandboxed:
            env = environment.for_host(env, plantable)
            for_git, note = hostgit.prepare(grant.action, self.site(workspace), plantable, env)
            if note:
                argv = ("/bin/sh", "-c", 'printf "[%s]\\n" "$0"; exec "$@"', note, *argv)
            env |= for_git
        return Entrance(argv, os.path.realpath(directory)), env

    def _host_file(self, workspace: Workspace, path: str, *, write: bool) -> str:
        """The real path, which is then opened without following links."""
        self._make_folders(workspace)
        real = os.path.realpath(path)
        home = self._home
        own = [*map(os.path.realpath, (home.env, home.config, home.database))]
        own += gateway_paths(home) if write else [str(home.root)]
        shown = [] if write else self._mounted(workspace)
        if leaves_by_link(path, self.plantable()):
            raise OSError(errno.ELOOP, "A link leads out of the workspace; name its target", path)
        if (within(real, own) and not within(real, shown)) or re.match(r"/proc/\d", real):
            raise OSError(errno.EACCES, os.strerror(errno.EACCES), path)
        return real

    async def _file_in_sandbox(self, workspace: Workspace, words: list[str], data: bytes) -> bytes:
        """Have a process in the sandbox do it, so that the kernel applies the view."""

        def prepare() -> tuple[str, list[str]]:
            source.write(data)
            source.seek(0)
            return Path(fileops.__file__).read_text(), self._mounted(workspace)

        with tempfile.TemporaryFile() as source:
            script, shown = await asyncio.to_thread(prepare)
            argv = [PYTHON, "-I", "-S", "-X", "utf8", "-c", script, *words]
            process = await self._enter(workspace, argv, {}, "/", shown, stdin=source)
        return await collect(process, FILE_SECONDS)


def _changed(env: Mapping[str, str], changes: Mapping[str, str | None]) -> dict[str, str]:
    return {name: value for name, value in {**env, **changes}.items() if value is not None}
