"""The log of decisions. Each entry's hash covers the hash before it, so a change shows."""

import hashlib
import json
import math
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from core.database import Db
from core.errors import GatehouseError, StoreError
from core.visible import visible_line

#: A statement and its values, which sqlite3 and aiosqlite both take.
Query = tuple[str, Sequence[object]]
MAX_NAME = 256  # Characters of an event, person, outcome or rule: these are indexed.
MAX_TEXT = 262_144  # Characters of a conversation, a subject, or the details as JSON.
LAST_ID = 2**63 - 1
NAMES = ("rule", "person", "outcome", "event")  # The filters that take a name.
_DAY = 86_400
_YEAR_9999 = 253_370_764_800
_COLUMNS = "id, at, event, person, outcome, conversation, subject, rules, details, hash"
# What each table that serves searches and counts must hold.
_DERIVED = {
    "audit_rules": "SELECT value, audit.id, at, event, person, outcome "
    "FROM audit, json_each(rules)",
    "audit_days": f"SELECT CAST(at / {_DAY} AS INT), event, outcome, count(*), min(id), max(id) "
    "FROM audit GROUP BY 1, 2, 3",
}


class Tampered(GatehouseError):
    """The log is not as gatehouse wrote it."""

    def __init__(self, finding: str) -> None:
        super().__init__(
            f"The audit log has been altered: {visible_line(finding)}. "
            "Keep a copy of state.db, and compare it with a backup or an earlier export."
        )


class Entry(NamedTuple):
    id: int
    at: float
    event: str
    person: str
    outcome: str
    conversation: str
    subject: str
    rules: tuple[str, ...]
    details: dict[str, Any]
    hash: str


class Head(NamedTuple):
    """An entry's number and hash, which vouch for it and for all before it."""

    id: int
    hash: str

    def __str__(self) -> str:
        return f"{self.id}:{self.hash}"


class DayCount(NamedTuple):
    day: int  # When the UTC day began, in seconds since 1970.
    event: str
    outcome: str
    total: int


_START = Head(0, "0" * 64)


def record(
    db: Db,
    event: str,
    *,
    now: float,
    person: str = "",
    conversation: str = "",
    subject: str = "",
    outcome: str = "",
    rules: Sequence[str] = (),
    details: Mapping[str, object] | None = None,
) -> int:
    """Append an entry in the caller's transaction, and return its id. The caller masks secrets."""
    previous = head(db)
    # A row planted past the head is for `verify` to report; it must not stop the log.
    number = 1 + max(previous.id, db.execute("SELECT max(id) FROM audit").fetchone()[0] or 0)
    event, person, outcome = (_fit(each, MAX_NAME) for each in (event, person, outcome))
    rules = list(dict.fromkeys(_fit(rule, MAX_NAME) for rule in rules))
    # Read back once to turn NaN and Infinity into text: they are not JSON to other programs.
    detail = json.dumps(
        json.loads(json.dumps(dict(details or {}), default=str), parse_constant=str)
    )
    if len(detail) > MAX_TEXT:
        detail = json.dumps({"cut": _fit(detail, MAX_TEXT)})
    shared = (number, float(now), event, person, outcome)
    row = (*shared, _fit(conversation), _fit(subject), json.dumps(rules), detail)
    digest = _hash(previous.hash, row)
    day = int(now / _DAY)
    db.execute("INSERT INTO audit VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", (*row, digest))
    db.execute("REPLACE INTO audit_head VALUES (1, ?, ?)", (number, digest))
    db.execute(
        "INSERT INTO audit_days VALUES (?, ?, ?, 1, ?, ?) ON CONFLICT (day, event, outcome) "
        "DO UPDATE SET total = total + 1, last_id = excluded.last_id",
        (day, event, outcome, number, number),
    )
    for rule in rules:
        db.execute("REPLACE INTO audit_rules VALUES (?, ?, ?, ?, ?, ?)", (rule, *shared))
    return number


def get(db: Db, number: int) -> Entry | None:
    row = db.execute(f"SELECT {_COLUMNS} FROM audit WHERE id = ?", (number,)).fetchone()
    return entry(row) if row else None


def head(db: Db) -> Head:
    row = db.execute("SELECT id, hash FROM audit_head").fetchone()
    return Head(*row) if row else _START


