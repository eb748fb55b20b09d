"""Looking at paths that another program's mount may keep waiting for ever."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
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
