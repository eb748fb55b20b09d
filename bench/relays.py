"""What a relay adds to a program's own time. Run as `python -m bench.relays`."""

import argparse
import asyncio
import os
import shutil
import statistics
import time
from pathlib import Path

from approvals.actions import Action, Caller, Kind, Surface
from approvals.grant import Grant
from bench.stage import temporary_world
from core.people import Chat, Conversation, Person, Role

#: `true` under another name, with a login and a server, so that it takes the longest way.
IDLE = {
    "program": "idle",
    "login": ["~/.aws"],
    "hosts": ["idle.test"],
    "verbs": [{"verb": "look", "does": "read", "examples": "idle look"}],
}
#: In turn, so that a busy moment affects both alike. Prints microseconds.
LOOP = """
for _ in $(seq {runs}); do
    a=${{EPOCHREALTIME/./}}; {real} {words} >/dev/null || exit
    b=${{EPOCHREALTIME/./}}; {name} {words} >/dev/null || exit
    echo $((b - a)) $((${{EPOCHREALTIME/./}} - b))
done
"""


async def measure(network: bool | str, runs: int) -> None:
    terminal = {"network": network, "relays": ["ps", "git", IDLE]}
    async with temporary_world("telegram", terminal=terminal) as world:
        home = world.home.path.parent
        for store in (".ssh", ".aws", ".gnupg", ".docker", ".config/gh"):
            (home / store).mkdir(parents=True)
        tools = world.workspace.with_name("tools")
        tools.mkdir()
        shutil.copy("/bin/true", tools / "idle")
        os.environ.update(HOME=str(home), PATH=f"{tools}:{os.defpath}")
        await world.start()
        backends, chat = world.gateway.backends, Conversation(Chat("telegram", "1"), "1")
        caller = Caller(Person("telegram", "1"), Role.OWNER, chat, Surface.CHAT, "turn")
        workspace = backends.workspace(chat, Role.OWNER)

        async def run(script: str) -> str:
            action = Action(Kind.COMMAND, "terminal", script, str(workspace.root))
            outcome = await backends.run(Grant(action, caller), workspace)
            assert outcome.status == 0, outcome.text
            return outcome.output

        await run("true")
        for name, words in (("idle", "look"), ("ps", "-p 1"), ("git", "version")):
            real = "/bin/true" if name == "idle" else Path("/usr/bin", name)
            lines = await run(LOOP.format(runs=runs, real=real, name=name, words=words))
            pairs = (map(int, line.split()) for line in lines.splitlines())
            report(f"{name} {words}", network, [(relayed - own) / 1000 for own, relayed in pairs])
        taken = []
        for _ in range(runs):  # A yardstick, by which to tell a busy machine from a slow relay.
            began = time.perf_counter()
            await run("true")
            taken.append((time.perf_counter() - began) * 1000)
        report("a whole command", network, taken)


def report(name: str, network: bool | str, taken: list[float]) -> None:
    median, p95 = statistics.median(taken), statistics.quantiles(taken, n=20)[-1]
    label = f"{name}, network: {network}"
    print(f"{label:32} {taken[0]:7.1f} {min(taken):7.1f} {median:7.1f} {p95:7.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100)
    runs = parser.parse_args().runs
    os.environ.clear()
    print(f"{'ms added':32} {'first':>7} {'least':>7} {'median':>7} {'p95':>7}")
    for network in (True, "ask"):
        asyncio.run(measure(network, runs))


if __name__ == "__main__":
    main()
