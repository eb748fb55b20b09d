"""The approved commands and hosts in a `state.db` of gatehouse or of Hermes."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from approvals.actions import Kind, Place
from approvals.classifier import hosts
from core.database import Db
from core.errors import GatehouseError


class Approved(NamedTuple):
    command: str
    place: Place = Place.SANDBOX
    kind: Kind = Kind.COMMAND  # Of a connection, `command` is the host and port.


def own(db: Db, since: float) -> Iterator[Approved]:
    rows = db.execute(
        "SELECT subject, details FROM audit"
        " WHERE outcome = 'approved' AND event = 'decision' AND at >= ?",
        (since,),
    )
    for subject, text in rows:
        details = _object(text)
        if details.get("kind") == "command":
            yield Approved(subject, Place.HOST if details.get("place") == "host" else Place.SANDBOX)
        elif (details.get("kind"), details.get("place")) == (Kind.CONNECT, Place.SANDBOX):
            for target in subject.removeprefix(hosts.subject("")).split(", "):  # Public ones only.
                yield Approved(target, kind=Kind.CONNECT)


def from_file(path: Path, since: float) -> list[Approved]:
    """Read either program's database, without changing it. Raises `GatehouseError`."""
    path = path.expanduser().resolve()
    # With no log beside it nobody is writing, and SQLite need not create its side files.
    mode = "mode=ro" if Path(f"{path}-wal").exists() else "mode=ro&immutable=1"
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?{mode}", uri=True)) as db:
            db.text_factory = lambda data: data.decode(errors="replace")
            is_ours = db.execute("SELECT 1 FROM sqlite_master WHERE name = 'audit_head'").fetchone()
            return list(own(db, since) if is_ours else _hermes(db, since))
    except sqlite3.Error as error:
        raise GatehouseError(
            f"Cannot read approvals from {path}: {error}. Give the state.db of gatehouse or Hermes."
        ) from error


def _hermes(db: Db, since: float) -> Iterator[Approved]:
    """Hermes records no approvals, so a command counts if it ran."""
    waiting: dict[str, str] = {}  # Some providers reuse ids, so each answers the latest call.
    rows = db.execute(
        "SELECT role, content, tool_calls, tool_call_id FROM messages WHERE timestamp >= ?"
        " AND (role = 'tool' OR (role = 'assistant' AND tool_calls IS NOT NULL)) ORDER BY rowid",
        (since,),
    )
    for role, content, calls, call_id in rows:
        if role == "assistant":
            waiting.update(_calls(calls))
        elif (command := waiting.pop(call_id or "", "")) and _ran(_object(content)):
            yield Approved(command)


def _calls(text: object) -> Iterator[tuple[str, str]]:
    """Each call's id and, if it is a terminal call, its command."""
    calls = _json(text)
    for call in map(_object, calls if isinstance(calls, list) else [calls]):
        function = _object(call.get("function")) or call
        command = _object(function.get("arguments")).get("command")
        is_command = function.get("name") == "terminal" and isinstance(command, str)
        yield str(call.get("id") or ""), str(command) if is_command else ""


def _ran(result: dict[str, Any]) -> bool:
    if not result or result.get("status") in ("blocked", "pending_approval"):
        return False
    note = result.get("approval")  # Otherwise it may say that a model allowed it.
    return not note or str(note).endswith("approved by the user.")


def _json(value: object) -> object:
    try:
        return json.loads(value) if isinstance(value, str | bytes) else value
    except (ValueError, RecursionError):
        return None


def _object(value: object) -> dict[str, Any]:
    parsed = _json(value)
    return parsed if isinstance(parsed, dict) else {}
