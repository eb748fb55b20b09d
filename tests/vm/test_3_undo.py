"""Mistakes that raise no card are undone from the chat, under the hardened units."""

import io
import tarfile

from tests.checkpoints.mistakes import MISTAKES, PROJECT
from tests.vm.servers import UNIT

LISTING = "find . -printf '%M %u %p %l\\n' | sort; find . -type f -exec sha256sum {} + | sort"


def packed(files):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(text.encode())
            tar.addfile(member, io.BytesIO(text.encode()))
    return archive.getvalue()


async def test_each_of_six_mistakes_is_undone_with_the_button_also_after_a_restart(servers):
    await servers.install(sudo=False)

    async def scenario(server, restarts):
        async def tree():
            return await server.quietly(f"cd gatehouse-workspace; {LISTING}")

        await server.quietly("mkdir -p gatehouse-workspace; tar -xC $_", input=packed(PROJECT))
        made = []
        for mistake, closing in MISTAKES.items():
            before = await tree()
            made.append((await server.say(mistake, closing), before))
            assert await tree() != before
        if restarts:
            await server.systemctl(f"restart {UNIT}")
        for line, before in reversed(made):
            card = await server.press(line, "undo", "Roll this back?")
            await server.press(card, "once", "Rolled back")
            assert await tree() == before

    await servers.each(scenario, (True, False))
