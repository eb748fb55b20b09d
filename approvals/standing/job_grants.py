"""What was refused to each scheduled job, and which of it an owner has granted to that job."""

import hashlib
import json
import secrets
from dataclasses import dataclass

import msgspec

from approvals.actions import Action, Caller, Kind
from approvals.classifier.policy import Assessment
from approvals.classifier.quorum import quorum_for
from approvals.standing import grants
from core import audit
from core.config.schema import Config
from core.database import Db
from core.redaction import mask
from core.visible import cut

#: Ungranted ones, for each job. So a job that words its command anew each time falls silent.
MAX_REFUSALS = 10
MAX_CHARACTERS = 2000


@dataclass(frozen=True)
class Entry:
    id: str
    job: str
    action: Action  # For showing: masked, and cut short unless it is grantable.
    why: str
    grantable: bool
    turn: str
    told: bool
    granted_by: str
    granted_at: float | None
    used_at: float | None


def covering(db: Db, job: str, seen: Assessment, config: Config) -> grants.Cover | None:
    found = _select(db, "job = ? AND digest = ? AND granted_by != ''", job, _digest(seen.action))
    if not (found and _grantable(seen, config)):
        return None
    return grants.Cover(f"job grant {found[0].id} by {found[0].granted_by}", job_grant=found[0].id)


def note_refusal(
    db: Db, caller: Caller, seen: Assessment, why: str, config: Config, *, for_want_of_a_yes: bool
) -> None:
    action, digest = seen.action, _digest(seen.action)
    grantable = for_want_of_a_yes and _grantable(seen, config)
    again = (
        "UPDATE job_grants SET turn = ?1, why = ?2, told = told AND grantable = ?3, grantable = ?3"
        " WHERE job = ?4 AND digest = ?5"
    )
    why = cut(mask(why, config), MAX_CHARACTERS)
    if db.execute(again, (caller.turn, why, grantable, caller.job, digest)).rowcount:
        return
    if sum(not each.granted_by for each in of_job(db, caller.job)) < MAX_REFUSALS:
        text, detail = (mask(each, config) for each in (action.text, action.detail))
        if not _fits(action):
            text, detail = f"{text[:MAX_CHARACTERS]}…", ""
        shown = Action(action.kind, action.tool, text, action.directory, action.place, detail)
        values = (caller.job, digest, msgspec.json.encode(shown), why, grantable, caller.turn)
        db.execute(
            "INSERT INTO job_grants (id, job, digest, action, why, grantable, turn)"
            " VALUES (?, ?, ?, ?, ?, ?, ?)",
            (secrets.token_hex(5), *values),
        )


def note_told(db: Db, job: str) -> None:
    db.execute("UPDATE job_grants SET told = 1 WHERE job = ?", (job,))


def grant(db: Db, entry: Entry, *, by: str, now: float) -> None:
    db.execute(
        "UPDATE job_grants SET granted_by = ?, granted_at = ? WHERE id = ?", (by, now, entry.id)
    )
    _record(db, entry, "granted", by, now)


def revoke(db: Db, entry: Entry, *, by: str, now: float) -> None:
    db.execute("DELETE FROM job_grants WHERE id = ?", (entry.id,))
    if entry.granted_by:
        _record(db, entry, "revoked", by, now)


def get(db: Db, entry_id: str) -> Entry | None:
    return next(iter(_select(db, "id = ?", entry_id)), None)


def of_job(db: Db, job: str) -> list[Entry]:
    return _select(db, "job = ?", job)


def granted(db: Db) -> list[Entry]:
    return _select(db, "granted_by != ''")


def _grantable(seen: Assessment, config: Config) -> bool:
    """Only what one person's answer to a card could make last."""
    lasting = bool(grants.offers(seen, config).session)
    return lasting and _fits(seen.action) and quorum_for(seen.action, config) == 1


def _fits(action: Action) -> bool:
    return len(action.text) + len(action.detail) <= MAX_CHARACTERS


def _digest(action: Action) -> str:
    # A command's other arguments say only how long to wait for it.
    rest = None if action.kind is Kind.COMMAND else [action.detail, action.arguments]
    rules = sorted(action.rules)
    if action.kind is Kind.CONNECT:  # The host is granted, whichever command wants it.
        action, rest = Action(action.kind, "", action.text), None
    facts = [action.kind, action.tool, action.text, action.directory, action.place, rules, rest]
    return hashlib.sha256(json.dumps(facts, sort_keys=True, default=repr).encode()).hexdigest()


def _record(db: Db, entry: Entry, outcome: str, by: str, now: float) -> None:
    details = {"id": entry.id, "job": entry.job, "place": entry.action.place.value}
    subject = entry.action.text
    audit.record(db, "grant", now=now, person=by, subject=subject, outcome=outcome, details=details)


def _select(db: Db, where: str, *values: str) -> list[Entry]:
    rows = db.execute(
        "SELECT id, job, action, why, grantable, turn, told, granted_by, granted_at, used_at"
        f" FROM job_grants WHERE {where} ORDER BY rowid",
        values,
    )
    return [
        Entry(id, job, msgspec.json.decode(action, type=Action), *rest)
        for id, job, action, *rest in rows
    ]
