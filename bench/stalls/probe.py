"""The gateway, with a finer watch on its event loop. Each stall is a line in the file named."""

import asyncio
import gc
import json
import sys
import threading
import time
import traceback
from collections import Counter
from pathlib import Path

from gatehouse.cli import main

ROOT = f"{Path(__file__).parents[2]}/"
TICK_SECONDS = 0.005
SAMPLE_SECONDS = 0.02


class Probe:
    def __init__(self, file):
        self._file = file
        self._beat = time.monotonic()
        self._seen = Counter()  # CPU seconds in this stall, by where a thread was found.
        self._collecting = 0

    async def watch(self):
        threading.Thread(target=self._sample, daemon=True).start()
        gc.callbacks.append(self._note_collection)
        while True:
            self._beat, self._seen = time.monotonic(), Counter()
            process, loop = time.process_time(), time.thread_time()
            await asyncio.sleep(TICK_SECONDS)
            if (clock := time.monotonic() - self._beat) > 2 * TICK_SECONDS:
                stall = {
                    "began": self._beat,
                    "clock": clock,
                    "process": min(clock, time.process_time() - process),
                    "loop": time.thread_time() - loop,
                    "places": [
                        f"{1000 * seconds:.0f} ms, {place}"
                        for place, seconds in self._seen.copy().most_common(3)
                    ],
                }
                print(json.dumps(stall), file=self._file, flush=True)

    def _sample(self):
        """After a long C call this thread is next to run, and finds the caller still there."""
        used = {}
        while True:
            seen = self._seen
            time.sleep(SAMPLE_SECONDS)
            frames = sys._current_frames()
            for thread in threading.enumerate():
                before, used[thread] = used.get(thread, 0), _cpu_seconds(thread)
                if (spent := used[thread] - before) > 0.001 and thread.ident in frames:
                    name = "loop" if thread is threading.main_thread() else "thread"
                    seen[f"{name}: {_place(frames[thread.ident])}"] += spent

    def _note_collection(self, phase, _):
        if phase == "start":
            self._collecting = time.thread_time()
        else:
            self._seen["garbage collection"] += time.thread_time() - self._collecting


def _cpu_seconds(thread):
    """By Linux's number for its clock. Asking pthreads for it can crash if the thread has ended."""
    try:
        return time.clock_gettime(~thread.native_id << 3 | 6)
    except (OSError, TypeError):  # It has ended, or not yet begun.
        return 0


def _place(frame):
    """The innermost frame, and the project's own that led there."""
    stack = [(each.f_code.co_filename, line) for each, line in traceback.walk_stack(frame)]
    stack = [each for each in stack if each[0] != __file__] or stack
    own = [each for each in stack[1:] if each[0].startswith(ROOT) and "/.venv/" not in each[0]]
    return " < ".join(
        f"{'/'.join(file.split('/')[-2:])}:{line}" for file, line in [stack[0], *own[:5]]
    )


if __name__ == "__main__":
    from gateway.runtime.stalls import Stalls

    with open(sys.argv[1], "w") as output:
        Stalls.keep_measuring = Probe(output).watch
        sys.argv[1:] = ["gateway", "run"]
        main()
