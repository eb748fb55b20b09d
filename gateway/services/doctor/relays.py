"""Whether relays are in force, and the offer of them to a home that is older than they are."""

from approvals.classifier.relays.configured import relays_of
from core.checks import Check
from core.config.relays import NEW_HOME
from core.config.schema import Config
from sandbox.local import confinement

NAME = "relays"
_SWITCH_ON = f"gatehouse config set terminal.relays '[{', '.join(NEW_HOME)}]'"


def examine(config: Config) -> list[Check]:
    settings = config.terminal
    local = settings.backend == "local" and settings.sandbox != "off"
    works = local and confinement.detect().name == "bubblewrap"
    if settings.relays and works:
        return [Check(NAME, "ok", ", ".join(relays_of(settings.relays)))]
    if settings.relays:  # The finding on the sandbox has the fix, if one is wanted.
        return [Check(NAME, "ok", "not in force, as they need the local sandbox with bubblewrap")]
    if not works or "terminal.relays" in config.sources:
        return []
    detail = "off, so a line with gh, git push, kubectl or docker in it needs the host as a whole"
    fix = f"To give each only its own login, and let an owner's reads run unasked: {_SWITCH_ON}"
    return [Check(NAME, "warning", detail, fix)]
