"""What the sandbox can reach, and whether the package managers would have to ask."""

import json
import shlex
from collections.abc import Iterator, Mapping

from core.checks import Check
from core.config.schema import Config
from core.config.terminal import TerminalSettings
from core.home import Home
from gateway.services.doctor.wording import finding
from gateway.services.health.report import Health
from sandbox.network import namespace, package_hosts
from sandbox.network.access import NO_GATE

NAME = "network gate"
_SWITCH_ON = "gatehouse config set terminal.network ask"


def examine(home: Home, config: Config, health: Health | None, found: list[Check]) -> list[Check]:
    """`found` has the findings on the sandbox, which tell of a gate that cannot be built."""
    settings = config.terminal
    if settings.network is False:
        return [_cut_off(settings)]
    if settings.backend != "local" or settings.sandbox == "off":
        return []
    if settings.network is True:
        return [_offer(config)]
    if any(check.name == NAME for check in found):
        return []
    if theirs := [text for text in (health.problems if health else ()) if NO_GATE in text]:
        return [finding("gateway's network gate", "warning", theirs[0], "Restart it.")]
    return list(_in_force(home, config))


def _cut_off(settings: TerminalSettings) -> Check:
    if settings.backend == "ssh" or (settings.backend, settings.sandbox) == ("local", "off"):
        detail = "terminal.network is false, but only a sandbox or a container can enforce that"
        return Check(NAME, "warning", detail, "Run commands in one, or set it to true.")
    return Check(NAME, "ok", "not needed: commands have no network")


def _offer(config: Config) -> Check:
    detail = "off, so a command can send what it reads to any host"
    if "terminal.network" in config.sources:
        return Check(NAME, "ok", f"{detail}, as terminal.network is true")
    fix = f"To be asked about each new host: {_SWITCH_ON}"
    if trouble := namespace.trouble():
        fix = f"{trouble} Then: {_SWITCH_ON}"
    return Check(NAME, "warning", detail, fix)


def _in_force(home: Home, config: Config) -> Iterator[Check]:
    yield Check(NAME, "ok", f"on, with {len(config.terminal.allowed_hosts)} host(s) allowed")
    if wanted := package_hosts.unlisted(config, package_hosts.find(config, home)):
        yield offer_hosts(config, wanted)


def offer_hosts(config: Config, wanted: Mapping[str, list[str]]) -> Check:
    listed = shlex.quote(json.dumps([*config.terminal.allowed_hosts, *wanted]))
    fix = f"To allow them: gatehouse config set terminal.allowed_hosts {listed}"
    return Check("package hosts", "ok", f"a card will ask about {described(wanted)}", fix)


def described(wanted: Mapping[str, list[str]]) -> str:
    return ", ".join(f"{entry} ({', '.join(managers)})" for entry, managers in wanted.items())
