"""What the cloud backends share: an SDK loaded late, and a sandbox remembered between runs."""

import asyncio
import importlib
import shlex
from abc import abstractmethod
from collections.abc import AsyncGenerator, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import structlog

from core import extras
from core.config.schema import Config
from core.errors import GatehouseError
from core.home import Home
from sandbox.base.backend import BackendError, Workspace
from sandbox.base.folders import safe_name
from sandbox.remote import scripts, sharing
from sandbox.remote.base import SHARED, WORKSPACE, RemoteBackend
from sandbox.remote.shell import Command, Gone, Job, Shell

log = structlog.get_logger()

LONGEST_LIFE = 24 * 3600  # The provider then stops a sandbox, even one that is busy.
ABANDONED_SECONDS = 1800  # Idle for this much past its lifetime, its gateway must have died.
KILL_SECONDS = 30
_INLINE_SCRIPT = 30_000  # A longer one is uploaded: Modal takes 64 KiB of arguments.
_UNPACK = 'rm -rf "$1" "$2"; mkdir -p "$1" && ln -s "$1" "$2" && tar -xf - -C "$1"'

Output = AsyncGenerator[bytes, None]


@contextmanager
def reporting(provider: str) -> Iterator[None]:
    """Each SDK raises its own errors, and those of the libraries under it."""
    try:
        yield
    except BackendError:
        raise
    except Exception as error:
        raise BackendError(f"{provider}: {str(error)[:600] or type(error).__name__}") from error


class CloudBackend(RemoteBackend):
    extra: str
    module: str

    def __init__(self, config: Config, home: Home) -> None:
        super().__init__(config, home)
        self.sdk: Any = None
        self.client: Any = None
        self._connecting = asyncio.Lock()

    @property
    @abstractmethod
    def image(self) -> str: ...

    @abstractmethod
    async def connect(self) -> Any:
        """The SDK's client, with credentials and endpoint from the config alone."""

    @abstractmethod
    async def disconnect(self) -> None: ...

    @abstractmethod
    async def rent(self, note: "Note") -> "CloudShell":
        """Resume what the note names if it still exists. Otherwise create a sandbox."""

    def needed(self, *names: str) -> list[str]:
        if missing := [name for name in names if not self.config.env.get(name)]:
            raise BackendError(f"The {self.name} backend needs {', '.join(missing)} in .env.")
        return [self.config.env[name] for name in names]

    async def probe(self) -> None:
        try:
            # An install may outlast the probe. It goes on, and a later probe finds it done.
            await asyncio.shield(extras.ensure(self.extra, self.config))
        except GatehouseError as error:
            raise BackendError(str(error)) from error
        with reporting(self.name):
            self.sdk = await asyncio.to_thread(importlib.import_module, self.module)
            async with self._connecting:
                self.client = self.client or await self.connect()

    def keeps_folders(self) -> bool:
        return False

    async def open(self, workspace: Workspace) -> Shell:
        # A sandbox that was made with a network must not be resumed once that is turned off.
        name = safe_name(f"{workspace.key} {self.image} {self.settings.network}")
        path = self.home.path / "sandboxes" / self.name / name
        with reporting(self.name):
            shell = await self.rent(Note(path if self.settings.container_persistent else None))
        try:
            prepare = 'rm -rf "$2"; mkdir -p "$1"'  # A killed gateway leaves its copies behind.
            await shell.require("create the workspace", prepare, WORKSPACE, SHARED)
        except BaseException:
            with suppress(BackendError):  # The first failure is the one to report.
                await shell.close()
            raise
        return shell

    async def close(self) -> None:
        try:
            await super().close()
        finally:
            if self.client:
                with reporting(self.name):
                    await self.disconnect()


class Note:
    """The id that one conversation's files are kept under. Without a path, none are kept."""

    def __init__(self, path: Path | None) -> None:
        self._path = path

    async def read(self) -> str:
        with suppress(FileNotFoundError):
            if self._path:
                return (await asyncio.to_thread(self._path.read_text)).strip()
        return ""

    async def write(self, id: str) -> None:
        def write(path: Path) -> None:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            path.with_suffix(".draft").write_text(id)
            path.with_suffix(".draft").replace(path)

        if self._path:
            await asyncio.to_thread(write, self._path)


class CloudShell(Shell):
    def __init__(self, backend: CloudBackend, sandbox: Any) -> None:
        self.backend, self.sandbox = backend, sandbox
        self._listing: sharing.Listing = {}
        self._sharing = asyncio.Lock()

    @abstractmethod
    async def is_running(self) -> bool: ...

    @abstractmethod
    async def execute(self, argv: list[str], env: dict[str, str]) -> Output:
        """Start a program as root. Returns its standard output."""

    @abstractmethod
    async def upload(self, path: str, data: bytes) -> None: ...

    @abstractmethod
    async def stop(self) -> None:
        """Stop paying for it. Keep its files if the settings say so."""

    async def start(self, job: Job) -> Command:
        source, long = f"/tmp/gatehouse-{job.run}", f"/tmp/gatehouse-{job.run}.sh"
        script = scripts.supervised(
            job.run,
            job.argv,
            job.directory,
            source=source if job.data else "/dev/null",
            lifeline=False,
            sweep=True,
            exports={},
        )
        with reporting(self.backend.name):
            if not await self.is_running():
                raise Gone(f"Not run: the {self.backend.name} sandbox has stopped.")
            if job.data:
                await self.upload(source, job.data)
                script = f"trap {shlex.quote(f'rm -f {source}')} EXIT\n{script}"
            if len(script.encode()) > _INLINE_SCRIPT:
                await self.upload(long, f"rm -f {long}\n{script}".encode())
                script = f". {long}"
            env = {**job.env, "GATEHOUSE_SHELL": job.run}
            starting = asyncio.create_task(self.execute(["sh", "-c", script], env))
            try:
                return _Streamed(job, self, await asyncio.shield(starting))
            except BaseException:  # It may have started all the same.
                await asyncio.wait([starting], timeout=KILL_SECONDS)
                starting.cancel()
                await self.end(job.run)
                raise

    async def end(self, run: str) -> None:
        try:
            with reporting(self.backend.name):
                async with asyncio.timeout(KILL_SECONDS):
                    async for _ in await self.execute(["sh", "-c", scripts.ending(run)], {}):
                        continue
        except BackendError as error:
            log.warning("command may run until its sandbox stops", error=str(error))

    async def share(self, mounts: Mapping[Path, str]) -> None:
        async with self._sharing:
            with reporting(self.backend.name):
                listing = await asyncio.to_thread(sharing.list_files, mounts)
                if listing != self._listing:
                    data = await asyncio.to_thread(sharing.archive, listing)
                    await self.require("copy files", _UNPACK, SHARED, "/root/.hermes", data=data)
                    self._listing = listing

    async def close(self) -> None:
        with suppress(BackendError):  # Stopping matters more.
            await self.share({})  # Keeps credentials out of what the provider stores.
        with reporting(self.backend.name):
            await self.stop()


class _Streamed(Command):
    def __init__(self, job: Job, shell: CloudShell, output: Output) -> None:
        super().__init__(job)
        self._run, self._shell, self._output = job.run, shell, output

    async def receive(self) -> bytes:
        with reporting(self._shell.backend.name):
            async for piece in self._output:
                if piece:
                    return piece
        return b""

    async def kill(self) -> None:
        if self.status is None:
            await self._shell.end(self._run)
        with reporting(self._shell.backend.name):
            await self._output.aclose()
