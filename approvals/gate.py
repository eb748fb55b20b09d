"""The one function that every tool call passes through, and the only place that builds a Grant."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from typing import Protocol

import structlog

from approvals.actions import Action, Caller, Effect, Kind, Place, Site, Surface
from approvals.classifier import policy
from approvals.classifier.policy import Assessment
from approvals.classifier.quorum import quorum_for
from approvals.grant import Grant
from approvals.requests import audit, sql
from approvals.requests.broker import Broker
from approvals.requests.refusals import BLOCKED, DENIED, INTERRUPTED, UNKNOWN, Refused, refusal_for
from approvals.requests.request import Question, Request, State
from approvals.scanners import smart
from approvals.scanners.tirith import Tirith
from approvals.standing import grants, job_grants
from core.config.schema import Config
from core.config.source import ConfigSource
from core.database import Db
from core.errors import GatehouseError
from core.people import Role, outranks
from core.store import Store

log = structlog.get_logger()
Judge = Callable[[str, str], Awaitable[str]]


class Watcher(Protocol):
    def waiting(self, on_a_person: bool) -> None: ...


@dataclass(frozen=True)
class Ruling:
    step: int
    effect: Effect
    why: str
    assessment: Assessment
    outcome: str = BLOCKED  # Of a BLOCK.
    setting: str = ""  # What decided it, for the audit log alone.
    cover: grants.Cover | None = None
    host_query: bool = False
    job_grant: str = ""


@dataclass
class Gate:
    store: Store
    source: ConfigSource
    broker: Broker
    tirith: Tirith
    #: Conversations in which YOLO was switched by hand. A restart forgets them, failing closed.
    yolo: dict[str, bool] = field(default_factory=dict)
    judge_fault: str = ""

    async def grant_for(
        self,
        call: str,
        caller: Caller,
        action: Action,
        site: Callable[[], Site],
        *,
        judge: Judge | None = None,
        watcher: Watcher | None = None,
    ) -> Grant:
        """Return a grant, or raise `Refused`. Either way the decision is on disk first.

        `call` names this attempt. Asking again with it, as a resumed turn does, picks up the same
        request, and never yields a second grant. `judge(system, user)` calls smart mode's model.
        """
        if self.store.peek(sql.is_claimed, call):
            await self.store.write(self._record, caller, action, UNKNOWN, why=INTERRUPTED)
            raise Refused(UNKNOWN, INTERRUPTED)
        if earlier := self.store.peek(sql.for_call, call):
            if outranks(earlier.question.caller.role, caller.role):
                why = "The requester's access has changed."
                await self.store.write(self.broker.cancel, earlier, why, time.time())
            return await self._ask(call, earlier.question, site, watcher)
        config, here = self.source.current, site()
        ruling = await self._rule(caller, await _assess(action, here, config), here, config, judge)
        if ruling.effect is Effect.ASK:
            return await self._ask(call, _question(caller, ruling, here, config), site, watcher)
        if not await self.store.write(self._commit, call, caller, ruling):
            raise Refused(UNKNOWN, INTERRUPTED)
        if ruling.effect is Effect.BLOCK:
            raise Refused(ruling.outcome, ruling.why)
        return Grant(ruling.assessment.action, host_query=ruling.host_query)

    async def admit_attachment(self, caller: Caller, action: Action) -> Grant:
        """Let the gateway itself, not a model, save a file that an authorized person sent."""
        await self.store.write(self._record, caller, action, "allowed", why="an attachment")
        return Grant(action)

    def is_yolo(self, caller: Caller) -> bool:
        if caller.role is not Role.OWNER or caller.surface not in _ATTENDED_OR_QUERY:
            return False
        return self.yolo.get(caller.conversation.key, self.source.current.approvals.yolo)

    def has_expired(self, turn: str) -> bool:
        """Whether a request of this turn went unanswered, which ends its tools."""
        return any(each.state is State.EXPIRED for each in self.store.peek(sql.refused_in, turn))

    async def _rule(
        self, caller: Caller, seen: Assessment, site: Site, config: Config, judge: Judge | None
    ) -> Ruling:
        """The steps in order. The first that decides, wins."""
        if forbidden := _forbidden(seen):
            return forbidden
        action, unattended = seen.action, _unattended_mode(caller.surface, config)
        refused = self.store.peek(sql.refused_in, caller.turn)
        if must := _after_a_no(seen, refused) or _always_asked(seen, caller):
            if must.effect is Effect.ASK and unattended in ("deny", "approve"):
                return Ruling(7, Effect.BLOCK, _nobody_there([must.why]), seen, DENIED)
            return must

        yolo = self.is_yolo(caller) and quorum_for(action, config) == 1  # YOLO is one person's yes.
        if yolo or config.approvals.mode == "off":
            return Ruling(5, Effect.ALLOW, "YOLO" if yolo else "mode off", seen)
        if site.isolated and action.kind is not Kind.EXTERNAL:
            return Ruling(5, Effect.ALLOW, f"isolated in {site.backend}", seen)

        if action.kind is Kind.COMMAND:
            seen = seen.with_findings(await self.tirith.scan(action.text, config))
        if not seen.action.findings and not seen.host_reason:
            return Ruling(6, Effect.ALLOW, "no finding", seen)
        if not seen.action.findings and seen.host_query and caller.role is Role.OWNER:
            return Ruling(6, Effect.ALLOW, "a read-only host query", seen, host_query=True)
        if cover := self.store.peek(grants.covering, seen, caller, config, time.time()):
            return Ruling(6, Effect.ALLOW, cover.reason, seen, cover=cover)
        if caller.job and (own := self.store.peek(job_grants.covering, caller.job, seen, config)):
            why = f"job grant {own.id} by {own.granted_by}"
            return Ruling(6, Effect.ALLOW, why, seen, job_grant=own.id)

        if unattended == "approve" and not _beyond_its_creator(caller, seen.action, config):
            return Ruling(7, Effect.ALLOW, f"{caller.surface} mode is approve", seen)
        if unattended != "ask":
            return Ruling(7, Effect.BLOCK, _nobody_there(_reasons(seen)), seen, DENIED)

        # A model is nobody's second approver.
        judged = action.kind in (Kind.COMMAND, Kind.CODE) and quorum_for(seen.action, config) == 1
        if config.approvals.mode == "smart" and judge and judged:
            judgement = await smart.judge(seen, judge, config)
            self.judge_fault = judgement.fault
            if judgement.verdict == "allow":
                return Ruling(8, Effect.ALLOW, "the risk model found it harmless", seen)
            if judgement.verdict == "deny":
                return Ruling(8, Effect.BLOCK, "A risk review found this dangerous.", seen, DENIED)
        return Ruling(9, Effect.ASK, "", seen)

    async def _ask(
        self, call: str, question: Question, site: Callable[[], Site], watcher: Watcher | None
    ) -> Grant:
        if watcher:
            watcher.waiting(True)
        request = await self.broker.ask(call, question)
        if watcher:
            watcher.waiting(False)
        if request.state is State.APPROVED:
            request = await self._claim(request, site())
            if request.state is State.CLAIMED:
                return Grant(request.question.action)
        raise refusal_for(request)

    async def _claim(self, request: Request, site: Site) -> Request:
        """The policy or the backend may have changed while the card was open."""
        question = request.question
        forbidden = _forbidden(await _assess(question.action, site, self.source.current))
        if forbidden or site.backend != question.backend:
            why = forbidden.why if forbidden else "Commands now run somewhere else."
            return await self.store.write(self.broker.cancel, request, why, time.time())
        if request.entry:
            await self._save(request)
        return await self.store.write(self.broker.claim, request, time.time())

    async def _save(self, request: Request) -> None:
        from core.config.editing import add_to_list

        try:
            await asyncio.to_thread(
                add_to_list, self.source.home, "command_allowlist", request.entry
            )
        except (GatehouseError, OSError) as error:
            log.error("Always could not be saved, so it counts as Once", error=str(error))
            await self.store.write(self.broker.narrow, request, "Always could not be saved.")

    def _commit(self, db: Db, call: str, caller: Caller, ruling: Ruling) -> bool:
        allowed = ruling.effect is Effect.ALLOW
        if allowed and not sql.claim(db, call, time.time()):
            return False
        if ruling.cover:
            grants.note_use(db, ruling.cover, time.time())
        if ruling.job_grant:
            job_grants.note_use(db, ruling.job_grant, time.time())
        if caller.job and not allowed:
            seen, config, open_to_a_yes = ruling.assessment, self.source.current, ruling.step == 7
            job_grants.note_refusal(
                db, caller, seen, ruling.why, config, for_want_of_a_yes=open_to_a_yes
            )
        facts: dict[str, str | int] = {"step": ruling.step, "setting": ruling.setting}
        outcome = "allowed" if allowed else ruling.outcome
        self._record(db, caller, ruling.assessment.action, outcome, why=ruling.why, **facts)
        return True

    def _record(
        self, db: Db, /, caller: Caller, action: Action, outcome: str, **details: str | int
    ) -> None:
        config = self.source.current
        audit.record(db, config, caller, action, outcome, time.time(), event="decision", **details)


_ATTENDED_OR_QUERY = (Surface.CHAT, Surface.SINGLE_QUERY)
_QUICK_TO_READ = 2000


async def _assess(action: Action, site: Site, config: Config) -> Assessment:
    site = replace(site, directory=action.directory or site.directory)
    if len(action.text) <= _QUICK_TO_READ:
        return policy.assess(action, site, config)
    return await asyncio.to_thread(policy.assess, action, site, config)


def _forbidden(seen: Assessment) -> Ruling | None:
    if seen.blocked:
        return Ruling(1, Effect.BLOCK, _explain(seen.blocked.why, seen.blocked.rule), seen)
    if seen.deny_rule:
        setting = f"approvals.deny: {seen.deny_rule}"
        return Ruling(2, Effect.BLOCK, "The operator forbids this.", seen, setting=setting)
    return None


def _after_a_no(seen: Assessment, refused: list[Request]) -> Ruling | None:
    action = seen.action
    for earlier in refused:
        if earlier.state is State.EXPIRED:
            why = "A request went unanswered, so nothing more runs in this turn."
            return Ruling(3, Effect.BLOCK, why, seen, State.EXPIRED.value)
        if _gist(earlier.question.action) == _gist(action):
            return Ruling(3, Effect.BLOCK, "This was already refused in this turn.", seen, DENIED)
    if refused and action.kind is not Kind.READ:
        return Ruling(3, Effect.ASK, "Something else was refused earlier in this turn", seen)
    return None


def _always_asked(seen: Assessment, caller: Caller) -> Ruling | None:
    if seen.action.kind is Kind.QUESTION:
        return Ruling(4, Effect.ASK, "A program asks for your yes, in its own words", seen)
    if seen.ask_rule:
        return Ruling(4, Effect.ASK, "The operator wants to be asked about this every time", seen)
    if caller.role is Role.GUEST:
        return Ruling(4, Effect.ASK, "Each action of a guest needs an owner", seen)
    return None


def _unattended_mode(surface: Surface, config: Config) -> str:
    return {
        Surface.CHAT: "ask",
        Surface.CLIENT: "ask",
        Surface.CRON: config.approvals.cron_mode,
        Surface.SINGLE_QUERY: config.approvals.single_query_mode,
        Surface.UNATTENDED: config.approvals.unattended_mode,
    }.get(surface, "deny")


def _beyond_its_creator(caller: Caller, action: Action, config: Config) -> bool:
    """Scheduling something must not win a user what they could not have approved in a chat."""
    if not caller.job or caller.role is Role.OWNER:
        return False
    others_answer = bool(config.approvals.approvers) or quorum_for(action, config) > 1
    return others_answer or action.place is Place.HOST


def _question(caller: Caller, ruling: Ruling, site: Site, config: Config) -> Question:
    seen = ruling.assessment
    if ruling.why:  # Steps 3 and 4 come before grants, so no grant would ever apply.
        return Question(caller, seen.action, (ruling.why, *_reasons(seen)), site.backend)
    offers = grants.offers(seen, config, caller.surface)
    reasons = tuple(_reasons(seen))
    # A job's or a route's next run is not the one that the approver saw.
    session = "" if caller.surface in (Surface.CRON, Surface.UNATTENDED) else offers.session
    return Question(caller, seen.action, reasons, site.backend, session, offers.always)


def _reasons(seen: Assessment) -> list[str]:
    reasons = [_explain(finding.why, finding.rule) for finding in seen.action.findings]
    if seen.host_reason:
        reasons.append(f"It leaves the sandbox: {seen.host_reason}")
    return list(dict.fromkeys(reasons))


def _explain(why: str, rule: str) -> str:
    return f"{why[:1].upper()}{why[1:]} [{rule}]"


def _nobody_there(reasons: list[str]) -> str:
    return f"This needs approval, and nobody is here to give it. {'; '.join(reasons)}."


def _gist(action: Action) -> tuple[Kind, list[str], str]:
    return action.kind, action.text.split(), action.detail
