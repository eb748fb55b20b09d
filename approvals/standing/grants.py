"""Session and Always: what each would cover, and whether an action is covered already."""

import hashlib
import json
import secrets
import sqlite3
from collections.abc import Iterable
from dataclasses import dataclass

import msgspec

from approvals.actions import FILE_TOOLS, UNSCANNED, Action, Caller, Finding, Kind, Place, Surface
from approvals.classifier import hosts, scopes
from approvals.classifier.policy import Assessment
from approvals.classifier.quorum import quorum_of
from approvals.classifier.relays import calls
from approvals.standing import allowlist, saved
from approvals.standing.grants_listing import (
    GrantInfo,
    end_session,
    listing,
    live_sessions,
    revoke,
    revoke_person,
    withdraw,
)
from core.config.approvals import SavedEntry
from core.config.schema import Config
from core.database import Db
from core.people import Role
from core.redaction import mask
from core.visible import visible_line

__all__ = [
    "Cover",
    "GrantInfo",
    "Offers",
    "always_entry",
    "covering",
    "end_session",
    "grant_session",
    "listing",
    "note_use",
    "offers",
    "revoke",
    "revoke_person",
    "withdraw",
]

MAX_ALWAYS_CHARACTERS = 2000
_MAX_SCOPE_CHARACTERS = 200
_LONGEST_IDLE_SECONDS = 30 * 86400


@dataclass(frozen=True)
class Cover:
    reason: str  # Names each grant or entry and its source.
    sessions: tuple[str, ...] = ()
    entries: tuple[str, ...] = ()
    job_grant: str = ""


@dataclass(frozen=True)
class Offers:
    """What each answer would cover, in words for the card. Empty if it is not offered."""

    session: str = ""
    always: str = ""
    scope: str = ""  # Session's in full, so that it differs wherever the grant would. Not masked.


def covering(
    db: Db | None, assessment: Assessment, caller: Caller | None, config: Config, now: float
) -> Cover | None:
    """What covers every finding, and the host if it leaves the sandbox. Reads only.

    `db` is None where there is no database yet.
    """
    action = assessment.action
    if assessment.blocked or action.kind is Kind.CONFIRM or UNSCANNED in action.rules:
        return None
    listed = [each for each in saved.listed(db, config, now) if not each.revoked]
    sessions = sessions_of(db, caller, config, now) if db and caller else []
    source = config.sources.get("command_allowlist", "config.yaml")

    if not _once_only(assessment):
        for each in listed:
            if isinstance(each.entry, SavedEntry) and _saved_for(each.entry, action, config):
                by = f" by {each.row['granted_by']}" if each.row and each.row["granted_by"] else ""
                return Cover(f"Always grant {each.id}{by} ({source})", entries=(each.key,))
    for row in sessions:
        if row["place"] == Place.HOST and _holds_for(row, assessment):
            return Cover(session_reason(row), sessions=(row["id"],))

    entries, left = _written_cover(_hand_written(listed), assessment)
    if assessment.host_reason and not entries:
        return None
    rows = [_granted(sessions, *each) for each in scopes.needed(left, action)]
    if left and (action.place is Place.HOST or not all(rows)):
        return None
    used = list(dict.fromkeys(filter(None, rows)))
    reasons = [f"command_allowlist entry {mask(each, config)!r} ({source})" for each in entries]
    reasons += map(session_reason, used)
    return Cover("; ".join(reasons), tuple(row["id"] for row in used), entries) if reasons else None


def _holds_for(row: sqlite3.Row, assessment: Assessment) -> bool:
    """Of a Session grant that reaches outside the sandbox."""
    action, rules = assessment.action, json.loads(row["rules"])
    if calls.is_relayed(action):
        same_task = (row["subject"], row["directory"]) == (calls.task_of(action), "")
        return same_task and row["kind"] == action.kind and set(action.rules) <= set(rules)
    return (
        not _once_only(assessment)
        and row["subject"] in (_subject(action), _task(action))
        and _same_action(action, row["place"], row["directory"], row["kind"], rules)
    )


def _granted(sessions: list[sqlite3.Row], rule: str, scope: str) -> sqlite3.Row | None:
    """In the sandbox, a grant's subject is a rule, and its directory is the scope."""
    of_rule = (row for row in sessions if (row["place"], row["subject"]) == (Place.SANDBOX, rule))
    return next((row for row in of_rule if scopes.covers(row["directory"], scope)), None)


def uncovered(db: Db | None, assessment: Assessment, config: Config, now: float) -> list[Finding]:
    """The findings that no hand-written entry covers."""
    return _written_cover(_hand_written(saved.listed(db, config, now)), assessment)[1]


