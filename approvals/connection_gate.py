"""Takes each connection through the gate, and gathers those that must ask onto few cards."""

import asyncio
import math
import secrets
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from itertools import islice
from weakref import WeakKeyDictionary

from msgspec import structs

from approvals.actions import Action, Caller, Effect, Finding, Site
from approvals.classifier import hosts, policy
from approvals.connections import Answer, Attempt, Origin, Reach
from approvals.decision import Decision, Facts, decide
from approvals.gate import Gate
from approvals.requests import audit, sql
from approvals.requests.refusals import BLOCKED, Refused
from approvals.requests.request import Choice, State
from approvals.standing.grants import Cover
from core import host_patterns
from core.database import Db

GATHER_SECONDS = 0.3  # Hosts that are wanted within this time share a card.
MAX_HOSTS_ON_A_CARD = 10
MAX_COMMAND_SHOWN = 400
#: A command's verdict on one host is logged this often, which also keeps its Session alive.
RECORD_SECONDS = 60
MAX_RECORDED = 100  # Of one command in that time. Beyond it, only what is allowed is logged.
MAX_EXPECTED = 256  # Commands that are to be run again. The oldest is forgotten.
CONNECTION_SITE = Site("", "", backend="the network gate")

_Once = dict[str, tuple[str, Cover]]  # Part -> its rule and yes.


@dataclass
class _Command:
    shown: str
    once: _Once
    spent: _Once = field(default_factory=dict)  # Each was for one request with a secret.
    cards: int = 0
    waiting: Counter[Attempt] = field(default_factory=Counter)
    at_a_card: asyncio.Lock = field(default_factory=asyncio.Lock)
    recorded: dict[tuple[Finding, Effect], asyncio.Future[None]] = field(default_factory=dict)
    recorded_since: float = -math.inf

    def spend(self, attempt: Attempt) -> None:
        """No card shows a body, so a secret's Once is for a single request."""
        if attempt.secrets and attempt.label in self.once:
            self.spent[attempt.label] = self.once.pop(attempt.label)


def _own_server(attempt: Attempt) -> Cover | None:
    """As in `allowed_hosts`, a wildcard does not cover a private address."""
    entries = host_patterns.allowing(attempt.origin.servers, attempt.host, attempt.port)
    own = any(each.exact or attempt.reach is Reach.PUBLIC for each in entries)
    return Cover("a relayed program's own server") if own and not attempt.secrets else None


