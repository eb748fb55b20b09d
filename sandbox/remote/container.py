"""What Docker and Apptainer share: folders on this machine, and finding orphans."""

import asyncio
import fcntl
import os
import secrets
import shutil
from abc import abstractmethod
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from approvals.actions import Site
from core.config.schema import Config
from core.home import Home
from sandbox.base.backend import BackendError, Workspace
from sandbox.base.folders import safe_name
from sandbox.remote import owners_folder, sharing
from sandbox.remote.base import WORKSPACE, RemoteBackend, person
from sandbox.remote.program import BOOTSTRAP, Program
from sandbox.remote.shell import Command, Job, Shell


class ContainerBackend(RemoteBackend):
    program: Program

    def __init__(self, config: Config, home: Home) -> None:
        super().__init__(config, home)
        self.folder = home.path / "sandboxes" / self.name
        self.prefix = f"gatehouse-{safe_name(str(home.path))[-8:]}-"
        self._wants_cwd = owners_folder.names_a_folder(self.settings)
        self._obstacle = ""
        if self._wants_cwd:
            self._obstacle = owners_folder.obstacle(self.settings, home, self.folder / "owners")

    @abstractmethod
    async def names(self) -> list[str]:
        """The containers that exist. Those of other homes may be among them."""

    @abstractmethod
    async def create(self, container: "Container", workspace: Workspace) -> None: ...

    @abstractmethod
    async def remove(self, name: str) -> None: ...

    @abstractmethod
    def entering(self, name: str) -> list[str]:
        """The arguments that run a program in the container, with standard input attached."""

    def site(self, workspace: Workspace) -> Site:
        site = super().site(workspace)
        if self.is_isolated(workspace):
            return site
        return replace(site, isolated=False, backend=f"{self.name}, not isolated")

    def is_isolated(self, workspace: Workspace) -> bool:
        return not self.works_in_cwd(workspace)

    def works_in_cwd(self, workspace: Workspace) -> bool:
        usable = self._wants_cwd and not self._obstacle and self.settings.container_persistent
        return usable and person(workspace) == "owners"

    def keeps_folders(self) -> bool:
        return self.settings.container_persistent

    def local_folder(self, workspace: Workspace) -> Path | None:
        return self._workspace_folder(workspace) if self.settings.container_persistent else None

    def whereabouts(self, workspace: Workspace) -> str:
        if not self.settings.container_persistent:
            return f"{WORKSPACE} in the container, until it stops"
        text = f"{self._workspace_folder(workspace)}, which commands see as {WORKSPACE}"
        if self._obstacle and person(workspace) == "owners":
            return f"{text}. terminal.cwd is not used, because {self._obstacle}."
        return text

    async def probe(self) -> None:
        """Also removes what a gateway that was killed has left behind."""
        names = [name for name in await self.names() if name.startswith(self.prefix)]
        running = self.folder / "running"
        for name in await asyncio.to_thread(_unclaimed, running, names):
            if name in names:
                await self.remove(name)
            await asyncio.to_thread(shutil.rmtree, running / name, ignore_errors=True)

    async def open(self, workspace: Workspace) -> Shell:
        try:
            container = await asyncio.to_thread(Container, self)
        except OSError as error:
            raise BackendError(f"Cannot create {error.filename}: {error.strerror}.") from error
        try:
            await self.create(container, workspace)
        except BaseException:
            with suppress(BackendError):  # The first failure is the one to report.
                await container.close()
            raise
        return container

    async def make_workspace(self, workspace: Workspace) -> Path:
        """The folder that a persistent container works in."""
        folder = self._workspace_folder(workspace)
        if not self._wants_cwd and person(workspace) == "owners":
            await self.make(folder.with_name(owners_folder.FOLLOWS_CWD))
        return await self.make(folder)

    def _workspace_folder(self, workspace: Workspace) -> Path:
        if self.works_in_cwd(workspace):
            return workspace.root
        return self.folder / (workspace.project or person(workspace)) / "workspace"

    async def make(self, folder: Path) -> Path:
        """Any user of the image can write to gatehouse's own. One further up keeps others out."""

        def make() -> None:
            with suppress(FileExistsError):
                folder.mkdir(parents=True)
                if folder.is_relative_to(self.folder):
                    folder.chmod(0o777)

        try:
            await asyncio.to_thread(make)
        except OSError as error:
            raise BackendError(f"Cannot create {folder}: {error.strerror}.") from error
        return folder


class Container(Shell):
    """Its folder is locked for as long as its gateway lives, which tells it from an orphan."""

    def __init__(self, backend: ContainerBackend) -> None:
        self._backend = backend
        self.name = backend.prefix + secrets.token_hex(6)
        self.folder = backend.folder / "running" / self.name
        # A mount cannot be added later, and a file's mount goes stale when the file is replaced.
        # So one folder of copies is mounted.
        self.shared = self.folder / "shared"
        backend.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.shared.mkdir(parents=True)
        self._claim = os.open(self.folder, os.O_RDONLY)
        fcntl.flock(self._claim, fcntl.LOCK_EX)
        self._listing: sharing.Listing = {}
        self._staging = asyncio.Lock()

    async def start(self, job: Job) -> Command:
        words = [*self._backend.entering(self.name), *BOOTSTRAP]
        return await self._backend.program.carry(words, job)

    async def share(self, mounts: Mapping[Path, str]) -> None:
        async with self._staging:
            try:
                listing = await asyncio.to_thread(sharing.list_files, mounts)
                await asyncio.to_thread(sharing.stage, self.shared, self._listing, listing)
            except OSError as error:
                raise BackendError(f"Cannot share {error.filename}: {error.strerror}.") from error
            self._listing = listing

    async def close(self) -> None:
        try:
            await self._backend.remove(self.name)
        finally:
            os.close(self._claim)
            await asyncio.to_thread(shutil.rmtree, self.folder, ignore_errors=True)


def _unclaimed(running: Path, names: Iterable[str]) -> list[str]:
    found = []
    for name in {*names, *(folder.name for folder in running.glob("*"))}:
        try:
            claim = os.open(running / name, os.O_RDONLY)
        except FileNotFoundError:
            found.append(name)
            continue
        with suppress(BlockingIOError):
            fcntl.flock(claim, fcntl.LOCK_EX | fcntl.LOCK_NB)
            found.append(name)
        os.close(claim)
    return found
