"""What would happen if someone's agent tried this now. The running gate decides; nothing runs."""

import asyncio
from dataclasses import dataclass, replace

from approvals.actions import Action, Caller, Effect, Finding, Kind, Network, Place, Site, Undo
from approvals.classifier import hosts, policy
from approvals.classifier.policy import Assessment
from approvals.connection_gate import CONNECTION_SITE
from approvals.decision import Decision, Facts, decide
from approvals.explanation import about_contained_work
from approvals.gate import Gate, question_for
from core.config.schema import Config
from core.host_patterns import THIS_MACHINE
from gateway.cards.publisher import CardPublisher
from sandbox.backends import Backends
from sandbox.checkpoints.scratch import is_scratch
from sandbox.network import foresight

MAX_RELAYED = 20
_NO_GATE = {
    Network.OPEN: "A command reaches any host unasked, since terminal.network is not ask.",
    Network.NONE: "A command has no network here.",
    Network.CARD: "No network gate can be built here, so a command asks for the whole network.",
}


@dataclass(frozen=True)
class Step:
    """One decision of the gate's."""

    effect: Effect
    seen: Assessment
    headline: str
    notes: tuple[tuple[str, str], ...]

    @property
    def findings(self) -> list[Finding]:
        """Each reason once. That a host would need a card is none where the settings decide."""
        found = {each.why: each for each in self.seen.action.findings}.values()
        settled = self.effect is not Effect.ASK
        return [each for each in found if not (settled and each.rule == hosts.HOST_RULES[0])]


@dataclass(frozen=True)
class Forecast:
    first: Step
    #: The relayed calls and connections that a command's text foretells.
    later: tuple[Step, ...] = ()

    @property
    def effect(self) -> Effect:
        """Never `allow` while something on the way would be stopped."""
        stopped = {each.effect for each in self.later} - {Effect.ALLOW}
        if self.first.effect is not Effect.ALLOW or not stopped:
            return self.first.effect
        return Effect.BLOCK if Effect.BLOCK in stopped else Effect.ASK

    @property
    def headline(self) -> str:
        if self.effect is self.first.effect:
            return self.first.headline
        then = "needs approval" if self.effect is Effect.ASK else "is refused"
        return f"It starts, but a step on the way {then}"


