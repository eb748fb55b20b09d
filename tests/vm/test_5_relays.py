"""Docker, systemd and ps through relays, for an ordinary user under a real unit."""

import pytest

from core.config.relays import NEW_HOME

COMPOSE = "services: {web: {image: 'busybox:local', command: sleep 9999, network_mode: none}}"


@pytest.fixture(scope="module")
async def server(guest, servers):
    """The one whose user may use Docker, with a container that has said something."""
    await servers.install()
    await guest.run("docker import /opt/busybox.tar busybox:local")
    talker = "busybox:local sh -c 'echo from the container; exec sleep 9999'"
    await guest.run(f"docker run -d --name talker --network none {talker}")
    async with servers.system.configured(relays=NEW_HOME):
        yield servers.system
    await guest.run("docker rm -f talker")


async def test_ordinary_looks_raise_no_card(server):
    assert "dockerd" in await server.run("ps aux | awk '{print $11}' | grep dockerd")
    assert "systemd" in await server.run("ps -p 1 -o comm=; du -s .")
    assert "from the container" in await server.run("docker logs talker")
    assert "SERVICE" in await server.run(f'echo "{COMPOSE}" >compose.yaml; docker compose ps')
    assert "ACTIVE" in await server.run("systemctl is-active docker | tr a-z A-Z")
    assert "exit 0" in await server.run("journalctl -n 3")
    assert "Cannot connect" in await server.script("/usr/bin/docker ps")


async def test_a_write_to_docker_asks_and_only_a_yes_does_it(guest, server):
    async def is_paused():
        return await guest.run("docker inspect -f '{{.State.Paused}}' talker") == "true"

    told = await server.tap(await server.ask("docker pause talker; echo went on"), "deny")
    assert "went on" in told and not await is_paused()
    card = await server.ask("name=talker; docker pause $name")
    assert "docker pause talker" in card.text
    assert "exit 0" in await server.tap(card) and await is_paused()


async def test_a_write_to_systemd_asks(servers, server):
    plain, unit = servers.user, ".config/systemd/user/marker.service"
    await plain.quietly(
        f"printf '[Service]\\nType=oneshot\\nExecStart=touch %%h/marker\\n' >{unit}"
    )
    async with plain.configured(relays=NEW_HOME):
        assert "active" in await plain.run("systemctl --user is-active gatehouse-gateway")
        card = await plain.ask("systemctl --user start marker")
        await plain.quietly("test ! -e marker")
        assert "exit 0" in await plain.tap(card)
        await plain.quietly("test -e marker")
