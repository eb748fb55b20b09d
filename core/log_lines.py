"""A log record as a person reads it."""

import json
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from core import times
from core.visible import visible_line


def for_people(record: Mapping[str, Any], zone: str = "") -> str:
    """One line, then any traceback, indented. No value can forge a line or steer a terminal."""
    rest = dict(record)
    time, level, event, failure = (
        str(rest.pop(name, "")) for name in ("time", "level", "event", "exception")
    )
    pairs = (
        f"{name}={value if _is_word(value) else json.dumps(value, ensure_ascii=False)}"
        for name, value in rest.items()
    )
    first = " ".join((_when(time, zone), f"{level:7}", event, *pairs))
    return "\n    ".join(map(visible_line, (first, *failure.splitlines())))


def _when(stored: str, zone: str) -> str:
    """Logs are kept in UTC, and are shown so unless a zone is named."""
    if stored and zone:
        return datetime.fromisoformat(stored).astimezone(times.zone(zone)).isoformat("T", "seconds")
    return stored[:19] + "Z" * bool(stored)


def _is_word(value: object) -> bool:
    return isinstance(value, str) and value.split() == [value]
