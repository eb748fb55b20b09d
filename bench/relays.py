"""What a relay adds to a program's own time. Run as `python -m bench.relays`."""

import argparse
import asyncio
import os
import shutil
import statistics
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
    "verbs": [{"does": "read", "examples": "idle"}],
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
        for name, words in (("idle", ""), ("ps", "-p 1"), ("git", "version")):
            real = "/bin/true" if name == "idle" else Path("/usr/bin", name)
            script = LOOP.format(runs=runs, real=real, name=name, words=words)
            action = Action(Kind.COMMAND, "terminal", script, str(workspace.root))
            outcome = await backends.run(Grant(action, caller), workspace)
            assert outcome.status == 0, outcome.text
            pairs = (map(int, line.split()) for line in outcome.output.splitlines())
            added = [(relayed - own) / 1000 for own, relayed in pairs]
            median, p95 = statistics.median(added), statistics.quantiles(added, n=20)[-1]
            label = f"{name} {words}, network: {network}"
            print(f"{label:32} {added[0]:7.1f} {min(added):7.1f} {median:7.1f} {p95:7.1f}")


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
