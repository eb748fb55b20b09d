"""What one unasked command costs with everything on, beside bare bash.

It is timed from the model's answer to the next request's arrival. So it includes the gate, the
checkpoints, the network gate, the relays, the sandbox, the audit log and the history.
"""

import asyncio
import signal
import statistics
import subprocess
import time
from itertools import pairwise

from bench.stage import temporary_world
from core.config.relays import NEW_HOME
from tests.standins.model import run

STEPS, FILES = 40, 100
#: Each differs from the last, or the agent would take it for a loop.
COMMANDS = {"Changes nothing": "echo {}", "Writes one file": "echo {} > note"}


def bare_ms(command, folder):
    began = time.monotonic()
    subprocess.run(["bash", "-c", command], cwd=folder, check=True, capture_output=True)
    return 1000 * (time.monotonic() - began)


async def gated_ms(world, command):
    times = []

    def answer(_body):
        times.append(time.monotonic())
        return run(command.format(len(times))) if len(times) <= STEPS else f"done: {command}"

    world.model.answer = answer
    await world.chat.say(world.owner, "go")
    await world.chat.sees(world.owner, f"done: {command}")
    assert "exit 0" in world.model.requests[-1]["messages"][-1]["content"]
    return [1000 * (later - earlier) for earlier, later in pairwise(times)]


async def main():
    everything = {
        "checkpoints": {"enabled": True},
        "terminal": {"network": "ask", "relays": list(NEW_HOME), "sandbox": "required"},
    }
    async with temporary_world("telegram", **everything) as world:
        for number in range(FILES):
            (world.workspace / f"file{number}").write_text("x" * 1000)
        await asyncio.sleep(3)  # A file that is this new is read again at each checkpoint.
        await world.spawn()
        print("| Command | Bare bash, ms | In gatehouse | More | First of a turn |")
        print("|---|---|---|---|---|")
        for name, command in COMMANDS.items():
            first, *rest = await gated_ms(world, command)
            bare = [bare_ms(command.format(n), world.workspace) for n in range(STEPS)]
            floor, ours = statistics.median(bare), statistics.median(rest)
            print(f"| {name} | {floor:.1f} | {ours:.1f} | {ours - floor:.1f} | {first:.0f} |")
        await world.kill(signal.SIGTERM)


if __name__ == "__main__":
    asyncio.run(main())
