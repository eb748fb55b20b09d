"""The policy's table: a row on each side of every condition in `decide`.

`make mutants` proves that by changing each condition and expecting a row to fail.
"""

from dataclasses import replace

import msgspec
import pytest

from approvals.actions import Action, Caller, Effect, Finding, Kind, Place, Site, Surface, Undo
from approvals.classifier.hosts import WHOLE_NETWORK
from approvals.classifier.policy import Assessment
from approvals.classifier.report import Contained, Report
from approvals.decision import Decision, Facts, decide, wants_undo
from approvals.requests.request import Choice, Question, Request, State
from approvals.standing.grants import Cover
from core.config.approvals import ApprovalSettings
from core.people import Chat, Conversation, Person, Role

DELETE = Finding("recursive delete", Effect.ASK, "deletes a folder", destructive=True)
DROP = Finding("SQL DROP", Effect.ASK, "drops a table", destructive=True, reaches_out=True)
RESTART = Finding("restart", Effect.ASK, "restarts it", reaches_out=True)
LOOK_ALIKE = Finding("tirith:confusable_domain", Effect.ASK, "looks like another host")
UNSCANNED = Finding("tirith:unavailable", Effect.ASK, "was not scanned")
JOB = Finding("scheduled job", Effect.ASK, "runs unasked later")
WIPE = Finding("wipe", Effect.BLOCK, "wipes the disk")
SHOP = Finding("network-host", Effect.ASK, "needs a host", "shop.test:443")
BANK = Finding("network-host", Effect.ASK, "needs a host", "bank.test:443")
INLINE = Finding("inline code", Effect.ASK, "runs a program")
NO_CHECKPOINT, CHECKPOINT, SCRATCH = Undo(), Undo(True), Undo(True, scratch=True)
GRANT = Cover("Session grant 1 by ana")
USER, GUEST = Role.USER, Role.GUEST
CRON, QUERY, HOOK, CLIENT = Surface.CRON, Surface.SINGLE_QUERY, Surface.UNATTENDED, Surface.CLIENT
TWO_TO_DELETE = {"recursive delete": 2}
TWO_FOR_LOOK_ALIKES = {"tirith:confusable_domain": 2}
ANA = {"ana": ["telegram:2"]}


def facts(
    *findings,
    kind=Kind.COMMAND,
    tool="terminal",
    host="",
    query=False,
    deny_rule="",
    ask_rule="",
    role=Role.OWNER,
    surface=Surface.CHAT,
    isolated=False,
    yolo=False,
    refused=(),
    cover=None,
    opinion=None,
    cards=0,
    deletes=(),
    undo=NO_CHECKPOINT,
    has_host=True,
    **settings,
):
    """An owner's command in a chat, in the sandbox and in manual mode, unless told otherwise."""
    place = Place.HOST if host else Place.SANDBOX
    action = Action(kind, tool, "do it", "/work", place, findings=findings)
    contained = Contained(frozenset([INLINE, DELETE] if deletes else [INLINE]), deletes)
    report = Report(action.text, (), findings, host, query, contained=contained)
    conversation = Conversation(Chat("telegram", "1"), "1")
    job = "job1" if surface is CRON else ""
    return Facts(
        Assessment(action, report, deny_rule, ask_rule, host_reason=host),
        Caller(Person("telegram", "1"), role, conversation, surface, "turn", job=job),
        Site(
            "/work",
            "/home/op",
            has_host=has_host,
            isolated=isolated,
            backend="docker" if isolated else "local",
        ),
        msgspec.convert({"mode": "manual", **settings}, ApprovalSettings),
        yolo,
        refused,
        cover,
        opinion,
        cards,
        undo,
    )


def no(text="other", state=State.DENIED, kind=Kind.COMMAND, detail="", findings=()):
    action = Action(kind, "terminal", text, detail=detail, findings=findings)
    return Request("id", "call", Question(facts().caller, action), state, 0, 1, decided_by="ana")


def connection(*findings, **more):
    return facts(*(findings or [SHOP]), kind=Kind.CONNECT, **more)


def no_to(*findings, state=State.DENIED):
    return no(state=state, kind=Kind.CONNECT, findings=findings)


def nobody(causes):
    why = f"This needs approval, and nobody is here to give it. {causes}."
    return Decision(Effect.BLOCK, 7, why, outcome="denied")


def two(decision):
    return replace(decision, quorum=2)


