"""A local process tree that ends when it is told to, or when the gateway dies.

A small shell stands above each command and holds one end of a socket, the lifeline. It writes the
exit status there. When the other end closes, for whatever reason, it kills all that is below it.
"""

import asyncio
import ctypes
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from typing import IO

from sandbox.backend import BackendError
from sandbox.confinement import Entrance

_SCRIPT = r"""
exec 3<&2 2>&1
end_children() {
    for file in $(command -p grep -ls "^PPid:.$1\$" /proc/[0-9]*/status); do
        file=${file%/status}; pid=${file#/proc/}
        [ "$pid" = "$watcher" ] || end "$pid"
    done
}
end() { kill -STOP "$1"; end_children "$1"; kill -KILL "$1"; }
{
    trap '' HUP TERM
    read -r _ <&3 || {
        read -r watcher _ </proc/self/stat
        kill -STOP $$; end_children $$; end_children $$
    }
    kill -KILL 0
} >/dev/null 2>&1 &
trap : HUP INT TERM
("$@" 3<&-)
echo $? >&3
wait
"""
_PR_SET_CHILD_SUBREAPER = 36
_PIECE = 65536
_GRACE = 5  # Seconds for the shell to finish its sweep.
_prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else None


class Supervised:
    """A `Process`. With `sweep`, what has left the process group ends with the command too."""

    def __init__(
        self,
        entrance: Entrance,
        env: Mapping[str, str],
        *,
        sweep: bool,
        stdin: IO[bytes] | None = None,
    ) -> None:
        def prepare() -> None:
            if _prctl:  # Orphans then stay below the shell, where the sweep finds them.
                _prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
            entrance.restrict()

        self._lifeline, theirs = socket.socketpair()
        try:
            self._shell = subprocess.Popen(
                ["/bin/sh", "-c", _SCRIPT, "sh", *entrance.argv],
                stdin=stdin or subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=theirs.fileno(),
                cwd=entrance.directory,
                env=env,
                start_new_session=True,
                preexec_fn=prepare,
            )
        except (OSError, ValueError, subprocess.SubprocessError) as error:
            self._lifeline.close()
            raise BackendError(f"The command could not be started: {error}") from error
        finally:
            theirs.close()
            if entrance.ruleset:
                entrance.ruleset.close()
        assert self._shell.stdout
        self._output = self._shell.stdout
        os.set_blocking(self._output.fileno(), False)
        self._lifeline.setblocking(False)
        self._loop = asyncio.get_running_loop()
        self._news = asyncio.Event()
        self._left = 32  # Pieces still read after the end; a daemon may keep the pipe filled.
        self._status = asyncio.create_task(self._watch(sweep))

    async def read(self) -> bytes:
        while not self._output.closed:
            self._left -= self._status.done()
            try:
                if self._left > 0 and (piece := os.read(self._output.fileno(), _PIECE)):
                    return piece
            except BlockingIOError:
                if not self._status.done():
                    await self._readable()
                    continue
            self._output.close()
        return b""

    async def wait(self) -> int:
        return await asyncio.shield(self._status)

    async def kill(self) -> None:
        if not self._status.done():
            with suppress(OSError):
                self._lifeline.shutdown(socket.SHUT_WR)
            await asyncio.wait([self._status], timeout=_GRACE)
        if not self._status.done():  # The command has stopped the shell.
            self._kill_group()
            await asyncio.wait([self._status], timeout=_GRACE)
        if not self._output.closed:
            self._loop.remove_reader(self._output.fileno())
            self._output.close()
            self._news.set()

    async def _readable(self) -> None:
        self._news.clear()
        self._loop.add_reader(self._output.fileno(), self._news.set)
        try:
            await self._news.wait()
        finally:
            if not self._output.closed:
                self._loop.remove_reader(self._output.fileno())

    async def _watch(self, sweep: bool) -> int:
        with self._lifeline, suppress(OSError, TimeoutError):
            report = b""
            report = await self._loop.sock_recv(self._lifeline, 16)
            if not sweep:
                self._lifeline.send(b"\n")
            self._lifeline.shutdown(socket.SHUT_WR)
            async with asyncio.timeout(_GRACE):
                await self._loop.sock_recv(self._lifeline, 16)
        self._kill_group()
        if self._shell.poll() is None:
            await asyncio.to_thread(self._shell.wait)
        self._news.set()
        return int(report) if report.strip().isdigit() else 128 + signal.SIGKILL

    def _kill_group(self) -> None:
        if self._shell.returncode is None:  # Until it is reaped, its id cannot be reused.
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._shell.pid, signal.SIGKILL)
