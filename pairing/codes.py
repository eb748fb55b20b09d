"""Pairing: a stranger gets a code and an owner approves it, inside the caller's transaction.

`pairing list` would spend a tenth of its time loading OpenSSL, so what needs that is imported late.
"""

import math
import re
from collections.abc import Collection
from sqlite3 import Row

from msgspec import Struct

from core.database import Db
from core.people import Person
from core.visible import visible_line
from pairing import ids
from pairing.errors import AlreadyDecided, ExpiredCode, LockedOut, PairingError, WrongCode

ALPHABET = "ABCDEFGHJKLMNPQRSTUVWXYZ23456789"
CODE_LENGTH = 8
CODE_SECONDS = 3600
REQUEST_SECONDS = 600  # Between one person's requests.
MAX_PENDING = 3  # On each platform.
MAX_FAILURES = 5
LOCKOUT_SECONDS = 3600
QUIET_SECONDS = 86_400  # After a decline or a rejection. Also how long a request is remembered.
MAX_DECLINES = 200  # On each platform in that time. Later strangers get silence.
MAX_NAME = 64  # Characters kept of a display name.
_PAIRED = "SELECT platform, user_id, name, approved_at, approved_by, owner FROM paired"


class Offer(Struct, frozen=True):
    code: str  # Send it straight to the person: it is to be neither stored nor logged.
    request_id: str

    def __repr__(self) -> str:
        return f"Offer(request_id={self.request_id!r})"


class _Named(Struct, frozen=True):
    platform: str
    user_id: str
    name: str

    @property
    def person(self) -> Person:
        return Person(self.platform, self.user_id, self.name)


class Pending(_Named, frozen=True):
    request_id: str
    expires_at: float


class Paired(_Named, frozen=True):
    approved_at: float
    approved_by: str
    owner: bool  # Paired first, while the settings made nobody an owner.


def may_request(db: Db, person: Person, now: float) -> bool:
    """Whether `request` would make an offer. It only reads, so a flood costs no write."""
    platform, user_id = key = _key(person)
    if person.is_bot or not ids.is_one_person(*key) or locked_until(db, platform, now):
        return False
    others = {each.user_id for each in pending(db, now, platform)} - {user_id}
    if len(others) >= MAX_PENDING or is_paired(db, person):
        return False
    return not db.execute(
        "SELECT 1 FROM pairing_requests WHERE platform = ? AND user_id = ? "
        "AND (created_at > ? OR state = 'rejected' AND created_at > ?)",
        (*key, now - REQUEST_SECONDS, now - QUIET_SECONDS),
    ).fetchone()


def request(db: Db, person: Person, now: float) -> Offer | None:
    """A new code, or None when the person is rate-limited or the platform full or locked out."""
    import secrets

    if not may_request(db, person, now):
        return None
    platform, user_id = _key(person)
    db.execute("DELETE FROM pairing_requests WHERE created_at <= ?", (now - QUIET_SECONDS,))
    waiting = pending(db, now, platform)
    if len(waiting) >= MAX_PENDING:
        # Someone holds, or is about to hold, two codes. Their older one makes room.
        holders = [user_id, *(each.user_id for each in waiting)]
        spare = next(each for each in waiting if holders.count(each.user_id) > 1)
        db.execute(
            "UPDATE pairing_requests SET state = 'withdrawn' WHERE id = ?", (spare.request_id,)
        )
    code = "".join(secrets.choice(ALPHABET) for _ in range(CODE_LENGTH))
    request_id = secrets.token_hex(8)
    name = visible_line(person.name[:MAX_NAME])
    db.execute(
        "INSERT INTO pairing_requests VALUES (?, ?, ?, ?, ?, ?, 'pending')",
        (request_id, platform, user_id, name, now, _hash(request_id, code)),
    )
    _audit(db, platform, user_id, "requested", now, request=request_id)
    return Offer(code, request_id)