def sessions_of(db: Db, caller: Caller, config: Config, now: float) -> list[sqlite3.Row]:
    """This conversation's, if enough people gave them for the quorum now in force."""
    rows = live_sessions(db, config, now, caller.conversation.key)
    if caller.role is not Role.OWNER and not config.approvals.approvers:
        # What they gave themselves as an owner ended with that role.
        own = (Place.HOST, caller.person.key)
        rows = [row for row in rows if (row["place"], row["granted_by"]) != own]
    return [row for row in rows if row["approvers"] >= quorum_of(_covers(row), config.approvals)]


def _covers(session: sqlite3.Row) -> list[str]:
    exact = session["place"] == Place.HOST or session["kind"] == Kind.CONNECT
    return json.loads(session["rules"]) if exact else [session["subject"]]


def _saved_for(entry: SavedEntry, action: Action, config: Config) -> bool:
    return (
        entry.literal == _entry(action)
        and _same_action(action, entry.place, entry.directory, entry.kind, entry.rules)
        and entry.approvers >= quorum_of(action.rules, config.approvals)
    )


def _hand_written(listed: list[saved.Listed]) -> allowlist.Allowlist:
    entries = (each.entry for each in listed if not each.revoked)
    return allowlist.prepared(tuple(each for each in entries if isinstance(each, str)))


def _written_cover(
    written: allowlist.Allowlist, assessment: Assessment
) -> tuple[tuple[str, ...], list[Finding]]:
    """The hand-written entries that apply, and the findings that they leave uncovered."""
    action, report = assessment.action, assessment.report
    if whole := written.exact(action.text if report else _entry(action)):
        return whole, []
    entries: list[str] = []
    if assessment.host_reason:
        if not (report and (for_host := written.host(report))):
            return (), list(action.findings)
        entries += for_host
    # Two parts may hold equal findings, and then both must be covered.
    in_covered: set[Finding] = set()
    in_others: set[Finding] = set()
    for part in report.parts if report else ():
        if part.findings:
            found = written.part(part)
            entries += found
            (in_covered if found else in_others).update(part.findings)
    left = []
    for finding in dict.fromkeys((*action.findings, *in_others)):
        if finding in in_others or finding not in in_covered:
            entries += (found := written.rule(finding))
            if not found:
                left.append(finding)
    return tuple(dict.fromkeys(entries)), left


def note_use(db: Db, cover: Cover, now: float) -> None:
    db.executemany(
        "UPDATE session_grants SET used_at = ? WHERE id = ?", [(now, id) for id in cover.sessions]
    )
    db.execute("UPDATE job_grants SET used_at = ? WHERE id = ?", (now, cover.job_grant))
    db.execute("DELETE FROM allowlist_entries WHERE forget_at <= ?", (now,))
    db.executemany(
        "INSERT INTO allowlist_entries (entry, state, used_at) VALUES (?, 'written', ?)"
        " ON CONFLICT (entry) DO UPDATE SET used_at = excluded.used_at",
        [(entry, now) for entry in cover.entries],
    )


def offers(assessment: Assessment, config: Config, surface: Surface = Surface.CHAT) -> Offers:
    action = assessment.action
    rules = action.rules
    # A grant would not spare the next card if the card has some other cause.
    pointless = assessment.ask_rule or UNSCANNED in rules or not (rules or assessment.host_reason)
    once_only, relayed = _once_only(assessment), calls.is_relayed(action)
    if pointless or action.kind is Kind.CONFIRM or (once_only and not relayed):
        return Offers()

    exact = _exact_words(action)
    by_rule = action.place is Place.SANDBOX and action.kind is not Kind.CONNECT
    if relayed:
        scope = calls.task_of(action)
        session = visible_line(mask(scope, config))
    elif task := _task(action):
        session, scope = f"{task}, from this directory", f"{task}, from {action.directory}"
    elif not by_rule or (action.kind is Kind.EXTERNAL and _entry(action)):
        session = exact
        scope = f"{exact} {scopes.digest(_directory(action), _subject(action))}"
    elif action.kind is Kind.COMMAND:
        session, scope = _tasks_in_words(action, config)
    else:
        session = scope = f"anything in the sandbox that is stopped only for: {'; '.join(rules)}"
    idle = _duration(config.approvals.session_idle)
    if surface is Surface.CLIENT:
        session += f", in this session of the program, until {idle} unused"
    else:
        session += f", in this conversation, until /new or {idle} unused"

    entry = _entry(action)
    savable = 0 < len(entry) <= MAX_ALWAYS_CHARACTERS and entry == mask(entry, config, always=True)
    always = f"{exact}, in every conversation, until revoked" if savable and not once_only else ""
    return Offers(session if scope else "", always, scope)


