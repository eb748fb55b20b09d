"""What a harmless call costs: the installed hook command, from its shell's start to its exit."""

import argparse
import asyncio
import json
import statistics
import subprocess
import sys
import time

from bench.stage import temporary_world
from tests.support import clean_env


def milliseconds(command, call, env, samples):
    taken = []
    for _ in range(samples):
        began = time.monotonic()
        subprocess.run(command, shell=True, input=json.dumps(call).encode(), env=env, check=True)
        taken.append(1000 * (time.monotonic() - began))
    return statistics.median(taken), statistics.quantiles(taken, n=20)[-1]


async def main(samples):
    async with temporary_world("telegram") as world:
        await world.spawn()
        await world.cli("hook", "install", "claude")
        settings = json.loads((world.home.path.parent / ".claude/settings.json").read_text())
        hook = settings["hooks"]["PreToolUse"][0]["hooks"][0]["command"]
        print("| Call | Median, ms | 95th percentile, ms |\n|---|---|---|")
        for name, command, tool, fields in (
            ("Python starting, for scale", f"{sys.executable} -c pass", "", {}),
            ("`git status && npm test`", hook, "Bash", {"command": "git status && npm test"}),
            (
                "Writing 10 kB",
                hook,
                "Write",
                {"file_path": "a.py", "content": "x = 1234;\n" * 1000},
            ),
        ):
            call = {"hook_event_name": "PreToolUse", "cwd": str(world.workspace)}
            call |= {"tool_name": tool, "tool_input": fields}
            env = clean_env(world.home)
            median, high = await asyncio.to_thread(milliseconds, command, call, env, samples)
            print(f"| {name} | {median:.0f} | {high:.0f} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=60)
    asyncio.run(main(parser.parse_args().samples))