def approve(
    db: Db, platform: str, code_or_request_id: str, *, by: str, now: float, may_own: bool = False
) -> Paired:
    """Pair the person who made this request. Raises a `PairingError`.

    With `may_own`, the first person ever paired becomes the owner. A wrong code counts towards
    the lockout only if the transaction is committed all the same: see `attempt`.
    """
    from core import audit

    try:
        if until := locked_until(db, platform, now):
            raise _locked_out(platform, until - now)
        row = _find(db, platform, code_or_request_id, now)
        _require_open(row, now)
    except PairingError as error:
        details = {"platform": platform, "by": by, "why": type(error).__name__}
        audit.record(db, "pairing", now=now, outcome="failed", details=details)
        raise
    user_id = row["user_id"]
    first = db.execute("INSERT OR IGNORE INTO pairing_begun VALUES (1)").rowcount == 1
    values = (platform, user_id, row["name"], now, by, first and may_own)
    db.execute("INSERT OR IGNORE INTO paired VALUES (?, ?, ?, ?, ?, ?, 0)", values)
    db.execute("DELETE FROM pairing_failures WHERE platform = ?", (platform,))
    _close(db, platform, user_id, "approved")
    _audit(db, platform, user_id, "approved", now, request=row["id"], by=by, owner=values[-1])
    return Paired(*values)


def attempt(
    db: Db, platform: str, code_or_request_id: str, *, by: str, now: float, may_own: bool = False
) -> Paired | PairingError:
    """`approve`, returning its error: raised, it would roll back the count of wrong codes."""
    try:
        return approve(db, platform, code_or_request_id, by=by, now=now, may_own=may_own)
    except PairingError as error:
        return error


def reject(db: Db, request_id: str, *, by: str, now: float) -> Person:
    """Refuse a request; that person gets no new code for a day. Raises a `PairingError`."""
    row = db.execute(
        "SELECT * FROM pairing_requests WHERE id = ?", (_plain(request_id).lower(),)
    ).fetchone()
    if not row:
        raise WrongCode("No pairing request has that id. See `gatehouse pairing list`.")
    _require_open(row, now)
    _close(db, row["platform"], row["user_id"], "rejected")
    _audit(db, row["platform"], row["user_id"], "rejected", now, request=row["id"], by=by)
    return Person(row["platform"], row["user_id"], row["name"])


def revoke(db: Db, platform: str, user_id: str, *, by: str, now: float) -> Paired | None:
    """Unpair a person and withdraw their codes. Returns the pairing that ended, if any."""
    key = platform, ids.normalize(platform, user_id)
    was = find_paired(db, Person(*key))
    db.execute("DELETE FROM paired WHERE platform = ? AND user_id = ?", key)
    if _close(db, *key, "withdrawn") or was:
        _audit(db, *key, "revoked", now, by=by)
    return was


def clear_pending(db: Db, platform: str | None = None, *, by: str, now: float) -> int:
    """Withdraw every code and forget rejections. Returns how many codes were still good."""
    waiting = pending(db, now, platform)
    for each in waiting:
        _audit(db, each.platform, each.user_id, "cleared", now, request=each.request_id, by=by)
    db.execute(
        "UPDATE pairing_requests SET state = 'withdrawn' "
        "WHERE state IN ('pending', 'rejected') AND platform = ifnull(?, platform)",
        (platform,),
    )
    return len(waiting)


def pending(db: Db, now: float, platform: str | None = None) -> list[Pending]:
    """The requests that can still be approved, oldest first."""
    rows = db.execute(
        "SELECT platform, user_id, name, id, created_at + :life FROM pairing_requests "
        "WHERE created_at > :now - :life AND state = 'pending' "
        f"{'' if platform is None else 'AND platform = :platform'} ORDER BY created_at",
        {"life": CODE_SECONDS, "now": now, "platform": platform},
    )
    return [Pending(*row) for row in rows]


def paired(db: Db) -> list[Paired]:
    return _paired(db, "ORDER BY approved_at")


def find_paired(db: Db, person: Person) -> Paired | None:
    return next(iter(_paired(db, "WHERE platform = ? AND user_id = ?", *_key(person))), None)


def is_paired(db: Db, person: Person) -> bool:
    return find_paired(db, person) is not None


def paired_owner(db: Db) -> Paired | None:
    return next(iter(_paired(db, "WHERE owner")), None)


def unwelcomed(db: Db, platforms: Collection[str]) -> list[Paired]:
    """Who has been paired on these platforms and not yet told."""
    waiting = _paired(db, "WHERE NOT welcomed ORDER BY approved_at")
    return [each for each in waiting if each.platform in platforms]


def mark_welcomed(db: Db, platform: str, user_id: str) -> None:
    key = _key(Person(platform, user_id))
    db.execute("UPDATE paired SET welcomed = 1 WHERE platform = ? AND user_id = ?", key)


