"""What `decide` makes of an owner's command or connection, in words, for `check` and the console.

No person, model or scanner is asked, and nothing is recorded.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from msgspec import structs

from approvals.actions import (
    UNSCANNED,
    Action,
    Caller,
    Effect,
    Finding,
    Kind,
    Network,
    Site,
    Surface,
)
from approvals.classifier import hosts
from approvals.classifier.policy import Assessment, assess
from approvals.decision import Decision, Facts, decide
from approvals.standing import host_grants
from approvals.standing.grants import covering, uncovered
from core.config.approvals import ApprovalSettings
from core.config.schema import Config
from core.database import Db
from core.host_patterns import THIS_MACHINE
from core.people import Chat, Conversation, Person, Role

_CONVERSATION = Conversation(Chat("terminal", "check"), "check")
OWNER = Caller(Person("terminal", "check"), Role.OWNER, _CONVERSATION, Surface.CHAT, "check")


@dataclass(frozen=True)
class Explanation:
    effect: Effect  # From the findings alone, whatever the mode and the place.
    rules: list[str]
    decided_by: str
    assessment: Assessment
    decision: Decision  # The gate's own, with the real mode and place.
    notes: tuple[tuple[str, str], ...]  # That decision, in words.


def explain(db: Db | None, command: str, site: Site, config: Config, now: float) -> Explanation:
    seen = assess(Action(Kind.COMMAND, "terminal", command, site.directory), site, config)
    cover = covering(db, seen, None, config, now)
    real = Facts(seen, OWNER, site, config.approvals, config.approvals.yolo, cover=cover)

    stays = replace(seen, host_reason="")
    cover = covering(db, stays, None, config, now) if seen.host_reason else cover
    manual = ApprovalSettings(mode="manual")
    verdict = decide(Facts(stays, OWNER, replace(site, isolated=False), manual, cover=cover))

    rules = seen.action.rules
    if seen.blocked:
        why = _blocking_rule(seen.blocked.rule, config)
    elif glob := seen.deny_rule or seen.ask_rule:
        name = "approvals.deny" if seen.deny_rule else "approvals.ask"
        why = f"{name} {glob!r} ({_source(name, config)}), in every mode"
        rules = [f"{name}: {glob}", *rules]
    elif verdict.effect is Effect.ASK:
        why = _not_covered(db, stays, config, now)
    else:
        why = verdict.reason if verdict.cover else "no rule matches"
    decision = decide(real)
    notes = (*_notes(real, decision, verdict, config), *_if_flagged(real, decision, config))
    return Explanation(verdict.effect, rules, why, seen, decision, notes)


def explain_host(
    db: Db | None, action: Action, site: Site, config: Config, now: float
) -> Explanation:
    seen = assess(action, site, config)
    cover = host_grants.covering(db, seen.action, None, config, now)
    real = Facts(seen, OWNER, site, config.approvals, config.approvals.yolo, cover=cover)
    verdict = decide(replace(real, settings=ApprovalSettings(mode="manual"), yolo=False))
    if seen.blocked:
        listed = seen.blocked.rule == "denied-hosts"
        why = "terminal.denied_hosts" if listed else f"the rule {seen.blocked.rule!r}"
        why += ", in every mode"
    else:
        why = verdict.reason or "no entry of terminal.allowed_hosts covers it"
    decision = decide(real)
    notes = list(_notes(real, decision, verdict, config))
    if (network := config.terminal.network) != "ask":
        notes = [("Network", f"terminal.network is {str(network).lower()}, so no list applies")]
    ((host, port),) = action.arguments["hosts"]
    if site.network is Network.GATED and hosts.stays_in_sandbox(host):
        notes = [
            ("Machine", f"a command reaches the machine's own port at {THIS_MACHINE}:{port}"),
            ("Web tools", f"for them it is the machine ({verdict.effect}): {why}"),
        ]
        unjudged = assess(structs.replace(action, findings=()), site, config)
        why = "in a command it is the sandbox's own, which never asks"
        return Explanation(Effect.ALLOW, [], why, unjudged, Decision(Effect.ALLOW, 6), tuple(notes))
    return Explanation(verdict.effect, seen.action.rules, why, seen, decision, tuple(notes))


def _not_covered(db: Db | None, seen: Assessment, config: Config, now: float) -> str:
    if not config.command_allowlist:
        return "the rules below, since command_allowlist is empty"
    findings = uncovered(db, seen, config, now)
    left = ", ".join(dict.fromkeys(repr(each.rule) for each in findings))
    return f"command_allowlist ({_source('command_allowlist', config)}) does not cover {left}"


def _notes(
    facts: Facts, decision: Decision, verdict: Decision, config: Config
) -> Iterator[tuple[str, str]]:
    mode = f"approvals.mode is {config.approvals.mode} ({_source('approvals.mode', config)})"
    yolo = f"on ({_source('approvals.yolo', config)})"
    if verdict.effect is Effect.ALLOW:
        if not facts.assessment.host_reason:
            return
        if decision.cover:
            yield "Host", f"covered by {decision.reason}"
        elif decision.host_query:
            yield "Host", "a read-only query, which an owner runs unasked"
        elif decision.effect is Effect.ASK:
            yield "Host", "leaving the sandbox needs approval"

    if decision.step == 5:
        if decision.reason == "YOLO":
            yield "YOLO", f"{yolo}: an owner runs it unasked"
        elif config.approvals.mode == "off":
            yield "Mode", f"{mode}: it runs unasked"
        else:
            yield "Backend", f"{facts.site.backend} is isolated: it runs unasked"
    elif decision.wants_opinion:
        if decide(replace(facts, opinion="allow")).effect is Effect.ALLOW:
            yield "Mode", f"{mode}: a model may allow or deny it first; otherwise a person is asked"
        else:
            yield "Mode", f"{mode}: a model may deny it first; only a person can allow it"
    elif decision.effect is Effect.ASK and decision.quorum > 1:
        people = f"{decision.quorum} different people are asked"
        yield "Quorum", f"approvals.quorum applies: {people}, none of them the requester"
        if facts.yolo:
            yield "YOLO", f"{yolo}, but it does not lift a quorum"
    elif decision.step == 9:
        yield "Mode", f"{mode}: a person is asked"


def _if_flagged(facts: Facts, decision: Decision, config: Config) -> Iterator[tuple[str, str]]:
    """The gate scans first, and a finding of the scanner may have a quorum of its own."""
    any_finding = Finding(UNSCANNED, Effect.ASK, "")  # It counts as each of the scanner's rules.
    flagged = facts.assessment.with_findings([any_finding])
    then = decide(replace(facts, assessment=flagged, cover=None))
    if (
        config.security.tirith_enabled
        and then.effect is Effect.ASK
        and then.quorum > decision.quorum
    ):
        yield "Scanner", f"not run here; if tirith flags it, up to {then.quorum} people are asked"


def _blocking_rule(key: str, config: Config) -> str:
    if any(key in rule.values() for rule in config.approvals.rules):
        return f"approvals.rules {key!r} ({_source('approvals.rules', config)}), in every mode"
    return f"the built-in rule {key!r}, which no setting lifts"


def _source(key: str, config: Config) -> str:
    return config.sources.get(key, "the default")
