"""Takes each relayed call through the gate, while the command that made it waits."""

import asyncio
import secrets
import time
from collections import deque
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from weakref import WeakKeyDictionary

from approvals.actions import Action, Effect, Site
from approvals.classifier import policy
from approvals.classifier.relays import calls
from approvals.connections import Origin
from approvals.decision import Decision, Facts, decide
from approvals.gate import Gate
from approvals.relayed import RelayedCall, Verdict
from approvals.requests import sql
from approvals.requests.refusals import DENIED, Refused
from core.database import Db

# Of one command. A script can make any number of calls, and a person can read only so many cards.
MAX_CARDS = 20
MAX_REFUSALS = 3
MAX_CALLS_A_MINUTE = 1200  # Each is a row of the audit log.
_ENOUGH = "This command has been asked about too often, so nobody was asked about this call."
_TOO_FAST = f"This command has made {MAX_CALLS_A_MINUTE:,} relayed calls in a minute. Make fewer."


@dataclass
class _Command:
    cards: int = 0
    refusals: int = 0
    at_a_card: asyncio.Lock = field(default_factory=asyncio.Lock)
    times: deque[float] = field(default_factory=lambda: deque(maxlen=MAX_CALLS_A_MINUTE))


class RelayGate:
    """The `RelayPolicy`."""

    def __init__(self, gate: Gate) -> None:
        self._gate = gate
        self._commands: WeakKeyDictionary[Origin, _Command] = WeakKeyDictionary()

    async def ask(self, call: RelayedCall, site: Callable[[], Site]) -> Verdict:
        await self._gate.source.latest()
        origin, now = call.origin, time.monotonic()
        command = self._commands.setdefault(origin, _Command())
        if len(command.times) == MAX_CALLS_A_MINUTE and now - command.times[0] < 60:
            return Verdict(False, _TOO_FAST)
        command.times.append(now)
        action = calls.action_of(call.argv, call.directory, call.known, origin.action.tool)
        facts, decision = self._judge(command, origin, action, site())
        if decision.effect is Effect.ASK:
            with origin.clock.paused():
                # One card at a time, since its answer may cover the calls behind it.
                async with command.at_a_card:
                    facts, decision = self._judge(command, origin, action, site())
                    if decision.effect is Effect.ASK:
                        return await self._raise_card(command, facts, origin, action, site)
        run = await self._gate.commit(facts, decision)
        if run and decision.effect is Effect.ALLOW:
            return Verdict(True, reads=facts.assessment.host_query, run=run)
        return Verdict(False, decision.reason)

    def _judge(
        self, command: _Command, origin: Origin, action: Action, site: Site
    ) -> tuple[Facts, Decision]:
        config = self._gate.source.current
        facts = self._gate.facts(policy.assess(action, site, config), origin.caller, site, config)
        decision = decide(replace(facts, opinion="pass"))  # No model may allow what leaves.
        exhausted = command.cards >= MAX_CARDS or command.refusals >= MAX_REFUSALS
        if exhausted and decision.effect is Effect.ASK:
            decision = Decision(Effect.BLOCK, decision.step, _ENOUGH, outcome=DENIED)
        return facts, decision

    async def _raise_card(
        self,
        command: _Command,
        facts: Facts,
        origin: Origin,
        action: Action,
        site: Callable[[], Site],
    ) -> Verdict:
        call, gate = f"relay-{secrets.token_hex(8)}", self._gate
        command.cards += 1
        try:
            with (
                nullcontext()
                if origin.in_background
                else gate.watchers.card_open(origin.caller.strand)
            ):
                grant = await gate.grant_for(call, origin.caller, action, site)
        except Refused as refusal:
            command.refusals += 1
            return Verdict(False, refusal.why)
        except asyncio.CancelledError:
            await asyncio.shield(gate.store.write(self._withdraw, call))
            raise
        grant.spend()
        return Verdict(True, reads=facts.assessment.host_query, run=grant.run)

    def _withdraw(self, db: Db, call: str) -> None:
        if request := sql.for_call(db, call):
            self._gate.broker.cancel(db, request, "Its command has ended.", time.time())
