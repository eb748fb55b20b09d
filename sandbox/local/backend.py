"""This machine: its sandbox and its host."""

import asyncio
import errno
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from approvals.actions import Action, Kind, Place, Site
from approvals.grant import Grant
from core.config.schema import Config
from core.home import Home
from sandbox.base.backend import Backend, BackendError, Launch, Process, Workspace
from sandbox.base.folders import Folders, within
from sandbox.base.mounts import mounts
from sandbox.base.sites import default_site, gateway_paths
from sandbox.base.view import Access, View, build_view, leaves_by_link, writable_folders
from sandbox.commands import environment
from sandbox.files import fileops
from sandbox.files.path_guard import PathGuard
from sandbox.local import bubblewrap, enter, hostgit
from sandbox.local.confinement import Entrance, Mechanism
from sandbox.local.supervisor import supervise

FILE_SECONDS = 60
PYTHON = os.path.realpath(sys.executable)


class MissingDirectory(BackendError):
    """The working directory is not there, in the place where the command would run."""


class LocalBackend(Backend):
    def __init__(self, config: Config, home: Home, mechanism: Mechanism) -> None:
        self._config, self._home, self._mechanism = config, home, mechanism
        self._folders = Folders.find(config.terminal, home)
        self._site = default_site(config, home)
        self._inherited = {**environment.inherited(config), "GATEHOUSE_HOME": str(home.path)}
        self.sandboxed = config.terminal.sandbox != "off" and mechanism.name != "none"
        self.label = f"local, {mechanism.name if self.sandboxed else 'no sandbox'}"
        self.bash = shutil.which("bash", path=environment.SYSTEM_PATH) or ""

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

    def site(self, workspace: Workspace) -> Site:
        writable = [str(workspace.root), *self._site.writable[1:]]
        if self.sandboxed and self._mechanism.name == "Landlock":
            writable.pop()  # It cannot offer a private /tmp.
        others = [] if workspace.root == self._folders.shared else [str(self._folders.shared)]
        return replace(
            self._site,
            directory=workspace.directory or str(workspace.root),
            writable=(*writable, str(workspace.temporary), str(workspace.cache)),
            hidden=(*self._site.hidden, *self._mechanism.secrets, *others),
            readable=(*self._site.readable, *self._mounted(workspace)),
            place=Place.SANDBOX if self.sandboxed else Place.HOST,
            has_host=self.sandboxed,
            backend=self.label,
        )

    async def start(self, grant: Grant, workspace: Workspace, launch: Launch) -> Process:
        if self._in_sandbox(grant):
            prepare = partial(self._for_sandbox, grant.action, workspace, launch)
            entrance, env = await asyncio.to_thread(prepare)
            return await supervise(entrance, env, sweep=self._mechanism.name == "Landlock")
        if grant.host_query:
            env = environment.for_query(self._inherited)
            return await supervise(Entrance(launch.argv, "/"), env, sweep=False)
        entrance, env = await asyncio.to_thread(self._for_host, grant, workspace, launch)
        return await supervise(entrance, env, sweep=bool(grant.action.arguments.get("background")))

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

    def path_guard(self, site: Site, workspace: Workspace) -> PathGuard:
        """For the disk as it is now. Blocks."""
        self._make_folders(workspace)
        view = self._view(workspace, self._mounted(workspace)) if self.sandboxed else None
        private_tmp = self._mechanism.name == "bubblewrap"
        config, home = self._config, self._home
        return PathGuard(
            site, config, home, workspace, local=True, view=view, private_tmp=private_tmp
        )

    def child_command(
        self,
        workspace: Workspace,
        argv: Sequence[str],
        readable: Iterable[str],
        writable: Iterable[str],
    ) -> tuple[list[str], dict[str, str]]:
        """See `Backends.child_command`. Blocks."""
        self._make_folders(workspace)
        env = self._inherited | environment.passed_through(self._config, workspace, terminal=False)
        if not self.sandboxed:
            return list(argv), env
        shown = [*self._folders.expand(readable), *self._mounted(workspace)]
        view = self._view(workspace, shown, self._folders.expand(writable))
        words = enter.command(self._mechanism, view, str(workspace.root), argv)
        return words, self._sandbox_env(env, workspace)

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

    def _view(
        self, workspace: Workspace, readable: Iterable[str | Path], writable: Iterable[str] = ()
    ) -> View:
        self._make_folders(workspace)
        return build_view(
            self._config.terminal,
            self._home,
            self._folders,
            workspace,
            secrets=self._mechanism.secrets,
            readable=map(str, readable),
            writable=writable,
        )

    def _base_env(self, action: Action, launch: Launch) -> dict[str, str]:
        env = self._inherited
        env = environment.for_code(env) if action.kind is Kind.CODE else env
        homes = ("GATEHOUSE_HOME", "HERMES_HOME") if launch.mounts else ()
        return {**env, **dict.fromkeys(homes, str(self._home.path)), **launch.env}

    def _sandbox_env(self, env: dict[str, str], workspace: Workspace) -> dict[str, str]:
        temporary = "/tmp" if self._mechanism.name == "bubblewrap" else str(workspace.temporary)
        # bubblewrap itself starts on the host, with this environment.
        env = environment.without_folders(env, ["LD_LIBRARY_PATH"], self._plantable())
        return environment.for_sandbox(env, temporary, str(workspace.cache))

    def _for_sandbox(
        self, action: Action, workspace: Workspace, launch: Launch
    ) -> tuple[Entrance, dict[str, str]]:
        view, directory = self._view(workspace, launch.mounts), action.directory
        mounted = self._mechanism.name == "bubblewrap"
        real = os.path.realpath(bubblewrap.behind(view, directory) if mounted else directory)
        if not os.path.isdir(real) or view.access(real) == Access.HIDDEN:
            raise MissingDirectory(f"There is no folder {directory} in the sandbox.")
        lasting = bool(action.arguments.get("background"))
        entrance = self._mechanism.enter(view, launch.argv, directory, lasting=lasting)
        return entrance, self._sandbox_env(self._base_env(action, launch), workspace)

    def _plantable(self) -> list[str]:
        """Every folder that some sandbox may have written to."""
        if not self.sandboxed:
            return []
        return writable_folders(self._folders, [str(self._folders.data), *self._site.writable[:-1]])

    def _for_host(
        self, grant: Grant, workspace: Workspace, launch: Launch
    ) -> tuple[Entrance, dict[str, str]]:
        self._make_folders(workspace)
        directory, plantable = grant.action.directory, self._plantable()
        if not os.path.isdir(directory):
            raise MissingDirectory(f"There is no folder {directory} on the host.")
        if leaves_by_link(directory, plantable):
            raise MissingDirectory(f"{directory} is a link out of the workspace. Name its target.")
        env, argv = self._base_env(grant.action, launch), launch.argv
        if self.sandboxed:
            env = environment.for_host(env, plantable)
            if note := hostgit.inspect(grant.action.text, directory, plantable, env):
                argv = ("/bin/sh", "-c", 'printf "[%s]\\n" "$0"; exec "$@"', note, *argv)
            env |= hostgit.overrides(env, plantable)
        return Entrance(argv, os.path.realpath(directory)), env

    def _host_file(self, workspace: Workspace, path: str, *, write: bool) -> str:
        """The real path, which is then opened without following links."""
        self._make_folders(workspace)
        real = os.path.realpath(path)
        home = self._home
        own = [*map(os.path.realpath, (home.env, home.config, home.database))]
        own += gateway_paths(home) if write else [str(home.root)]
        shown = [] if write else self._mounted(workspace)
        if leaves_by_link(path, self._plantable()):
            raise OSError(errno.ELOOP, "A link leads out of the workspace; name its target", path)
        if (within(real, own) and not within(real, shown)) or re.match(r"/proc/\d", real):
            raise OSError(errno.EACCES, os.strerror(errno.EACCES), path)
        return real

    async def _file_in_sandbox(self, workspace: Workspace, words: list[str], data: bytes) -> bytes:
        """Have a process in the sandbox do it, so that the kernel applies the view."""

        def prepare() -> Entrance:
            source.write(data)
            source.seek(0)
            view = self._view(workspace, self._mounted(workspace))
            script = Path(fileops.__file__).read_text()
            argv = [PYTHON, "-I", "-S", "-X", "utf8", "-c", script]
            return self._mechanism.enter(view, [*argv, *words], "/", lasting=False)

        with tempfile.TemporaryFile() as source:
            entrance = await asyncio.to_thread(prepare)
            process = await supervise(entrance, {}, sweep=False, stdin=source)
        return await collect(process, FILE_SECONDS)


async def collect(process: Process, seconds: float) -> bytes:
    """All that a helper prints. One that fails with `errno N` raises that `OSError`."""
    try:
        async with asyncio.timeout(seconds):
            output = bytearray()
            while piece := await process.read():
                output += piece
            status = await process.wait()
    except TimeoutError:
        raise BackendError(f"It took more than {seconds:g} s, and was stopped.") from None
    finally:
        await process.kill()
    if not status:
        return bytes(output)
    if failure := re.search(rb"(?:\A|\n)errno (\d+)\n\Z", output[-30:]):
        raise OSError(int(failure[1]), os.strerror(int(failure[1])))
    raise BackendError(f"The file operation failed: {output[-300:].decode(errors='replace')}")
