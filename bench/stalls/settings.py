"""Settings files at their limits, edited while the gateway runs."""

import asyncio

from approvals.classifier.rules.configured import MAX_RULES
from bench.stalls.rig import case, running
from core.config.documents import MAX_FILE_BYTES, MAX_VALUES
from core.config.source import SETTLE_SECONDS
from core.textfiles import write_atomically


def rule(number):
    return {
        "key": f"rule {number}",
        "why": "changes the live site",
        "program": f"shipit{number}",
        "subcommand": ["deploy prod*"],
        "catches": [f"sudo shipit{number} deploy production"],
        "spares": [f"shipit{number} deploy staging"],
    }


@case
async def reloads(results):
    async with running(results) as rig:
        world = rig.world
        usual, many = world.home.config.read_bytes(), range(MAX_VALUES - 1000)

        async def taken_up(name):
            async with rig.measuring(name):
                await rig.tool("terminal", "exit", command="rm -r nothing")
                await asyncio.sleep(SETTLE_SECONDS)
                assert "not reloaded" not in world.output, world.output[-1000:]

        def edit(more):
            write_atomically(world.home.config, usual + more.encode())

        edit("# A comment.\n" * ((MAX_FILE_BYTES - len(usual)) // 13))
        await taken_up("comments")
        edit("command_allowlist:\n" + "".join(f"- make target{n}\n" for n in many))
        await taken_up("an allowlist")
        world.configure(approvals={"rules": list(map(rule, range(MAX_RULES)))})
        await taken_up("rules")
        world.configure(approvals={"rules": []})
        world.configure(gateway={"allowed_users": [f"telegram:{10**6 + n}" for n in many]})
        await taken_up("people")
        edit("")
        lines = (f"SERVICE{n:05}_KEY={n:032x}\n" for n in range(MAX_FILE_BYTES // 50))
        write_atomically(world.home.env, "".join(lines).encode())
        await taken_up("secrets in .env")