def verify(db: Db, anchor: Head | None = None) -> Head:
    """Check the whole log and return its head. Raises `Tampered`, naming the first fault.

    `anchor` is a head from earlier, kept out of an attacker's reach. Call this inside a
    transaction, or an entry written meanwhile will look like a fault.
    """
    # Planted bytes that are not UTF-8 must be reported as an edit, not raise a database error.
    db.text_factory = lambda data: data.decode(errors="surrogateescape")
    try:
        last = _verify_chain(db, anchor)
    finally:
        db.text_factory = str
    for table, expected in _DERIVED.items():
        stored = f"SELECT * FROM {table}"
        for left, right in ((expected, stored), (stored, expected)):
            if db.execute(f"{left} EXCEPT {right} LIMIT 1").fetchone():
                raise Tampered(f"the entries are whole, but {table} disagrees with them")
    return last


def reindex(db: Db) -> None:
    """After a repair: rebuild what is derived. No entry changes, so a lost one still shows."""
    for table, expected in _DERIVED.items():
        db.execute(f"DELETE FROM {table}")
        db.execute(f"INSERT INTO {table} {expected}")
    db.execute(
        "INSERT OR IGNORE INTO audit_head SELECT 1, id, hash FROM audit ORDER BY id DESC LIMIT 1"
    )


def _verify_chain(db: Db, anchor: Head | None) -> Head:
    last = _START
    anchored = anchor in (None, _START)
    for *row, digest in db.execute(f"SELECT {_COLUMNS} FROM audit ORDER BY id"):
        if row[0] <= last.id:
            raise Tampered(f"entry {row[0]} was inserted")
        if row[0] > last.id + 1:
            raise Tampered(f"entry {last.id + 1} is missing")
        if digest != _hash(last.hash, row):
            raise Tampered(f"entry {row[0]} was edited, moved or inserted")
        last = Head(row[0], digest)
        anchored = anchored or last == anchor
    if last != (recorded := head(db)):
        raise Tampered(f"it ends at entry {last.id}, which is not its recorded head, {recorded}")
    if not anchored:
        raise Tampered(f"it does not hold the head {anchor}, so it was rewritten or cut back")
    return last


def search(db: Db, **filters: Any) -> list[Entry]:
    """The entries that `newest` finds."""
    return [entry(row) for row in db.execute(*newest(**filters))]


def stream(db: Db, **filters: Any) -> Iterator[Entry]:
    """The entries that `oldest_first` finds, in constant memory."""
    return map(entry, db.execute(*oldest_first(**filters)))


def per_day(db: Db, *, since: float | None = None, until: float | None = None) -> list[DayCount]:
    return [DayCount(*row) for row in db.execute(*day_counts(since, until))]


def per_period(db: Db, event: str, edges: Sequence[float]) -> list[Counter[str]]:
    """An event's outcomes from each of these rising moments to the next, such as local midnights.

    The counts that are kept are by UTC day, so only a day that an edge cuts is counted anew.
    """
    periods = [Counter[str]() for _ in edges[1:]]
    for day, outcome, left, first, last in db.execute(
        f"SELECT day * {_DAY}, outcome, total, first_id, last_id FROM audit_days"
        " WHERE day BETWEEN ? AND ? AND event = ?",
        (*_days(edges[0], edges[-1]), event),
    ).fetchall():
        start, number = day, bisect_right(edges, day) - 1
        while number < len(periods):
            end, count = edges[number + 1], left
            if end < day + _DAY:
                (count,) = db.execute(
                    "SELECT count(*) FROM audit INDEXED BY audit_by_outcome WHERE outcome = ?"
                    " AND id BETWEEN ? AND ? AND event = ? AND at >= ? AND at < ?",
                    (outcome, first, last, event, start, end),
                ).fetchone()
            if count and number >= 0:
                periods[number][outcome] += count
            if (left := left - count) <= 0:
                break
            start, number = end, number + 1
    return periods


def newest(*, limit: int = 50, **filters: Any) -> Query:
    """The latest entries that match `matching_ids`' filters. Page on with `before_id`."""
    return newest_of(matching_ids(**filters), limit)


def newest_of(matching: Query, limit: int) -> Query:
    ids, values = matching
    return (
        f"SELECT {_COLUMNS} FROM audit WHERE id IN ({ids} ORDER BY id DESC LIMIT ?) "
        "ORDER BY id DESC",
        (*values, min(max(limit, 0), LAST_ID)),
    )


def oldest_first(**filters: Any) -> Query:
    """Every entry that matches `matching_ids`' filters."""
    return oldest_first_of(matching_ids(**filters))


def oldest_first_of(matching: Query) -> Query:
    ids, values = matching
    return f"SELECT {_COLUMNS} FROM ({ids}) CROSS JOIN audit USING (id) ORDER BY id", values


