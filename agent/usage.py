"""Model use by person and day."""

import time
from dataclasses import dataclass

from agent.models.base import Completion
from core.database import Db

_COUNTS = "calls, input_tokens, output_tokens, cached_tokens"


@dataclass(frozen=True)
class Usage:
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0  # The part of the input that the provider read from its cache.

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens


def add(db: Db, person: str, completion: Completion, now: float) -> None:
    counts = completion.input_tokens, completion.output_tokens, completion.cached_tokens
    db.execute(
        "INSERT INTO usage VALUES (?, ?, 1, ?, ?, ?) ON CONFLICT DO UPDATE SET calls = calls + 1,"
        " input_tokens = input_tokens + excluded.input_tokens,"
        " output_tokens = output_tokens + excluded.output_tokens,"
        " cached_tokens = cached_tokens + excluded.cached_tokens",
        (_day(now), person, *counts),
    )


def today(db: Db, person: str, now: float) -> Usage:
    row = db.execute(
        f"SELECT {_COUNTS} FROM usage WHERE day = ? AND person = ?",
        (_day(now), person),
    ).fetchone()
    return Usage(*row) if row else Usage()


def everyone_today(db: Db, now: float) -> dict[str, Usage]:
    rows = db.execute(f"SELECT person, {_COUNTS} FROM usage WHERE day = ?", (_day(now),))
    return {person: Usage(*counts) for person, *counts in rows}


def day_ends(now: float) -> float:
    """Days are counted in UTC, so that changing `timezone` gives nobody a new budget."""
    return (now // 86400 + 1) * 86400


def day_of(now: float) -> tuple[float, float]:
    """When the day that is being counted began, and when it ends."""
    return day_ends(now) - 86400, day_ends(now)


def _day(now: float) -> str:
    return time.strftime("%Y-%m-%d", time.gmtime(now))
