"""The order of the policy, as one pure function. Nothing here does I/O or reads a clock."""

from dataclasses import dataclass, replace

from approvals.actions import (
    FILE_TOOLS,
    TIRITH,
    Action,
    Caller,
    Effect,
    Kind,
    Place,
    Site,
    Surface,
    Undo,
)
from approvals.classifier.hosts import WHOLE_NETWORK
from approvals.classifier.policy import Assessment
from approvals.classifier.quorum import quorum_of
from approvals.requests.refusals import BLOCKED, DENIED, refusal_for
from approvals.requests.request import Choice, Request, State
from approvals.scanners.smart import Opinion
from approvals.standing.grants import Cover
from core.config.approvals import ApprovalSettings
from core.people import Role

MAX_HOST_CARDS = 10  # For one command.
MAX_HOST_REFUSALS = 3  # In one turn. Then no card asks for another host.
NO_UNDO = Undo()
# Why steps 3 and 4 ask. The console knows a logged card's cause by these words.
AFTER_A_NO = "Something else was refused earlier in this turn"
IN_ITS_OWN_WORDS = "A program asks for your yes, in its own words"
ASKED_EVERY_TIME = "The operator wants to be asked about this every time"
OF_A_GUEST = "Each action of a guest needs an owner"


@dataclass(frozen=True)
class Facts:
    assessment: Assessment  # With every finding, tirith's too.
    caller: Caller
    site: Site
    settings: ApprovalSettings
    yolo: bool = False  # Whether it is switched on in this conversation.
    refused: tuple[Request, ...] = ()  # Earlier in this turn.
    cover: Cover | None = None  # Session, Always, the allowlist or a job's grant.
    opinion: Opinion | None = None  # Smart mode's, once the model has been asked.
    cards: int = 0  # Of a connection: how many its command has raised.
    undo: Undo = NO_UNDO  # Looked into only once `wants_undo` says so.


@dataclass(frozen=True)
class Decision:
    effect: Effect
    step: int
    reason: str = ""  # Of an ASK, only what the findings do not say. It never names a way round.
    quorum: int = 1  # How many different people must agree, if anyone is asked.
    offers: tuple[Choice, ...] = ()  # The lasting answers that its card may offer.
    outcome: str = BLOCKED  # Of a BLOCK.
    setting: str = ""  # What decided it, for the audit log alone.
    cover: Cover | None = None  # What an ALLOW has used.
    host_query: bool = False

    @property
    def wants_opinion(self) -> bool:
        """If so, ask the model and decide again."""
        return self.effect is Effect.ASK and self.step == 8


def decide(facts: Facts) -> Decision:
    """The steps of docs/policy.md, in order. The first that decides, wins."""
    quorum = quorum_of(facts.assessment.action.rules, facts.settings)
    decision = (
        forbidden(facts.assessment)
        or _known_host(facts)
        or _if_answerable(facts, _after_a_no(facts) or _always_asked(facts))
        or _waived(facts, quorum)
        or _covered(facts)
        or _contained(facts, quorum)
        or _unattended(facts, quorum)
        or _reviewed(facts, quorum)
        or Decision(Effect.ASK, 9, offers=_lasting_answers(facts.caller))
    )
    return replace(_within_limits(facts, decision), quorum=quorum)


def wants_undo(facts: Facts, decision: Decision) -> bool:
    """If so, take a checkpoint and decide again: it may spare a card, or inform the model."""
    local = facts.site.has_host and facts.assessment.action.place is Place.SANDBOX
    return local and decision.step > 6 and facts.settings.mode == "smart"


def forbidden(seen: Assessment) -> Decision | None:
    """Steps 1 and 2, which no mode, grant or person lifts."""
    if seen.blocked:
        return Decision(Effect.BLOCK, 1, _explain(seen.blocked.why, seen.blocked.rule))
    if seen.deny_rule:
        setting = f"approvals.deny: {seen.deny_rule}"
        return Decision(Effect.BLOCK, 2, "The operator forbids this.", setting=setting)
    return None


