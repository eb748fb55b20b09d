import sqlite3
from collections import Counter
from contextlib import closing
from itertools import pairwise
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from core import audit
from core.database import reading, transaction
from core.errors import StoreError

DAY = 86_400
SCHEMA = (Path(audit.__file__).parent / "migrations/001_audit.sql").read_text()


def empty_log():
    db = sqlite3.connect(":memory:")
    db.executescript(SCHEMA)
    return closing(db)


def fill(db, subjects):
    for subject in subjects:
        audit.record(db, "gate", now=DAY, person="t:1", subject=subject, rules=["rm"])


@pytest.fixture
def db():
    with empty_log() as db:
        fill(db, "abcde")
        yield db


COPY = "at, event, person, outcome, conversation, subject, rules, details, hash FROM audit"


@pytest.mark.parametrize(
    ("change", "finding"),
    [
        *(
            (f"UPDATE audit SET {column} = 'x' WHERE id = 3", "entry 3 was edited")
            for column in audit.Entry._fields[1:]
        ),
        ("UPDATE audit SET subject = x'63' WHERE id = 3", "entry 3 was edited"),
        ("UPDATE audit SET subject = CAST(x'ff' AS TEXT) WHERE id = 3", "entry 3 was edited"),
        ("DELETE FROM audit WHERE id = 1", "entry 1 is missing"),
        ("DELETE FROM audit WHERE id = 3", "entry 3 is missing"),
        ("DELETE FROM audit WHERE id > 3", "ends at entry 3"),
        ("DELETE FROM audit", "ends at entry 0"),
        ("DELETE FROM audit_head", "recorded head"),
        ("UPDATE audit SET id = -id; UPDATE audit SET id = 6 + id", "entry 1 was edited, moved"),
        (f"INSERT INTO audit SELECT 6, {COPY} WHERE id = 5", "entry 6 was"),
        (f"INSERT INTO audit SELECT 0, {COPY} WHERE id = 5", "entry 0 was inserted"),
        ("DELETE FROM audit_rules WHERE id = 2", "audit_rules disagrees"),
        ("UPDATE audit_days SET first_id = 4", "audit_days disagrees"),
    ],
)
def test_tampering_is_found_and_later_entries_do_not_hide_it(db, change, finding):
    assert audit.verify(db).id == 5
    db.executescript(change)
    with pytest.raises(audit.Tampered, match=finding):
        audit.verify(db)
    fill(db, "f")
    with pytest.raises(audit.Tampered):
        audit.verify(db)


@pytest.mark.parametrize("change", ["at = 'x'", "at = 1e99", "rules = '[1]'", "subject = x'00'"])
def test_reading_a_mangled_entry_points_to_verify(db, change):
    db.execute(f"UPDATE audit SET {change} WHERE id = 3")
    with pytest.raises(StoreError, match="entry 3 cannot be read"):
        audit.search(db)


@pytest.mark.parametrize("rewritten", ["abXdef", "abc", ""])
def test_only_a_head_kept_outside_finds_a_whole_rewrite(db, rewritten):
    anchor = audit.verify(db)
    fill(db, "f")
    assert audit.verify(db, anchor).id == 6
    with empty_log() as forged:
        fill(forged, rewritten)
        assert audit.verify(forged).id == len(rewritten)
        with pytest.raises(audit.Tampered, match="rewritten or cut back"):
            audit.verify(forged, anchor)


def test_an_entry_is_rolled_back_with_the_decision_it_records(home):
    with pytest.raises(ZeroDivisionError), transaction(home) as db:
        fill(db, "a")
        raise ZeroDivisionError
    with reading(home) as db:
        assert audit.verify(db).id == 0


@given(st.text(st.characters()), st.floats())
def test_any_text_can_be_recorded_found_and_verified(text, number):
    with empty_log() as db:
        details = {text: [text, number, Path("x")]}
        audit.record(db, text, now=1, person=text, subject=text, rules=[text] * 2, details=details)
        assert audit.verify(db).id == 1
        assert len(audit.search(db, person=text, rule=text, event=text)) == 1


def test_oversized_text_is_cut_and_says_so(db):
    long = "x" * (audit.MAX_TEXT + 1)
    audit.record(db, "gate", now=DAY, subject=long, details={"output": long})
    (entry,) = audit.search(db, limit=1)
    assert len(entry.subject) == audit.MAX_TEXT
    assert f"[cut from {len(long)} characters" in entry.subject
    assert "[cut from" in entry.details["cut"]


names = st.sampled_from("ab")
times = st.integers(0, 8).map(lambda halves: halves * DAY / 2)
filters = st.fixed_dictionaries(
    {},
    optional=dict.fromkeys(("person", "rule", "outcome", "event"), names)
    | {"since": times, "until": times, "before_id": st.integers(-1, 20)},
)


@given(
    st.lists(st.tuples(times, names, names, names, st.sets(names)), min_size=8, max_size=30),
    st.lists(filters, min_size=5, max_size=10),
)
def test_searches_and_counts_agree_with_a_plain_scan_even_if_the_clock_steps_back(rows, queries):
    with empty_log() as db:
        for at, event, person, outcome, rules in rows:
            audit.record(db, event, now=at, person=person, outcome=outcome, rules=sorted(rules))
        for query in queries:
            expected = [
                number
                for number, (at, event, person, outcome, rules) in enumerate(rows, 1)
                if query.get("since", 0) <= at < query.get("until", 1e9)
                and number < query.get("before_id", 99)
                and query.get("event", event) == event
                and query.get("person", person) == person
                and query.get("outcome", outcome) == outcome
                and ("rule" not in query or query["rule"] in rules)
            ]
            assert [e.id for e in audit.search(db, **query, limit=4)] == expected[::-1][:4]
            if "before_id" not in query:
                assert [e.id for e in audit.stream(db, **query)] == expected
        window = {"since": DAY, "until": 3 * DAY}
        inside = [row for row in rows if DAY <= row[0] < 3 * DAY]
        days = Counter((at // DAY * DAY, event, outcome) for at, event, _, outcome, _ in inside)
        assert {each[:3]: each.total for each in audit.per_day(db, **window)} == days
        for edges in ([DAY, 2 * DAY, 3 * DAY], [DAY / 2, DAY + 1, 2 * DAY - 1, 2.5 * DAY]):
            assert audit.per_period(db, rows[0][1], edges) == [
                Counter(row[3] for row in rows if row[1] == rows[0][1] and start <= row[0] < end)
                for start, end in pairwise(edges)
            ]
        assert audit.verify(db).id == len(rows)
