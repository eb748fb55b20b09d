"""Whether `allowed_hosts` or a Session grant covers a connection."""

import json
import sqlite3

from approvals.actions import Action, Caller, Kind
from approvals.classifier import hosts
from approvals.classifier.quorum import quorum_of
from approvals.standing import saved
from approvals.standing.grants import Cover, session_reason, sessions_of
from core import host_patterns
from core.config.schema import Config
from core.database import Db


def covering(
    db: Db | None, action: Action, caller: Caller | None, config: Config, now: float
) -> Cover | None:
    """Several hosts are one action only on a card, after each was found to have no cover."""
    if len(action.findings) != 1:
        return None
    rule, ((host, port),) = action.findings[0].rule, action.arguments["hosts"]
    for pattern in host_patterns.allowing(config.terminal.allowed_hosts, host, port):
        entry = saved.host(db, pattern.text, now)
        if entry.row and entry.row["state"] == "always":
            if _enough(entry.row, rule, config):
                by = entry.row["granted_by"]
                return Cover(f"Always grant {entry.id} by {by}", entries=(entry.key,))
        # Only an exact entry that the operator wrote holds wherever its name leads.
        elif not entry.revoked and hosts.covers(hosts.HOST_RULES[-1 if pattern.exact else 0], rule):
            return Cover(f"allowed_hosts entry {pattern.text!r}", entries=(entry.key,))
    for row in sessions_of(db, caller, config, now) if db and caller else ():
        same = (row["kind"], row["subject"]) == (Kind.CONNECT, action.text)
        if same and _enough(row, rule, config):
            return Cover(session_reason(row), sessions=(row["id"],))
    return None


def _enough(row: sqlite3.Row, rule: str, config: Config) -> bool:
    """Whether a card's yes went as far as this rule, and had the quorum now in force."""
    (given,) = json.loads(row["rules"])
    return hosts.covers(given, rule) and row["approvers"] >= quorum_of([rule], config.approvals)
