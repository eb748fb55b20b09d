"""The manual's walk-through for a server works as it is written."""

from core.config.relays import NEW_HOME
from tests.vm.guest import PATIENCE
from tests.walkthroughs.reader import Reader

#: Fails the first time that it is started.
SHOP = "test -e /once && exec sleep 9999; touch /once; echo lost the database connection; exit 1"


async def test_a_container_is_brought_back_and_watched(guest, servers):
    server = servers.system
    await server.set_up()
    await guest.run("docker import /opt/busybox.tar busybox:local")
    await guest.run(f"docker run --name shop --network none busybox:local sh -c '{SHOP}'", status=1)

    async def shell(script):
        return await server.shell(f"set -e\n{script}")

    slowly = {"--system --no-sudo": f"--system --no-sudo --wait {PATIENCE}"}
    reader = Reader(server.chat, server.model, shell, {"You": server.owner}, slowly)
    reader.patience = PATIENCE
    async with server.configured(relays=NEW_HOME):
        await reader.follow("docs/walkthrough-server.md")
    server.sudo = False

    assert await guest.run("docker inspect -f '{{.State.Running}}' shop") == "true"
    assert "0 8 * * *" in reader.printed and "docker start shop" in reader.printed
    await guest.run("docker rm -f shop")
