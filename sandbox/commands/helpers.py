"""The gateway's own small programs, which do a file tool's work beside the files."""

import asyncio
import os
import re
import sys

from core import controls
from sandbox.base.backend import BackendError, Process

FILE_SECONDS = 60
PYTHON = os.path.realpath(sys.executable)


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
    raise BackendError(f"The file operation failed: {controls.plain(output)[-300:]}")
