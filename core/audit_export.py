"""Audit entries as lines for other programs, one entry in memory at a time."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime

from core.audit import Entry
from core.visible import visible

# A spreadsheet would run this as a formula, or turn it into a number or a date.
_NOT_READ_AS_TEXT = re.compile(
    r"\s*[-=+@'\uff0b\uff0d\uff1d\uff20]|[\t\n]|(?:\s*\.?\d[-+\d\s.,:/%e]*|true|false)\Z",
    re.IGNORECASE,
)


def json_lines(entries: Iterable[Entry]) -> Iterator[str]:
    """Exact and pure ASCII: the chain can be checked again from these lines alone."""
    return (json.dumps(entry._asdict()) + "\n" for entry in entries)


def csv_lines(entries: Iterable[Entry], *, heading: bool = True) -> Iterator[str]:
    """For spreadsheets: hidden characters become escapes, and a `'` keeps text as text."""
    if heading:
        yield _csv_line(Entry._fields)
    for entry in entries:
        at = datetime.fromtimestamp(entry.at, UTC).isoformat(timespec="milliseconds")
        texts = (
            *(entry.event, entry.person, entry.outcome, entry.conversation, entry.subject),
            ", ".join(entry.rules),
            json.dumps(entry.details, ensure_ascii=False),
        )
        yield _csv_line((entry.id, at, *map(_as_text, (*texts, entry.hash))))


def _as_text(text: str) -> str:
    text = visible(text)
    return f"'{text}" if _NOT_READ_AS_TEXT.match(text) else text


def _csv_line(cells: Iterable[object]) -> str:
    line = io.StringIO()
    csv.writer(line, quoting=csv.QUOTE_NONNUMERIC).writerow(cells)
    return line.getvalue()


def result_summary(entry: Entry) -> str:
    """Of a closing entry, such as `exit 0, 1.2 s, decision 41, approved by Ana (telegram:1)`."""
    forms = {
        "exit": "exit {}",
        "seconds": "{} s",
        "decision": "decision {}",
        "by": "approved by {}",
    }
    details = entry.details
    return ", ".join(form.format(details[name]) for name, form in forms.items() if name in details)
