"""What comes of one grant, on its way to the audit log."""

import asyncio
import time
from collections.abc import Callable
from enum import StrEnum
from typing import NamedTuple


class Ending(StrEnum):
    EXITED = "exited"
    TIMED_OUT = "timed out"
    STOPPED = "stopped"
    NOT_STARTED = "failed to start"
    DONE = "done"  # This and the next are for what is no program, such as a write.
    FAILED = "failed"
    HANDED_OVER = "handed over"  # Whoever asked runs it, out of the gateway's sight.
    UNKNOWN = "unknown"


class Result(NamedTuple):
    ending: Ending
    status: int | None = None
    seconds: float | None = None


class Execution:
    """Put `with` around the work. Leaving the block ends it, unless it has ended or is detached."""

    def __init__(self, report: Callable[[Result], None] = lambda result: None) -> None:
        self.on_error = Ending.FAILED
        self._report = report
        self._began = time.monotonic()
        self._ended = self._detached = False

    def begin(self) -> None:
        """Count its time from now."""
        self._began = time.monotonic()

    def detach(self) -> None:
        """It may outlast the block, so the caller sees to `end`."""
        self._detached = True

    def end(self, ending: Ending, status: int | None = None) -> None:
        """Only the first call counts."""
        if not self._ended:
            self._ended = True
            seen = ending is not Ending.HANDED_OVER
            seconds = round(time.monotonic() - self._began, 3) if seen else None
            self._report(Result(ending, status, seconds))

    def __enter__(self) -> None:
        return

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if self._detached:
            return
        if isinstance(error, asyncio.CancelledError):
            self.end(Ending.STOPPED)
        else:
            self.end(self.on_error if error else Ending.DONE)