def _known_host(facts: Facts) -> Decision | None:
    """Steps 3 and 4 have had their say on the command, and must not cut it off from its hosts."""
    return _covered(facts) if facts.assessment.action.kind is Kind.CONNECT else None


def _refused_host(facts: Facts) -> Decision | None:
    wanted = {finding.part for finding in facts.assessment.action.findings}
    for earlier in facts.refused:
        asked = earlier.question.action
        same = asked.kind is Kind.CONNECT and any(each.part in wanted for each in asked.findings)
        if same or earlier.state is State.EXPIRED:
            refusal = refusal_for(earlier)
            return Decision(Effect.BLOCK, 3, refusal.why, outcome=refusal.outcome)
    return None


def _within_limits(facts: Facts, decision: Decision) -> Decision:
    """A script can want any number of hosts, and a person can read only so many cards."""
    if decision.effect is not Effect.ASK or facts.assessment.action.kind is not Kind.CONNECT:
        return decision
    noes = sum(each.question.action.kind is Kind.CONNECT for each in facts.refused)
    if facts.cards < MAX_HOST_CARDS and noes < MAX_HOST_REFUSALS:
        return decision
    why = "Too many connections were asked about already, so nobody was asked about this one."
    return Decision(Effect.BLOCK, decision.step, why, outcome=DENIED)


def _after_a_no(facts: Facts) -> Decision | None:
    action = facts.assessment.action
    if action.kind is Kind.CONNECT:
        return _refused_host(facts)
    for earlier in facts.refused:
        if earlier.state is State.EXPIRED:
            why = "A request went unanswered, so nothing more runs in this turn."
            return Decision(Effect.BLOCK, 3, why, outcome=State.EXPIRED.value)
        if _gist(earlier.question.action) == _gist(action):
            why = "This was already refused in this turn."
            return Decision(Effect.BLOCK, 3, why, outcome=DENIED)
    if facts.refused and action.kind is not Kind.READ:
        return Decision(Effect.ASK, 3, AFTER_A_NO)
    return None


def _always_asked(facts: Facts) -> Decision | None:
    if facts.assessment.action.kind is Kind.QUESTION:
        return Decision(Effect.ASK, 4, IN_ITS_OWN_WORDS)
    if facts.assessment.ask_rule:
        return Decision(Effect.ASK, 4, ASKED_EVERY_TIME)
    if facts.caller.role is Role.GUEST:
        return Decision(Effect.ASK, 4, OF_A_GUEST)
    return None


def _if_answerable(facts: Facts, decision: Decision | None) -> Decision | None:
    """No mode approves what steps 3 and 4 ask about."""
    if decision and decision.effect is Effect.ASK and _surface_mode(facts) != "ask":
        return _nobody_there([decision.reason])
    return decision


def _waived(facts: Facts, quorum: int) -> Decision | None:
    # YOLO is one person's yes. The mode and the backend are the operator's, as the quorum is.
    if facts.yolo and may_yolo(facts.caller) and quorum == 1:
        return Decision(Effect.ALLOW, 5, "YOLO")
    if facts.settings.mode == "off":
        return Decision(Effect.ALLOW, 5, "mode off")
    if facts.site.isolated and _stays_in_the_backend(facts.assessment.action):
        return Decision(Effect.ALLOW, 5, f"isolated in {facts.site.backend}")
    return None


def _covered(facts: Facts) -> Decision | None:
    seen = facts.assessment
    if not seen.action.findings and not seen.host_reason:
        return Decision(Effect.ALLOW, 6, "no finding")
    if seen.host_query and facts.caller.role is Role.OWNER:
        return Decision(Effect.ALLOW, 6, "a read-only host query", host_query=True)
    if facts.cover:
        return Decision(Effect.ALLOW, 6, facts.cover.reason, cover=facts.cover)
    return None


