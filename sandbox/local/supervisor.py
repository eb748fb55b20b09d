"""A local process tree that ends when it is told to, or when the gateway dies.

A small shell stands above each command and holds one end of a socket, the lifeline. It writes the
exit status there. When the other end closes, for whatever reason, it kills all that is below it.
"""

import asyncio
import os
import secrets
import signal
import socket
import subprocess
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from typing import IO

from sandbox.base.backend import BackendError
from sandbox.local.confinement import Entrance

# $0 marks the command's environment, so that what has left its parent can still be found.
_SCRIPT = r"""
unset GATEHOUSE_SHELL
exec 3<&2 2>&1
read -r _ <&3 || exit
matching() { command -p grep -ls "$1" /proc/[0-9]*/"$2"; }
end_children() {
    for file in $(matching "^PPid:.$1\$" status); do
        file=${file%/*}; [ "${file#/proc/}" = "$watcher" ] || end "${file#/proc/}"
    done
}
end() { kill -STOP "$1"; end_children "$1"; kill -KILL "$1"; }
{
    trap '' HUP TERM
    read -r order <&3 || {
        order=sweep; read -r watcher _ </proc/self/stat
        kill -STOP $$; end_children $$
    }
    for _ in 1 2 3 4 5; do
        [ "$order" = sweep ] && files=$(matching "GATEHOUSE_RUN=$0" environ; :) || break
        [ "$files" ] || break
        for file in $files; do file=${file%/*}; end "${file#/proc/}"; done
    done
    kill -KILL 0
} >/dev/null 2>&1 &
trap : HUP INT TERM
(GATEHOUSE_RUN=$0 exec "$@" 3<&-)
echo $? >&3
wait
"""
_PIECE = 65536
_GRACE = 5  # Seconds for the shell to finish its sweep.


class NotStarted(BackendError):
    """Not even the supervising shell could be started."""


async def supervise(
    entrance: Entrance,
    env: Mapping[str, str],
    *,
    sweep: bool,
    stdin: IO[bytes] | None = None,
    keep: Sequence[int] = (),
    before: Callable[[int], None] | None = None,
) -> "Supervised":
    """With `sweep`, what has left the process group is ended after a normal exit too.

    The program inherits the descriptors in `keep`. `before` is called in a thread with the
    supervisor's id, while that has started nothing.
    """
    lifeline, theirs = socket.socketpair()
    spawning = asyncio.create_task(asyncio.to_thread(_spawn, entrance, env, stdin, keep, theirs))
    try:
        shell = await asyncio.shield(spawning)
        if before:
            await asyncio.to_thread(before, shell.pid)
        lifeline.send(b"go\n")
    except BaseException as error:
        lifeline.close()
        with suppress(Exception):  # If there is a shell, it has started nothing. Collect it.
            shell = await spawning
            shell.kill()
            await asyncio.to_thread(shell.communicate)
        if isinstance(error, OSError | ValueError):
            raise NotStarted(f"The command could not be started: {error}") from error
        raise
    return Supervised(shell, lifeline, sweep)


def _spawn(
    entrance: Entrance,
    env: Mapping[str, str],
    stdin: IO[bytes] | None,
    keep: Sequence[int],
    lifeline: socket.socket,
) -> subprocess.Popen[bytes]:
    """Start the shell from a thread that has restricted itself, which the shell inherits.

    Restricting between fork and exec instead would copy the gateway's page tables each time.
    """
    started: Future[subprocess.Popen[bytes]] = Future()

    def start() -> None:
        try:
            entrance.restrict()
            shell = subprocess.Popen(
                ["/bin/sh", "-c", 'eval "$GATEHOUSE_SHELL"', secrets.token_hex(16), *entrance.argv],
                stdin=stdin or nothing,
                stdout=subprocess.PIPE,
                stderr=lifeline.fileno(),
                cwd=entrance.directory,
                env={**env, "GATEHOUSE_SHELL": _SCRIPT},  # As an argument it would fill `ps`.
                start_new_session=True,
                pass_fds=keep,
            )
        except Exception as error:
            started.set_exception(error)
        else:
            started.set_result(shell)

    with lifeline, open(os.devnull, "rb") as nothing:
        thread = threading.Thread(target=start, name="spawn")
        thread.start()
        thread.join()
    # The command could signal or trace a thread that shares its restrictions. So it is held
    # back until the kernel has let go of that thread, which is a moment after `join` returns.
    while os.path.exists(f"/proc/self/task/{thread.native_id}"):
        time.sleep(0)
    return started.result()


class Supervised:
    """A `Process` on this machine."""

    def __init__(
        self, shell: subprocess.Popen[bytes], lifeline: socket.socket, sweep: bool
    ) -> None:
        assert shell.stdout
        self._shell, self._output, self._lifeline = shell, shell.stdout, lifeline
        self.pid = shell.pid
        os.set_blocking(self._output.fileno(), False)
        self._lifeline.setblocking(False)
        self._loop = asyncio.get_running_loop()
        self._news = asyncio.Event()
        self._ahead = b""
        self._left = 32  # Pieces still read after the end; a daemon may keep the pipe filled.
        self._status = asyncio.create_task(self._watch(sweep))

    async def skip_past(self, mark: bytes) -> str | None:
        """Drop the output up to the mark. If it ends without one, return how it ends."""
        before = b""
        while piece := await self.read():
            before, found, self._ahead = (before[-_PIECE:] + piece).partition(mark)
            if found:
                return None
        return before[-300:].decode(errors="replace").strip() or f"exit {await self.wait()}"

    async def read(self) -> bytes:
        if self._ahead:
            piece, self._ahead = self._ahead, b""
            return piece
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

    @property
    def has_ended(self) -> bool:
        return self._status.done()

    async def end(self) -> None:
        """As `kill`, but what it has printed can still be read."""
        if not self._status.done():
            with suppress(OSError):
                self._lifeline.shutdown(socket.SHUT_WR)
            await asyncio.wait([self._status], timeout=_GRACE)
        if not self._status.done():  # The command has stopped the shell.
            self._kill_group()
            await asyncio.wait([self._status], timeout=_GRACE)

    async def kill(self) -> None:
        await self.end()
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
        report = b""
        with self._lifeline, suppress(OSError, TimeoutError):
            report = await self._loop.sock_recv(self._lifeline, 16)
            if report:
                self._lifeline.send(b"sweep\n" if sweep else b"group\n")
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
