"""Measures how much of a long task's input a provider's prompt cache would hold.

    python -m bench.cache [STEPS]

The model stand-in caches as the vendors document: Anthropic up to a request's marks, the others in
blocks of 128 tokens, and neither below 1,024 tokens. The figures are those that `/usage` shows.
"""

import asyncio
import sys

from bench.stage import temporary_world
from tests.agent.talking import turn
from tests.standins.model import Step
from tests.tool_support import put

TARGET = 0.9
APIS = ("anthropic_messages", "chat_completions", "codex_responses")


def step(number: int) -> Step:
    """Reading, searching and writing, and now and then a note in memory."""
    name = f"module{number}.py"
    if number % 10 == 9:
        return Step(calls=[("memory", {"action": "add", "content": f"Owns module {number}"})])
    calls = [
        ("read_file", {"path": name}),
        ("search_files", {"pattern": f"def job{number}_1"}),
        ("write_file", {"path": f"new_{name}", "content": source(number, 20)}),
    ]
    return Step(f"Step {number}.", [calls[number % 3]])


def source(number: int, functions: int) -> str:
    return "".join(f"def job{number}_{n}(x):\n    return x + {n}\n\n" for n in range(functions))


async def measure(api: str, steps: int) -> tuple[int, int, int]:
    """Requests, input tokens and cached tokens. Halfway, AGENTS.md changes and it restarts."""
    async with temporary_world("telegram", model={"api_mode": api}) as world:
        world.model.measure = world.model.thinks = True
        for number in range(steps):
            put(world.workspace / f"module{number}.py", source(number, 80))
        for part in (range(steps // 2), range(steps // 2, steps)):
            put(world.workspace / "AGENTS.md", f"Begin with module {part.start}.")
            world.model.script(*map(step, part), "Done.")
            await world.spawn()
            await turn(world, "Go through the modules.")
            await world.stop()
        if world.model.refused or len(world.model.requests) < steps + 2:
            sys.exit(f"The task did not finish: {world.model.refused}\n{world.output}")
        return world.query("SELECT sum(calls), sum(input_tokens), sum(cached_tokens) FROM usage")[0]


def main() -> None:
    steps, shares = int(sys.argv[1]) if sys.argv[1:] else 50, []
    for api in APIS:
        requests, tokens, cached = asyncio.run(measure(api, steps))
        shares.append(cached / tokens)
        print(f"{api}: {requests} requests, {tokens:,} tokens in, {shares[-1]:.1%} from the cache")
    if min(shares) < TARGET:
        sys.exit(f"The target is {TARGET:.0%}.")


if __name__ == "__main__":
    main()
