"""What the remote backends share: a shell for each conversation, and files through it."""

import asyncio
import base64
import binascii
import errno
import os
import re
from abc import abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import structlog

from approvals.actions import Place, Site
from approvals.grant import Grant
from core.config.schema import Config
from core.home import Home
from sandbox.base.backend import Backend, BackendError, Launch, Process, Workspace
from sandbox.base.mounts import mounts
from sandbox.commands.script import check_path
from sandbox.remote import scripts
from sandbox.remote.shell import MAX_REPLY_BYTES, Command, Gone, Job, Shell

log = structlog.get_logger()

OPEN_SECONDS = 900  # An image may have to be fetched.
FILE_SECONDS = 120
CLOSE_SECONDS = 90
OPENING_GRACE = 10  # For a shell that is still opening when it should close.

WORKSPACE = "/workspace"
USER_HOME = "/root"
SHARED = "/root/.gatehouse"  # Credential files and skills.


def person(workspace: Workspace) -> str:
    """Whose files these are: `owners`, or a name for one other person."""
    return workspace.temporary.parent.name


class RemoteBackend(Backend):
    name: str

    def __init__(self, config: Config, home: Home) -> None:
        self.config, self.settings, self.home = config, config.terminal, home
        self._shells: dict[str, asyncio.Task[Shell]] = {}

    @abstractmethod
    async def open(self, workspace: Workspace) -> Shell:
        """Start or resume this conversation's place. If that fails, leave nothing running."""

    def variables(self, launch: Launch) -> dict[str, str]:
        homes = ("GATEHOUSE_HOME", "HERMES_HOME") if launch.mounts else ()
        return {**dict.fromkeys(homes, SHARED), **launch.env}

    def site(self, workspace: Workspace) -> Site:
        return Site(
            directory=WORKSPACE,
            user_home=USER_HOME,
            writable=(WORKSPACE, "/tmp"),
            place=Place.SANDBOX,
            has_host=False,
            isolated=True,
            backend=self.name,
        )

    async def start(self, grant: Grant, workspace: Workspace, launch: Launch) -> Process:
        check_path(grant.action.directory)
        env = self.variables(launch)
        for name, value in env.items():
            if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name) or "\0" in value:
                raise BackendError(f"A shell cannot hold the variable {name!r}. Not run.")
        job = Job(launch.argv, grant.action.directory, env)
        return await self._start(workspace, job, launch.mounts)

    async def read_file(self, grant: Grant, workspace: Workspace, path: str, limit: int) -> bytes:
        job = Job(("sh", "-c", scripts.READ, "sh", path, str(limit + 1)))
        output = await self._on_file(workspace, path, job, 2 * limit)
        try:
            data = base64.b64decode(b"".join(output.split()), validate=True)
        except binascii.Error as error:  # A complaint, in among the data.
            raise OSError(errno.EIO, os.strerror(errno.EIO), path) from error
        if len(data) > limit:
            raise OSError(errno.EFBIG, os.strerror(errno.EFBIG), path)
        return data

    async def write_file(self, grant: Grant, workspace: Workspace, path: str, data: bytes) -> None:
        job = Job(("sh", "-c", scripts.WRITE, "sh", path, str(len(data))), data=data)
        await self._on_file(workspace, path, job, 0)

    async def release(self, workspace: Workspace) -> None:
        await self._close(workspace.key)

    async def close(self) -> None:
        results = await asyncio.gather(*map(self._close, self._shells), return_exceptions=True)
        if failure := next(filter(None, results), None):
            raise failure

    async def _on_file(self, workspace: Workspace, path: str, job: Job, limit: int) -> bytes:
        shared = await asyncio.to_thread(mounts, self.config, self.home, workspace)
        command = await self._start(workspace, job, shared)
        try:
            async with asyncio.timeout(FILE_SECONDS):
                status, output = await command.finish(limit + MAX_REPLY_BYTES)
        except TimeoutError as error:
            raise OSError(errno.ETIMEDOUT, os.strerror(errno.ETIMEDOUT), path) from error
        if status:
            code = scripts.error_code(status, output.decode(errors="replace"))
            raise OSError(code, os.strerror(code), path)
        return output

    async def _start(self, workspace: Workspace, job: Job, shared: Mapping[Path, str]) -> Command:
        async def attempt() -> Command:
            opening = self._opening(workspace)
            shell = await asyncio.shield(opening)
            try:
                await shell.share(shared)
                return await shell.start(job)
            except Gone:
                if self._shells.get(workspace.key) is opening:
                    self._shells[workspace.key] = self._begin(workspace, replacing=shell)
                raise

        try:
            async with asyncio.timeout(OPEN_SECONDS):
                try:
                    return await attempt()
                except Gone:
                    log.warning("sandbox vanished", backend=self.name, workspace=workspace.key)
                    return await attempt()
        except TimeoutError as error:
            raise BackendError(f"The {self.name} backend does not answer.") from error

    def _opening(self, workspace: Workspace) -> asyncio.Task[Shell]:
        task = self._shells.get(workspace.key)
        if not task or (task.done() and (task.cancelled() or task.exception())):
            task = self._shells[workspace.key] = self._begin(workspace)
        return task

    def _begin(self, workspace: Workspace, replacing: Shell | None = None) -> asyncio.Task[Shell]:
        """A task of its own, so that a cancelled command leaves nothing half made and forgotten."""

        async def begin() -> Shell:
            if replacing:
                with suppress(BackendError):  # It is gone, so this is only tidying.
                    await replacing.close()
            return await self.open(workspace)

        return asyncio.create_task(begin())

    async def _close(self, key: str) -> None:
        if not (opening := self._shells.pop(key, None)):
            return
        await asyncio.wait([opening], timeout=OPENING_GRACE)
        opening.cancel()
        (shell,) = await asyncio.gather(opening, return_exceptions=True)
        if isinstance(shell, Shell):
            try:
                async with asyncio.timeout(CLOSE_SECONDS):
                    await shell.close()
            except TimeoutError as error:
                raise BackendError(f"The {self.name} sandbox did not stop in time.") from error
