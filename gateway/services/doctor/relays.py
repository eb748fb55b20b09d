"""Whether relays are in force, and the offer of them to a home that is older than they are."""

from collections.abc import Sequence

from approvals.actions import Network
from approvals.classifier.relays.configured import relays_of
from core.checks import Check
from core.config.relays import NEW_HOME
from core.config.schema import Config
from sandbox.local import confinement
from sandbox.network.access import NO_GATE
from sandbox.relays import access

NAME = "relays"
_SWITCH_ON = f"gatehouse config set terminal.relays '[{', '.join(NEW_HOME)}]'"


def examine(config: Config, found: Sequence[Check] = ()) -> list[Check]:
    """`found` has the findings that tell of a network gate that cannot be built."""
    settings = config.terminal
    local = settings.backend == "local" and settings.sandbox != "off"
    works = local and confinement.detect().name == "bubblewrap"
    if settings.relays and works:
        return [_in_force(config, found)]
    if settings.relays:  # The finding on the sandbox has the fix, if one is wanted.
        return [Check(NAME, "ok", "not in force, as they need the local sandbox with bubblewrap")]
    if not works or "terminal.relays" in config.sources:
        return []
    detail = "off, so a line with gh, git push, kubectl or docker in it needs the host as a whole"
    fix = f"To give each only its own login, and let an owner's reads run unasked: {_SWITCH_ON}"
    return [Check(NAME, "warning", detail, fix)]


def _in_force(config: Config, found: Sequence[Check]) -> Check:
    no_gate = any(NO_GATE.removesuffix(".") in check.detail for check in found)
    offline = no_gate or config.terminal.network is False
    working = access.names(config, Network.NONE if offline else Network.OPEN)
    idle = [name for name in relays_of(config.terminal.relays) if name not in working]
    detail = ", ".join(working) or "none"
    if idle:  # The finding on the network gate has the fix, if one is wanted.
        detail += f"; not in force, as commands have no network: {', '.join(idle)}"
    return Check(NAME, "ok", detail)
