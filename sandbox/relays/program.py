"""A relayed program's process, on the caller's own streams."""

import fcntl
import os
import signal
import subprocess
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from sandbox.relays.channel import readable

_PIPE_BYTES = 64 << 10


class Program:
    """Make it on the event loop: bubblewrap ends with the thread that started it."""

    def __init__(
        self,
        argv: Sequence[str],
        streams: Sequence[int],
        *,
        env: Mapping[str, str],
        keep: Sequence[int] = (),
        depth: int = 0,
    ) -> None:
        """`depth` is how many of bubblewrap's processes stand above the program."""
        stdin, stdout, stderr = streams
        self._depth = depth
        self._process = subprocess.Popen(
            argv,
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
            cwd="/",
            env=env,
            pass_fds=keep,
            start_new_session=True,
        )
        self.pid = self._process.pid

    async def wait(self) -> int:
        if self._process.returncode is None:
            watch = os.pidfd_open(self.pid)
            try:
                await readable(watch)
            finally:
                os.close(watch)
        status = self._process.wait()
        return status if status >= 0 else 128 - status

    def signal(self, number: int) -> None:
        """Until the program has started, the signal meets bubblewrap, and ends that."""
        pid = self.pid
        with suppress(OSError, IndexError):
            for _ in range(self._depth):
                pid = int(Path(f"/proc/{pid}/task/{pid}/children").read_text().split()[0])
            if self._process.returncode is None:
                # A keyboard's signals go to a whole group, so programs don't pass them on.
                keyboard = number in (signal.SIGINT, signal.SIGQUIT)
                os.kill(-os.getpgid(pid) if keyboard else pid, number)
            return
        self._process.send_signal(number)

    async def kill(self) -> None:
        if self._process.returncode is None:  # Until it is reaped, its id cannot be reused.
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, signal.SIGKILL)
            await self.wait()


async def start_held(
    start: Callable[[int], Program], words: Sequence[str], hold: Callable[[int], None]
) -> Program:
    """bubblewrap reads its arguments from a pipe, where `ps` cannot see them.

    It starts nothing before it has them, so `hold` can put it under its limits first.
    """
    data = b"".join(os.fsencode(word) + b"\0" for word in words)
    theirs, ours = os.pipe()
    with os.fdopen(ours, "wb") as pipe:
        try:
            if len(data) > _PIPE_BYTES:
                fcntl.fcntl(ours, fcntl.F_SETPIPE_SZ, len(data))
            program = start(theirs)
        finally:
            os.close(theirs)
        try:
            hold(program.pid)
            pipe.write(data)
        except BaseException:
            await program.kill()
            raise
    return program
