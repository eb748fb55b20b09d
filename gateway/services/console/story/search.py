"""Which entries, and so which turns, a search of History finds."""

import json
import re
from contextlib import closing
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from agent.past import words
from core import audit
from core.database import Db
from gateway.services.console.story import index

MAX_QUERY = 200
#: Of the messages that hold the words, the newest this many are looked at.
MAX_MESSAGES = 1000
#: A page of turns ends after this many entries, however few turns they make.
MAX_PASSED = 20_000


@dataclass(frozen=True)
class Search:
    filters: dict[str, Any]  # Those of `audit.matching_ids`.
    match: str | None = None  # The words, for FTS5.
    asked_in: tuple[str, ...] = ()  # The turns in which a person wrote them.

    def ids(self, before: int | None = None) -> audit.Query:
        if self.match is None:
            return audit.matching_ids(**self.filters, before_id=before)
        if not self.match:
            return "SELECT id FROM audit WHERE 0", ()
        names = [(name, self.filters.get(name)) for name in audit.NAMES]
        match = " AND ".join(
            [f"words: ({self.match})", *(f"names: {index.token(*n)}" for n in names if n[1])]
        )
        period, times = audit.in_period(self.filters["since"], self.filters["until"], before)
        # By the index's own rowid, or SQLite would sort every match.
        found = (
            "SELECT id FROM (SELECT audit_index.rowid AS id, at FROM audit_index CROSS JOIN audit"
            f" ON audit.id = audit_index.rowid WHERE audit_index MATCH ?) WHERE {period}"
        )
        if not self.asked_in:
            return found, (match, *times)
        others, values = audit.matching_ids(**self.filters, before_id=before)
        of_turns = "SELECT id FROM audit_index_turns WHERE turn IN (SELECT value FROM json_each(?))"
        return (
            f"{found} UNION {others} AND id IN ({of_turns})",
            (match, *times, *values, json.dumps(self.asked_in)),
        )


def prepare(db: Db, text: str, filters: dict[str, Any]) -> Search:
    """Every word must be in one entry or one message. The last may be the start of a word."""
    filters = audit.as_spelled(db, filters)
    if not text:
        return Search(filters)
    if not (match := words.expression(words.terms(text))):
        return Search(filters, "")
    match += "*" * bool(re.search(r'[^\W\d]{3}"$', match))  # A shorter start fits too many.
    rows = db.execute(
        "SELECT DISTINCT turn FROM history WHERE id IN (SELECT rowid FROM history_index"
        " WHERE history_index MATCH ? ORDER BY rowid DESC LIMIT ?)"
        " AND json_extract(CAST(entry AS TEXT), '$.role') = 'user'",
        (f"words: ({match})", MAX_MESSAGES),
    )
    return Search(filters, match, tuple(turn for (turn,) in rows))


def entries(db: Db, search: Search, before: int | None, limit: int) -> list[audit.Entry]:
    return [audit.entry(row) for row in db.execute(*audit.newest_of(search.ids(before), limit))]


def turns(db: Db, search: Search, before: int | None, limit: int) -> tuple[list[int], int]:
    """The newest match of each turn, newest first, and the `before` of the next page, or 0."""
    found: dict[str, tuple[int, int]] = {}  # By turn: that match, and its last entry of all.
    ids, values = search.ids(before)
    older = 0
    with closing(db.execute(f"{ids} ORDER BY id DESC", values)) as matches:
        for passed, (number,) in enumerate(matches):
            turn = turn_of(db, number)  # None until the index reaches it. The page says so.
            if passed >= MAX_PASSED or (turn not in found and len(found) == limit):
                older = number + 1
                break
            if turn and turn not in found:
                query = "SELECT max(id) FROM audit_index_turns WHERE turn = ?"
                found[turn] = number, db.execute(query, (turn,)).fetchone()[0]
    shown = _on_newer_pages(db, search, before, found) if before and found else set()
    return [number for turn, (number, _) in found.items() if turn not in shown], older


def turn_of(db: Db, number: int) -> str | None:
    row = db.execute("SELECT turn FROM audit_index_turns WHERE id = ?", (number,)).fetchone()
    return str(row[0]) if row else None


def _on_newer_pages(
    db: Db, search: Search, before: int, found: dict[str, tuple[int, int]]
) -> set[str | None]:
    """Turns overlap, so one can have matches on both sides of a page's end."""
    ids, values = search.ids(max(last for _, last in found.values()) + 1)
    newer = db.execute(f"{ids} ORDER BY id DESC LIMIT ?", (*values, MAX_PASSED))
    with closing(newer):
        numbers = takewhile(lambda number: number >= before, (number for (number,) in newer))
        return {turn_of(db, number) for number in numbers}
