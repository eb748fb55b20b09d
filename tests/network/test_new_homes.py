"""A new home asks about hosts, and no other home's access changes."""

import asyncio

import pytest

from core.config import editing
from core.config.source import ConfigSource, load
from sandbox.local import availability
from sandbox.network import access, namespace
from tests.compatibility.test_stored_home import RELEASE
from tests.harness import make_world
from tests.support import cli, program, until


@pytest.mark.parametrize(
    "begin",
    [
        editing.create_home,
        lambda home: editing.set_value(home, "terminal.timeout", 9),
        lambda home: editing.add_to_list(home, "approvals.deny", "sudo *"),
    ],
)
def test_however_a_home_is_begun_it_asks(home, begin):
    begin(home)
    assert load(home).terminal.network == "ask"


@pytest.mark.parametrize("text", [(RELEASE / "config.yaml").read_text(), "# Nothing.\n", ""])
def test_a_released_home_keeps_its_open_network_through_starts_and_edits(home, text):
    home.config.write_text(text := text.replace("MODEL_URL", "http://model.test"))
    editing.create_home(home)
    assert home.config.read_text() == text
    editing.set_value(home, "terminal.timeout", 9)
    assert load(home).terminal.network is True


@pytest.mark.slow
def test_a_first_run_asks_about_a_host(namespaces, home):
    said = cli(home, "chat", input="!curl -sS http://shop.test/\nd\n").stdout
    assert "connect to shop.test:80" in said and "shop.test:80 was refused" in said


@pytest.mark.slow
async def test_the_first_example_works_where_no_gate_can_be_built(home, monkeypatch):
    program("bwrap")
    monkeypatch.setitem(namespace._PACKAGES, "no-such-nft", "nftables")
    async with make_world(home, "telegram", terminal={"network": "ask"}) as world:
        await world.start()
        await world.chat.say(world.owner, "!mkdir old")
        await world.chat.sees(world.owner, "exit 0")
        await world.chat.say(world.owner, "!rm -r old")
        card = await world.card(world.owner, "rm -r old")
        assert "network-all" not in card.text and (world.workspace / "old").exists()
        await world.chat.press(world.owner, card, "once")
        await world.idle()
        assert not (world.workspace / "old").exists()


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["docker", "ssh"])
def test_whoever_moves_a_new_home_to_another_backend_gets_a_fix_that_works(home, backend):
    refusal = f"The {backend} backend cannot enforce `terminal.network: ask`"
    warning = cli(home, "config", "set", "terminal.backend", backend).stderr
    assert refusal in warning and ("`false`" in warning) == (backend != "ssh")
    for words in (("config", "check"), ("doctor", "--offline"), ("chat", "-q", "!true")):
        done = cli(home, *words)
        assert refusal in done.stdout + done.stderr
    assert not cli(home, *warning.split("`gatehouse ")[1].split("`")[0].split()).stderr
    assert load(home).terminal.network is True


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "words"),
    [({"backend": "ssh"}, "ssh backend cannot enforce"), ({"sandbox": "off"}, "gate cannot")],
)
async def test_the_owners_hear_of_a_setting_that_rules_the_gate_out(
    home, monkeypatch, change, words
):
    monkeypatch.setattr(availability, "RECHECK_SECONDS", 0.05)
    async with make_world(home, "telegram", terminal={"network": "ask", **change}) as world:
        await world.start()
        assert "true" in (await world.chat.sees(world.owner, words)).text
        world.configure(terminal={"network": True})
        await world.chat.sees(world.owner, "Commands now run in")
        assert not world.chat.history(world.user)


async def test_a_gate_that_is_mended_is_noticed_though_one_try_raises(home, monkeypatch):
    editing.create_home(home)
    findings = iter([lambda: "Install nftables.", lambda: 1 / 0, lambda: ""])
    monkeypatch.setattr(namespace, "trouble", lambda: next(findings)())
    monkeypatch.setattr(access, "RETRY_SECONDS", 0)
    network = access.NetworkAccess(ConfigSource(home), None)
    await network.probe()
    assert "Install nftables" in network.notice(bubblewrap=True)
    looking = asyncio.create_task(network.keep_looking())
    await until(lambda: not network.notice(bubblewrap=True))
    looking.cancel()
