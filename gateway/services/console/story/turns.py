"""One turn's audit entries, put together: who asked for what, and what came of each action."""

from dataclasses import dataclass, field
from typing import Any

from approvals.actions import Kind
from approvals.classifier import hosts
from core import audit
from core.database import Db
from gateway.services.console.story.search import turn_of

MAX_SHOWN = 4000  # Characters of a command, or of a message.
MAX_MESSAGES = 20
_OF_AN_ACTION = ("request", "vote", "decision", "run", "result")
_BY_SOMEONE_ELSE = ("answer", "rollback")


@dataclass
class Step:
    """One action, from its card to its end. Any other entry is a step by itself."""

    entries: list[audit.Entry] = field(default_factory=list)
    is_open: bool = False  # Its card is waiting, or it is running.

    @property
    def first(self) -> audit.Entry:
        return self.entries[0]

    @property
    def is_action(self) -> bool:
        return self.first.event in _OF_AN_ACTION

    def of(self, event: str) -> list[audit.Entry]:
        return [entry for entry in self.entries if entry.event == event]

    def detail(self, name: str) -> Any:
        return next((each.details[name] for each in self.entries if name in each.details), "")

    @property
    def verdict(self) -> str:
        if decisions := self.of("decision"):
            return decisions[-1].outcome
        if self.of("run") or self.of("result"):  # Its decision is further back than was read.
            return "approved" if self.detail("request") else "allowed"
        return "waiting" if self.is_open else self.first.outcome or self.first.event

    @property
    def ending(self) -> str:
        """Empty for what never ran."""
        for result in self.of("result"):
            status = result.details.get("exit")
            return f"exit {status}" if result.outcome == "exited" else result.outcome
        has_no_end = self.detail("kind") in (Kind.CONNECT, Kind.CONFIRM)
        if not self.is_action or has_no_end or self.verdict not in ("allowed", "approved"):
            return ""
        return "running" if self.is_open else "no result recorded"


@dataclass
class Host:
    why: str = ""  # What allowed it.
    connections: int = 0  # Those that have closed.
    sent: int = 0
    received: int = 0


@dataclass
class Story:
    turn: str
    match: int  # The entry that it was found by.
    entries: list[audit.Entry]
    has_earlier: bool
    has_later: bool
    said: list[str]  # What began the turn, and what steered it. It goes with the conversation.
    is_wake: bool
    steps: list[Step] = field(default_factory=list)
    hosts: dict[str, Host] = field(default_factory=dict)

    @property
    def opening(self) -> audit.Entry:
        own = (entry for entry in self.entries if entry.event not in _BY_SOMEONE_ELSE)
        return next(own, self.entries[0])

    @property
    def is_turn(self) -> bool:
        """Otherwise it is something else that the log holds, such as a pairing."""
        return not self.turn.startswith("#") or self.opening.event in _OF_AN_ACTION

    def near_the_match(self, count: int) -> list[Step]:
        begun = sum(step.first.id <= self.match for step in self.steps)
        matched = (n for n, step in enumerate(self.steps, 1) if self.is_match(step))
        end = max(next(matched, begun), count)
        return self.steps[end - count : end]

    def is_match(self, step: Step) -> bool:
        return any(entry.id == self.match for entry in step.entries)


def read(db: Db, number: int, reach: int) -> Story | None:
    """The turn of this entry, as far as `reach` entries to either side of it."""
    if (turn := turn_of(db, number)) is None:
        return None
    earlier = _entries(db, turn, "id <= ? ORDER BY id DESC", number, reach + 1)
    later = _entries(db, turn, "id > ? ORDER BY id", number, reach + 1)
    if not (entries := [*reversed(earlier[:reach]), *later[:reach]]):
        return None
    more = len(earlier) > reach, len(later) > reach
    story = Story(turn, number, entries, *more, _said(db, turn), _is_wake(db, turn))
    steps: dict[object, Step] = {}
    for entry in entries:
        details = entry.details
        if details.get("kind") == Kind.CONNECT and entry.outcome in ("allowed", "closed"):
            _note_host(story.hosts, entry)
        else:
            key = details.get("request") or details.get("decision") or entry.id
            steps.setdefault(key, Step()).entries.append(entry)
    story.steps = list(steps.values())
    running = {decision for (decision,) in db.execute("SELECT decision FROM open_runs")}
    query = "SELECT id FROM requests WHERE turn = ? AND state IN ('pending', 'approved')"
    waiting = {request for (request,) in db.execute(query, (turn,))}
    for key, step in steps.items():
        step.is_open = key in waiting or any(entry.id in running for entry in step.entries)
    return story


def _entries(db: Db, turn: str, which: str, number: int, limit: int) -> list[audit.Entry]:
    rows = db.execute(
        "SELECT id, at, event, person, outcome, conversation, substr(subject, 1, ?), rules,"
        " details, hash FROM audit_index_turns CROSS JOIN audit USING (id)"
        f" WHERE turn = ? AND {which} LIMIT ?",
        (MAX_SHOWN + 1, turn, number, limit),
    )
    return [audit.entry(row) for row in rows]


def _note_host(known: dict[str, Host], entry: audit.Entry) -> None:
    host = known.setdefault(entry.subject.removeprefix(hosts.subject("")), Host())
    host.why = host.why or entry.details.get("why", "")
    host.connections += entry.event == "connection"
    host.sent += entry.details.get("sent", 0)
    host.received += entry.details.get("received", 0)


def _said(db: Db, turn: str) -> list[str]:
    """Whole, since a secret that was cut in two could not be masked."""
    rows = db.execute(
        "SELECT json_extract(CAST(entry AS TEXT), '$.text') FROM history"
        " WHERE turn = ? AND conversation NOT LIKE 'sub:%'"
        " AND json_extract(CAST(entry AS TEXT), '$.role') = 'user' ORDER BY id LIMIT ?",
        (turn, MAX_MESSAGES),
    )
    return [text for (text,) in rows if text]


def _is_wake(db: Db, turn: str) -> bool:
    query = "SELECT 1 FROM inbox WHERE id = ? AND wake != ''"
    return db.execute(query, (turn.removeprefix("message-"),)).fetchone() is not None
