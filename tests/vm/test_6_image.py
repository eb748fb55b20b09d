"""Our Dockerfile and compose file, on a base image that recipes/python.sh makes."""

import json
import re
import subprocess

from tests.support import ROOT
from tests.vm.servers import Bot

COMPOSE = "DOCKER_BUILDKIT=0 docker compose -f /opt/source/deploy/compose.yaml"
PORT = 9300
PINNED = "/srv/gatehouse/lib/python3.11/site-packages:/pinned:ro"
BASE = re.search(r"FROM (\S+)", (ROOT / "Dockerfile").read_text())[1]


async def build(guest):
    listed = ("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    files = subprocess.check_output(listed, cwd=ROOT)
    pack = ("tar", "-c", "--null", "--ignore-failed-read", "--files-from=-")
    source = subprocess.check_output(pack, cwd=ROOT, input=files)
    await guest.run("rm -rf /opt/source; mkdir /opt/source; tar -xC /opt/source", input=source)
    await guest.run(f"docker inspect {BASE} || docker import /srv/base-image.tar {BASE}")
    await guest.run(f"{COMPOSE} down --volumes && {COMPOSE} create")


async def has_the_network_only_by_a_card(bot):
    """Docker's defaults withhold the namespaces that the network gate needs."""
    await bot.sees("The network gate cannot be built")
    curl = f"curl -sS -o /dev/null http://127.0.0.1:{PORT}/ && echo reached $((6 * 7))"
    told = await bot.script(curl)
    assert "has no network" in told and "reached 42" not in told, told
    assert "reached 42" in await bot.tap(await bot.ask(curl, network=True))


async def test_the_image_builds_and_serves_as_the_compose_file_starts_it(guest, stopped):
    await build(guest)
    async with Bot(guest, PORT) as bot:
        # A container has a loopback of its own, so the stand-ins are reached on the guest's.
        changes = {"services": {"gatehouse": {"network_mode": "host", "volumes": [PINNED]}}}
        await guest.run("cat >/opt/source/guest.yaml", input=json.dumps(changes).encode())
        compose = f"{COMPOSE} -f /opt/source/guest.yaml"
        home = "$(docker volume inspect -f {{.Mountpoint}} gatehouse_data)/.gatehouse"
        await guest.run(
            f"cd {home}; umask 077; cat >config.yaml; "
            f"echo TELEGRAM_BOT_TOKEN={bot.chat.token} >.env; chown 10000:10000 config.yaml .env",
            input=bot.config(),
        )
        try:
            await guest.run(f"{compose} up --detach")
            card = await bot.card("echo $(id -u) $PWD")
            await guest.run(f"{compose} restart")
            assert "10000 /data/workspace" in await bot.tap(card)
            await bot.say("/status", "local, Landlock")
            await bot.cannot_read_the_token()
            await has_the_network_only_by_a_card(bot)
            await guest.until("docker ps --filter health=healthy | grep gatehouse")
            await guest.run("docker exec gatehouse gatehouse pairing list")
            # Under no-new-privileges, this engine gives root none of the container's capabilities.
            as_root = "docker exec -u root gatehouse gatehouse pairing list"
            assert "Run this as its owner" in await guest.run(as_root, status=1)
            assert await guest.run(f"find {home} ! -uid 10000") == ""
            await guest.run(f"{compose} stop")
            assert await guest.run("docker inspect -f {{.State.ExitCode}} gatehouse") == "0"
        finally:
            print(await guest.run(f"docker logs --tail 40 gatehouse; {compose} down --volumes"))
