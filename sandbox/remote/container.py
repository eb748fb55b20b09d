"""What Docker and Apptainer share: folders on this machine, and finding orphans."""

import asyncio
import fcntl
import os
import secrets
import shutil
from abc import abstractmethod
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from core.config.schema import Config
from core.home import Home
from sandbox.base.backend import BackendError, Workspace
from sandbox.base.folders import safe_name
from sandbox.remote import sharing
from sandbox.remote.base import RemoteBackend
from sandbox.remote.program import BOOTSTRAP, Program
from sandbox.remote.shell import Command, Job, Shell


class ContainerBackend(RemoteBackend):
    program: Program

    def __init__(self, config: Config, home: Home) -> None:
        super().__init__(config, home)
        self.folder = home.path / "sandboxes" / self.name
        self.prefix = f"gatehouse-{safe_name(str(home.path))[-8:]}-"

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

    async def make(self, folder: Path) -> Path:
        """A folder that any user of the image can write. One further up keeps others out."""

        def make() -> None:
            with suppress(FileExistsError):
                folder.mkdir(parents=True)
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
