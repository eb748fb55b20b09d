"""Starting a program in the sandbox, and knowing that it has got there."""

import asyncio
from collections.abc import Awaitable, Callable

from sandbox.base.backend import BackendError, Process
from sandbox.local.confinement import ARRIVED
from sandbox.local.limits.limited import Limited
from sandbox.local.supervisor import NotStarted, Supervised

ATTEMPTS = 3
SECONDS = 60


class SandboxFailed(BackendError):
    """The sandbox could not be built, so the program never began."""


class MissingDirectory(BackendError):
    """The working directory is not there, in the place where the command would run."""


async def enter(attempt: Callable[[bool], Awaitable[Limited | Supervised]]) -> Process:
    """Try until the program arrives. `attempt` is told whether an earlier one failed.

    Other programs' sockets, files and mounts can change between our look and bubblewrap's. Each
    attempt looks afresh. A program that has arrived is never started again.
    """
    for number in range(ATTEMPTS):
        try:
            process = await attempt(number > 0)
        except (OSError, NotStarted) as error:  # Such as a kernel that now refuses Landlock.
            raise SandboxFailed(f"Not run: {error}.") from error
        try:
            async with asyncio.timeout(SECONDS):
                complaint = await process.skip_past(ARRIVED.encode())
        except BaseException as error:
            await process.kill()
            if isinstance(error, TimeoutError):
                raise SandboxFailed(f"The sandbox was not ready after {SECONDS} s.") from None
            raise
        if complaint is None:
            return process
        await process.kill()
        if complaint.startswith("bwrap: Can't chdir"):
            raise MissingDirectory(f"{complaint.removeprefix('bwrap: ')}.")
    raise SandboxFailed(f"Not run, as the sandbox could not be built: {complaint}.")