class Forecaster:
    def __init__(self, gate: Gate, backends: Backends, cards: CardPublisher) -> None:
        self._gate, self._backends, self._cards = gate, backends, cards

    async def of_command(self, command: str, caller: Caller, config: Config) -> Forecast:
        backends = self._backends
        workspace = backends.workspace(caller.conversation, caller.role)
        site = backends.site(workspace)
        action = Action(Kind.COMMAND, "terminal", command, site.directory, site.place)
        action = await backends.foresee(action, workspace)

        async def undo(seen: Assessment) -> Undo:
            """As if the checkpoint, which is not taken, held all that the command names."""
            if not backends.checkpoints.enabled or backends.checkpoints.fault:
                return Undo()
            return Undo(True, scratch=await asyncio.to_thread(is_scratch, seen.deletes or (), site))

        facts, decision = await self._gate.weigh(caller, action, site, config, undo)
        seen = facts.assessment
        notes = [("Runs in", _place(seen, site)), *about_contained_work(facts, decision, config)]
        gated = site.network is Network.GATED and seen.action.place is Place.SANDBOX
        if gated:
            notes.append(("Network", "Each host is judged when the command reaches it."))
        first = self._step(facts, decision, config, notes)
        if first.effect is Effect.BLOCK:
            return Forecast(replace(first, notes=first.notes[:1]))
        later = [self._relayed(each, caller, site, config) for each in seen.relayed[:MAX_RELAYED]]
        # A relayed program reaches its own servers unasked, and only its call knows which they are.
        relayed = {url for each in seen.relayed for url in foresight.targets(each.action.text)}
        for target in dict.fromkeys(foresight.targets(command) if gated else ()):
            if target not in relayed:
                later.append(await self._connection(target, caller, site, config))
        return Forecast(first, tuple(later))

    async def of_host(self, target: str, caller: Caller, config: Config) -> Forecast:
        site = self._backends.site(self._backends.workspace(caller.conversation, caller.role))
        step = await self._connection(target, caller, site, config)
        if why := _NO_GATE.get(site.network):
            note = "Network", f"This holds for the web tools only. {why}"
            step = replace(step, notes=(note, *step.notes))
        return Forecast(step)

    def _relayed(self, seen: Assessment, caller: Caller, site: Site, config: Config) -> Step:
        facts = replace(self._gate.facts(seen, caller, site, config), opinion="pass")
        where = "Runs in", "a second sandbox, with only this program's login"
        return self._step(facts, decide(facts), config, [where])

    async def _connection(self, target: str, caller: Caller, site: Site, config: Config) -> Step:
        action = await asyncio.to_thread(foresight.foresee, target, config, self._gate.source.home)
        seen = policy.assess(action, CONNECTION_SITE, config)
        facts = self._gate.facts(seen, caller, CONNECTION_SITE, config)
        step = self._step(facts, decide(facts), config, [])
        ((host, port),) = action.arguments["hosts"]
        if site.network is not Network.GATED or not hosts.stays_in_sandbox(host):
            return step
        notes = (
            ("Because", "In a command this address is the sandbox's own, which never asks."),
            ("Machine", f"A command reaches the machine's own port at {THIS_MACHINE}:{port}."),
            ("Web tools", f"For them it is the machine. {step.headline}."),
        )
        unjudged = Assessment(Action(action.kind, action.tool, action.text))
        return Step(Effect.ALLOW, unjudged, "It goes ahead unasked", notes)

    def _step(
        self, facts: Facts, decision: Decision, config: Config, more: list[tuple[str, str]]
    ) -> Step:
        seen = facts.assessment
        if decision.effect is not Effect.ASK:
            headline = (
                "It goes ahead unasked" if decision.effect is Effect.ALLOW else "It is refused"
            )
            notes = ("Because", _because(decision)), *more
            return Step(decision.effect, seen, headline, notes)

        card = decide(replace(facts, opinion="pass"))
        question = question_for(facts, card, config)
        audience = self._gate.store.peek(self._cards.audience_of, question)
        names = ", ".join(audience.names)
        at_console = self._cards.console_suffices(audience)
        if len(audience.names) < audience.quorum and not at_console:
            why = f"It needs {audience.quorum} approvers, and {len(audience.names)} can be reached."
            why += " Name more people in gateway.owners or approvals.approvers."
            return Step(Effect.BLOCK, seen, "It is refused", (("Because", why), *more))

        headline, asking = "It needs approval", []
        if card.reason:
            asking.append(("Because", card.reason))
        elif "relay" in seen.action.arguments and not seen.action.findings:
            asking.append(("Because", seen.host_reason))
        if decision.wants_opinion:
            may_allow = decide(replace(facts, opinion="allow")).effect is Effect.ALLOW
            headline += ", unless a model allows it" * may_allow
            may = "allow or deny it" if may_allow else "deny it, but not allow it"
            asking.append(("Mode", f"In smart mode a model reads it first, and may {may}."))
        if audience.quorum > 1:
            names = f"{audience.quorum} different people out of {names}"
        asking.append(("Asked", names or "only this console, while someone is signed in"))
        if facts.yolo:
            asking.append(("YOLO", "It is on in this conversation, but does not lift this."))
        if question.session:
            asking.append(("Session", f"would cover {question.session}"))
        return Step(Effect.ASK, seen, headline, (*asking, *more))


def _because(decision: Decision) -> str:
    """The gate's reasons are the audit log's, and some are too short to stand alone."""
    why = {
        "YOLO": "YOLO is on in this conversation.",
        "mode off": "approvals.mode is off.",
        "no finding": "No rule matches it.",
    }.get(decision.reason, decision.reason)
    return f"{why} ({decision.setting})" if decision.setting else why


def _place(seen: Assessment, site: Site) -> str:
    if seen.action.place is Place.SANDBOX:
        return f"the sandbox ({site.backend}), in {site.directory}"
    return f"the host, with no sandbox: {seen.host_reason or site.backend}"
