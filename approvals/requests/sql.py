"""The tables of requests, votes and claims."""

import sqlite3

import msgspec

from approvals.actions import Kind
from approvals.classifier.relays.calls import is_relayed
from approvals.requests.request import (
    CLOCK_SLACK_SECONDS,
    SHORT_ID,
    Choice,
    Question,
    Request,
    State,
    Vote,
)
from core.database import Db

_QUESTION = msgspec.json.Decoder(Question)


def insert(db: Db, request: Request, remind_at: float) -> None:
    caller = request.question.caller
    db.execute(
        "INSERT INTO requests (id, call, turn, conversation, requester, question, state,"
        " created_at, deadline, due) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        (
            request.id,
            request.call,
            caller.turn,
            caller.conversation.key,
            caller.person.key,
            msgspec.json.encode(request.question),
            request.state,
            request.created_at,
            request.deadline,
            remind_at,
        ),
    )


def update(db: Db, request: Request, was: State) -> bool:
    """Store a move, unless someone else's came first."""
    changed = db.execute(
        "UPDATE requests SET state = ?, decided_at = ?, decided_by = ?, choice = ?, reason = ?"
        " WHERE id = ? AND state = ?",
        (
            request.state,
            request.decided_at,
            request.decided_by,
            request.choice,
            request.reason,
            request.id,
            was,
        ),
    )
    return changed.rowcount == 1


def set_entry(db: Db, request_id: str, entry: str) -> None:
    db.execute("UPDATE requests SET entry = ? WHERE id = ?", (entry, request_id))


def get(db: Db, request_id: str) -> Request | None:
    return next(iter(_select(db, "id = ?", request_id)), None)


def has_prefix(db: Db, prefix: str) -> bool:
    """Whether these letters begin the id of any request, open or not."""
    query = "SELECT 1 FROM requests WHERE id >= ? AND id < ?"
    return len(prefix) >= SHORT_ID and bool(db.execute(query, (prefix, f"{prefix}~")).fetchone())


def for_call(db: Db, call: str) -> Request | None:
    return next(iter(_select(db, "call = ?", call)), None)


def refused_in(db: Db, turn: str) -> list[Request]:
    return _select(db, "turn = ? AND state IN ('denied', 'expired', 'undeliverable')", turn)


def open_in(db: Db, conversation: str) -> list[Request]:
    """Those that could still lead to a run."""
    return _select(db, "conversation = ? AND state IN ('pending', 'approved')", conversation)


def pending(db: Db) -> list[Request]:
    return _select(db, "state = 'pending' ORDER BY due")


def open_connections(db: Db) -> list[Request]:
    """And relayed calls, which a running command waits for in the same way."""
    found = _select(db, "state IN ('pending', 'approved')")
    asked = ((each, each.question.action) for each in found)
    return [each for each, action in asked if action.kind is Kind.CONNECT or is_relayed(action)]


def count_pending(db: Db) -> int:
    return int(db.execute("SELECT count(*) FROM requests WHERE state = 'pending'").fetchone()[0])


def due(db: Db, now: float) -> list[Request]:
    timely = _select(db, "state = 'pending' AND due <= ? ORDER BY due LIMIT 100", now)
    return timely or from_the_future(db, now)


def from_the_future(db: Db, now: float) -> list[Request]:
    return _select(db, "state = 'pending' AND created_at > ? LIMIT 100", now + CLOCK_SLACK_SECONDS)


def next_due(db: Db) -> float | None:
    row = db.execute("SELECT min(due) FROM requests WHERE state = 'pending'").fetchone()
    return None if row[0] is None else float(row[0])


def set_deadline(db: Db, request: Request, remind_at: float) -> None:
    query = "UPDATE requests SET deadline = ?, due = ? WHERE id = ?"
    db.execute(query, (request.deadline, remind_at, request.id))


def mark_reminded(db: Db, request_id: str) -> None:
    db.execute("UPDATE requests SET due = deadline WHERE id = ?", (request_id,))


def add_vote(db: Db, request_id: str, vote: Vote) -> None:
    db.execute(
        "INSERT OR REPLACE INTO votes VALUES (?, ?, ?, ?, ?)",
        (request_id, vote.approver, vote.account, vote.label, vote.choice),
    )


def votes(db: Db, request_id: str) -> list[Vote]:
    rows = db.execute(
        "SELECT approver, account, label, choice FROM votes WHERE request = ?", (request_id,)
    )
    return [Vote(name, account, label, Choice(choice)) for name, account, label, choice in rows]


def claim(db: Db, call: str, now: float) -> bool:
    return db.execute("INSERT OR IGNORE INTO claims VALUES (?, ?)", (call, now)).rowcount == 1


def is_claimed(db: Db, call: str) -> bool:
    return db.execute("SELECT 1 FROM claims WHERE call = ?", (call,)).fetchone() is not None


def _select(db: Db, where: str, *values: object) -> list[Request]:
    return [_request(row) for row in db.execute(f"SELECT * FROM requests WHERE {where}", values)]


def _request(row: sqlite3.Row) -> Request:
    return Request(
        id=row["id"],
        call=row["call"],
        question=_QUESTION.decode(row["question"]),
        state=State(row["state"]),
        created_at=row["created_at"],
        deadline=row["deadline"],
        decided_at=row["decided_at"],
        decided_by=row["decided_by"],
        choice=Choice(row["choice"]) if row["choice"] else None,
        reason=row["reason"],
        entry=row["entry"],
    )