def _contained(facts: Facts, quorum: int) -> Decision | None:
    """Inline code can do no more than a script file, and nobody misses scratch."""
    deletes = facts.assessment.deletes
    if facts.settings.mode != "smart" or quorum > 1 or deletes is None or not facts.undo.covered:
        return None
    if not deletes:
        return Decision(Effect.ALLOW, 6, "inline code that stays in the sandbox")
    return Decision(Effect.ALLOW, 6, "it deletes only scratch") if facts.undo.scratch else None


def _unattended(facts: Facts, quorum: int) -> Decision | None:
    mode = _surface_mode(facts)
    if mode == "ask":
        return None
    # Whoever starts a run is one person, whichever surface they start it on.
    if mode == "approve" and quorum == 1 and not _beyond_its_creator(facts):
        return Decision(Effect.ALLOW, 7, f"{facts.caller.surface} mode is approve")
    return _nobody_there(reasons(facts.assessment))


def _reviewed(facts: Facts, quorum: int) -> Decision | None:
    readable = facts.assessment.action.kind in (Kind.COMMAND, Kind.CODE)
    if facts.settings.mode != "smart" or not readable or quorum > 1:  # A model is no approver.
        return None
    if facts.opinion is None:
        return Decision(Effect.ASK, 8)
    if facts.opinion == "deny":
        return Decision(Effect.BLOCK, 8, "A risk review found this dangerous.", outcome=DENIED)
    if facts.opinion == "allow" and _a_model_may_allow(facts.assessment):
        return Decision(Effect.ALLOW, 8, "the risk model found it harmless")
    return None


def may_yolo(caller: Caller) -> bool:
    return caller.role is Role.OWNER and caller.surface in (Surface.CHAT, Surface.SINGLE_QUERY)


def reasons(seen: Assessment) -> list[str]:
    """Why it was stopped, in words for a card."""
    found = [_explain(finding.why, finding.rule) for finding in seen.action.findings]
    if seen.host_reason:
        found.append(f"It leaves the sandbox: {seen.host_reason}")
    return list(dict.fromkeys(found))


def _stays_in_the_backend(action: Action) -> bool:
    """Any other write changes the gateway's own state, such as its jobs."""
    return action.kind in (Kind.COMMAND, Kind.CODE, Kind.READ) or (
        action.kind is Kind.WRITE and action.tool in FILE_TOOLS
    )


def _surface_mode(facts: Facts) -> str:
    return {
        Surface.CHAT: "ask",
        Surface.CLIENT: "ask",
        Surface.CRON: facts.settings.cron_mode,
        Surface.SINGLE_QUERY: facts.settings.single_query_mode,
        Surface.UNATTENDED: facts.settings.unattended_mode,
    }[facts.caller.surface]


def _beyond_its_creator(facts: Facts) -> bool:
    """Scheduling something must not win a user what they could not have approved in a chat."""
    if not facts.caller.job or facts.caller.role is Role.OWNER:
        return False
    action = facts.assessment.action
    outside = action.place is Place.HOST or WHOLE_NETWORK in action.findings
    return bool(facts.settings.approvers) or outside


def _a_model_may_allow(seen: Assessment) -> bool:
    return not seen.host_reason and not any(
        (each.destructive and each.reaches_out) or each.rule.startswith(TIRITH)
        for each in seen.action.findings
    )


def _lasting_answers(caller: Caller) -> tuple[Choice, ...]:
    # A job's or a route's next run is not the one that the approver saw.
    if caller.surface in (Surface.CRON, Surface.UNATTENDED):
        return (Choice.ALWAYS,)
    return (Choice.SESSION, Choice.ALWAYS)


def _nobody_there(causes: list[str]) -> Decision:
    why = f"This needs approval, and nobody is here to give it. {'; '.join(causes)}."
    return Decision(Effect.BLOCK, 7, why, outcome=DENIED)


def _explain(why: str, rule: str) -> str:
    return f"{why[:1].upper()}{why[1:]} [{rule}]"


def _gist(action: Action) -> tuple[Kind, list[str], str]:
    return action.kind, action.text.split(), action.detail
