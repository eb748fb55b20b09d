"""What the sandbox adds to a command. Run as `python -m bench.sandbox`."""

import argparse
import asyncio
import os
import statistics
import tempfile
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from unittest import mock

from approvals.actions import Action, Kind
from approvals.grant import Grant
from core.config.source import ConfigSource
from core.home import Home
from core.people import Chat, Conversation, Role
from sandbox.backends import Backends
from sandbox.local import confinement

Step = Callable[[], Awaitable[None]]


async def bare() -> None:
    await (await asyncio.create_subprocess_exec("bash", "--norc", "-c", "true")).wait()


async def through_machine(folder: Path, sandbox: str) -> tuple[str, Step]:
    home = Home(Path(tempfile.mkdtemp(dir=folder)))
    home.config.write_text(f"terminal: {{sandbox: '{sandbox}'}}\n")
    backends = Backends(ConfigSource(home))
    await backends.start()
    workspace = backends.workspace(Conversation(Chat("terminal", "me"), "me"), Role.OWNER)

    async def step() -> None:
        site = backends.site(workspace)
        action = Action(Kind.COMMAND, "terminal", "true", site.directory, site.place)
        outcome = await backends.run(Grant(action), workspace)
        assert outcome.status == 0, outcome.text

    return backends.description, step


async def measure(folder: Path, runs: int) -> None:
    steps: dict[str, Step] = {"bash alone": bare}
    steps.update([await through_machine(folder, "off"), await through_machine(folder, "auto")])
    with mock.patch.object(confinement, "_try_bubblewrap", return_value="Not tried."):
        steps.update([await through_machine(folder, "auto")])
    times: dict[str, list[float]] = {name: [] for name in steps}
    for _ in range(runs):  # In turn, so that a busy moment affects all alike.
        for name, step in steps.items():
            start = time.perf_counter()
            await step()
            times[name].append((time.perf_counter() - start) * 1000)
    print(f"{'ms':20} {'median':>7} {'p95':>7} {'over no sandbox':>16}")
    base = statistics.median(times["local, no sandbox"])
    for name, sample in times.items():
        median, p95 = statistics.median(sample), statistics.quantiles(sample, n=20)[-1]
        print(f"{name:20} {median:7.1f} {p95:7.1f} {median - base:+16.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--megabytes", type=int, default=60, help="to hold, as a gateway does")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        os.environ.clear()
        os.environ.update(HOME=folder, PATH=os.defpath)
        for store in (".ssh", ".aws", ".gnupg", ".docker", ".config/gh"):
            Path(folder, store).mkdir(parents=True)
        ballast = b"x" * (options.megabytes << 20)
        asyncio.run(measure(Path(folder), options.runs))
        del ballast


if __name__ == "__main__":
    main()
