"""One sandbox that is built while a card is open, so that a yes need not wait for it.

Its shell knows no command. It is given one only with a spent grant, and only if a sandbox built
at that moment would be the same. If its input closes instead, it exits.
"""

import asyncio
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from io import FileIO

from approvals.actions import Action, Kind, Place
from approvals.grant import Grant
from core.errors import GatehouseError
from sandbox.base.backend import Launch, Process, Workspace
from sandbox.commands.script import STILL_SOUND, Script
from sandbox.local.backend import LocalBackend

BUILD_AFTER_SECONDS = 0.1  # Most decisions are over by then, and a card is on its way.
KEEP_SECONDS = 1  # From the decision to the launch.
_ANSWER_SECONDS = 1
#: Small enough for one write, and without the control characters that bash's `read` can lose.
_PASSES_UNCHANGED = re.compile(r"[^\0-\x08\x0b-\x1f\x7f]{1,1000}")

Launcher = Callable[[Sequence[str]], Launch]


class Spare:
    def __init__(
        self, backend: LocalBackend, action: Action, workspace: Workspace, launcher: Launcher
    ) -> None:
        self.backend, self.workspace, self.script = backend, workspace, Script()
        self._argv = self.script.waiting_argv(backend.bash)
        theirs, self._input = map(FileIO, os.pipe(), "rw")
        self._started = asyncio.create_task(self._start(action, launcher(self._argv), theirs))

    async def _start(
        self, action: Action, launch: Launch, stdin: FileIO
    ) -> tuple[Process, object] | None:
        # The launch proper meets the same fault, and reports it.
        with stdin, suppress(GatehouseError, OSError):
            return await self.backend.start_waiting(action, self.workspace, launch, stdin)
        return None

    async def run(self, grant: Grant, launcher: Launcher) -> Process | None:
        """The running command; or None, and then the shell has not been told it."""
        if not (started := await asyncio.shield(self._started)):
            return None
        process, built_from = started
        with suppress(GatehouseError, OSError, TimeoutError):
            self._input.write(b"\n")
            now = await self.backend.blueprint(grant.action, self.workspace, launcher(self._argv))
            async with asyncio.timeout(_ANSWER_SECONDS):
                sound = now == built_from and await process.read() == STILL_SOUND
            if sound:
                with self._input:
                    self._input.write(os.fsencode(grant.action.text) + b"\0")
                return process
        return None

    async def discard(self) -> None:
        self._input.close()
        if started := await self._started:
            await started[0].kill()


class Spares:
    """Holds at most one, however many cards are open. The first to wait gets it."""

    def __init__(self) -> None:
        self._held: Spare | None = None
        self._discarding: set[asyncio.Task[None]] = set()

    @contextmanager
    def during_wait(self, build: Callable[[], Spare | None]) -> Iterator[None]:
        loop, mine = asyncio.get_running_loop(), None

        def begin() -> None:
            nonlocal mine
            if not self._held:
                with suppress(OSError):
                    mine = self._held = build()

        timer = loop.call_later(BUILD_AFTER_SECONDS, begin)
        try:
            yield
        finally:
            timer.cancel()
            if mine:
                loop.call_later(KEEP_SECONDS, self._expire, mine)

    async def run(
        self, backend: object, grant: Grant, workspace: Workspace, launcher: Launcher
    ) -> tuple[Process, Script] | None:
        """Start the command in the spare, if that is possible."""
        spare, process = self._held, None
        ours = spare and spare.backend is backend and spare.workspace is workspace
        if not (spare and ours and suits(grant.action)):
            return None
        self._held = None
        try:
            process = await spare.run(grant, launcher)
        finally:
            if not process:
                self._discard(spare)
        return (process, spare.script) if process else None

    def drop(self) -> None:
        if self._held:
            self._discard(self._held)
        self._held = None

    async def close(self) -> None:
        self.drop()
        await asyncio.gather(*self._discarding)

    def _expire(self, spare: Spare) -> None:
        if spare is self._held:
            self.drop()

    def _discard(self, spare: Spare) -> None:
        task = asyncio.create_task(spare.discard())
        self._discarding.add(task)
        task.add_done_callback(self._discarding.discard)


def suits(action: Action) -> bool:
    return (
        action.kind is Kind.COMMAND
        and action.place is Place.SANDBOX
        and not action.arguments.get("background")
        and bool(_PASSES_UNCHANGED.fullmatch(action.text))
    )