HARD_BLOCK = Decision(Effect.BLOCK, 1, "Wipes the disk [wipe]")
DENY_RULE = Decision(Effect.BLOCK, 2, "The operator forbids this.", setting="approvals.deny: do *")
TOOLS_OFF = Decision(
    Effect.BLOCK,
    3,
    "A request went unanswered, so nothing more runs in this turn.",
    outcome="expired",
)
SAME_AGAIN = Decision(Effect.BLOCK, 3, "This was already refused in this turn.", outcome="denied")
AFTER_A_NO = Decision(Effect.ASK, 3, "Something else was refused earlier in this turn")
IN_WORDS = Decision(Effect.ASK, 4, "A program asks for your yes, in its own words")
ASK_RULE = Decision(Effect.ASK, 4, "The operator wants to be asked about this every time")
A_GUEST = Decision(Effect.ASK, 4, "Each action of a guest needs an owner")
YOLO = Decision(Effect.ALLOW, 5, "YOLO")
MODE_OFF = Decision(Effect.ALLOW, 5, "mode off")
ISOLATED = Decision(Effect.ALLOW, 5, "isolated in docker")
HARMLESS = Decision(Effect.ALLOW, 6, "no finding")
HOST_QUERY = Decision(Effect.ALLOW, 6, "a read-only host query", host_query=True)
COVERED = Decision(Effect.ALLOW, 6, GRANT.reason, cover=GRANT)
INLINE_RUNS = Decision(Effect.ALLOW, 6, "inline code that stays in the sandbox")
SCRATCH_GOES = Decision(Effect.ALLOW, 6, "it deletes only scratch")
CRON_ALLOWS = Decision(Effect.ALLOW, 7, "cron mode is approve")
NOBODY = nobody("Deletes a folder [recursive delete]")
ASK_THE_MODEL = Decision(Effect.ASK, 8)
MODEL_ALLOWS = Decision(Effect.ALLOW, 8, "the risk model found it harmless")
MODEL_DENIES = Decision(Effect.BLOCK, 8, "A risk review found this dangerous.", outcome="denied")
CARD = Decision(Effect.ASK, 9, offers=(Choice.SESSION, Choice.ALWAYS))
CARD_WITHOUT_SESSION = Decision(Effect.ASK, 9, offers=(Choice.ALWAYS,))
SAME_HOST = Decision(Effect.BLOCK, 3, "ana said no, so nothing was sent.", outcome="denied")
TOO_MANY = Decision(
    Effect.BLOCK,
    9,
    "Too many connections were asked about already, so nobody was asked about this one.",
    outcome="denied",
)

JOB_APPROVED = {"surface": CRON, "cron_mode": "approve"}
NEW_JOB = {"kind": Kind.WRITE, "tool": "cronjob"}
MODEL_SAYS_YES = {"mode": "smart", "opinion": "allow"}
ALL_LIFTED = {"mode": "off", "yolo": True, "isolated": True, "cover": GRANT}
CONTAINED = {"mode": "smart", "undo": CHECKPOINT}
DELETING = {"mode": "smart", "deletes": ("/work/out",)}

