"""Judges the real arguments of one relayed call. Nothing here does any I/O."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum

from approvals.actions import Effect, Finding, Site
from approvals.classifier.relays import options, pushes
from approvals.classifier.relays.relay import Reading, Relay
from approvals.classifier.zones import zones_for

MAX_ARGUMENTS = 2000
_MAX_NAMED = 60  # Characters of an argument, in a reason.
_GUARDED = frozenset({"hidden", "secret", "dotenv", "gateway"})


class Does(StrEnum):
    LOCAL = "local"  # Needs no login, so it runs in the caller's own sandbox, unjudged.
    READ = "read"
    WRITE = "write"
    DESTROY = "destroy"
    CREDENTIAL = "credential"
    ELSEWHERE = "elsewhere"
    UNKNOWN = "unknown"


RULE_KEYS = tuple(f"relay-{does}" for does in Does if does not in (Does.LOCAL, Does.READ))
_WHY = {
    Does.WRITE: "changes something outside the sandbox",
    Does.DESTROY: "deletes, overwrites or stops something outside the sandbox",
    Does.CREDENTIAL: "may show a credential",
    Does.ELSEWHERE: "names another server, account or settings file",
}


@dataclass(frozen=True)
class Judgement:
    does: Does
    why: str = ""  # For the card. Empty if it does not ask.
    task: str = ""  # What Session covers, in words. Calls with equal tasks share a grant.
    files: tuple[str, ...] = ()  # Those that its listed options read, as they were given.

    def finding(self, text: str) -> Finding | None:
        if not self.why:
            return None
        destructive = self.does is Does.DESTROY
        return Finding(f"relay-{self.does}", Effect.ASK, self.why, text, destructive, True)


def judge(relay: Relay, args: Sequence[str], site: Site, known: Mapping[str, str]) -> Judgement:
    """`args` follow the program's name, and it starts in `site.directory`.

    `known` holds what the gateway has found out and the arguments don't say: the `branch` that a
    push without one goes to, and the `server` (a remote's address, a cluster and its namespace).
    """
    program = relay.program
    server = f" ({known['server']})" if known.get("server") else ""
    exact = f"exactly `{shlex.join([program, *args])}` from {site.directory}{server}"
    reading = relay.read(args) if len(args) <= MAX_ARGUMENTS else None
    does = Does(reading.rule.does) if reading else Does.UNKNOWN
    named = (
        (each.value for each in reading.given if each.option and each.option.names_file)
        if reading
        else ()
    )
    files = tuple(each for each in named if each != "-")
    if does is Does.DESTROY:
        return Judgement(does, f"{program} {_WHY[does]}", files=files)
    if does is Does.LOCAL and reading and not reading.unlisted:
        return Judgement(does)
    if relay.built_in and program == "git" and "push" in args:
        exact = ""  # The same words push another branch after a checkout.
    if doubt := _doubt(relay, reading, args) or _guarded_file(files, site):
        return Judgement(doubt[0], f"{program} {doubt[1]}", exact, files)
    if does is Does.READ:
        return Judgement(does, files=files)
    task = exact
    if reading and does is Does.WRITE and reading.rule.session != "call":
        task = (
            _task(relay, reading, site.directory)
            if exact
            else pushes.task(reading, site.directory, known)
        )
        task = task and task + server
    return Judgement(does, f"{program} {_WHY[does]}", task, files)


def _doubt(relay: Relay, reading: Reading | None, args: Sequence[str]) -> tuple[Does, str] | None:
    """Why no rule can vouch for the call."""
    if reading is None:
        spelt = [word.partition("=")[0] for word in args]
        others = [word for word in spelt if word in relay.elsewhere]
    else:
        others = [
            each.spelt
            for each in reading.given
            if each.option and each.option == relay.elsewhere.get(each.spelt)
        ]
    if others:
        return Does.ELSEWHERE, f"{_WHY[Does.ELSEWHERE]}, with {others[0]}"
    if reading is None:
        return Does.UNKNOWN, "is asked for something that is not a listed read or write"
    if reading.unlisted and reading.rule.does in (Does.READ, Does.WRITE, Does.LOCAL):
        first = reading.unlisted[0]
        what = f"a value for {first.spelt}" if first.option else f"{first.spelt[:_MAX_NAMED]},"
        return Does.UNKNOWN, f"is given {what} which is not listed for this use"
    return None


def _guarded_file(files: Sequence[str], site: Site) -> tuple[Does, str] | None:
    """The program sees its login, so a file that it is told to read may be that."""
    zones = zones_for(site)
    for name in files:
        if "://" in name:
            return Does.ELSEWHERE, f"{_WHY[Does.ELSEWHERE]}: {name[:_MAX_NAMED]}"
        for part in {name, *name.split(",")}:  # Some options take a list.
            path = zones.resolve(part or ".", site.directory)
            if zones.of(path) & (_GUARDED | {"outside"}):
                return Does.CREDENTIAL, f"reads {part[:_MAX_NAMED]}, which may hold a credential"
    return None


def _task(relay: Relay, reading: Reading, directory: str) -> str:
    fixed = reading.operands if reading.rule.session == "operands" else []
    task = f"any `{shlex.join([relay.program, *reading.verb, *fixed])}`"
    targets = options.words_of(relay.settings.targets)
    where = [
        f"{name} {shlex.quote(value)}" if value else name
        for name in targets
        for value in reading.values(name)
    ]
    if where:
        task += f" with {' '.join(where)}"
    return f"{task} from {directory}" if relay.settings.by_folder else task
