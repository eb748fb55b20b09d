"""Which signals stop a gateway, and what its commands inherit."""

import asyncio
import signal
from collections.abc import Callable
from types import FrameType

_STOPPING = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
#: `nohup` and a script's `&` start a program with these ignored.
_MAY_BE_IGNORED = (signal.SIGHUP, signal.SIGQUIT)


def on_stop(stop: Callable[[], object]) -> None:
    """A process has one handler for each signal, so call this once."""
    for number in _MAY_BE_IGNORED:
        if signal.getsignal(number) is signal.SIG_IGN:
            signal.signal(number, _disregard)
    for number in stopping():
        asyncio.get_running_loop().add_signal_handler(number, stop)


def stopping() -> list[signal.Signals]:
    return [number for number in _STOPPING if signal.getsignal(number) is not _disregard]


def ignore_again() -> None:
    """For the program that takes this process over at a restart."""
    for number in _MAY_BE_IGNORED:
        if signal.getsignal(number) is _disregard:
            signal.signal(number, signal.SIG_IGN)


def _disregard(number: int, frame: FrameType | None) -> None:
    """A command would inherit SIG_IGN, and could not undo it. A handler is not inherited."""
