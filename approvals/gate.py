"""Every action passes here: the gate gathers the facts, asks, records, and alone builds a Grant."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace

import structlog
from msgspec import structs

from approvals.actions import Action, Caller, Effect, Kind, Site, Undo
from approvals.card_facts import Gather
from approvals.classifier import policy
from approvals.classifier.policy import Assessment
from approvals.classifier.quorum import quorum_for
from approvals.decision import Decision, Facts, decide, forbidden, may_yolo, reasons, wants_undo
from approvals.execution import Execution
from approvals.grant import Grant
from approvals.requests import audit, sql
from approvals.requests.broker import Broker
from approvals.requests.refusals import INTERRUPTED, UNKNOWN, Refused, refusal_for
from approvals.requests.request import Choice, Question, Request, State
from approvals.requests.results import Results, approval_of
from approvals.scanners import smart
from approvals.scanners.tirith import Tirith
from approvals.standing import grants, host_grants, job_grants, saved
from approvals.watching import Watcher, Watchers
from core.audit import head
from core.config.schema import Config
from core.config.source import ConfigSource
from core.database import Db
from core.errors import GatehouseError
from core.people import outranks
from core.store import Store

log = structlog.get_logger()
Judge = Callable[[str, str], Awaitable[str]]
Checkpoint = Callable[[Assessment], Awaitable[Undo]]
_QUICK_TO_MATCH = 500  # Entries of the allowlist. More are matched in a thread.
_QUICK_TO_READ = 2000  # Characters. A longer text is classified off the event loop.


@dataclass
class Gate:
    store: Store
    source: ConfigSource
    broker: Broker
    tirith: Tirith
    #: Conversations in which YOLO was switched by hand. A restart forgets them, failing closed.
    yolo: dict[str, bool] = field(default_factory=dict)
    watchers: Watchers = field(default_factory=Watchers)
    judge_fault: str = ""
    card_facts: Gather | None = None
    results: Results = field(init=False)
    _reading: asyncio.Lock = field(init=False, default_factory=asyncio.Lock)

    def __post_init__(self) -> None:
        self.results = Results(self.store)

    async def grant_for(
        self,
        call: str,
        caller: Caller,
        action: Action,
        site: Callable[[], Site],
        *,
        judge: Judge | None = None,
        undo: Checkpoint | None = None,
        watcher: Watcher | None = None,
    ) -> Grant:
        """Return a grant, or raise `Refused`. Either way the decision is on disk first.

        `call` names this attempt. Asking again with it, as a resumed turn does, picks up the same
        request, and never yields a second grant. `judge(system, user)` calls smart mode's model.
        `undo` takes a checkpoint, and without one nothing counts as contained work.
        """
        if self.store.peek(sql.is_claimed, call):
            await self.store.write(self._record, caller, action, UNKNOWN, why=INTERRUPTED)
            raise Refused(UNKNOWN, INTERRUPTED)
        if earlier := self.store.peek(sql.for_call, call):
            if outranks(earlier.question.caller.role, caller.role):
                why = "The requester's access has changed."
                await self.store.write(self.broker.cancel, earlier, why, time.time())
            return await self._ask(call, earlier.question, site, watcher)
        config = await self.source.latest()
        facts, decision = await self.weigh(caller, action, site(), config, undo)
        seen = facts.assessment
        if decision.wants_opinion:
            decision = decide(replace(facts, opinion=await self._opinion(facts, judge, config)))
        if decision.effect is Effect.ASK:
            shown = (
                tuple(await self.card_facts(call, caller, seen.action)) if self.card_facts else ()
            )
            question = structs.replace(question_for(facts, decision, config), facts=shown)
            return await self._ask(call, question, site, watcher)
        if not (run := await self.commit(facts, decision, call)):
            raise Refused(UNKNOWN, INTERRUPTED)
        if decision.effect is Effect.BLOCK:
            raise Refused(decision.outcome, decision.reason)
        return Grant(seen.action, caller, host_query=decision.host_query, run=run)

    async def admit(self, caller: Caller, action: Action, site: Site, why: str) -> Grant:
        """For what the gateway itself does and no model chose, such as saving an attachment, or
        taking up after a restart a delegation that had been allowed.

        Only steps 1 and 2 apply. Raises `Refused`.
        """
        seen = await self._assess(action, site, await self.source.latest())
        if block := forbidden(seen):
            await self.store.write(self._record_decision, caller, seen.action, block)
            raise Refused(block.outcome, block.reason)
        action = structs.replace(action, place=site.place)

        def allow(db: Db, runs: Callable[[int], None]) -> None:
            self._record(db, caller, action, "allowed", why=why)
            runs(head(db).id)

        _, run = await self.results.begin(allow)
        return Grant(action, caller, run=run)

    async def commit(self, facts: Facts, decision: Decision, call: str = "") -> Execution | None:
        """Store a decision that needed no card. None if this call has had its Grant already."""
        allowed = decision.effect is Effect.ALLOW

        def record(db: Db, runs: Callable[[int], None]) -> bool:
            if allowed and call and not sql.claim(db, call, time.time()):
                return False
            self.note(db, facts, decision)
            if allowed and _has_result(facts.assessment.action):
                runs(head(db).id)
            return True

        is_first, run = await self.results.begin(record)
        return run if is_first else None

    def is_yolo(self, caller: Caller) -> bool:
        by_default = self.source.current.approvals.yolo
        return may_yolo(caller) and self.yolo.get(caller.conversation.key, by_default)

    def has_expired(self, turn: str) -> bool:
        """Whether a request of this turn went unanswered, which ends its tools."""
        return any(each.state is State.EXPIRED for each in self.store.peek(sql.refused_in, turn))

    def facts(self, seen: Assessment, caller: Caller, site: Site, config: Config) -> Facts:
        cover = self.store.peek(_cover, seen, caller, config, time.time())
        return self._facts(seen, caller, site, config, cover)

    def _facts(
        self,
        seen: Assessment,
        caller: Caller,
        site: Site,
        config: Config,
        cover: grants.Cover | None,
    ) -> Facts:
        refused = tuple(self.store.peek(sql.refused_in, caller.turn))
        return Facts(seen, caller, site, config.approvals, self.is_yolo(caller), refused, cover)

    async def weigh(
        self, caller: Caller, action: Action, site: Site, config: Config, undo: Checkpoint | None
    ) -> tuple[Facts, Decision]:
        """The decision before any model or person is asked. It is not recorded, and grants nothing.

        Every finding comes before any step, so that each card and each quorum has them all.
        """
        seen = await self._assess(action, site, config)
        if action.kind is Kind.COMMAND and not forbidden(seen):
            seen = seen.with_findings(await self.tirith.scan(action.text, config))
        if len(config.command_allowlist) <= _QUICK_TO_MATCH:
            facts = self.facts(seen, caller, site, config)
        else:
            cover = await self.store.scan(_cover, seen, caller, config, time.time())
            facts = self._facts(seen, caller, site, config, cover)
        decision = decide(facts)
        if undo and wants_undo(facts, decision):
            facts = replace(facts, undo=await undo(seen))
            decision = decide(facts)
        return facts, decision

    async def _opinion(self, facts: Facts, judge: Judge | None, config: Config) -> smart.Opinion:
        if judge is None:
            return "pass"
        judgement = await smart.judge(facts.assessment, judge, config, facts.undo)
        self.judge_fault = judgement.fault
        return judgement.verdict

    async def _ask(
        self, call: str, question: Question, site: Callable[[], Site], watcher: Watcher | None
    ) -> Grant:
        if watcher:
            watcher.waiting(True)
        request = await self.broker.ask(call, question)
        if watcher:
            watcher.waiting(False)
        if request.state is State.APPROVED:
            request, run = await self._claim(request, site())
            if request.state is State.CLAIMED:
                return Grant(request.question.action, question.caller, run=run)
        raise refusal_for(request)

    async def _claim(self, request: Request, site: Site) -> tuple[Request, Execution | None]:
        """The policy or the backend may have changed while the card was open."""
        config = await self.source.latest()
        seen = await self._assess(request.question.action, site, config)
        why = ""
        if block := forbidden(seen):
            why = block.reason
        elif site.backend != request.question.backend:
            why = "Commands now run somewhere else."
        elif quorum_for(seen.action, config) > len(self.store.peek(sql.votes, request.id)):
            why = "It now needs more approvers."
        if why:
            return await self.store.write(self.broker.cancel, request, why, time.time()), None
        if request.choice is Choice.ALWAYS:
            await self._save(request)

        def claim(db: Db, runs: Callable[[int], None]) -> Request:
            claimed = self.broker.claim(db, request, time.time())
            if claimed.state is State.CLAIMED and _has_result(claimed.question.action):
                runs(approval_of(db, claimed))
            return claimed

        return await self.results.begin(claim)

    async def _save(self, request: Request) -> None:
        from core.config.editing import add_to_list

        home, action = self.source.home, request.question.action
        try:
            if action.kind is Kind.CONNECT:
                for finding in action.findings:
                    await asyncio.to_thread(add_to_list, home, saved.HOSTS, finding.part)
            else:
                entry = self.store.peek(saved.recorded, request.entry, self.source.current)
                await asyncio.to_thread(add_to_list, home, "command_allowlist", entry)
        except (GatehouseError, OSError) as error:
            log.error("Always could not be saved, so it counts as Once", error=str(error))
            await self.store.write(self.broker.narrow, request, "Always could not be saved.")

    def note(self, db: Db, facts: Facts, decision: Decision) -> None:
        """Record a decision that needed no card."""
        caller, seen, allowed = facts.caller, facts.assessment, decision.effect is Effect.ALLOW
        if decision.cover:
            grants.note_use(db, decision.cover, time.time())
        if caller.job and not allowed:
            config, open_to_a_yes = self.source.current, decision.step == 7
            job_grants.note_refusal(
                db, caller, seen, decision.reason, config, for_want_of_a_yes=open_to_a_yes
            )
        self._record_decision(db, caller, seen.action, decision)

    def _record_decision(self, db: Db, caller: Caller, action: Action, decision: Decision) -> None:
        outcome = "allowed" if decision.effect is Effect.ALLOW else decision.outcome
        step, setting = decision.step, decision.setting
        self._record(db, caller, action, outcome, why=decision.reason, step=step, setting=setting)

    async def _assess(self, action: Action, site: Site, config: Config) -> Assessment:
        site = replace(site, directory=action.directory or site.directory)
        if len(action.text) <= _QUICK_TO_READ:
            return policy.assess(action, site, config)
        # Several threads would finish no sooner, and the loop would wait its turn behind each.
        async with self._reading:
            return await asyncio.to_thread(policy.assess, action, site, config)

    def _record(
        self, db: Db, /, caller: Caller, action: Action, outcome: str, **details: str | int
    ) -> None:
        config = self.source.current
        audit.record(db, config, caller, action, outcome, time.time(), event="decision", **details)


def _has_result(action: Action) -> bool:
    """One yes can cover many connections, and each has an entry of its own when it closes."""
    return action.kind is not Kind.CONNECT


def _cover(
    db: Db, seen: Assessment, caller: Caller, config: Config, now: float
) -> grants.Cover | None:
    if not (seen.action.findings or seen.host_reason):
        return None
    if seen.action.kind is Kind.CONNECT:
        cover = host_grants.covering(db, seen.action, caller, config, now)
    else:
        cover = grants.covering(db, seen, caller, config, now)
    return cover or (job_grants.covering(db, caller.job, seen, config) if caller.job else None)


def question_for(facts: Facts, decision: Decision, config: Config) -> Question:
    seen = facts.assessment
    scope = grants.offers(seen, config, facts.caller.surface)
    return Question(
        facts.caller,
        seen.action,
        tuple(filter(None, (decision.reason, *reasons(seen)))),
        facts.site.backend,
        scope.session if Choice.SESSION in decision.offers else "",
        scope.always if Choice.ALWAYS in decision.offers else "",
    )
