"""What the network gate costs, beside an open network and Anthropic's sandbox-runtime.

Needs root. Two real gateways and the server stand in network namespaces of their own. Each
figure is taken from all in turn, so that a busy moment affects all alike.
"""

import argparse
import asyncio
import os
import shlex
import shutil
import statistics
import sys
import tempfile
import time
from contextlib import AsyncExitStack
from pathlib import Path

from bench.network_server import PLAIN, SECURE
from bench.stage import Stopwatch, mebibytes, temporary_world
from tests.network.lab import authority, isolated
from tests.support import ROOT, until

HOST, SECRETS_HOST = "shop.test", "api.shop.test"
URLS = {
    "HTTP": f"http://{HOST}:{PLAIN}",
    "TLS": f"https://{HOST}:{SECURE}",
    "TLS to a secret's host": f"https://{SECRETS_HOST}:{SECURE}",
}
AT_ONCE = 500
#: Each asks for far more than it reads, so that every buffer on the way fills.
HOLD = f"""
import os, socket, time
held = [socket.create_connection(("{HOST}", {PLAIN})) for _ in range({AT_ONCE})]
for each in held: each.sendall(b"GET /1000000000 HTTP/1.1\\r\\nHost: {HOST}\\r\\n\\r\\n")
assert all(each.recv(1) for each in held)
time.sleep(3)
open("holding", "w").close()
while os.path.exists("holding"): time.sleep(0.1)
"""


class Gateway:
    def __init__(self, world):
        self.world, self.folder, self.clock = world, world.workspace, Stopwatch(world.chat)

    async def run(self, command):
        """Seconds from the message to the reply."""
        (self.folder / "job").write_text(command)
        seconds = await self.clock.round_trip(self.world.owner, "\nrun: sh job")
        reply = next(each for each in reversed(self.clock) if each.text.startswith("result"))
        assert "exit 0" in reply.text, reply.text
        return seconds


class Runtime:
    def __init__(self, process, folder):
        self._process, self.folder = process, folder

    async def run(self, command):
        """Seconds for the command alone: there is no chat or model here."""
        began = time.monotonic()
        self._process.stdin.write(f"{command}\n".encode())
        assert await self._process.stdout.readline() == b"0\n", f"failed: {command}"
        return time.monotonic() - began


async def start_runtime(stack, prefix, folder):
    process = await asyncio.create_subprocess_exec(
        *(shutil.which("node"), ROOT / "bench/network_runtime.mjs", prefix, HOST, SECRETS_HOST),
        cwd=folder,
        env={"HOME": str(folder), "PATH": os.defpath},
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
    )
    stack.push_async_callback(process.communicate, b"")
    stack.callback(process.stdin.close)
    runtime = Runtime(process, folder)
    await runtime.run("true")
    return runtime


async def start_gateway(stack, **terminal):
    world = await stack.enter_async_context(temporary_world("telegram", terminal=terminal))
    await world.spawn(BENCH_TOKEN="a-made-up-secret")
    gateway = Gateway(world)
    await gateway.run("true")
    return gateway


async def command_ms(way):
    return 1000 * await way.run("true")


async def curl(way, url, figure):
    await way.run(f"curl -fsS -o /dev/null -w '%{{{figure}}}\\n' '{url}' > figures")
    return [float(line) for line in (way.folder / "figures").read_text().split()]


async def first_connection_ms(way, url):
    """A command's first one to a host waits for its verdict to be on disk."""
    return 1000 * (await curl(way, f"{url}/0", "time_total"))[0]


async def connection_ms(way, url):
    return 1000 * statistics.median(await curl(way, f"{url}/0?[1-50]", "time_total"))


async def megabytes_a_second(way, url):
    return (await curl(way, f"{url}/500000000", "speed_download"))[0] / 1e6


async def reply_ms(gateway, url=None):
    """Of another chat, while the owner's command downloads."""
    if not url:
        return await gateway.clock.median_ms(gateway.world.user, 20)
    (going := gateway.folder / "going").unlink(missing_ok=True)
    fetch = f"curl -fsS -o /dev/null {url}/1000000000000"
    download = asyncio.create_task(
        gateway.run(f"{fetch} & : > going; while [ -e going ]; do sleep .2; done; kill $!")
    )
    await until(going.exists)
    median = await reply_ms(gateway)
    going.unlink()
    await download
    return median


async def held_mebibytes(gateway):
    pid, holding = gateway.world.process.pid, gateway.folder / "holding"
    before = mebibytes(pid)
    holder = asyncio.create_task(gateway.run(f"/usr/bin/python3 -c {shlex.quote(HOLD)}"))
    await until(lambda: holding.exists() or (holder.done() and holder.result()))
    grown = mebibytes(pid) - before
    holding.unlink()
    await holder
    return grown


async def row(name, ways, rounds, measure, *arguments):
    samples = [[await measure(way, *arguments) for way in ways] for _ in range(rounds)]
    medians = (f"{statistics.median(each):.4g}" for each in zip(*samples, strict=True))
    print(f"| {name} | {' | '.join(medians)} |", flush=True)


async def measure(lab, folder, options):
    async with lab.serving(), AsyncExitStack() as stack:
        issued = authority().issue_cert(HOST, SECRETS_HOST)
        issued.private_key_and_cert_chain_pem.write_to_path(pem := folder / "server.pem")
        lab.start(sys.executable, "-m", "bench.network_server", pem, cwd=ROOT)
        gateways = [
            await start_gateway(stack, network=True),
            await start_gateway(
                stack,
                network="ask",
                allowed_hosts=["*.test:*"],
                secrets={"BENCH_TOKEN": {"hosts": [f"{SECRETS_HOST}:*"]}},
            ),
        ]
        ways = [
            *gateways,
            *([await start_runtime(stack, options.srt, folder)] if options.srt else []),
        ]
        names = ["Figure", "Open network", "Gate", "sandbox-runtime"][: len(ways) + 1]
        print(f"| {' | '.join(names)} |\n{'|---' * len(names)}|")
        rounds = options.rounds
        await row("A command, ms", ways, 8 * rounds, command_ms)
        await row(
            "Its first connection, TLS, ms", ways, 4 * rounds, first_connection_ms, URLS["TLS"]
        )
        for kind, url in URLS.items():
            await row(f"A further connection, {kind}, ms", ways, rounds, connection_ms, url)
        for kind, url in URLS.items():
            await row(f"A download, {kind}, MB/s", ways, rounds, megabytes_a_second, url)
        await row("Another chat's reply, ms", gateways, rounds, reply_ms)
        for kind, url in URLS.items():
            await row(f"The same during a download, {kind}", gateways, rounds, reply_ms, url)
        await row(f"Growth with {AT_ONCE} stalled downloads, MiB", gateways, 1, held_mebibytes)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--srt", type=os.path.abspath, help="where npm installed sandbox-runtime")
    options = parser.parse_args()
    if os.geteuid():
        parser.error("it needs root, to make network namespaces")
    with tempfile.TemporaryDirectory() as folder, isolated(Path(folder)) as lab:
        asyncio.run(measure(lab, Path(folder), options))


if __name__ == "__main__":
    main()
