"""Judges the real arguments of one relayed call. Nothing here does any I/O."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum

from approvals.actions import Effect, Finding, Site
from approvals.classifier.relays import tasks
from approvals.classifier.relays.relay import STRICT, Reading, Relay
from approvals.classifier.zones import zones_for

_MAX_NAMED = 60  # Characters of an argument, in a reason.
_GUARDED = frozenset({"outside", "hidden", "secret", "dotenv", "gateway"})


class Does(StrEnum):
    LOCAL = "local"  # Needs no login, so it runs in the caller's own sandbox, unjudged.
    READ = "read"
    WRITE = "write"
    DESTROY = "destroy"
    CREDENTIAL = "credential"
    ELSEWHERE = "elsewhere"
    UNKNOWN = "unknown"


_WHY = {
    Does.WRITE: "changes something outside the sandbox",
    Does.DESTROY: "deletes, overwrites or stops something outside the sandbox",
    Does.CREDENTIAL: "may show a credential",
    Does.ELSEWHERE: "names another server, account or settings file",
    Does.UNKNOWN: "is not known to be only a read",
}
RULE_KEYS = tuple(f"relay-{does}" for does in _WHY)


@dataclass(frozen=True)
class Judgement:
    does: Does
    why: str = ""  # For the card. Empty if it does not ask.
    task: str = ""  # What Session covers, in words. Calls with equal tasks share a grant.

    def finding(self, text: str) -> Finding | None:
        if not self.why:
            return None
        destructive = self.does is Does.DESTROY
        return Finding(f"relay-{self.does}", Effect.ASK, self.why, text, destructive, True)


def judge(relay: Relay, args: Sequence[str], site: Site, known: Mapping[str, str]) -> Judgement:
    """`args` follow the program's name, and it starts in `site.directory`.

    `known` holds what the arguments don't say: the `branch` that a push without one goes to, and
    the `server`, such as a cluster. With `foretold`, the arguments are a line's, unexpanded.
    """
    reading = relay.read(args)
    does = Does(reading.rule.does) if reading else Does.UNKNOWN
    if does is Does.DESTROY:
        return Judgement(does, f"this call of {relay.program} {_WHY[does]}")
    if relay.is_local(args):
        return Judgement(Does.LOCAL)
    doubt = _elsewhere(relay, reading, args)
    if reading:
        doubt = (
            doubt or _unlisted(reading) or _guarded_file(reading, args, site, "foretold" in known)
        )
    does, why = doubt or (does, _WHY.get(does, ""))
    if does is Does.READ:
        return Judgement(does)
    if reading and does is Does.WRITE and reading.rule.session != "call":
        task = tasks.of_write(relay, reading, site.directory, known)
    else:
        task = tasks.of_one_call(relay, args, site.directory, known)
    return Judgement(does, f"this call of {relay.program} {why}", task)


def _elsewhere(
    relay: Relay, reading: Reading | None, args: Sequence[str]
) -> tuple[Does, str] | None:
    others = relay.elsewhere
    if reading:  # A rule may give the same spelling another meaning.
        found = [g.spelt for g in reading.given if g.option and g.option == others.get(g.spelt)]
    else:
        found = [name for word in args if (name := word.partition("=")[0]) in others]
    return (Does.ELSEWHERE, f"{_WHY[Does.ELSEWHERE]}, with {found[0]}") if found else None


def _unlisted(reading: Reading) -> tuple[Does, str] | None:
    if reading.rule.does not in STRICT or not reading.unlisted:
        return None
    first = reading.unlisted[0]
    what = (
        f"a value of {first.spelt}" if first.option else f"an option, {first.spelt[:_MAX_NAMED]},"
    )
    return Does.UNKNOWN, f"is given {what} that is not listed for this use"


def _guarded_file(
    reading: Reading, args: Sequence[str], site: Site, foretold: bool
) -> tuple[Does, str] | None:
    """The program sees its login, so a file that it is told to read may be that."""
    zones = zones_for(site)
    for index, offset in reading.files:
        name = args[index][offset:]
        if "://" in name:
            return Does.ELSEWHERE, f"{_WHY[Does.ELSEWHERE]}: {name[:_MAX_NAMED]}"
        for part in filter(None, (name, *name.split(","))):  # Some options take a list.
            path = zones.resolve(part, site.directory)
            if part == "-" or (foretold and path[0] != "/"):
                continue
            if zones.of(path) & _GUARDED:
                return Does.CREDENTIAL, f"reads {part[:_MAX_NAMED]}, which may hold a credential"
    return None
