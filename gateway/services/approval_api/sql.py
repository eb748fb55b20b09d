"""The table of clients' requests."""

import hashlib
import secrets

import msgspec

from core.database import Db
from gateway.services.approval_api.shapes import Asked, Outcome, Status

#: A yes that is fetched later than this is no longer one.
YES_SECONDS = 300
#: A decided request and its idempotency key are kept for this long.
KEEP_SECONDS = 7 * 86400


def digest(asked: Asked) -> str:
    return hashlib.sha256(msgspec.json.encode(asked)).hexdigest()


def by_key(db: Db, token: str, key: str) -> tuple[str, str] | None:
    """The id and digest of the request that has this idempotency key."""
    query = "SELECT id, digest FROM client_requests WHERE token = ? AND idempotency_key = ?"
    row = db.execute(query, (token, key)).fetchone()
    return (row[0], row[1]) if row else None


def free_key(db: Db, request_id: str, reason: str) -> bool:
    """Take the key from a request if it was cancelled for this reason."""
    query = "UPDATE client_requests SET idempotency_key = NULL"
    query += " WHERE id = ? AND state = 'cancelled' AND reason = ?"
    return bool(db.execute(query, (request_id, reason)).rowcount)


def add(db: Db, token: str, key: str | None, asked: Asked, now: float) -> str:
    db.execute("DELETE FROM client_requests WHERE decided_at < ?", (now - KEEP_SECONDS,))
    request_id = secrets.token_hex(16)
    db.execute(
        "INSERT INTO client_requests VALUES (?, ?, ?, ?, ?, 'pending', '', ?, NULL)",
        (request_id, token, key, digest(asked), msgspec.json.encode(asked), now),
    )
    return request_id


def settle(db: Db, request_id: str, state: Outcome, reason: str, now: float) -> None:
    db.execute(
        "UPDATE client_requests SET state = ?, reason = ?, decided_at = ?, asked = NULL"
        " WHERE id = ? AND state = 'pending'",
        (state, reason, now, request_id),
    )


def status(db: Db, token: str, request_id: str, now: float) -> Status | None:
    query = "SELECT state, reason, decided_at FROM client_requests WHERE id = ? AND token = ?"
    row = db.execute(query, (request_id, token)).fetchone()
    if row is None:
        return None
    state, reason, decided_at = row
    if state in ("allowed", "approved") and now > decided_at + YES_SECONDS:
        return Status(request_id, "expired", "It was allowed too long ago. Ask anew.")
    return Status(request_id, state, reason)


def claim(db: Db, token: str, request_id: str, now: float) -> Status | None:
    """Spend a yes. Returns the status from before, so that only one caller ever sees that yes."""
    found = status(db, token, request_id, now)
    if found and found.state in ("allowed", "approved"):
        query = "UPDATE client_requests SET state = 'claimed', reason = ? WHERE id = ?"
        db.execute(query, ("Its yes has been used. Ask with a new key.", request_id))
    return found


def count_pending(db: Db, token: str) -> int:
    query = "SELECT count(*) FROM client_requests WHERE token = ? AND state = 'pending'"
    return int(db.execute(query, (token,)).fetchone()[0])


def pending(db: Db) -> list[tuple[str, str, Asked]]:
    """The id, token and content of each."""
    rows = db.execute("SELECT id, token, asked FROM client_requests WHERE state = 'pending'")
    return [(id, token, msgspec.json.decode(asked, type=Asked)) for id, token, asked in rows]
