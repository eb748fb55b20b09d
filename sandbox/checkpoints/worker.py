"""The engine in a process of its own, so that a scan never competes with the event loop.

Requests and answers are pickles, on pipes that only the gateway holds.
"""

import pickle
import signal
import sys
import traceback

from core.errors import GatehouseError
from sandbox.checkpoints.engine import Engine
from sandbox.checkpoints.entries import CheckpointError

LENGTH_BYTES = 8


def framed(value: object) -> bytes:
    data = pickle.dumps(value)
    return len(data).to_bytes(LENGTH_BYTES) + data


def serve() -> None:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # If the gateway has gone, go quietly.
    engine = None
    while length := sys.stdin.buffer.read(LENGTH_BYTES):
        folder, limits, method, arguments = pickle.loads(
            sys.stdin.buffer.read(int.from_bytes(length))
        )
        engine = engine or Engine(folder, limits)
        engine.limits = limits
        try:
            answer = method(engine, *arguments)
        except GatehouseError as error:
            answer = error
        except Exception as error:
            answer = CheckpointError(f"Checkpoints failed: {error!r}. The log has the details.")
            answer.add_note(traceback.format_exc())
        sys.stdout.buffer.write(framed(answer))
        sys.stdout.buffer.flush()
