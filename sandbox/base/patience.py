"""Looking at paths that another program's mount may keep waiting for ever."""

import os
import re
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")
SECONDS = 2
_stuck: dict[str, threading.Thread] = {}


def answer(subject: str, look: Callable[[], T]) -> T:
    """What `look` returns. Raises `TimeoutError`, at once while an earlier look still hangs."""
    if (earlier := _stuck.get(subject)) and earlier.is_alive():
        raise TimeoutError(subject)
    result: Future[T] = Future()

    def run() -> None:
        try:
            result.set_result(look())
        except Exception as error:
            result.set_exception(error)

    # Not an executor's thread, since Python waits for those when it exits.
    thread = threading.Thread(target=run, name="look", daemon=True)
    thread.start()
    if not wait([result], SECONDS).done:
        _stuck[subject] = thread
        raise TimeoutError(subject)
    return result.result()


class MountTable:
    """The mounts as they are now. Each is tried at most once, and only if it is asked about."""

    def __init__(self) -> None:
        table = Path("/proc/self/mountinfo").read_bytes()
        escaped = (line.split(b" ")[4] for line in table.split(b"\n") if line)
        self._points = {
            os.fsdecode(re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), point))
            for point in escaped
        }
        self._tried: dict[str, bool] = {}

    def is_stuck(self, path: str) -> bool:
        """Whether this real path is itself a mount whose server has gone or is silent."""
        if path in self._points and path not in self._tried:
            self._tried[path] = not _responds(path)
        return self._tried.get(path, False)


def _responds(mount_point: str) -> bool:
    try:
        answer(mount_point, lambda: os.stat(mount_point))
    except OSError:
        return False
    return True
