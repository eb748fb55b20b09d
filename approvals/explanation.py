"""What `decide` makes of an owner's command or connection, in words, for `check`.

No person, model or scanner is asked, and nothing is recorded.
"""

import re
from collections.abc import Callable, Iterator, Sequence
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
    Place,
    Site,
    Surface,
    Undo,
)
from approvals.classifier import hosts
from approvals.classifier.policy import Assessment, assess
from approvals.classifier.relays.configured import relays_of
from approvals.classifier.scopes import in_words
from approvals.decision import Decision, Facts, decide, wants_undo
from approvals.requests.request import Choice
from approvals.standing import host_grants
from approvals.standing.grants import Cover, covering, offers, uncovered
from core.config.approvals import ApprovalSettings
from core.config.schema import Config
from core.database import Db
from core.host_patterns import THIS_MACHINE
from core.people import Chat, Conversation, Person, Role
from core.redaction import mask

#: Whether these paths are temporary or rebuilt by a tool. It may look at the disk.
IsScratch = Callable[[Sequence[str], Site], bool]
_MAX_RELAYED_SHOWN = 20
_FILLED_IN = re.compile(r"\{\}(?! +(?:\+|[\\']?;))")  # Not the one that ends a `find -exec`.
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
    asks: bool = False  # An owner would meet a card or a refusal, with no Session and no model.
    scope: str = ""  # What Session would cover.


def explain(
    db: Db | None, command: str, site: Site, config: Config, now: float, is_scratch: IsScratch
) -> Explanation:
    action = Action(Kind.COMMAND, "terminal", command, site.directory)

    def judged(where: Site) -> list[tuple[Facts, Decision]]:
        """The line, and then each relayed call that its text foretells."""
        line, found = assess(action, where, config), []
        for each in (line, *line.relayed):
            cover = covering(db, each, None, config, now)
            found.append(foresee(each, cover, where, config, is_scratch))
        return found

    (real, decision), *relayed = here = judged(site)
    working = _working(site, config)
    there = here if working == site else judged(working)
    stopped = [each for each in there if each[1].effect is not Effect.ALLOW]
    asks = "yes" if stopped else "no"
    if there[0][1].effect is Effect.BLOCK:
        asks = "no, it is refused"

    # The verdict is of every finding, also those that a relay is left to ask about.
    seen = assess(action, replace(site, relays=()), config) if site.relays else real.assessment
    cover = covering(db, seen, None, config, now)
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
    scope = _scope(stopped, config)
    notes = (
        *_notes(real, decision, verdict, config),
        *about_contained_work(real, decision, config),
        *(_about_relay(*each, command) for each in relayed[:_MAX_RELAYED_SHOWN]),
        *_if_flagged(real, decision, config),
        ("Asks", asks + ", once the sandbox works" * (working != site)),
        *([("Session", f"would cover {in_words(scope)}")] if scope else []),
    )
    placed = structs.replace(seen.action, place=real.assessment.action.place)
    seen = replace(seen, action=placed, host_reason=real.assessment.host_reason)
    return Explanation(verdict.effect, rules, why, seen, decision, notes, bool(stopped), scope)


def as_written(part: str, command: str) -> str:
    """With an ellipsis where the classifier has put its stand-in for what a search will find."""
    return part if part in command else _FILLED_IN.sub("…", part)


def foresee(
    seen: Assessment, cover: Cover | None, site: Site, config: Config, is_scratch: IsScratch
) -> tuple[Facts, Decision]:
    """As the gate does, if its checkpoint succeeds and the conversation has made nothing yet."""
    facts = Facts(seen, OWNER, site, config.approvals, config.approvals.yolo, cover=cover)
    decision = decide(facts)
    if config.checkpoints.enabled and wants_undo(facts, decision):
        facts = replace(facts, undo=Undo(True, scratch=is_scratch(seen.deletes or (), site)))
        decision = decide(facts)
    return facts, decision


def _working(site: Site, config: Config) -> Site:
    """The same place, had this machine the sandbox that the settings ask for."""
    terminal = config.terminal
    if terminal.backend != "local" or terminal.sandbox == "off":
        return site
    if site.has_host and not site.fault:
        return site
    relays = tuple(relays_of(terminal.relays)) if terminal.network else ()
    return replace(site, place=Place.SANDBOX, has_host=True, fault=False, relays=relays)


def _scope(stopped: list[tuple[Facts, Decision]], config: Config) -> str:
    """Empty unless Session would be offered on every card."""
    found = []
    for facts, decision in stopped:
        card = decide(replace(facts, opinion="pass")) if decision.wants_opinion else decision
        found.append(offers(facts.assessment, config).scope * (Choice.SESSION in card.offers))
    return mask("; ".join(dict.fromkeys(found)), config) if all(found) else ""


def about_contained_work(
    facts: Facts, decision: Decision, config: Config
) -> Iterator[tuple[str, str]]:
    deletes = facts.assessment.deletes
    if facts.undo.covered and decision.step == 6:
        yield "Contained", f"{decision.reason}, so it runs unasked while checkpoints work"
    elif decision.wants_opinion and deletes is not None and facts.site.has_host:
        if not config.checkpoints.enabled:
            yield "Contained", "no, since checkpoints.enabled is false"
        else:
            yield "Contained", "only if the conversation itself made all that it deletes"


def _about_relay(facts: Facts, decision: Decision, command: str) -> tuple[str, str]:
    action = facts.assessment.action
    outcome = {Effect.ALLOW: "runs", Effect.ASK: "asks when it happens", Effect.BLOCK: "refused"}
    why = decision.reason or "; ".join(action.rules)
    return "Relayed", f"{outcome[decision.effect]} ({why}): {as_written(action.text, command)}"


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
    asks = network == "ask" and decision.effect is not Effect.ALLOW
    scope = _scope([(real, decision)], config) if asks else ""
    rules = seen.action.rules
    return Explanation(verdict.effect, rules, why, seen, decision, tuple(notes), asks, scope)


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