def _tasks_in_words(action: Action, config: Config) -> tuple[str, str]:
    """For a card, and in full. The card names every folder, since a yes covers each."""
    needed = scopes.needed(action.findings, action)
    by_rule: dict[str, dict[str, None]] = {}
    for rule, scope in needed:
        by_rule.setdefault(rule, {})[scopes.in_words(scope, action.directory)] = None
    shown = "; ".join(f"{rule} {', '.join(places)}" for rule, places in by_rule.items())
    if len(shown) > _MAX_SCOPE_CHARACTERS:
        shown = "the same rules, for the folders and steps that this command names"
    full = (f"{rule} {'under ' * scope.startswith('/')}{scope}" for rule, scope in sorted(needed))
    return visible_line(mask(shown, config)), "; ".join(full)


def _task(action: Action) -> str:
    return action.task if action.place is Place.HOST and not action.findings else ""


def grant_session(
    db: Db, action: Action, caller: Caller, *, by: str, now: float, approvers: int = 1
) -> None:
    db.execute(
        "DELETE FROM session_grants WHERE coalesce(used_at, granted_at) < ?",
        (now - _LONGEST_IDLE_SECONDS,),
    )
    rules = action.rules
    granted = scopes.needed(action.findings, action)
    if calls.is_relayed(action):
        granted = [(task, "")] if (task := calls.task_of(action)) else []
    elif action.place is Place.HOST:
        granted = [(_task(action) or _subject(action), _directory(action))]
    if action.kind is Kind.CONNECT:
        subjects = [hosts.subject(finding.part) for finding in action.findings]
        granted = [(subject, "") for subject in subjects]
        # One row for a host, so that one /revoke ends it.
        db.executemany(
            "DELETE FROM session_grants WHERE conversation = ? AND kind = ? AND subject = ?",
            [(caller.conversation.key, action.kind, subject) for subject in subjects],
        )
    for subject, directory in granted:
        db.execute(
            "REPLACE INTO session_grants (id, conversation, person, place, subject, kind,"
            " directory, rules, granted_by, granted_at, approvers)"
            " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (
                secrets.token_hex(4),
                caller.conversation.key,
                caller.person.key,
                action.place,
                subject,
                action.kind,
                directory,
                json.dumps(rules),
                by,
                now,
                approvers,
            ),
        )


def always_entry(action: Action, approvers: int = 1) -> SavedEntry:
    """What Always adds to `command_allowlist`. Raises `ValueError` where it is not offered."""
    fields = {
        "literal": _entry(action),
        "place": action.place.value,
        "directory": _directory(action),
        "kind": action.kind.value,
        "rules": action.rules,
        "approvers": approvers,
    }
    return msgspec.convert(fields, SavedEntry)


def _entry(action: Action) -> str:
    """The allowlist entry that names just this action, if there is one."""
    if action.kind is Kind.CONNECT:
        return "" if hosts.SECRET_RULE in action.rules else action.text
    if action.kind is Kind.COMMAND or (action.kind is Kind.WRITE and action.tool in FILE_TOOLS):
        return action.text.strip(" \t\n") if action.kind is Kind.COMMAND else action.text
    rules = action.rules
    if action.kind is Kind.EXTERNAL and len(rules) == 1 and rules[0].startswith("mcp:"):
        return rules[0]
    return ""


def _subject(action: Action) -> str:
    if entry := _entry(action):
        return entry
    rest = json.dumps([action.tool, action.detail, action.arguments], sort_keys=True, default=repr)
    return f"{action.text} [{hashlib.sha256(rest.encode()).hexdigest()[:32]}]"


def _directory(action: Action) -> str:
    """On the host, `rm -r build` is another deed in another directory."""
    return action.directory if action.place is Place.HOST and action.kind is Kind.COMMAND else ""


def _same_action(
    action: Action, place: str, directory: str, kind: str, rules: Iterable[str]
) -> bool:
    if action.place is Place.HOST and (place, directory) != (Place.HOST, _directory(action)):
        return False
    return kind == action.kind and set(action.rules) <= set(rules)


def _once_only(assessment: Assessment) -> bool:
    """The agent could change what the same text runs, and have that run on the host."""
    action, report = assessment.action, assessment.report
    changeable = action.kind is Kind.CODE or (report is not None and report.runs_workspace_code)
    return changeable and action.place is Place.HOST


def _exact_words(action: Action) -> str:
    if hosts.SECRET_RULE in action.rules:
        return "this method and path with these secrets, whatever is sent"
    if action.kind is Kind.CONNECT:
        return "any connection to the same host and port"
    if action.kind is Kind.COMMAND:
        if action.place is Place.SANDBOX:
            return "this exact command in the sandbox"
        return "this exact command on the host, from this directory"
    if not _entry(action):
        return "this exact action"
    return "any change to this file" if action.kind is Kind.WRITE else "any call of this tool"


def session_reason(row: sqlite3.Row) -> str:
    return f"Session grant {row['id']} by {row['granted_by']}"


def _duration(seconds: float) -> str:
    for unit, size in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if seconds % size == 0:
            return f"{seconds / size:g} {unit}{'s' * (seconds != size)}"
    return f"{seconds:g} s"
