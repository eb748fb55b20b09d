"""Imports the gateway once, and forks a fresh one for each line of its input.

Importing is most of a start, and holds no state, so this makes a kill cheap. Each gateway runs
the program's own entry point, with a clock that SIGUSR1 makes jump.
"""

import gc
import importlib
import itertools
import os
import signal
import sys
import time

from bench.chaos.sabotage import SABOTAGE
from gatehouse.cli import main

IMPORTED = (
    *("gatehouse.program", "gatehouse.commands.gateway", "gateway.foreground"),
    *("adapters.telegram", "adapters.discord", "adapters.slack"),
    *("agent.models.chat_completions", "openai.resources.chat", "httpcore2"),
    *("openai._vendor.httpx_aiohttp.transport", "anyio._core._sockets", "anyio._backends._asyncio"),
    *("gatehouse.startup", "tree_sitter", "tree_sitter_bash", "sandbox.network.gate"),
    *("sandbox.network.workspace_network", "sandbox.local.seccomp", "sandbox.local.landlock"),
)


def be_the_gateway():
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    real_time, jumps, offset = time.time, itertools.cycle((600, 0, -600, 0)), [0]
    signal.signal(signal.SIGUSR1, lambda *_: offset.__setitem__(0, next(jumps)))
    time.time = lambda: real_time() + offset[0]
    sys.argv[1:] = ["gateway", "run"]
    main()
    sys.exit()


if __name__ == "__main__":
    gc.disable()
    for name in IMPORTED:
        importlib.import_module(name)
    for name in sys.argv[1:]:
        SABOTAGE[name]()
    gc.freeze()
    signal.signal(signal.SIGUSR1, signal.SIG_IGN)
    while sys.stdin.readline():
        if not (pid := os.fork()):
            be_the_gateway()
        print(pid, flush=True)
        os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
        print("ended", flush=True)
        sys.stdin.readline()  # Until then its id stays taken, so no signal can reach a stranger.
        os.waitpid(pid, 0)
