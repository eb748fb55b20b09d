"""The agent's process as a transport for the SDK. It ends when the gateway does.

The SDK's own would signal only the direct child, and take a line of any length.
"""

import asyncio
import json
import os
from contextlib import AsyncExitStack, suppress
from typing import Any

from agent.acp.launch import Launch
from approvals.execution import Ending, Execution
from approvals.grant import Grant
from core import controls
from sandbox.backends import Backends
from sandbox.base.backend import LimitExceeded
from sandbox.base.passage import Passage

MAX_LINE_BYTES = 16 << 20
_KEPT_ERROR_BYTES = 4000


class Process:
    def __init__(self) -> None:
        self.ended = False
        self.fault = ""
        self.passage = Passage()
        self._run = Execution()
        self._errors = b""
        self._buffer = bytearray()
        self._cleanup = AsyncExitStack()

    @property
    def last_words(self) -> str:
        """The last whole lines on its standard error, unmasked."""
        cut = len(self._errors) == _KEPT_ERROR_BYTES
        return "\n".join(controls.plain(self._errors).strip().splitlines()[cut:][-5:])

    async def start(self, grant: Grant, launch: Launch, backends: Backends) -> None:
        loop, cleanup = asyncio.get_running_loop(), self._cleanup
        self.passage = await backends.passage(grant, launch.workspace)
        cleanup.callback(self.passage.leave, stopped=True)
        self._stderr, errors = os.pipe()
        os.set_blocking(self._stderr, False)
        cleanup.callback(os.close, errors)  # Held open, so that the reader never sees an end.
        cleanup.callback(os.close, self._stderr)
        loop.add_reader(self._stderr, self._drain)
        cleanup.callback(loop.remove_reader, self._stderr)

        theirs, ours = os.pipe()
        with os.fdopen(theirs, "rb") as stdin:
            protocol = asyncio.StreamReaderProtocol(asyncio.StreamReader())
            pipe, _ = await loop.connect_write_pipe(lambda: protocol, os.fdopen(ours, "wb"))
            self._stdin = asyncio.StreamWriter(pipe, protocol, None, loop)
            cleanup.callback(pipe.close)
            self._child = await launch.start(grant, backends, self.passage, stdin, errors)
        self._run = grant.run
        self._run.detach()
        cleanup.callback(self._run.end, Ending.STOPPED)
        cleanup.push_async_callback(self._child.kill)

    async def send(self, message: dict[str, Any]) -> None:
        self._stdin.write(json.dumps(message).encode() + b"\n")
        await self._stdin.drain()

    async def receive(self) -> dict[str, Any] | None:
        while (line := await self._line()) is not None:
            with suppress(ValueError, RecursionError):  # Some agents print a banner.
                if isinstance(message := json.loads(line), dict):
                    return message
        self.ended = True
        self._drain()
        return None

    async def close(self) -> None:
        self.ended = True
        await self._cleanup.aclose()

    async def _line(self) -> bytearray | None:
        searched = 0
        await asyncio.sleep(0)  # A flood must not starve other conversations.
        while (end := self._buffer.find(b"\n", searched)) < 0:
            if (searched := len(self._buffer)) > MAX_LINE_BYTES:
                self.fault = f"The agent sent a message of over {MAX_LINE_BYTES >> 20} MiB."
                return None
            if not (piece := await self._child.read()):
                try:
                    self._run.end(Ending.EXITED, await self._child.wait())
                except LimitExceeded as exceeded:
                    self._run.end(Ending.EXITED, exceeded.status)
                    self.fault = f"The agent used too much. {exceeded}"
                return None
            self._buffer += piece
        line = self._buffer[:end]
        del self._buffer[: end + 1]
        return line

    def _drain(self) -> None:
        with suppress(OSError):
            self._errors = (self._errors + os.read(self._stderr, 65536))[-_KEPT_ERROR_BYTES:]
