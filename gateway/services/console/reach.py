"""What commands can reach beyond the sandbox: relayed programs and secrets, by name."""

from typing import NamedTuple

from approvals.actions import Network, Site
from approvals.classifier.relays.configured import relays_of
from core.config.schema import Config
from sandbox.network import secrets as served
from sandbox.relays.logins import login_of


class Relay(NamedTuple):
    program: str
    fault: str


class Secret(NamedTuple):
    name: str
    hosts: tuple[str, ...]
    users: tuple[str, ...]
    fault: str


def relays(config: Config, site: Site) -> list[Relay]:
    found = []
    for name, relay in relays_of(config.terminal.relays).items():
        offline = login_of(relay.settings).remote and site.network in (Network.NONE, Network.CARD)
        needs = "a network, which commands lack here" if offline else "a working bubblewrap sandbox"
        found.append(Relay(name, "" if name in site.relays else f"that needs {needs}"))
    return found


def secrets(config: Config, site: Site) -> list[Secret]:
    no_gate = "" if site.network is Network.GATED else "it needs the network gate"
    return [
        Secret(name, entry.hosts, entry.users, served.fault(config, name) or no_gate)
        for name, entry in config.terminal.secrets.items()
    ]
