"""Worker processes, started when needed and ended when idle."""

import asyncio
import pickle
import sys
from asyncio.subprocess import PIPE, Process
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar, cast

from core.errors import GatehouseError
from sandbox.base.folders import INSTALLATION
from sandbox.checkpoints.entries import CheckpointError, Limits
from sandbox.checkpoints.worker import LENGTH_BYTES, framed

T = TypeVar("T")
MAX_WORKERS = 4
IDLE_SECONDS = 900
_START = (
    "import sys; sys.path.append(sys.argv[1]); "
    "from sandbox.checkpoints.worker import serve; serve()"
)


class Pool:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._turns = asyncio.Semaphore(MAX_WORKERS)
        self._idle: dict[Process, asyncio.TimerHandle] = {}
        self._all: set[Process] = set()

    async def call(self, limits: Limits, method: Callable[..., T], *arguments: object) -> T:
        """Run a method of `Engine`. Cancelling this kills the worker, which the store survives."""
        async with self._turns:
            try:
                worker = await self._take()
            except OSError as error:
                raise CheckpointError(f"Checkpoints could not start: {error}.") from error
            assert worker.stdin and worker.stdout
            try:
                worker.stdin.write(framed((self._folder, limits, method, arguments)))
                length = int.from_bytes(await worker.stdout.readexactly(LENGTH_BYTES))
                answer = _read(await worker.stdout.readexactly(length))
            except BaseException as error:
                self._end(worker)
                if isinstance(error, EOFError | OSError):
                    raise CheckpointError("The checkpoint process ended unexpectedly.") from error
                raise
            loop = asyncio.get_running_loop()
            self._idle[worker] = loop.call_later(IDLE_SECONDS, self._end, worker)
        if isinstance(answer, GatehouseError):
            raise answer
        return cast(T, answer)

    async def close(self) -> None:
        for worker in self._all:
            self._end(worker)
        await asyncio.gather(*(worker.wait() for worker in self._all))

    async def _take(self) -> Process:
        self._all = {worker for worker in self._all if worker.returncode is None}
        while self._idle:
            worker, timer = self._idle.popitem()
            timer.cancel()
            if worker in self._all:
                return worker
        worker = await asyncio.create_subprocess_exec(
            *(sys.executable, "-I", "-X", "utf8", "-c", _START, INSTALLATION),
            stdin=PIPE,
            stdout=PIPE,
            env={},
            cwd="/",
            start_new_session=True,  # Ctrl-C in a terminal is for the gateway.
        )
        self._all.add(worker)
        return worker

    def _end(self, worker: Process) -> None:
        if timer := self._idle.pop(worker, None):
            timer.cancel()
        with suppress(ProcessLookupError):
            worker.kill()


def _read(answer: bytes) -> object:
    """A worker runs the code that is on the disk now, which may be newer than the gateway's."""
    try:
        return pickle.loads(answer)
    except Exception as error:
        raise CheckpointError(
            "The checkpoint process gave an answer that cannot be read. "
            "If gatehouse was just upgraded, restart the gateway."
        ) from error
