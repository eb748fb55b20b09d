"""A command from its start to its outcome, on any backend."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from approvals.execution import Ending, Execution
from sandbox.base.backend import LimitExceeded, Process
from sandbox.base.passage import Passage
from sandbox.commands.output import Output
from sandbox.commands.script import Script

#: Past this much, output is read no faster than the rate below, which makes its writer wait.
FULL_SPEED_BYTES = 8 << 20
BYTES_PER_SECOND = 32 << 20


@dataclass(frozen=True)
class Outcome:
    status: int | None  # None if it was ended for taking too long.
    output: str  # Masked and capped.
    note: str = ""  # For the model: what the sandbox or the working directory had to do with it.
    limit: str = ""  # For the model and the person: which limit on resources it met.

    @property
    def timed_out(self) -> bool:
        return self.status is None

    @property
    def text(self) -> str:
        head = "timed out and was stopped" if self.timed_out else f"exit {self.status}"
        notes = (f"[{note}]" for note in (self.limit, self.note) if note)
        parts = (head, self.output.rstrip("\n"), *notes)
        return "\n".join(filter(None, parts))


class Running:
    """Read from the moment it exists, so that it is cleaned up even if nobody waits for it."""

    def __init__(
        self,
        process: Process,
        script: Script,
        output: Output,
        timeout: float | None,
        conclude: Callable[[int | None, str], str],
        passage: Passage,
    ) -> None:
        self.output, self.passage = output, passage
        self._limit, self._stopped = "", False
        self._process, self._script, self._conclude = process, script, conclude
        self._reading = asyncio.create_task(self._read())
        self.ended = asyncio.create_task(self._end(timeout))

    def text(self) -> str:
        """Its output so far, and what the network gate has to say."""
        notes = self.passage.notes
        return self.output.text().rstrip("\n") + f"\n[{notes}]" if notes else self.output.text()

    async def outcome(self) -> Outcome:
        """Cancelling this stops the command."""
        try:
            return await asyncio.shield(self.ended)
        except asyncio.CancelledError:
            await self.stop()
            raise

    def report_to(self, run: Execution) -> None:
        """End `run` when this ends, whether or not anybody still waits for it."""

        def report(ended: asyncio.Task[Outcome]) -> None:
            if ended.cancelled() or ended.exception():  # Such as a lost link to its backend.
                run.end(Ending.UNKNOWN)
            elif (status := ended.result().status) is not None:
                run.end(Ending.EXITED, status)
            else:
                run.end(Ending.STOPPED if self._stopped else Ending.TIMED_OUT)

        run.detach()
        self.ended.add_done_callback(report)

    async def stop(self) -> None:
        self._stopped |= not self._reading.done()
        self._reading.cancel()
        await asyncio.wait([self.ended])

    async def _read(self) -> int:
        while piece := await self._process.read():
            self.output.add(self._script.strip(piece))
            flooding = self.output.size > FULL_SPEED_BYTES
            await asyncio.sleep(len(piece) / BYTES_PER_SECOND if flooding else 0)
        self.output.add(self._script.strip(b""))
        try:
            status = await self._process.wait()
        except LimitExceeded as exceeded:
            self._limit = str(exceeded)
            return exceeded.status
        await self.passage.settle()
        return status

    async def _end(self, timeout: float | None) -> Outcome:
        try:
            with suppress(TimeoutError):
                async with self.passage.clock.limit(timeout):
                    await asyncio.wait([self._reading])
        finally:
            self._reading.cancel()
            await asyncio.wait([self._reading])
            try:
                await self._process.kill()
            finally:
                self.passage.leave(stopped=self._reading.cancelled() or bool(self._limit))
        status = None if self._reading.cancelled() else self._reading.result()
        text = self.output.text()
        note = " ".join(filter(None, (self.passage.notes, self._conclude(status, text))))
        return Outcome(status, text, note, self._limit)
