"""A sandbox for parsing a stranger's bytes. It sees Python and the system's programs, no more."""

import asyncio
import os
import sys
import tempfile
from collections.abc import Sequence

from sandbox.base.backend import BackendError, Process
from sandbox.base.folders import within
from sandbox.base.view import Access, View, entries
from sandbox.commands.environment import SYSTEM_PATH
from sandbox.commands.helpers import PYTHON
from sandbox.local.confinement import Entrance, Mechanism
from sandbox.local.entering import enter
from sandbox.local.supervisor import Supervised, supervise

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix", "/dev", "/proc")


async def run_python(
    mechanism: Mechanism, script: str, libraries: Sequence[str], data: bytes, limit: int
) -> bytes:
    """What `script` prints, given `data` as its input and the folders `libraries` as arguments.

    It has no network, and can write nowhere. Cancelling this ends it. Raises `BackendError`.
    """
    argv = [PYTHON, "-I", "-S", "-B", "-X", "utf8", "-c", script, *libraries]
    with tempfile.TemporaryFile() as stdin, tempfile.TemporaryDirectory() as empty:

        def prepare(wary: bool) -> Entrance:
            stdin.seek(0)
            if mechanism.name == "none":
                return Entrance(argv, "/")
            return mechanism.enter(_view(libraries, empty), argv, "/", lasting=False, wary=wary)

        async def attempt(wary: bool) -> Supervised:
            entrance = await asyncio.to_thread(prepare, wary)
            return await supervise(entrance, {"PATH": SYSTEM_PATH}, sweep=False, stdin=stdin)

        await asyncio.to_thread(stdin.write, data)
        process = await (attempt(False) if mechanism.name == "none" else enter(attempt))
        try:
            return await _output(process, limit)
        finally:
            await process.kill()


def _view(libraries: Sequence[str], empty: str) -> View:
    tops = (each.path for each in entries("/") if not each.is_symlink())
    rules = {"/": Access.READ, "/tmp": Access.HIDDEN}
    rules |= {path: Access.HIDDEN for path in tops if path not in _SYSTEM}
    needed = (PYTHON, f"{sys.base_prefix}/lib", f"{sys.base_prefix}/lib64", "/etc/ld.so.cache")
    for path in map(os.path.realpath, (*needed, *libraries)):
        if os.path.exists(path) and not within(path, _SYSTEM):
            rules[path] = Access.READ
    return View(rules, "/", empty, network=False, read_only=True)


async def _output(process: Process, limit: int) -> bytes:
    output = bytearray()
    while piece := await process.read():
        output += piece
        if len(output) > limit:
            raise BackendError(f"it printed more than {limit:,} bytes")
    if status := await process.wait():
        last_line = output[-300:].decode(errors="replace").strip().rpartition("\n")[2]
        raise BackendError(f"it ended with status {status}. {last_line}".strip())
    return bytes(output)