class ConnectionGate:
    """The `ConnectionPolicy`, which says what each method does."""

    def __init__(self, gate: Gate) -> None:
        self._gate, self._store, self._source = gate, gate.store, gate.source
        self._commands: WeakKeyDictionary[Origin, _Command] = WeakKeyDictionary()
        self._expected: dict[tuple[Caller, str], _Once] = {}  # By caller, so for one turn.
        self.carried = Counter(sent=0, received=0)  # Bytes, for the metrics.

    async def ask(self, attempt: Attempt) -> Answer:
        await self._source.latest()
        command = self._command(attempt.origin)
        facts, decision = self._judge(attempt)
        if waited := decision.effect is Effect.ASK:
            command.waiting[attempt] += 1
            try:
                with attempt.origin.clock.paused():
                    facts, decision = await self._until_decided(command, attempt)
            except Refused as refusal:
                return Answer(False, refusal.why)
            finally:
                command.waiting[attempt] -= 1
                if not command.waiting[attempt]:
                    del command.waiting[attempt]
        else:
            command.spend(attempt)
        await self._note(command, attempt, facts, decision)
        return Answer(decision.effect is Effect.ALLOW, decision.reason, waited)

    async def allows(self, attempt: Attempt) -> bool:
        await self._source.latest()
        return self._judge(attempt)[1].effect is Effect.ALLOW

    def expect_again(self, origin: Origin, missed: Sequence[Attempt]) -> None:
        """Its Once passes to that run, or a program that waits less than a person never works."""
        command, parts = self._command(origin), {each.label for each in missed}
        unused = {part: yes for part, yes in command.spent.items() if part in parts}
        self._expected[origin.caller, origin.action.text] = command.once | unused
        if len(self._expected) > MAX_EXPECTED:
            del self._expected[next(iter(self._expected))]

    async def blocked(self, attempt: Attempt, finding: Finding) -> None:
        action = structs.replace(self._action(attempt), findings=(finding,))
        await self._record(attempt, action, BLOCKED, "decision", why=finding.why, step=1)

    async def finished(self, attempt: Attempt, sent: int, received: int) -> None:
        self.carried.update(sent=sent, received=received)
        counts: dict[str, str | int] = {
            "host": attempt.host,
            "port": attempt.port,
            "sent": sent,
            "received": received,
        }
        action = structs.replace(self._action(attempt), findings=())
        await self._record(attempt, action, "closed", "connection", **counts)

    def withdraw_orphans(self, db: Db, is_ours: Callable[[Caller], bool]) -> None:
        """At a start. Unlike a turn, the command that waited on such a card cannot carry on."""
        for request in sql.open_connections(db):
            if is_ours(request.question.caller):
                why = "The gateway restarted, which ended the command."
                self._gate.broker.cancel(db, request, why, time.time())

    def _command(self, origin: Origin) -> _Command:
        if origin not in self._commands:
            text = self._source.mask(origin.action.text)
            cut = "…" * (len(text) > MAX_COMMAND_SHOWN)
            once = self._expected.pop((origin.caller, origin.action.text), {})
            self._commands[origin] = _Command(text[:MAX_COMMAND_SHOWN] + cut, once)
        return self._commands[origin]

    def _action(self, *attempts: Attempt) -> Action:
        return hosts.action_of(attempts, self._command(attempts[0].origin).shown)

    def _judge(self, attempt: Attempt) -> tuple[Facts, Decision]:
        command, config = self._command(attempt.origin), self._source.current
        seen, wanted = (
            policy.assess(self._action(attempt), CONNECTION_SITE, config),
            hosts.finding_of(attempt),
        )
        facts = self._gate.facts(seen, attempt.origin.caller, CONNECTION_SITE, config)
        rule, once = command.once.get(wanted.part, ("", None))
        cover = facts.cover or (once if hosts.covers(rule, wanted.rule) else None)
        facts = replace(facts, cover=cover or _own_server(attempt), cards=command.cards)
        return facts, decide(facts)

    def _asks(self, attempt: Attempt) -> bool:
        return self._judge(attempt)[1].effect is Effect.ASK

    async def _until_decided(self, command: _Command, attempt: Attempt) -> tuple[Facts, Decision]:
        """A command has one card at a time. Its answer is a fact by which all are judged anew."""
        async with command.at_a_card:
            if self._asks(attempt):
                await asyncio.sleep(GATHER_SECONDS)
            while (judged := self._judge(attempt))[1].effect is Effect.ASK:
                await self._raise_card(command, self._sharing(command, attempt))
            command.spend(attempt)
            return judged

    def _sharing(self, command: _Command, first: Attempt) -> list[Attempt]:
        if first.secrets:
            return [first]
        alike = (each for each in command.waiting if each.reach is first.reach and not each.secrets)
        others = (each for each in alike if each != first and self._asks(each))
        return [first, *islice(others, MAX_HOSTS_ON_A_CARD - 1)]

    async def _raise_card(self, command: _Command, attempts: list[Attempt]) -> None:
        """Raises `Refused`."""
        call, action = f"connection-{secrets.token_hex(8)}", self._action(*attempts)
        caller, in_background = attempts[0].origin.caller, attempts[0].origin.in_background
        command.cards += 1
        try:
            with nullcontext() if in_background else self._gate.watchers.card_open(caller.strand):
                await self._gate.grant_for(call, caller, action, lambda: CONNECTION_SITE)
        except asyncio.CancelledError:
            await asyncio.shield(self._store.write(self._withdraw, call))
            raise
        request = self._store.peek(sql.for_call, call)
        if request and request.state is State.CLAIMED and request.choice is Choice.ONCE:
            yes = Cover(f"Once by {request.decided_by}, request {request.short_id}")
            command.once |= {each.part: (each.rule, yes) for each in action.findings}

    def _withdraw(self, db: Db, call: str) -> None:
        if request := sql.for_call(db, call):
            self._gate.broker.cancel(db, request, "Its command has ended.", time.time())

    async def _note(
        self, command: _Command, attempt: Attempt, facts: Facts, decision: Decision
    ) -> None:
        """Return once this verdict is on disk. A burst of connections shares one row."""
        if time.monotonic() - command.recorded_since > RECORD_SECONDS:
            command.recorded, command.recorded_since = {}, time.monotonic()
        if decision.effect is Effect.BLOCK and len(command.recorded) >= MAX_RECORDED:
            return
        mark = hosts.finding_of(attempt), decision.effect
        row = command.recorded.get(mark)
        if row is None or attempt.secrets or (row.done() and row.exception()):
            writing = self._store.write(self._gate.note, facts, decision)
            row = command.recorded[mark] = asyncio.ensure_future(writing)
        await asyncio.shield(row)

    async def _record(
        self, attempt: Attempt, action: Action, outcome: str, event: str, **details: str | int
    ) -> None:
        config, caller = self._source.current, attempt.origin.caller
        await self._store.write(
            lambda db: audit.record(
                db, config, caller, action, outcome, time.time(), event=event, **details
            )
        )
