"""The setting or grant that would spare people a kind of card, under today's policy."""

import re
import shlex
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from approvals import decision
from approvals.actions import Action, Kind, Place, Site
from approvals.classifier import hosts
from approvals.classifier.policy import Assessment, assess
from approvals.classifier.quorum import quorum_of
from approvals.classifier.relays import calls
from approvals.classifier.relays.line import GUESSED
from approvals.standing import grants, saved, suggest
from approvals.standing.suggest_history import Approved
from core import host_patterns
from core.config.schema import Config
from core.database import Db
from gateway.services.console.story.cards import MAX_SUBJECT, STALE, Card, Cause, Tally

MAX_JUDGED = 10  # Of one cause, the commonest commands.
MAX_REMEDIES = 3
_ALLOWLIST = "command_allowlist"


class Remedy(NamedTuple):
    advice: str  # Our own words alone, with `code` in backticks.
    value: str = ""  # The entry, command or grant that it speaks of.
    is_done: bool = False


@dataclass(frozen=True)
class Remedies:
    db: Db
    config: Config
    site: Site
    now: float

    def of(self, cause: Cause, tally: Tally) -> list[Remedy]:
        """Nothing is proposed that would have let through what someone refused."""
        if not tally.count("approved"):
            return []
        if cause.kind == Kind.COMMAND:
            found = list(self._for_commands(tally))
        else:
            found = [] if tally.count("denied") else list(self._for_others(cause, tally))
        return list(dict.fromkeys(found))[:MAX_REMEDIES]

    def _for_others(self, cause: Cause, tally: Tally) -> Iterator[Remedy]:
        rules = tally.cards[0].rules
        if cause.kind == decision.ASKED_EVERY_TIME:
            patterns = [self._judged(card).ask_rule for card, _ in _commonest(tally.cards)]
            for pattern in filter(None, patterns):
                yield Remedy("Narrow or remove this entry of `approvals.ask`.", pattern)
            if patterns and not any(patterns):
                yield Remedy("`approvals.ask` no longer matches these.", is_done=True)
        elif cause.kind == decision.OF_A_GUEST:
            yield Remedy(
                "To make a user of this guest, list them in `gateway.allowed_users`.", cause.name
            )
        elif cause.kind == decision.AFTER_A_NO:
            yield Remedy("No setting lifts this. It keeps the agent from working round a no.")
        elif cause.kind == decision.IN_ITS_OWN_WORDS:
            yield Remedy("No setting lifts this. The program itself chooses when to ask.")
        elif cause == (Kind.CONFIRM, STALE):
            yield Remedy("Raise `gateway.stale_after`, or find out why messages arrive late.")
        elif cause.kind == Kind.CONFIRM:
            setting = cause.name
            if getattr(self.config.approvals, setting):
                yield Remedy(f"Set `approvals.{setting}: false`.")
            else:
                yield Remedy(f"`approvals.{setting}` is off.", is_done=True)
        elif quorum_of(rules, self.config.approvals) > 1:
            yield _QUORUM
        elif hosts.SECRET_RULE in rules:
            yield Remedy("Session on the next card is as far as a yes to this can reach.")
        elif cause.kind == Kind.CONNECT:
            yield from self._for_host(cause.name, rules)
        elif cause.kind == Kind.EXTERNAL and len(rules) == 1 and rules[0].startswith("mcp:"):
            if rules[0] in self.config.command_allowlist:
                yield Remedy(f"`{_ALLOWLIST}` now has this tool.", rules[0], is_done=True)
            else:
                yield Remedy(f"Add this tool to `{_ALLOWLIST}`.", rules[0])
        else:
            yield Remedy("Where the card offers Session or Always, that answer spares the next.")

    def _for_host(self, target: str, rules: tuple[str, ...]) -> Iterator[Remedy]:
        try:
            host, port = host_patterns.one_host(target)
        except ValueError:  # The log has masked part of it.
            return
        entries = host_patterns.allowing(self.config.terminal.allowed_hosts, host, port)
        if hosts.HOST_RULES[0] not in rules:
            advice = "This is a private address. Always on its next card adds it to"
            yield Remedy(f"{advice} `{saved.HOSTS}`.", target)
        elif entries:
            yield Remedy(f"`{saved.HOSTS}` now covers this host.", is_done=True)
        else:
            advice = f"Add this to `{saved.HOSTS}`. Any command may then send it anything."
            yield Remedy(advice, target)

    def _for_commands(self, tally: Tally) -> Iterator[Remedy]:
        config = self.config
        refused = {card.subject for card in tally.cards if card.answer == "denied"}
        welcome = [c for c in tally.cards if c.answer == "approved" and c.subject not in refused]
        judged = [(self._judged(card), count) for card, count in _commonest(welcome)]
        covers = [grants.covering(self.db, seen, None, config, self.now) for seen, _ in judged]
        asking = [each for each, cover in zip(judged, covers, strict=True) if not cover]
        if not asking:
            for cover in filter(None, covers):
                yield Remedy("What was approved is now covered by:", cover.reason, is_done=True)
            return
        if quorum_of(tally.cards[0].rules, config.approvals) > 1:
            yield _QUORUM
            return
        if not refused:
            yield from self._for_all_of(asking)
        for seen, count in asking:
            offers = grants.offers(seen, config)
            if count > 1 and offers.always:
                advice = "Answer Always on the next card for this. It covers just this text."
                yield Remedy(advice, seen.action.text)
            elif not refused and offers.session:
                yield Remedy("Answer Session on the next card. It covers:", offers.session)

    def _for_all_of(self, asking: list[tuple[Assessment, int]]) -> Iterator[Remedy]:
        history = [Approved(s.action.text, s.action.place) for s, n in asking for _ in range(n)]
        for proposal in suggest.propose(history, self.site, self.config, limit=1):
            if not suggest.lifts_a_quorum(proposal, self.config):
                advice = (
                    f"Add this to `{_ALLOWLIST}`. It covers all that it matches, on the host too."
                )
                yield Remedy(advice, proposal.pattern)
        for seen, _ in asking:
            if hidden := re.fullmatch(r"it uses (.+), which the sandbox hides", seen.host_reason):
                yield Remedy("Add this to `terminal.readable`, if it holds no secret.", hidden[1])
            elif path := re.fullmatch(r"it changes (.+), outside the workspace", seen.host_reason):
                yield Remedy("Add the folder of this to `terminal.writable`.", path[1])
            elif program := re.match(r"(\S+) signs in with ", seen.host_reason):
                advice = "Add this program to `terminal.relays`, and its reads will run unasked."
                yield Remedy(advice, program[1])
            elif seen.deletes is not None and self.config.approvals.mode == "manual":
                yield _SMART

    def _judged(self, card: Card) -> Assessment:
        details = card.details
        directory, place = details.get("directory", ""), Place(details.get("place", Place.SANDBOX))
        action = Action(
            Kind(details.get("kind", Kind.COMMAND)), "terminal", card.subject, directory, place
        )
        if details.get("relayed"):
            with suppress(ValueError):  # Masking has broken its quotes, so it is judged as a line.
                action = calls.action_of(shlex.split(card.subject), directory, GUESSED)
        return assess(action, self.site, self.config)


_QUORUM = Remedy("`approvals.quorum` keeps this for several people. Lower it to ask fewer.")
_SMART = Remedy(
    "Set `approvals.mode: smart`. Inline code and deletes of scratch then run unasked in the "
    "sandbox, where a checkpoint covers them."
)


def _commonest(cards: list[Card]) -> list[tuple[Card, int]]:
    whole = [card for card in cards if len(card.subject) <= MAX_SUBJECT]
    newest = {card.subject: card for card in reversed(whole)}
    counts = Counter(card.subject for card in whole)
    return [(newest[subject], count) for subject, count in counts.most_common(MAX_JUDGED)]
