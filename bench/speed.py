"""gatehouse and the floor, one after the other, against loopback stand-ins and an instant model."""

import argparse
import asyncio
import statistics
import sys
import time

from bench.stage import CROWD, crowded_world, mebibytes
from tests.support import until


async def measure(floor, seconds):
    async with crowded_world() as (world, clock):
        began = time.monotonic()
        if floor:
            settings = world.chat.settings()
            program = [sys.executable, "-m", "bench.floor"]
            addresses = settings["token"], settings["base_url"], world.model.url
            await world.spawn(*addresses, program=program, wait=False)
        else:
            await world.spawn(wait=False)
        await clock.round_trip(world.owner)
        figures = {"Start to first reply, s": time.monotonic() - began}
        await asyncio.sleep(2)
        figures["Idle memory, MiB"] = mebibytes(world.process.pid)
        figures["Reply p50, ms"] = await clock.median_ms(world.owner)

        began = time.monotonic()
        replies = await asyncio.gather(*(chatter(world, clock, n, began + seconds) for n in CROWD))
        figures["Messages a second, 200 chats"] = sum(replies) / (time.monotonic() - began)
        figures["Peak memory, MiB"] = mebibytes(world.process.pid, "VmHWM")
        if not floor:
            figures["Tap to result in the chat, ms"] = await median_ms(lambda: tap(world, clock))
            figures["pairing list, ms"] = await median_ms(lambda: pairing_list(world))
        return figures


async def chatter(world, clock, number, deadline):
    replies = 0
    while time.monotonic() < deadline:
        await clock.round_trip(world.chat.user(number))
        replies += 1
    return replies


async def tap(world, clock):
    job, card = await world.ask()
    began, result = time.monotonic(), clock.next_reply(world.owner)
    await world.chat.press(world.owner, card, "once")
    await until(result.done)
    assert job.runs == 1
    return result.result() - began


async def pairing_list(world):
    began = time.monotonic()
    assert (await world.cli("pairing", "list")).returncode == 0
    return time.monotonic() - began


async def median_ms(timed):
    return 1000 * statistics.median([await timed() for _ in range(9)])


async def main(options):
    floor, ours = await measure(True, options.seconds), await measure(False, options.seconds)
    print("| Figure | Floor | gatehouse | Ratio |\n|---|---|---|---|")
    for name, value in ours.items():
        base, ratio = (
            (f"{floor[name]:.3g}", f"{value / floor[name]:.2f}") if name in floor else "  "
        )
        print(f"| {name} | {base} | {value:.3g} | {ratio} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=8, help="of load from 200 chats")
    asyncio.run(main(parser.parse_args()))
