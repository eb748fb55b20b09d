"""A log record as a person reads it."""

import json
from collections.abc import Mapping
from typing import Any

from core.visible import visible_line


def for_people(record: Mapping[str, Any]) -> str:
    """One line, then any traceback, indented. No value can forge a line or steer a terminal."""
    rest = dict(record)
    time, level, event, failure = (
        str(rest.pop(name, "")) for name in ("time", "level", "event", "exception")
    )
    pairs = (
        f"{name}={value if _is_word(value) else json.dumps(value, ensure_ascii=False)}"
        for name, value in rest.items()
    )
    first = " ".join((time[:19] + "Z" * bool(time), f"{level:7}", event, *pairs))
    return "\n    ".join(map(visible_line, (first, *failure.splitlines())))


def _is_word(value: object) -> bool:
    return isinstance(value, str) and value.split() == [value]
