"""Listing grants and allowlist entries, and ending them."""

import json
import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import msgspec

from approvals.actions import Action, Kind
from approvals.classifier import hosts, scopes
from approvals.standing import saved
from core import audit
from core.config.schema import Config
from core.database import Db, transaction
from core.errors import GatehouseError
from core.home import Home
from core.redaction import mask

_NETWORKS = dict(zip(hosts.HOST_RULES, ("network", "private network", "this machine"), strict=True))
_END_JOB_GRANT = "DELETE FROM job_grants WHERE id = ? AND granted_by != '' RETURNING *"


class UnknownGrant(GatehouseError):
    """No live grant has the id that someone gave."""


@dataclass(frozen=True)
class GrantInfo:
    id: str
    #: `revoked` is an entry that grants nothing but still stands in the file.
    scope: Literal["session", "job", "always", "written", "revoked"]
    what: str  # With secrets masked.
    place: str = ""  # Empty for a hand-written entry, which holds in both places.
    directory: str = ""
    who: str = ""
    when: float | None = None
    last_use: float | None = None
    conversation: str = ""
    job: str = ""

    @property
    def is_of_a_host(self) -> bool:
        return self.place in _NETWORKS.values()


def live_sessions(
    db: Db, config: Config, now: float, conversation_key: str | None
) -> list[sqlite3.Row]:
    query = "SELECT * FROM session_grants WHERE coalesce(used_at, granted_at) > :since"
    if conversation_key is not None:
        query += " AND conversation = :key"
    values = {"since": now - config.approvals.session_idle, "key": conversation_key}
    return db.execute(f"{query} ORDER BY granted_at", values).fetchall()


def listing(
    db: Db, config: Config, now: float, conversation_key: str | None = None
) -> list[GrantInfo]:
    """Live Session grants, of one conversation or of all; then jobs' grants, and the two lists."""
    found = [
        GrantInfo(
            row["id"], "session", mask(row["subject"], config), *_facts(row), row["conversation"]
        )
        for row in live_sessions(db, config, now, conversation_key)
    ]
    found += map(_of_job, db.execute("SELECT * FROM job_grants WHERE granted_by != ''"))
    found += (_of_entry(each, config) for each in saved.listed(db, config, now))
    return found + [_of_host(each, config) for each in saved.hosts(db, config, now)]


def _of_host(each: saved.Listed, config: Config) -> GrantInfo:
    info = _of_entry(each, config)
    scope = "always" if info.who and not each.revoked else info.scope
    rules = json.loads(each.row["rules"]) if each.row and scope == "always" else ()
    return replace(info, scope=scope, what=hosts.subject(info.what), place=_network(rules))


def _network(rules: Sequence[str]) -> str:
    """A connection's place. Its `Place` says only who may answer for it."""
    return next((_NETWORKS[rule] for rule in rules if rule in _NETWORKS), "network")


def _of_entry(each: saved.Listed, config: Config) -> GrantInfo:
    entry, row, what = each.entry, each.row, mask(each.text, config, always=True)
    history = (row["granted_by"], row["granted_at"], row["used_at"]) if row else ("", None, None)
    if isinstance(entry, str):
        return GrantInfo(each.id, "revoked" if each.revoked else "written", what, "", "", *history)
    where = entry.place, entry.directory
    return GrantInfo(each.id, "revoked" if each.revoked else "always", what, *where, *history)


def _of_job(row: sqlite3.Row) -> GrantInfo:
    action = msgspec.json.decode(row["action"], type=Action)  # Stored masked.
    place = _network(action.rules) if action.kind is Kind.CONNECT else action.place
    facts = (place, action.directory, row["granted_by"], row["granted_at"], row["used_at"])
    return GrantInfo(row["id"], "job", action.text, *facts, job=row["job"])


def _facts(row: sqlite3.Row) -> tuple[str, str, str, float | None, float | None]:
    place = _network(json.loads(row["rules"])) if row["kind"] == Kind.CONNECT else row["place"]
    directory = row["directory"]  # In the sandbox, a scope.
    shown = directory if directory.startswith("/") else scopes.in_words(directory)
    return place, shown, row["granted_by"], row["granted_at"], row["used_at"]


def revoke(db: Db, config: Config, grant_id: str, *, by: str, now: float) -> bool:
    """End a grant. Returns whether it is an allowlist entry, to remove once this is committed.

    The entry grants nothing from the commit on, even if its removal fails. Raises `UnknownGrant`.
    """
    grant_id = grant_id.strip().lower()
    details = {"id": grant_id}
    entries = (*saved.listed(db, config, now), *saved.hosts(db, config, now))
    entry = next((each for each in entries if each.id == grant_id), None)
    if entry is not None:
        db.execute("DELETE FROM allowlist_entries WHERE forget_at <= ?", (now,))
        db.execute(
            "INSERT INTO allowlist_entries (entry, state) VALUES (?, 'revoked')"
            " ON CONFLICT (entry) DO UPDATE SET state = 'revoked', forget_at = NULL",
            (entry.key,),
        )
        subject, conversation = entry.text, ""
    elif rows := db.execute(_END_JOB_GRANT, (grant_id,)).fetchall():
        ended = _of_job(rows[0])
        subject, conversation, details["job"] = ended.what, "", ended.job
    else:
        query = "DELETE FROM session_grants WHERE id = ? RETURNING subject, conversation"
        if not (rows := db.execute(query, (grant_id,)).fetchall()):
            raise UnknownGrant(
                f"No grant has the id {grant_id[:40]!r}. List the grants to see ids."
            )
        subject, conversation = rows[0]
    audit.record(
        db,
        "grant",
        now=now,
        person=by,
        conversation=conversation,
        subject=mask(subject, config),
        outcome="revoked",
        details=details,
    )
    return entry is not None


def withdraw(home: Home, config: Config, grant_id: str, *, by: str, now: float) -> None:
    """`revoke`, then take the entry out of the file. Blocks, so the daemon uses a thread."""
    with transaction(home) as db:
        in_the_file = revoke(db, config, grant_id, by=by, now=now)
    try:
        if in_the_file:
            saved.tidy(home, config, now)
    except GatehouseError as error:
        raise GatehouseError(f"The grant is revoked, but its entry remains: {error}") from error


def end_session(db: Db, conversation_key: str) -> None:
    db.execute("DELETE FROM session_grants WHERE conversation = ?", (conversation_key,))


def revoke_person(db: Db, person_key: str) -> None:
    """End every grant that this person holds or gave."""
    db.execute("DELETE FROM session_grants WHERE ? IN (person, granted_by)", (person_key,))
    db.execute(
        "UPDATE allowlist_entries SET state = 'revoked' WHERE state = 'always' AND granted_by = ?",
        (person_key,),
    )
