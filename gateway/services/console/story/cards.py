"""The cards of a period, each with its answer, and what they have in common."""

import json
import sqlite3
import statistics
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from approvals import decision
from approvals.actions import Kind
from approvals.classifier import hosts
from core import audit
from core.database import Db
from gateway.services.console.story.search import MAX_QUERY

K = TypeVar("K")
MAX_COUNTED = 5000  # The latest cards.
MAX_SUBJECT = 2000  # Characters. No remedy is looked for in a longer command.
_ANSWERS = {
    "approved": "approved",
    "denied": "denied",
    "expired": "unanswered",
    "undeliverable": "unanswered",
}
STALE = "stale_after"
_CONFIRMED = {
    "destructive_slash_confirm": "Confirming a slash command that discards something",
    "mcp_reload_confirm": "Confirming /reload-mcp",
    STALE: "Confirming a message that arrived late",
}
_BEFORE_ANY_RULE = (
    decision.AFTER_A_NO,
    decision.IN_ITS_OWN_WORDS,
    decision.ASKED_EVERY_TIME,
    decision.OF_A_GUEST,
)


class Card(NamedTuple):
    id: int
    at: float
    person: str
    subject: str
    rules: tuple[str, ...]
    details: dict[str, str]
    answer: str  # approved, denied, unanswered, or other: withdrawn or still open.
    by: str
    seconds: float  # Until it was decided.


class Cause(NamedTuple):
    kind: str  # One of `_BEFORE_ANY_RULE`, or else the kind of the action.
    name: str  # Its rules, its host, its guest, or the setting that has it confirmed.

    @property
    def title(self) -> str:
        if self.kind == Kind.CONFIRM:
            return _CONFIRMED[self.name]
        if self.kind in _BEFORE_ANY_RULE:
            return f"{self.kind}: {self.name}" if self.name else self.kind
        return hosts.subject(self.name) if self.kind == Kind.CONNECT else self.name or self.kind

    def search(self, example: Card) -> dict[str, str]:
        """The fields with which History finds this cause's cards."""
        if self.kind == decision.OF_A_GUEST:
            return {"q": self.kind, "person": self.name}
        if self.kind in _BEFORE_ANY_RULE:
            return {"q": self.kind}
        if self.kind == Kind.CONNECT:
            return {"q": self.name[:MAX_QUERY]}
        if example.rules:
            return {"rule": example.rules[0]}
        text = example.details.get("why") or example.subject
        return {"q": text if len(text) <= MAX_QUERY else text[:MAX_QUERY].rsplit(" ", 1)[0]}


@dataclass(frozen=True)
class Tally:
    cards: list[Card]  # Newest first.

    def count(self, answer: str) -> int:
        return sum(card.answer == answer for card in self.cards)

    @property
    def answered(self) -> list[Card]:
        return [card for card in self.cards if card.answer in ("approved", "denied")]

    @property
    def usual_wait(self) -> float | None:
        waits = [max(0, card.seconds) for card in self.answered]
        return statistics.median(waits) if waits else None

    @property
    def examples(self) -> list[tuple[str, int]]:
        return Counter(card.subject for card in self.cards).most_common(3)


def since(db: Db, moment: float) -> list[Card]:
    """Newest first. A card's answer is its first decision: an approval can lapse afterwards."""
    ids, values = audit.matching_ids(event="request", since=moment)
    rows = db.execute(
        "SELECT card.id, card.at, card.person, substr(card.subject, 1, ?), card.rules,"
        " card.details, answer.outcome, json_extract(answer.details, '$.by'), answer.at - card.at"
        " FROM audit AS card LEFT JOIN audit AS answer ON answer.id = (SELECT min(id)"
        "  FROM audit_index_turns WHERE answers = json_extract(card.details, '$.request'))"
        f" WHERE card.id IN ({ids} ORDER BY id DESC LIMIT ?)"
        " AND json_valid(card.rules) AND json_valid(card.details) ORDER BY card.id DESC",
        (MAX_SUBJECT + 1, *values, MAX_COUNTED),
    )
    return [_card(row) for row in rows]


def by_cause(cards: Iterable[Card]) -> list[tuple[Cause, Tally]]:
    """The commonest first. A card for several hosts counts for each."""
    return _grouped((cause, card) for card in cards for cause in _causes(card))


def by_person(cards: Iterable[Card]) -> list[tuple[str, Tally]]:
    return _grouped((card.person, card) for card in cards)


def by_approver(cards: Iterable[Card]) -> list[tuple[str, Tally]]:
    return _grouped((card.by, card) for card in cards if card.by)


def _grouped(pairs: Iterable[tuple[K, Card]]) -> list[tuple[K, Tally]]:
    groups: dict[K, Tally] = {}
    for key, card in pairs:
        groups.setdefault(key, Tally([])).cards.append(card)
    return sorted(groups.items(), key=lambda group: -len(group[1].cards))


def _card(row: sqlite3.Row) -> Card:
    number, at, person, subject, rules, details, outcome, by, seconds = row
    answer = _ANSWERS.get(outcome, "other")
    about = tuple(json.loads(rules)), json.loads(details)
    return Card(number, at, person, subject, *about, answer, by or "", seconds or 0)


def _causes(card: Card) -> list[Cause]:
    why, kind = card.details.get("why", ""), card.details.get("kind", "")
    for reason in filter(why.startswith, _BEFORE_ANY_RULE):
        return [Cause(reason, card.person if reason == decision.OF_A_GUEST else "")]
    if kind == Kind.CONNECT and hosts.SECRET_RULE not in card.rules:
        targets = card.subject.removeprefix(hosts.subject("")).split(", ")
        return [Cause(kind, target) for target in targets]
    if kind == Kind.CONFIRM:
        if card.subject.endswith("Act on it now?"):
            return [Cause(kind, STALE)]
        of_mcp = card.subject.startswith("Restart every MCP server?")
        return [Cause(kind, "mcp_reload_confirm" if of_mcp else "destructive_slash_confirm")]
    if kind == Kind.CONNECT:
        return [Cause(hosts.SECRET_RULE, card.subject)]
    return [Cause(kind, ", ".join(sorted(card.rules)) or why)]
