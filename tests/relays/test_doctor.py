import shlex

import pytest

from core.config.relays import NEW_HOME
from core.config.source import load
from gateway.services import doctor
from gateway.services.doctor import relays
from sandbox.local import confinement
from sandbox.network import namespace
from tests.support import cli, program


@pytest.mark.slow
def test_an_older_home_is_offered_relays_by_a_command_that_works(home):
    program("bwrap")
    home.config.write_text("terminal: {timeout: 60}\n")
    (offer,) = relays.examine(load(home))
    assert offer.state == "warning" and not load(home).terminal.relays
    cli(home, *shlex.split(offer.fix.partition(": gatehouse ")[2]))
    assert load(home).terminal.relays == NEW_HOME
    assert [check.state for check in relays.examine(load(home))] == ["ok"]


@pytest.mark.parametrize("setting", ["relays: []", "backend: docker", "sandbox: 'off'"])
def test_nothing_is_offered_where_they_are_unwanted_or_cannot_work(home, setting):
    home.config.write_text(f"terminal: {{{setting}}}\n")
    assert relays.examine(load(home)) == []


def test_it_says_when_they_are_not_in_force(home, monkeypatch):
    monkeypatch.setattr(confinement, "_try_bubblewrap", lambda _: "Not tried.")
    home.config.write_text("terminal: {relays: [gh]}\n")
    assert "not in force" in relays.examine(load(home))[0].detail


@pytest.mark.parametrize("network", ["ask", "false"])
async def test_it_names_those_that_lack_a_network(home, monkeypatch, network):
    program("bwrap")
    monkeypatch.setattr(namespace, "trouble", lambda: "nft is missing.")
    home.config.write_text(f"terminal: {{relays: [gh, ps], network: {network}}}\n")
    found = await doctor.examine(home, offline=True)
    (check,) = [each for each in found if each.name == relays.NAME]
    assert check.detail == "ps; not in force, as commands have no network: gh"