def locked_until(db: Db, platform: str, now: float) -> float | None:
    return lockouts(db, now).get(platform)


def lockouts(db: Db, now: float) -> dict[str, float]:
    """When each lockout in force ends, by platform."""
    query = "SELECT platform, locked_until FROM pairing_failures WHERE locked_until > ?"
    return dict(db.execute(query, (now,)).fetchall())


def may_decline(db: Db, person: Person, now: float) -> bool:
    """Whether this stranger is due a polite refusal. It only reads."""
    platform, user_id = _key(person)
    if person.is_bot or not ids.is_one_person(platform, user_id):
        return False
    total, theirs = db.execute(
        "SELECT count(*), max(user_id = ?) FROM pairing_declines WHERE platform = ? AND at > ?",
        (user_id, platform, now - QUIET_SECONDS),
    ).fetchone()
    return total < MAX_DECLINES and not theirs


def note_declined(db: Db, person: Person, now: float) -> bool:
    """Start this stranger's day of silence. False if no refusal is due after all."""
    if not may_decline(db, person, now):
        return False
    db.execute("DELETE FROM pairing_declines WHERE at <= ?", (now - QUIET_SECONDS,))
    db.execute("INSERT INTO pairing_declines VALUES (?, ?, ?)", (*_key(person), now))
    _audit(db, *_key(person), "declined", now)
    return True


def _find(db: Db, platform: str, typed: str, now: float) -> Row:
    import secrets

    typed = _plain(typed)
    query = "SELECT * FROM pairing_requests WHERE platform = ?"
    requests: list[Row] = db.execute(query, (platform,)).fetchall()
    for row in requests:
        is_code = secrets.compare_digest(row["code_hash"], _hash(row["id"], typed))
        if is_code or row["id"] == typed.lower():
            return row
    query = "SELECT failures FROM pairing_failures WHERE platform = ?"
    failures = 1 + (db.execute(query, (platform,)).fetchone() or [0])[0]
    left = MAX_FAILURES - failures
    state = (failures, 0) if left else (0, now + LOCKOUT_SECONDS)
    db.execute("REPLACE INTO pairing_failures VALUES (?, ?, ?)", (platform, *state))
    raise WrongCode(
        f"No request on {platform} has that code or id. See `gatehouse pairing list`. "
        + (f"Tries left: {left}." if left else str(_locked_out(platform, LOCKOUT_SECONDS)))
    )


def _locked_out(platform: str, seconds: float) -> LockedOut:
    return LockedOut(
        f"Pairing on {platform} is locked out after {MAX_FAILURES} wrong codes. "
        f"Try again in {math.ceil(seconds / 60)} min, or add the person to an allowlist."
    )


def _require_open(row: Row, now: float) -> None:
    if row["state"] != "pending":
        raise AlreadyDecided(
            f"That request was already {row['state']}. See `gatehouse pairing list`."
        )
    if row["created_at"] <= now - CODE_SECONDS:
        raise ExpiredCode("That code has expired. Ask them to message the bot for a new one.")


def _close(db: Db, platform: str, user_id: str, state: str) -> int:
    return db.execute(
        "UPDATE pairing_requests SET state = ? "
        "WHERE platform = ? AND user_id = ? AND state = 'pending'",
        (state, platform, user_id),
    ).rowcount


def _paired(db: Db, clause: str, *values: str) -> list[Paired]:
    rows = db.execute(f"{_PAIRED} {clause}", values)
    return [Paired(row[0], row[1], row[2], row[3], row[4], bool(row[5])) for row in rows]


def _audit(db: Db, platform: str, user: str, outcome: str, now: float, **details: object) -> None:
    from core import audit

    person = Person(platform, user).key
    audit.record(db, "pairing", now=now, person=person, outcome=outcome, details=details)


def _key(person: Person) -> tuple[str, str]:
    return person.platform, ids.normalize(person.platform, person.id)


def _plain(typed: str) -> str:
    """Without the spaces, dashes, quotes and invisible marks that come with copying."""
    return re.sub(r"[\W_]", "", typed).upper()


def _hash(request_id: str, code: str) -> str:
    import hashlib

    return hashlib.sha256(f"{request_id}:{code}".encode()).hexdigest()
