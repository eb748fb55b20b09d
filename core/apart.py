"""Calling a function in a process of its own.

A parser that is written in C keeps the interpreter's lock until it is done, so with a large input
a thread does not spare the event loop. Call and answer are pickles, on pipes that nobody else has.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from typing import TypeVar, cast

T = TypeVar("T")


def call(function: Callable[..., T], *arguments: object) -> T:
    """Blocks. Raises what the function raises, and `OSError` if the process fails."""
    child = subprocess.run(
        [sys.executable, "-P", "-m", __name__],
        input=pickle.dumps((function, arguments)),
        stdout=subprocess.PIPE,
        env={"PYTHONPATH": os.pathsep.join(filter(os.path.isabs, sys.path))},
        cwd="/",
        start_new_session=True,  # Ctrl-C in a terminal is for the gateway.
    )
    if child.returncode:
        raise ChildProcessError(f"its process ended with status {child.returncode}")
    try:
        answer = pickle.loads(child.stdout)
    except Exception as error:  # The child runs the code that is on the disk now.
        raise ChildProcessError(
            "its process gave an answer that cannot be read; after an upgrade, restart the gateway"
        ) from error
    if isinstance(answer, Exception):
        raise answer
    return cast(T, answer)


def _serve() -> None:
    function, arguments = pickle.load(sys.stdin.buffer)
    try:
        answer = function(*arguments)
    except Exception as error:
        answer = error
    pickle.dump(answer, sys.stdout.buffer)


if __name__ == "__main__":
    _serve()