def as_spelled(db: Db, filters: Mapping[str, Any]) -> dict[str, Any]:
    """The same filters, with each name in the letter case that the log has it in."""
    typed = {name: _fit(filters[name], MAX_NAME) for name in NAMES if filters.get(name)}
    return {**filters, **{name: _spelled(db, name, value) for name, value in typed.items()}}


def _spelled(db: Db, column: str, typed: str) -> str:
    """It leaps from name to name in the column's index, and so reads no entry."""
    table = "audit_rules" if column == "rule" else "audit"
    if db.execute(f"SELECT 1 FROM {table} WHERE {column} = ?", (typed,)).fetchone():
        return typed
    names = db.execute(
        f"WITH RECURSIVE names(name) AS (SELECT '' UNION ALL SELECT (SELECT min({column})"
        f" FROM {table} WHERE {column} > name) FROM names WHERE name NOT NULL)"
        " SELECT name FROM names WHERE name NOT NULL"
    ).fetchall()
    return next((name for (name,) in names if name.casefold() == typed.casefold()), typed)


def day_counts(since: float | None, until: float | None) -> Query:
    """Counts by event and outcome for each whole UTC day that the range touches, oldest first."""
    return (
        f"SELECT day * {_DAY}, event, outcome, total FROM audit_days "
        "WHERE day BETWEEN ? AND ? ORDER BY day, event, outcome",
        _days(since, until),
    )


def matching_ids(
    *,
    person: str | None = None,
    rule: str | None = None,
    outcome: str | None = None,
    event: str | None = None,
    since: float | None = None,
    until: float | None = None,
    before_id: int | None = None,
) -> Query:
    """A query that one index can answer by itself. It matches `since <= at < until`."""
    tests: dict[str, Sequence[object]] = {}
    source = ""
    names = {"rule": rule, "person": person, "outcome": outcome, "event": event}
    for column, value in names.items():
        if value is not None:
            tests[f"{column} = ?"] = [_fit(value, MAX_NAME)]
            index = "audit_rules" if column == "rule" else f"audit INDEXED BY audit_by_{column}"
            source = source or index
    period, times = in_period(since, until, before_id)
    tests[period] = times
    values = [value for each in tests.values() for value in each]
    return f"SELECT id FROM {source or 'audit'} WHERE {' AND '.join(tests)}", values


def in_period(since: float | None, until: float | None, before_id: int | None) -> Query:
    """A condition on the columns `id` and `at`."""
    tests: dict[str, Sequence[object]] = {}
    last = LAST_ID if before_id is None else max(0, min(LAST_ID, before_id - 1))
    if since is None and until is None:
        tests["id BETWEEN 0 AND ?"] = [last]
    else:
        # The clock can step back, so ids are not in time order; each day knows its own ids.
        days = "FROM audit_days WHERE day BETWEEN ? AND ?"
        tests[f"id >= (SELECT min(first_id) {days})"] = _days(since, until)
        tests[f"id <= min(?, (SELECT max(last_id) {days}))"] = (last, *_days(since, until))
    for test, moment in (("at >= ?", since), ("at < ?", until)):
        if moment is not None:
            tests[test] = [moment]
    return " AND ".join(tests), [value for each in tests.values() for value in each]


def _days(since: float | None, until: float | None) -> tuple[int, int]:
    first = 0 if since is None else int(since / _DAY)
    return first, LAST_ID if until is None else math.ceil(until / _DAY) - 1


def entry(row: Sequence[Any]) -> Entry:
    try:
        rules, details = tuple(json.loads(row[7])), dict(json.loads(row[8]))
        texts = (*row[2:7], row[9], *rules)
        if not (0 <= row[1] < _YEAR_9999 and all(isinstance(text, str) for text in texts)):
            raise ValueError("not what `record` writes")
        return Entry._make((*row[:7], rules, details, row[9]))
    except (ValueError, TypeError) as error:
        raise StoreError(
            f"Audit entry {row[0]} cannot be read. Run `gatehouse audit verify`."
        ) from error


def _hash(previous: str, row: Sequence[object]) -> str:
    return hashlib.sha256(json.dumps([previous, *row], default=repr).encode()).hexdigest()


def _fit(text: str, limit: int = MAX_TEXT) -> str:
    """Text that SQLite can hold, so that no input keeps a decision out of the log."""
    text = text.encode(errors="backslashreplace").decode().replace("\0", r"\x00")
    if len(text) <= limit:
        return text
    note = f"[cut from {len(text)} characters, SHA-256 {hashlib.sha256(text.encode()).hexdigest()}]"
    return text[: limit - len(note)] + note