TABLE = {
    "nothing lifts a hard block": (facts(DELETE, WIPE, deny_rule="do *", **ALL_LIFTED), HARD_BLOCK),
    "nothing lifts deny": (facts(deny_rule="do *", ask_rule="do *", **ALL_LIFTED), DENY_RULE),
    "deny comes before an earlier no": (facts(deny_rule="do *", refused=(no(),)), DENY_RULE),
    # After a no
    "an expiry ends even reads": (
        facts(kind=Kind.READ, refused=(no(), no(state=State.EXPIRED))),
        TOOLS_OFF,
    ),
    "the same action, spaced otherwise": (facts(refused=(no(" do   it"),)), SAME_AGAIN),
    "the same action in a job": (facts(refused=(no("do it"),), surface=CRON), SAME_AGAIN),
    "the same text of another kind": (facts(refused=(no("do it", kind=Kind.CODE),)), AFTER_A_NO),
    "the same text with another detail": (facts(refused=(no("do it", detail="x"),)), AFTER_A_NO),
    "nothing lifts an earlier no": (facts(refused=(no(),), ask_rule="*", **ALL_LIFTED), AFTER_A_NO),
    "a read after a no": (facts(kind=Kind.READ, refused=(no(),)), HARMLESS),
    "a job after a no": (facts(refused=(no(),), **JOB_APPROVED), nobody(AFTER_A_NO.reason)),
    # Always asked
    "a program's question": (facts(kind=Kind.QUESTION, surface=CLIENT, **ALL_LIFTED), IN_WORDS),
    "nothing lifts ask": (facts(ask_rule="do *", **ALL_LIFTED), ASK_RULE),
    "nothing lifts a guest": (facts(kind=Kind.READ, role=GUEST, **ALL_LIFTED), A_GUEST),
    "ask in a denying job": (facts(ask_rule="*", surface=CRON), nobody(ASK_RULE.reason)),
    "ask in an approving job": (facts(ask_rule="*", **JOB_APPROVED), nobody(ASK_RULE.reason)),
    "ask in an asking job": (facts(ask_rule="*", surface=CRON, cron_mode="ask"), ASK_RULE),
    # Waived
    "an owner's YOLO": (facts(DELETE, host="sudo", yolo=True), YOLO),
    "YOLO in one query": (facts(DELETE, yolo=True, surface=QUERY), YOLO),
    "a user has no YOLO": (facts(DELETE, yolo=True, role=USER), CARD),
    "a job has no YOLO": (facts(DELETE, yolo=True, surface=CRON), NOBODY),
    "a webhook has no YOLO": (facts(DELETE, yolo=True, surface=HOOK), NOBODY),
    "a client has no YOLO": (facts(DELETE, yolo=True, surface=CLIENT), CARD),
    "mode off": (facts(DELETE, host="sudo", mode="off", role=USER, surface=CRON), MODE_OFF),
    "an isolated command": (facts(DELETE, isolated=True), ISOLATED),
    "isolated code": (facts(DELETE, kind=Kind.CODE, isolated=True), ISOLATED),
    "an isolated read": (facts(DELETE, kind=Kind.READ, isolated=True), ISOLATED),
    "an isolated write": (facts(DELETE, kind=Kind.WRITE, tool="patch", isolated=True), ISOLATED),
    "an outside tool, whatever its name": (
        facts(DELETE, kind=Kind.EXTERNAL, tool="patch", isolated=True),
        CARD,
    ),
    "a new job on the local backend": (facts(JOB, **NEW_JOB), CARD),
    "a new job on an isolated backend": (facts(JOB, isolated=True, **NEW_JOB), CARD),
    # Covered
    "nothing found": (facts(cover=GRANT), HARMLESS),
    "nothing found, under a quorum for every request": (facts(quorum=2), two(HARMLESS)),
    "a finding": (facts(DELETE), CARD),
    "the host": (facts(host="sudo"), CARD),
    "an owner's host query": (facts(host="ps", query=True, cover=GRANT), HOST_QUERY),
    "a user's host query": (facts(host="ps", query=True, role=USER), CARD),
    "a flagged host query": (facts(LOOK_ALIKE, host="ps", query=True), CARD),
    "a grant": (facts(DELETE, host="sudo", cover=GRANT, surface=CRON), COVERED),
    # Nobody there
    "a job": (facts(DELETE, surface=CRON, unattended_mode="ask", mode="smart"), NOBODY),
    "a query": (facts(DELETE, surface=QUERY, cron_mode="approve"), NOBODY),
    "a webhook": (facts(DELETE, surface=HOOK, single_query_mode="approve"), NOBODY),
    "each cause is named once": (
        facts(DELETE, msgspec.structs.replace(DELETE, part="b"), host="sudo", surface=CRON),
        nobody("Deletes a folder [recursive delete]; It leaves the sandbox: sudo"),
    ),
    "an asking job": (facts(DELETE, surface=CRON, cron_mode="ask"), CARD_WITHOUT_SESSION),
    "an asking webhook": (facts(DELETE, surface=HOOK, unattended_mode="ask"), CARD_WITHOUT_SESSION),
    "an approving query": (
        facts(DELETE, surface=QUERY, single_query_mode="approve"),
        Decision(Effect.ALLOW, 7, "single_query mode is approve"),
    ),
    "an approving webhook": (
        facts(host="sudo", role=USER, surface=HOOK, unattended_mode="approve"),
        Decision(Effect.ALLOW, 7, "unattended mode is approve"),
    ),
    "an owner's job": (facts(host="sudo", approvers=ANA, **JOB_APPROVED), CRON_ALLOWS),
    "a user's job": (facts(DELETE, role=USER, **JOB_APPROVED), CRON_ALLOWS),
    "a user's job on the host": (
        facts(host="sudo", role=USER, **JOB_APPROVED),
        nobody("It leaves the sandbox: sudo"),
    ),
    "a user's job under approvers": (
        facts(DELETE, role=USER, approvers=ANA, **JOB_APPROVED),
        NOBODY,
    ),
    # Smart mode
    "smart mode, for a command": (facts(DELETE, mode="smart"), ASK_THE_MODEL),
    "smart mode, for code": (facts(DELETE, kind=Kind.CODE, mode="smart"), ASK_THE_MODEL),
    "smart mode, for a write": (facts(DELETE, kind=Kind.WRITE, **MODEL_SAYS_YES), CARD),
    "manual mode takes no opinion": (facts(DELETE, opinion="allow"), CARD),
    "the model passes": (facts(DELETE, mode="smart", opinion="pass"), CARD),
    "the model denies": (facts(host="sudo", mode="smart", opinion="deny"), MODEL_DENIES),
    "the model allows destruction inside": (facts(DELETE, **MODEL_SAYS_YES), MODEL_ALLOWS),
    "the model allows what destroys nothing": (facts(RESTART, **MODEL_SAYS_YES), MODEL_ALLOWS),
    "but not destruction outside": (facts(DELETE, DROP, **MODEL_SAYS_YES), CARD),
    "but not the host": (facts(host="sudo", **MODEL_SAYS_YES), CARD),
    "but not a scanner's finding": (facts(LOOK_ALIKE, **MODEL_SAYS_YES), CARD),
    # Connections
    "an unknown host": (connection(), CARD),
    "a known host": (connection(cover=GRANT), COVERED),
    "a forbidden host, though known": (connection(SHOP, WIPE, **ALL_LIFTED), HARD_BLOCK),
    "a guest's known host": (connection(cover=GRANT, role=GUEST), COVERED),
    "a guest's unknown host": (connection(role=GUEST, mode="off"), A_GUEST),
    "a known host after a no and an expiry": (
        connection(cover=GRANT, refused=(no_to(SHOP), no(state=State.EXPIRED))),
        COVERED,
    ),
    "a host that was refused among others": (
        connection(yolo=True, refused=(no_to(BANK), no_to(BANK, SHOP))),
        SAME_HOST,
    ),
    "a host after a no to another": (connection(refused=(no_to(BANK),)), CARD),
    "a host that a refused command named": (connection(refused=(no(findings=(SHOP,)),)), CARD),
    "a host after an expiry": (
        connection(refused=(no_to(BANK, state=State.EXPIRED),)),
        Decision(
            Effect.BLOCK, 3, "Nobody answered in time, so nothing was sent.", outcome="expired"
        ),
    ),
    "a command after a no to a host": (facts(refused=(no_to(SHOP),)), AFTER_A_NO),
    "a host under YOLO": (connection(yolo=True), YOLO),
    "a host from an isolated backend": (connection(isolated=True), CARD),
    "a model allows no host": (connection(**MODEL_SAYS_YES), CARD),
    "a job's host": (connection(surface=CRON), nobody("Needs a host [network-host]")),
    "an approving job's host": (connection(**JOB_APPROVED), CRON_ALLOWS),
    "a user's job with the whole network": (
        facts(WHOLE_NETWORK, role=USER, **JOB_APPROVED),
        nobody(f"G{WHOLE_NETWORK.why[1:]} [network-all]"),
    ),
    "a model does not give the whole network": (facts(WHOLE_NETWORK, **MODEL_SAYS_YES), CARD),
    "a quorum for hosts": (connection(yolo=True, quorum={"network-host": 2}), two(CARD)),
    "a command's last card": (connection(cards=9), CARD),
    "one card too many": (connection(cards=10), TOO_MANY),
    "a guest's card too many": (connection(cards=10, role=GUEST), replace(TOO_MANY, step=4)),
    "a host after two noes": (connection(refused=(no_to(BANK), no_to(BANK), no())), CARD),
    "a host after three noes": (connection(refused=(no_to(BANK),) * 3), TOO_MANY),
    "the limits stop only cards": (connection(cards=10, cover=GRANT), COVERED),
    "the limits stop only connections": (facts(refused=(no_to(BANK),) * 3), AFTER_A_NO),
    # Two people
    "a quorum for every request": (facts(DELETE, quorum=2), two(CARD)),
    "a quorum for this rule": (facts(DROP, DELETE, quorum=TWO_TO_DELETE), two(CARD)),
    "a quorum for another rule": (facts(DROP, quorum=TWO_TO_DELETE), CARD),
    "a quorum under the rule's other name": (
        facts(DELETE, quorum={"recursive delete (long flag)": 2}),
        two(CARD),
    ),
    "a finding under the rule's other name": (
        facts(Finding("recursive delete (long flag)", Effect.ASK, ""), quorum=TWO_TO_DELETE),
        two(CARD),
    ),
    "the largest quorum holds": (facts(DELETE, quorum={"recursive delete": 1, "*": 2}), two(CARD)),
    "YOLO is no quorum": (facts(DELETE, yolo=True, quorum=2), two(CARD)),
    "a model is no quorum": (facts(DELETE, quorum=2, **MODEL_SAYS_YES), two(CARD)),
    "an owner's job is no quorum": (
        facts(DELETE, quorum=TWO_TO_DELETE, **JOB_APPROVED),
        two(NOBODY),
    ),
    "a user's job is no quorum": (facts(DELETE, role=USER, quorum=2, **JOB_APPROVED), two(NOBODY)),
    "a query is no quorum": (
        facts(DELETE, quorum=2, surface=QUERY, single_query_mode="approve", yolo=True),
        two(NOBODY),
    ),
    "a webhook is no quorum": (
        facts(DELETE, quorum=2, surface=HOOK, unattended_mode="approve"),
        two(NOBODY),
    ),
    "a scanner's quorum under ask": (
        facts(LOOK_ALIKE, ask_rule="*", quorum=TWO_FOR_LOOK_ALIKES),
        two(ASK_RULE),
    ),
    # Contained work
    "inline code": (facts(INLINE, **CONTAINED), INLINE_RUNS),
    "inline code in a job": (facts(INLINE, surface=CRON, **CONTAINED), INLINE_RUNS),
    "inline code in manual mode": (facts(INLINE, undo=CHECKPOINT), CARD),
    "inline code with no checkpoint": (facts(INLINE, mode="smart"), ASK_THE_MODEL),
    "inline code with another finding": (facts(INLINE, LOOK_ALIKE, **CONTAINED), ASK_THE_MODEL),
    "inline code on the host": (facts(INLINE, host="it needs it", **CONTAINED), ASK_THE_MODEL),
    "inline code under a quorum": (facts(INLINE, quorum=2, **CONTAINED), two(CARD)),
    "a guest's inline code": (facts(INLINE, role=GUEST, **CONTAINED), A_GUEST),
    "inline code after a no": (facts(INLINE, refused=(no(),), **CONTAINED), AFTER_A_NO),
    "deleting scratch": (facts(INLINE, DELETE, undo=SCRATCH, **DELETING), SCRATCH_GOES),
    "deleting anything else": (facts(DELETE, undo=CHECKPOINT, **DELETING), ASK_THE_MODEL),
    "deleting scratch with no checkpoint": (
        facts(DELETE, undo=Undo(scratch=True), **DELETING),
        ASK_THE_MODEL,
    ),
    "a delete whose paths are not known": (
        facts(DELETE, mode="smart", undo=SCRATCH),
        ASK_THE_MODEL,
    ),
    "a scanner's quorum under YOLO": (
        facts(LOOK_ALIKE, yolo=True, quorum=TWO_FOR_LOOK_ALIKES),
        two(CARD),
    ),
    "a failed scan may have missed it": (
        facts(UNSCANNED, yolo=True, quorum=TWO_FOR_LOOK_ALIKES),
        two(CARD),
    ),
    "a failed scan says nothing of other rules": (facts(UNSCANNED, quorum=TWO_TO_DELETE), CARD),
    "a scan that found something else": (facts(DELETE, quorum=TWO_FOR_LOOK_ALIKES), CARD),
    "mode off raises no request": (facts(DELETE, mode="off", quorum=2), two(MODE_OFF)),
    "isolation raises no request": (facts(DELETE, isolated=True, quorum=2), two(ISOLATED)),
    "ask raises one in both": (facts(ask_rule="*", quorum=2, **ALL_LIFTED), two(ASK_RULE)),
}


@pytest.fixture(autouse=True)
def home():
    """No row touches the disk, so none needs the usual temporary home."""


@pytest.mark.parametrize("row", TABLE)
def test_the_first_step_that_decides_wins(row):
    given, expected = TABLE[row]
    decision = decide(given)
    assert decision == expected
    assert decision.wants_opinion == (expected is ASK_THE_MODEL)


@pytest.mark.parametrize(
    ("given", "wanted"),
    [
        (facts(DELETE, mode="smart"), True),
        (facts(DELETE, mode="smart", surface=CRON), True),
        (facts(DELETE), False),
        (facts(mode="smart"), False),
        (facts(DELETE, mode="smart", host="it needs it"), False),
        (facts(DELETE, mode="smart", has_host=False), False),
    ],
)
def test_a_checkpoint_is_taken_early_only_where_it_can_change_the_decision(given, wanted):
    assert wants_undo(given, decide(given)) is wanted
