"""A gateway under systemd, from its installation through every way in which it can stop."""

import pytest

from tests.vm.servers import GOES_FOR_THE_TOKEN, UNIT, Server


@pytest.fixture(autouse=True)
async def installed(servers):
    await servers.install()


async def open_card(server):
    await server.run("rm -f runs")
    card = await server.card("echo ran >> runs && wc -l runs")
    # A card whose arrival was never recorded is sent again, and then only the new copy counts.
    await server.say("/approvals", "/deny")
    return card


async def runs_once(server, card):
    assert "1 runs" in await server.tap(card)


async def test_setup_ends_by_showing_that_a_command_cannot_read_the_token(servers):
    for server in (servers.user, servers.system):
        keys = f"{server.home}/.gatehouse/.env"
        assert server.chat.token in await server.quietly(f"cat {keys}")
        last = (await server.set_up()).splitlines()[-1]
        assert f"a test command could not read the keys in {keys} (local, bubblewrap)" in last


async def test_install_ends_receiving_and_says_what_only_root_can_do(servers):
    for server in (servers.user, servers.system):
        assert "receiving on telegram" in server.installation
        pid = await server.show("MainPID")
        assert await server.guest.run(f"ps -o user= -p {pid}") == server.user
    assert "sudo loginctl enable-linger" in servers.user.installation
    assert "Warning" not in servers.system.installation


async def test_a_tap_runs_a_command_in_bubblewrap_and_no_script_gets_the_token(guest, servers):
    assert await guest.run("systemctl is-active docker containerd") == "active\nactive"

    async def scenario(server):
        told = await server.tap(await server.card("cat /proc/1/comm && id -un"))
        assert f"\nbwrap\n{server.user}\n" in told, told
        assert server.chat.token in await server.shell("bash", input=GOES_FOR_THE_TOKEN.encode())
        await server.cannot_read_the_token()

    await servers.each(scenario)


async def test_a_script_cannot_use_its_users_right_to_docker(servers):
    assert "Server Version" in await servers.system.shell("docker info")
    assert "Cannot connect" in await servers.system.script("docker ps")


async def test_restart_from_chat_keeps_the_process_and_the_card(servers):
    async def scenario(server):
        card, pid = await open_card(server), await server.show("MainPID")
        await server.say("/restart", "has restarted")
        assert (await server.show("MainPID"), await server.show("ActiveState")) == (pid, "active")
        await runs_once(server, card)

    await servers.each(scenario)


async def test_the_watchdog_ends_a_hung_gateway_and_the_card_survives(guest, servers):
    async def scenario(server):
        card, pid = await open_card(server), await server.show("MainPID")
        await guest.run(f"kill -STOP {pid}")
        await guest.until(f"[ ! -e /proc/{pid} ]")
        await runs_once(server, card)
        by = "USER_UNIT" if server is servers.user else "UNIT"
        assert "Watchdog timeout" in await guest.run(f"journalctl -b {by}={UNIT}")

    await servers.each(scenario)


async def test_after_a_power_cut_it_starts_with_nobody_logged_in_and_has_the_card(guest, servers):
    cards = await servers.each(open_card)
    await guest.cut_power()
    await guest.power_on()
    await servers.each(runs_once, cards)
    assert set((await guest.run("loginctl --no-legend | awk '{print $3}'")).split()) == {"root"}
    await servers.each(lambda server: server.shell("gatehouse audit verify"))


async def test_an_approved_command_has_sudo_until_it_is_installed_without(guest, servers):
    async def sudo(server):
        return await server.card("sudo -n id -un")

    await servers.install(sudo=True)
    await guest.run("sed s/admin/plain/ /etc/sudoers.d/admin >/etc/sudoers.d/plain")
    try:
        for told in await servers.each(Server.tap, await servers.each(sudo)):
            assert "\nroot\n" in told, told
        cards = await servers.each(sudo)
        await servers.install(sudo=False)
        for told in await servers.each(Server.tap, cards):
            assert "no new privileges" in told
    finally:
        await guest.run("rm /etc/sudoers.d/plain")
    for told in await servers.each(lambda server: server.run("cat /proc/1/comm")):
        assert "bwrap" in told
